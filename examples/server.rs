//! One route for each algorithm and scope. It runs on `memory://` unless `RATE_LIMITER__STORE` is set.

use std::env;

use actix_web::{App, HttpRequest, HttpServer, get, rt, web};
use jsonwebtoken::{EncodingKey, Header};
use ratelimit_actix::options::JwtOptions;
use ratelimit_actix::{RateLimiter, RateLimiterOptions, rate_limit};

const DEMO_SECRET: &str = "a demo secret, which anyone can read here";

#[get("/search")]
#[rate_limit(algorithm = Hybrid, calls = 5, period = 10, scope = PerUser, claim = "sub")]
async fn search() -> &'static str {
    "ok\n"
}

#[get("/fixed-window")]
#[rate_limit(algorithm = FixedWindow, calls = 2, period = "1m", scope = PerIp)]
async fn fixed_window() -> &'static str {
    "ok\n"
}

#[get("/sliding-log")]
#[rate_limit(algorithm = SlidingLog, calls = 5, period = 10, scope = PerIp)]
async fn sliding_log() -> &'static str {
    "ok\n"
}

#[get("/token-bucket")]
#[rate_limit(algorithm = TokenBucket, calls = 1, period = 2, burst = 5, scope = Global)]
async fn token_bucket() -> &'static str {
    "ok\n"
}

#[get("/sliding-window/{tenant}")]
#[rate_limit(algorithm = SlidingWindow, calls = 5, period = 10, key_with = tenant)]
async fn sliding_window() -> &'static str {
    "ok\n"
}

async fn tenant(request: &HttpRequest) -> actix_web::Result<Option<String>> {
    Ok(request.match_info().get("tenant").map(str::to_owned))
}

#[get("/concurrency")]
#[rate_limit(algorithm = Concurrency, calls = 5, period = 10, scope = Global)]
async fn concurrency() -> &'static str {
    rt::time::sleep(std::time::Duration::from_secs(1)).await;
    "ok\n"
}

fn routes(config: &mut web::ServiceConfig) {
    config.service((search, fixed_window, sliding_log, token_bucket, sliding_window, concurrency));
}

#[actix_web::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();

    let mut options = RateLimiterOptions::memory().with_env()?;
    // The demo secret gives way to keys from the environment, such as RATE_LIMITER__JWT__JWKS_URL.
    if options.jwt.is_none() {
        let mut jwt = JwtOptions::default();
        jwt.secret = Some(DEMO_SECRET.into());
        options.jwt = Some(jwt);
    }
    let store = options.store.clone();
    let limiter = RateLimiter::new(options).await?;

    let port = env::var("PORT").map_or(Ok(8080), |port| port.parse())?;
    let server = HttpServer::new(move || App::new().app_data(limiter.clone()).configure(routes))
        .bind(("127.0.0.1", port))
        .map_err(|error| format!("cannot listen on port {port}: {error}; set PORT to use another"))?;

    let key = EncodingKey::from_secret(DEMO_SECRET.as_bytes())?;
    let token = jsonwebtoken::encode(&Header::default(), &serde_json::json!({ "sub": "alice" }), &key)?;
    let (curl, url) = (r"curl -s -w '%{http_code}\n'", format!("http://{}", server.addrs()[0]));
    println!("Limiting on {store}. Each line sends six requests, and shows a 429:\n");
    println!("{curl} -H 'Authorization: Bearer {token}' '{url}/search?[1-6]'");
    for path in ["fixed-window", "sliding-log", "token-bucket", "sliding-window/acme"] {
        println!("{curl} '{url}/{path}?[1-6]'");
    }
    println!("{curl} --no-progress-meter --parallel --parallel-immediate '{url}/concurrency?[1-6]'");
    Ok(server.run().await?)
}
