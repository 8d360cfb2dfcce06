use ratelimit_actix::rate_limit;

#[rate_limit(algorithm = TokenBucket, anchor = "first")]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
