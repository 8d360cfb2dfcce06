use ratelimit_actix::rate_limit;

#[rate_limit(calls = -1)]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
