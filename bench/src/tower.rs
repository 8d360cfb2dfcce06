//! The axum apps. Like the actix-web ones, each runs on one thread and limits the address in X-Forwarded-For.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use ratelimit_tower::{Limit, RateLimiter};
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;
use tower_governor::key_extractor::SmartIpKeyExtractor;

use crate::{Result, scenarios};

pub fn serve(contender: &str, store: &str, port: u16) -> Result {
    let (calls, plain) = (scenarios::Limit::from_env()?.calls, Router::new().route("/", get(async || "ok")));
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let app = match contender {
            "axum" => plain,
            "tower-governor" => {
                let mut config = GovernorConfigBuilder::default().key_extractor(SmartIpKeyExtractor).use_headers();
                let config =
                    config.period(Duration::from_secs(60) / u32::try_from(calls)?).burst_size(calls.try_into()?);
                plain.layer(GovernorLayer::new(config.finish().ok_or("a bad quota")?))
            }
            _ => {
                let store = if contender == "tower" { store } else { "memory://" };
                let options = serde_json::json!({ "store": store, "trusted_proxies": ["127.0.0.1"] });
                let builder = RateLimiter::builder(serde_json::from_value(options)?);
                plain.layer(builder.limit(Limit::named("api").calls(calls)).build().await?.layer("api"))
            }
        };
        let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
        Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
    })
}
