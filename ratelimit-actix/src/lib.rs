//! Exact rate limits for actix-web, across all your servers, decided by Lua in Redis.
//!
//! ```no_run
//! use actix_web::{App, HttpServer, Responder, get};
//! use ratelimit_actix::{RateLimiter, RateLimiterOptions, rate_limit};
//!
//! #[get("/search")]
//! #[rate_limit(algorithm = Hybrid, calls = 5, period = 10, scope = PerUser, claim = "sub")]
//! async fn search() -> impl Responder {
//!     "ok"
//! }
//!
//! #[actix_web::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let limiter = RateLimiter::new(RateLimiterOptions::from_env()?).await?;
//!     HttpServer::new(move || App::new().app_data(limiter.clone()).service(search))
//!         .bind(("127.0.0.1", 8080))?
//!         .run()
//!         .await?;
//!     Ok(())
//! }
//! ```
//!
//! Start with [`rate_limit`], which lists every field, and [`RateLimiterOptions`]. To limit whole
//! scopes, see [`RateLimiter::middleware`]; to limit inside a handler, [`RateLimiter::check`].
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `local` | yes | `memory://` and `on_error = "local"` |
//! | `config` | yes | `RateLimiterOptions::load` and `RateLimiterBuilder::watch` |
//! | `jwt` | | claims from bearer tokens |
//! | `jwks` | | `jwks_url` |
//! | `tls` | | `rediss://` |
//! | `metrics` | | metrics, through version 0.25 of the `metrics` crate |
//! | `utoipa` | | `RateLimiter::openapi` |

mod admin;
mod body;
mod framework;
mod handler;
mod limiter;
mod middleware;
#[cfg(feature = "utoipa")]
mod openapi;
mod permit;

#[doc(hidden)]
#[path = "generated.rs"]
pub mod __private;

pub use admin::health;
pub use framework::Actix;
pub use limiter::{CheckError, RateLimiter, claims};
pub use middleware::RateLimitMiddleware;
#[cfg(feature = "utoipa")]
pub use openapi::OpenApiLimits;
pub use permit::Permit;
/// The `metrics` crate, version 0.25. A recorder that is built on another version hears nothing from the limiter.
#[cfg(feature = "metrics")]
pub use ratelimit_core::metrics;
pub use ratelimit_core::{
    Algorithm, Anchor, Block, Caller, Claims, CountedBy, Error, FleetRefusals, Health, LiveServer, MinuteTraffic,
    NodeHealth, NodeState, Numbers, OnError, Origin, Override, OverrideEntry, OverrideKind, OverridePage, Period,
    Quota, RateLimiterOptions, Reason, Refusal, RefusedCaller, Rule, RuleInfo, RuleTraffic, Scope, Sourced, Status,
    Statuses, TestClock, Traffic, Usage, options,
};
#[doc = include_str!("attribute.md")]
pub use ratelimit_macros::rate_limit;

/// A rule for [`middleware`](RateLimiter::middleware) and [`check`](RateLimiter::check), with the fields of the
/// [attribute](rate_limit). What it omits comes from the config.
///
/// ```
/// # use std::time::Duration;
/// # use ratelimit_actix::Limit;
/// let api = Limit::named("api")
///     .calls(600)
///     .period(Duration::from_secs(60))
///     .skip_if(async |request| Ok(request.path() == "/api/ping"));
/// ```
pub type Limit = ratelimit_core::adapter::Limit<Actix>;

/// Declares rules and hooks, and starts a [`RateLimiter`].
pub type RateLimiterBuilder = ratelimit_core::adapter::Builder<Actix, RateLimiter>;
