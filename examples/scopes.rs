//! An existing app, limited by middleware alone. No handler changes, and the numbers are in scopes.toml.
//!
//!     curl -s -w '%{http_code}\n' 'localhost:8080/api/reports?[1-3]'

use actix_web::{App, HttpServer, web};
use ratelimit_actix::{Limit, RateLimiter, RateLimiterOptions};

async fn page() -> &'static str {
    "ok\n"
}

#[actix_web::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = RateLimiterOptions::load(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/scopes.toml"))?;
    let limiter = RateLimiter::builder(options)
        .limit(Limit::named("site").skip_if(async |request| Ok(request.path() == "/ping")))
        .limit(Limit::named("api"))
        .limit(Limit::named("reports"))
        .build()
        .await?;

    let app = move || {
        let api = web::scope("/api")
            .wrap(limiter.middleware("api"))
            .route("/items", web::get().to(page))
            .route("/reports", web::get().to(page).wrap(limiter.middleware("reports")));
        App::new()
            .wrap(limiter.middleware("site"))
            .route("/", web::get().to(page))
            .route("/ping", web::get().to(page))
            .service(api)
    };
    let server =
        HttpServer::new(app).bind(("127.0.0.1", std::env::var("PORT").map_or(Ok(8080), |port| port.parse())?))?;
    println!("Listening on http://{}", server.addrs()[0]);
    Ok(server.run().await?)
}
