use ratelimit_actix::{RateLimiter, RateLimiterOptions, rate_limit};

#[rate_limit(name = "api", period = 10)]
pub async fn first() -> String {
    String::new()
}

#[rate_limit(name = "api", period = 20)]
pub async fn second() -> String {
    String::new()
}

#[actix_web::main]
async fn main() {
    let error = RateLimiter::new(RateLimiterOptions::memory()).await.unwrap_err().to_string();
    assert!(error.contains("rule `api`: two declarations disagree on `period`"), "{error}");
}
