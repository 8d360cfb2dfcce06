use ratelimit_actix::rate_limit;

#[rate_limit(wait = "400d")]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
