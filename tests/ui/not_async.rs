use ratelimit_actix::rate_limit;

#[rate_limit]
fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
