use ratelimit_actix::rate_limit;

#[rate_limit(anchor = "next tuesday")]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
