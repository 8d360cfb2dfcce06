use ratelimit_actix::rate_limit;

async fn price(_: actix_web::HttpRequest) -> actix_web::Result<u64> {
    Ok(1)
}

#[rate_limit(cost_with = price)]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
