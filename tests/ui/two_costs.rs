use ratelimit_actix::rate_limit;

#[rate_limit(cost = 2, cost_with = price)]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
