use ratelimit_actix::rate_limit;

#[rate_limit(5, 10)]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
