use ratelimit_actix::rate_limit;

#[rate_limit(calls = 0, period = 10)]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
