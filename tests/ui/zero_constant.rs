use ratelimit_actix::rate_limit;

const NONE: u32 = 0;

#[rate_limit(calls = NONE)]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
