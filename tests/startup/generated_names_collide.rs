use ratelimit_actix::{RateLimiter, RateLimiterOptions, rate_limit};

pub struct Users;
pub struct Books;

impl Users {
    #[rate_limit]
    pub async fn list() -> String {
        String::new()
    }
}

impl Books {
    #[rate_limit]
    pub async fn list() -> String {
        String::new()
    }
}

#[actix_web::main]
async fn main() {
    let error = RateLimiter::new(RateLimiterOptions::memory()).await.unwrap_err().to_string();
    assert!(error.contains("both get this name; give one a `name`"), "{error}");
}
