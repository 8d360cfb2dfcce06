use ratelimit_actix::rate_limit;

#[rate_limit(period = "month", burst = 5)]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
