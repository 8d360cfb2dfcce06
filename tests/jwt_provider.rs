//! The app can choose jsonwebtoken's crypto provider. A program of its own, since that is done once a process.

use actix_web::test::TestRequest;
use ratelimit_actix::options::JwtOptions;
use ratelimit_actix::{RateLimiter, RateLimiterOptions};

/// `{"sub":"alice"}` under HS256, signed beforehand, because signing here would install a provider.
const TOKEN: &str = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhbGljZSJ9.hc_sOfKkNbb1SeJtZfxOLzbKyYembbI1hoXwsr5nsBA";

#[actix_web::test]
async fn the_app_can_install_its_provider_after_a_token_has_been_verified() -> Result<(), Box<dyn std::error::Error>> {
    let (mut options, mut jwt) = (RateLimiterOptions::memory(), JwtOptions::default());
    jwt.secret = Some("a secret of at least thirty-two bytes".into());
    options.jwt = Some(jwt);
    let limiter = RateLimiter::new(options).await?;
    let request = TestRequest::default().insert_header(("authorization", format!("Bearer {TOKEN}")));
    assert_eq!(limiter.claims(&request.to_http_request()).await?.ok_or("a guest")?.get("sub"), Some("alice"));

    assert!(jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER.install_default().is_ok());
    Ok(())
}
