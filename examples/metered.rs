//! An API that streams tokens. Each key has a rate, two streams at once, and its plan's monthly quota.
//!
//!     curl -iN -H 'X-Api-Key: free-key' 'localhost:8080/complete?max_tokens=20'

use std::convert::Infallible;
use std::time::Duration;

use actix_web::error::ErrorUnauthorized;
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, Result, get, rt, web};
use futures_util::stream;
use ratelimit_actix::{Claims, Permit, RateLimiter, RateLimiterOptions, rate_limit};

#[derive(serde::Deserialize)]
struct Prompt {
    max_tokens: u32,
    /// Where the pretend model runs out of things to say.
    stop_after: Option<u32>,
}

/// Stands in for a database look-up. The plan picks a tier in metered.toml.
async fn account(request: &HttpRequest) -> Result<Option<Claims>> {
    match request.headers().get("x-api-key").map(|key| key.as_bytes()) {
        Some(b"free-key") => Ok(Some(Claims::new().with("sub", "key-1").with("plan", "free"))),
        Some(b"pro-key") => Ok(Some(Claims::new().with("sub", "key-2").with("plan", "pro"))),
        _ => Err(ErrorUnauthorized("unknown API key")),
    }
}

async fn estimate(request: &HttpRequest) -> Result<u64> {
    Ok(web::Query::<Prompt>::from_query(request.query_string())?.max_tokens.into())
}

/// Settles when the stream is dropped, so also when the client leaves early.
struct Meter {
    permit: Permit,
    sent: u32,
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.permit.settle(self.sent.into());
    }
}

#[get("/complete")]
#[rate_limit(name = "requests", scope = PerUser, algorithm = TokenBucket, calls = 10, period = 1)]
#[rate_limit(name = "streams", scope = PerUser, algorithm = Concurrency, calls = 2, period = 2)]
#[rate_limit(name = "tokens", scope = PerUser, period = "month", cost_with = estimate)]
async fn complete(prompt: web::Query<Prompt>, permit: Permit) -> HttpResponse {
    let length = prompt.max_tokens.min(prompt.stop_after.unwrap_or(u32::MAX));
    HttpResponse::Ok().streaming(stream::unfold(Meter { permit, sent: 0 }, move |mut meter| async move {
        if meter.sent == length {
            return None;
        }
        rt::time::sleep(Duration::from_millis(20)).await;
        meter.sent += 1;
        Some((Ok::<_, Infallible>(web::Bytes::from_static(b"token\n")), meter))
    }))
}

#[actix_web::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = RateLimiterOptions::load(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/metered.toml"))?;
    let limiter = RateLimiter::builder(options).identify(account).build().await?;
    let app = move || App::new().app_data(limiter.clone()).service(complete);
    let server =
        HttpServer::new(app).bind(("127.0.0.1", std::env::var("PORT").map_or(Ok(8080), |port| port.parse())?))?;
    println!("Listening on http://{}", server.addrs()[0]);
    Ok(server.run().await?)
}
