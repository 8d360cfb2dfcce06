use ratelimit_actix::rate_limit;

#[rate_limit(count = [401, 999])]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
