use ratelimit_actix::rate_limit;

#[rate_limit(period = 15m)]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
