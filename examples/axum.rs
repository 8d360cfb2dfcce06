//! An axum app: a limit by address, one by tenant, and a check inside a handler. It runs on `memory://` unless
//! `RATE_LIMITER__STORE` is set.

use std::env;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::{get, post};
use ratelimit_tower::{Limit, RateLimiter, RateLimiterOptions};

const MINUTE: Duration = Duration::from_secs(60);

/// A real app would verify the tenant, since a client can send any.
async fn tenant(request: &Parts) -> ratelimit_tower::Result<Option<String>> {
    let tenant = request.headers.get("x-tenant").and_then(|tenant| tenant.to_str().ok());
    Ok(Some(tenant.ok_or((StatusCode::BAD_REQUEST, "send X-Tenant\n"))?.to_owned()))
}

async fn send_code(State(limiter): State<RateLimiter>, phone: String) -> axum::response::Result<&'static str> {
    limiter.check("sms", &phone, 1).await?;
    Ok("sent\n")
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();

    let limiter = RateLimiter::builder(RateLimiterOptions::memory().with_env()?)
        .limit(Limit::named("home").calls(5).period(MINUTE))
        .limit(Limit::named("reports").calls(2).period(MINUTE).key_with(tenant))
        .limit(Limit::named("sms").calls(1).period(MINUTE))
        .build()
        .await?;

    let tenants = Router::new().route("/report", get(async || "ok\n")).route_layer(limiter.layer("reports"));
    let app = Router::new()
        .route("/", get(async || "ok\n").layer(limiter.layer("home")))
        .nest("/tenants", tenants)
        .route("/code", post(send_code))
        .route("/health", get(ratelimit_tower::health))
        .with_state(limiter);

    let port = env::var("PORT").map_or(Ok(8080), |port| port.parse())?;
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port))
        .await
        .map_err(|error| format!("cannot listen on port {port}: {error}; set PORT to use another"))?;

    let (curl, url) = (r"curl -s -w '%{http_code}\n'", format!("http://{}", listener.local_addr()?));
    println!("Each line shows a 429:\n");
    println!("{curl} '{url}/?[1-6]'");
    println!("{curl} -H 'X-Tenant: acme' '{url}/tenants/report?[1-3]'");
    println!("{curl} -d 555-0100 '{url}/code?[1-2]'");
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}
