//! A service ready to operate: the operator's page, Swagger UI, health, Prometheus metrics and a watched config.
//!
//!     cargo run --example service
//!
//! That prints the page's address, and makes some traffic to look at. Given a config of your own, it makes none:
//!
//!     ADMIN_TOKEN=s3cret cargo run --example service -- path/to/config.toml
//!     curl -H 'X-User: alice' 'localhost:8080/search?q=[1-6]'
//!     curl -H 'Authorization: Bearer s3cret' localhost:8080/admin/limits/refused

use std::env;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use actix_web::{App, HttpRequest, HttpServer, get, post, web};
use metrics_exporter_prometheus::PrometheusBuilder;
use ratelimit_actix::{Claims, RateLimiter, RateLimiterOptions, rate_limit};
use sha2::{Digest, Sha256};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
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
#[rate_limit(name = "running-exports", scope = Global, algorithm = Concurrency, calls = 4)]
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

/// Calls this service as a few users would: most within their limits, and a scraper far beyond, in waves.
fn make_traffic(service: SocketAddr) {
    let send = |request: &str, user: &str| {
        let mut stream = TcpStream::connect(service)?;
        write!(stream, "{request} HTTP/1.1\r\nHost: {service}\r\nX-User: {user}\r\nConnection: close\r\n\r\n")?;
        io::copy(&mut stream, &mut io::sink())
    };
    for second in 0_u32.. {
        let wave = 1.0 + (f64::from(second) / 90.0).cos();
        let visitor = format!("visitor-{}", u32::from(service.port()) + second);
        let calls = [
            ("GET /search", &*visitor, 3),
            ("GET /search", "scraper", (2.0 * wave) as u32),
            ("GET /search", "bob@example.com", u32::from(second % 3 == 0)),
            ("GET /search", "carol", u32::from(second % 8 == 0)),
            ("POST /export", &*visitor, u32::from(second % 7 < 2)),
            ("POST /export", "nightly-report", u32::from(second % 300 < 20)),
        ];
        for (request, user, times) in calls {
            // A call that fails is only one less to look at.
            (0..times).for_each(|_| _ = send(request, user));
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

#[actix_web::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let own_config = env::args().nth(1);
    let is_demo = own_config.is_none();
    // The log of made-up refusals would scroll the page's address out of sight.
    let refusals = if is_demo { Level::WARN } else { Level::INFO };
    let levels = Targets::new().with_default(Level::INFO).with_target("ratelimit::refusal", refusals);
    tracing_subscriber::fmt().with_writer(io::stderr).finish().with(levels).init();

    let metrics = PrometheusBuilder::new().install_recorder()?;
    let upkeep = metrics.clone();
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(Duration::from_secs(5));
            upkeep.run_upkeep();
        }
    });

    let own_token = env::var("ADMIN_TOKEN").ok().filter(|token| !token.is_empty());
    let random = || RandomState::new().hash_one(0);
    let token = own_token.clone().unwrap_or_else(|| format!("{:016x}{:016x}", random(), random()));
    // Hashes are compared, so that the time taken tells nothing about the token.
    let expected = Sha256::digest(format!("Bearer {token}"));
    let is_operator = async move |request: &HttpRequest| {
        Ok(request.headers().get("authorization").is_some_and(|given| Sha256::digest(given) == expected))
    };

    let path = own_config.unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/service.toml").into());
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
    let address = server.addrs()[0];
    println!("The operator's page is at http://{address}/admin/limits");
    println!("Sign in with: Bearer {}", if own_token.is_some() { "<your ADMIN_TOKEN>" } else { &token });
    println!("Swagger UI is at http://{address}/swagger/");
    if is_demo {
        std::thread::spawn(move || make_traffic(address));
    }
    Ok(server.run().await?)
}
