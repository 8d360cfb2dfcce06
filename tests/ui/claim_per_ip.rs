use ratelimit_actix::rate_limit;

#[rate_limit(scope = PerIp, claim = "sub")]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
