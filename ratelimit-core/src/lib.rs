//! Exact rate limits across servers, decided by Lua in Redis, for any tokio program.
//!
//! On actix-web, depend on [`ratelimit-actix`](https://docs.rs/ratelimit-actix) instead, and on axum or tower,
//! [`ratelimit-tower`](https://docs.rs/ratelimit-tower).
//!
//! ```
//! use std::time::Duration;
//! use ratelimit_core::{CheckError, Limit, RateLimiter, RateLimiterOptions};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let limiter = RateLimiter::builder(RateLimiterOptions::memory())
//!     .limit(Limit::named("email").calls(1).period(Duration::from_secs(60)))
//!     .build()
//!     .await?;
//!
//! limiter.check("email", "alice", 1).await?;
//! assert!(matches!(limiter.check("email", "alice", 1).await, Err(CheckError::Refused(_))));
//! # Ok(()) }
//! ```

// Each module uses only those below it.
mod admin;

mod limiter;
mod lowest;

mod admission;

mod budgets;

mod engine;

mod store;

mod caller;

mod config;

mod rule;

mod clock;
mod error;
mod telemetry;

pub use admission::permit::Permit;
pub use admission::status::{CheckError, Numbers, Reason, Refusal, Status, Usage};
pub use budgets::RefusedCaller;
pub use caller::{Caller, Claims};
pub use clock::TestClock;
pub use config::RateLimiterOptions;
pub use error::Error;
pub use limiter::RateLimiter;
pub use limiter::fleet::{CountedBy, FleetRefusals, LiveServer, MinuteTraffic, RuleTraffic, Traffic};
pub use limiter::overrides::{Block, Override, OverrideEntry, OverridePage};
/// The `metrics` crate, version 0.25. A recorder that is built on another version hears nothing from the limiter.
#[cfg(feature = "metrics")]
pub use metrics;
pub use rule::{Algorithm, Anchor, OnError, Origin, Period, Quota, Rule, RuleInfo, Scope, Sourced, Statuses};
pub use store::fleet::entry::OverrideKind;
pub use store::health::{Health, NodeHealth, NodeState};

/// A named rule, for [`RateLimiter::check`].
pub type Limit = adapter::Limit<adapter::NoFramework>;

/// Declares rules, and starts a [`RateLimiter`].
pub type RateLimiterBuilder = adapter::Builder<adapter::NoFramework>;

/// [`RateLimiterOptions`], and the types of its fields.
pub mod options {
    pub use crate::config::*;
}

/// What a crate for a web framework builds on.
///
/// 1. Implement [`Framework`](adapter::Framework), which shows core a request and makes responses, and
///    [`Accepts`](adapter::Accepts), which boxes the app's hooks.
/// 2. Give users [`Limit`](adapter::Limit) and [`Builder`](adapter::Builder) for that framework.
/// 3. In a middleware, get the [`Rules`](adapter::Rules) once from [`RateLimiter::rules_named`]. For each request call
///    [`RateLimiter::admit`], and send its error as the response.
/// 4. Otherwise run the app, call [`Admitted::finish`](adapter::Admitted::finish) with the response's status, and keep
///    the `Admitted` until the body ends if it [holds places](adapter::Admitted::holds_places).
/// 5. For the admin scope, run the app's hook and then [`RateLimiter::answer_admin`].
pub mod adapter {
    pub use crate::admin::AdminRequest;
    pub use crate::admission::framework::{Accepts, Framework, NoFramework};
    pub use crate::admission::limit::Limit;
    pub use crate::admission::request::{Admitted, RequestState};
    pub use crate::admission::response::{Header, Reply};
    pub use crate::limiter::builder::Builder;
    pub use crate::limiter::rules::{HandlerId, RuleNames, Rules};
    pub use crate::telemetry::log_mistake;
}
