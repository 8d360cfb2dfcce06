use ratelimit_actix::rate_limit;

#[rate_limit(algorithm = SlidingLog, calls = 2_000_000, period = "1h")]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
