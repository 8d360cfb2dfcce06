use ratelimit_actix::rate_limit;

#[rate_limit(algorithm = SlidingLog, period = "month")]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
