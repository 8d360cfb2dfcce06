use ratelimit_actix::rate_limit;

#[rate_limit(period = "15 parsecs")]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
