use ratelimit_actix::rate_limit;

#[rate_limit(skip)]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
