use ratelimit_actix::rate_limit;

#[rate_limit(skip_if = |_| true)]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
