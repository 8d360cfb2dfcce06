//! Exact rate limits for axum and other tower services, across all your servers, decided by Lua in Redis.
//!
//! ```no_run
//! use std::net::SocketAddr;
//!
//! use axum::{Router, routing::get};
//! use ratelimit_tower::{Limit, RateLimiter, RateLimiterOptions};
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let api = Limit::named("api").calls(600);
//!     let limiter = RateLimiter::builder(RateLimiterOptions::from_env()?).limit(api).build().await?;
//!     let app = Router::new().route("/", get(async || "ok")).layer(limiter.layer("api"));
//!
//!     let listener = tokio::net::TcpListener::bind("127.0.0.1:8080").await?;
//!     Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
//! }
//! ```
//!
//! Start with [`RateLimiter::layer`], [`Limit`] and [`RateLimiterOptions`]. To limit inside a handler, see
//! [`RateLimiter::check`]. Options, keys and responses are those of
//! [`ratelimit-actix`](https://docs.rs/ratelimit-actix), so apps on both can share a budget.
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `local` | yes | `memory://` and `on_error = "local"` |
//! | `config` | yes | `RateLimiterOptions::load` and `RateLimiterBuilder::watch` |
//! | `jwt` | | claims from bearer tokens |
//! | `jwks` | | `jwks_url` |
//! | `tls` | | `rediss://` |
//! | `metrics` | | metrics, through version 0.25 of the `metrics` crate |

mod admin;
mod body;
mod framework;
mod hook;
mod layer;
mod limiter;
mod visit;

pub use admin::{AdminService, health};
pub use framework::Tower;
pub use hook::{Hook, Rejection, Result};
pub use layer::{RateLimitLayer, RateLimitService};
pub use limiter::{CheckError, RateLimiter, claims};
/// The `metrics` crate, version 0.25. A recorder that is built on another version hears nothing from the limiter.
#[cfg(feature = "metrics")]
pub use ratelimit_core::metrics;
pub use ratelimit_core::{
    Algorithm, Anchor, Caller, Claims, Error, Health, NodeHealth, NodeState, OnError, Origin, Period, Permit, Quota,
    RateLimiterOptions, Reason, Refusal, RefusedCaller, Rule, RuleInfo, Scope, Sourced, Status, Statuses, TestClock,
    Usage, options,
};

/// A rule for [`layer`](RateLimiter::layer) and [`check`](RateLimiter::check). What it omits comes from the config.
///
/// ```
/// # use std::time::Duration;
/// # use ratelimit_tower::Limit;
/// let api = Limit::named("api")
///     .calls(600)
///     .period(Duration::from_secs(60))
///     .skip_if(async |request| Ok(request.uri.path() == "/ping"));
/// ```
pub type Limit = ratelimit_core::adapter::Limit<Tower>;

/// Declares rules and hooks, and starts a [`RateLimiter`].
pub type RateLimiterBuilder = ratelimit_core::adapter::Builder<Tower, RateLimiter>;
