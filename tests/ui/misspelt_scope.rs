use ratelimit_actix::rate_limit;

#[rate_limit(scope = per_ip)]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
