use ratelimit_actix::rate_limit;

async fn tenant(_: &actix_web::HttpRequest) -> String {
    String::new()
}

#[rate_limit(key_with = tenant)]
async fn handler() -> &'static str {
    "ok"
}

fn main() {
    let _ = handler;
}
