//! A small paid API that streams tokens. Each customer has an API key, a plan, and a billing day of their own.
//!
//!     curl -iN -H 'X-Api-Key: free-key' 'localhost:8080/v1/complete?max_tokens=20'
//!     curl -H 'X-Api-Key: free-key' localhost:8080/v1/usage

use std::convert::Infallible;
use std::time::{Duration, UNIX_EPOCH};

use actix_web::error::ErrorUnauthorized;
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, Result, get, rt, web};
use futures_util::stream;
use ratelimit_actix::{Permit, Quota, RateLimiter, RateLimiterOptions, rate_limit};

struct Plan {
    name: &'static str,
    requests_a_minute: Quota,
    tokens_a_month: Quota,
}

const FREE: Plan = Plan { name: "free", requests_a_minute: Quota::new(60), tokens_a_month: Quota::new(10_000) };
const PRO: Plan = Plan { name: "pro", requests_a_minute: Quota::new(6000), tokens_a_month: Quota::new(50_000_000) };
const ENTERPRISE: Plan = Plan { name: "enterprise", tokens_a_month: Quota::UNLIMITED, ..PRO };
const LAPSED: Plan = Plan { name: "lapsed", tokens_a_month: Quota::new(0), ..FREE };

struct Customer {
    id: &'static str,
    api_key: &'static str,
    plan: Plan,
    /// In seconds since the epoch.
    subscribed_at: u64,
}

/// Stands in for a database. The first subscribed on 31 January 2026, at 09:00 UTC.
static CUSTOMERS: [Customer; 4] = [
    Customer { id: "ada", api_key: "free-key", plan: FREE, subscribed_at: 1_769_850_000 },
    Customer { id: "bo", api_key: "pro-key", plan: PRO, subscribed_at: 1_773_500_000 },
    Customer { id: "cy", api_key: "enterprise-key", plan: ENTERPRISE, subscribed_at: 1_780_000_000 },
    Customer { id: "di", api_key: "lapsed-key", plan: LAPSED, subscribed_at: 1_760_000_000 },
];

fn customer(request: &HttpRequest) -> Result<&'static Customer> {
    let key = request.headers().get("x-api-key");
    let customer = CUSTOMERS.iter().find(|customer| key.is_some_and(|key| key == customer.api_key));
    customer.ok_or_else(|| ErrorUnauthorized("unknown API key"))
}

/// Budgets belong to the customer and not to the key, so that a new key does not start a new month.
async fn account(request: &HttpRequest) -> Result<Option<String>> {
    Ok(Some(customer(request)?.id.into()))
}

async fn rate(request: &HttpRequest) -> Result<Option<Quota>> {
    Ok(Some(customer(request)?.plan.requests_a_minute))
}

async fn allowance(request: &HttpRequest) -> Result<Option<Quota>> {
    let Customer { plan, subscribed_at, .. } = customer(request)?;
    Ok(Some(plan.tokens_a_month.anchor(UNIX_EPOCH + Duration::from_secs(*subscribed_at))))
}

#[derive(serde::Deserialize)]
struct Prompt {
    max_tokens: u64,
    /// Where the pretend model runs out of things to say.
    stop_after: Option<u64>,
}

async fn estimate(request: &HttpRequest) -> Result<u64> {
    Ok(web::Query::<Prompt>::from_query(request.query_string())?.max_tokens)
}

/// Settles when the stream is dropped, so also when the client leaves early.
struct Meter {
    permit: Permit,
    sent: u64,
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.permit.settle(self.sent);
    }
}

#[get("/v1/complete")]
#[rate_limit(name = "requests", period = "1m", key_with = account, quota_with = rate)]
#[rate_limit(name = "streams", algorithm = Concurrency, calls = 2, period = 2, key_with = account)]
#[rate_limit(name = "tokens", period = "month", key_with = account, quota_with = allowance, cost_with = estimate, count = ["2xx"])]
async fn complete(prompt: web::Query<Prompt>, permit: Permit) -> HttpResponse {
    let length = prompt.max_tokens.min(prompt.stop_after.unwrap_or(u64::MAX));
    HttpResponse::Ok().streaming(stream::unfold(Meter { permit, sent: 0 }, move |mut meter| async move {
        if meter.sent == length {
            return None;
        }
        rt::time::sleep(Duration::from_millis(20)).await;
        meter.sent += 1;
        Some((Ok::<_, Infallible>(web::Bytes::from_static(b"token\n")), meter))
    }))
}

#[get("/v1/usage")]
#[rate_limit(calls = 600, period = "1m", key_with = account)]
async fn usage(limiter: web::Data<RateLimiter>, request: HttpRequest) -> Result<HttpResponse> {
    let tokens = limiter.usage("tokens", &request).await?;
    Ok(HttpResponse::Ok().json(serde_json::json!({
        "plan": customer(&request)?.plan.name,
        "used": tokens.spent,
        "limit": (!tokens.status.is_unlimited()).then(|| tokens.status.limit()),
        "renews_at": tokens.status.reset().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
    })))
}

#[actix_web::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let limiter = web::Data::new(RateLimiter::new(RateLimiterOptions::memory().with_env()?).await?);
    let server = HttpServer::new(move || App::new().app_data(limiter.clone()).service((complete, usage)))
        // Otherwise a client that closes a quiet stream keeps its place until the server next writes.
        .h1_allow_half_closed(false)
        .bind(("127.0.0.1", std::env::var("PORT").map_or(Ok(8080), |port| port.parse())?))?;
    println!("Listening on http://{}", server.addrs()[0]);
    Ok(server.run().await?)
}
