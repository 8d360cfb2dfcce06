//! A service ready to operate: Swagger UI, health, Prometheus metrics, an admin scope and a watched config.
//!
//!     ADMIN_TOKEN=s3cret cargo run --example service [-- path/to/config.toml]
//!     curl -H 'X-User: alice' 'localhost:8080/search?q=[1-6]'
//!     curl -H 'Authorization: Bearer s3cret' localhost:8080/admin/limits/refused

use std::env;

use actix_web::{App, HttpRequest, HttpServer, get, post, web};
use metrics_exporter_prometheus::PrometheusBuilder;
use ratelimit_actix::{Claims, RateLimiter, RateLimiterOptions, rate_limit};
use sha2::{Digest, Sha256};
use utoipa::{Modify, OpenApi};
use utoipa_swagger_ui::{Config, SwaggerUi};

/// Search the catalogue.
#[utoipa::path(responses((status = 200, description = "The matches", body = str)))]
#[get("/search")]
#[rate_limit(name = "search", scope = PerUser)]
async fn search() -> &'static str {
    "nothing found\n"
}

/// Start an export.
#[utoipa::path(responses((status = 200, description = "It has started", body = str)))]
#[post("/export")]
#[rate_limit(name = "export", scope = PerUser, calls = 10, period = "month")]
#[rate_limit(scope = Global, algorithm = Concurrency, calls = 4)]
async fn export() -> &'static str {
    "started\n"
}

/// Tell the version.
#[utoipa::path(responses((status = 200, description = "The version", body = str)))]
#[get("/version")]
async fn version() -> &'static str {
    "1\n"
}

#[derive(OpenApi)]
#[openapi(info(title = "Catalogue", version = "1"), paths(search, export, version))]
struct Api;

/// Stands in for real authentication. A real app must never believe such a header.
async fn user(request: &HttpRequest) -> actix_web::Result<Option<Claims>> {
    let name = request.headers().get("x-user").and_then(|name| name.to_str().ok());
    Ok(name.map(|name| Claims::new().with("sub", name)))
}

#[actix_web::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let metrics = PrometheusBuilder::new().install_recorder()?;
    let upkeep = metrics.clone();
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(std::time::Duration::from_secs(5));
            upkeep.run_upkeep();
        }
    });

    let token = env::var("ADMIN_TOKEN").ok().filter(|token| !token.is_empty());
    // Hashes are compared, so that the time taken tells nothing about the token.
    let expected = Sha256::digest(format!("Bearer {}", token.ok_or("set ADMIN_TOKEN to a secret of your own")?));
    let is_operator = async move |request: &HttpRequest| {
        Ok(request.headers().get("authorization").is_some_and(|given| Sha256::digest(given) == expected))
    };

    let path = env::args().nth(1).unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/service.toml").into());
    let limiter = RateLimiter::builder(RateLimiterOptions::load(&path)?).identify(user).watch(&path).build().await?;

    let app = move || {
        // Built on each request, so that it shows the limits in force.
        let document = async |limiter: web::Data<RateLimiter>| {
            let mut document = Api::openapi();
            limiter.openapi().modify(&mut document);
            web::Json(document)
        };
        let metrics = metrics.clone();
        App::new()
            .app_data(web::Data::new(limiter.clone()))
            .service((search, export, version))
            .service(limiter.admin("/admin/limits", is_operator))
            .service(SwaggerUi::new("/swagger/{_:.*}").config(Config::from("/openapi.json")))
            .route("/openapi.json", web::get().to(document))
            .route("/health", web::get().to(ratelimit_actix::health))
            .route("/metrics", web::get().to(move || std::future::ready(metrics.render())))
    };
    let server = HttpServer::new(app).bind(("127.0.0.1", env::var("PORT").map_or(Ok(8080), |port| port.parse())?))?;
    println!("Swagger UI is at http://{}/swagger/", server.addrs()[0]);
    Ok(server.run().await?)
}
