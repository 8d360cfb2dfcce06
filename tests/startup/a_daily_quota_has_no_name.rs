use ratelimit_actix::{RateLimiter, RateLimiterOptions, rate_limit};

#[rate_limit(period = "1d")]
pub async fn export() -> String {
    String::new()
}

#[actix_web::main]
async fn main() {
    let error = RateLimiter::new(RateLimiterOptions::memory()).await.unwrap_err().to_string();
    assert!(error.contains("::export`: a `period` of a day or more needs a `name`"), "{error}");
}
