use ratelimit_actix::rate_limit;

fn is_admin(_: &actix_web::HttpRequest) -> actix_web::Result<bool> {
    Ok(true)
}

#[rate_limit(skip_if = is_admin)]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
