use ratelimit_actix::rate_limit;

const RATE: f64 = 0.5;

#[rate_limit(calls = RATE)]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
