use ratelimit_actix::rate_limit;

#[rate_limit(algorithm = Hybrid, calls = 5, burst = 6)]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
