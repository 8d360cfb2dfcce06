//! Many large tokens. A program of its own, so that the heap is the limiter's alone.

mod harness;

use actix_web::test::TestRequest;
use jsonwebtoken::{EncodingKey, Header};
use ratelimit_actix::RateLimiter;
use serde_json::json;

const SECRET: &str = "a secret of at least thirty-two bytes";
/// The 64 MiB that docs/callers.md states, and room for the allocator's gaps.
const BOUND_MIB: u64 = 80;

fn resident_mib() -> u64 {
    let output = std::process::Command::new("ps").args(["-o", "rss=", "-p", &std::process::id().to_string()]).output();
    String::from_utf8(output.unwrap().stdout).unwrap().trim().parse::<u64>().unwrap() / 1024
}

#[actix_web::test]
async fn remembered_tokens_fit_in_the_bound() {
    let options = harness::configured("memory://", json!({ "jwt": { "secret": SECRET } }));
    let (limiter, key) =
        (RateLimiter::new(options).await.unwrap(), EncodingKey::from_secret(SECRET.as_bytes()).unwrap());
    // Small objects take the most room for their length. Each token has 9 kB, and all would take over 250 MiB.
    let mut payload = json!({ "groups": vec![json!({ "a": 1 }); 850] });
    let before = resident_mib();
    for user in 0..500 {
        payload["sub"] = user.into();
        let token = jsonwebtoken::encode(&Header::default(), &payload, &key).unwrap();
        let request = TestRequest::default().insert_header(("authorization", format!("Bearer {token}")));
        assert!(limiter.claims(&request.to_http_request()).await.unwrap().is_some());
    }
    let grown = resident_mib().saturating_sub(before);
    println!("grew by {grown} MiB");
    assert!(grown < BOUND_MIB);
}
