use ratelimit_actix::rate_limit;

#[rate_limit(ban = "month")]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
