use ratelimit_actix::rate_limit;

#[rate_limit(scope = Global, ban = "1h")]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
