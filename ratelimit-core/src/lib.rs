//! Exact rate limits across servers, decided by Lua in Redis, for any tokio program.
//!
//! On actix-web, depend on [`ratelimit-actix`](https://docs.rs/ratelimit-actix) instead.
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

mod admission;
mod budgets;
mod caller;
mod clock;
mod config;
mod engine;
mod error;
mod limiter;
mod rule;
mod store;
mod telemetry;
mod throttle;

pub use admission::decision::{Reason, Refusal, Status, Usage};
pub use admission::limit::Limit;
pub use admission::permit::Permit;
pub use budgets::RefusedCaller;
pub use caller::Caller;
pub use clock::TestClock;
pub use config::RateLimiterOptions;
pub use error::{CheckError, Error};
pub use limiter::{RateLimiter, RateLimiterBuilder};
pub use rule::{Algorithm, OnError, Origin, Period, Quota, Rule, RuleInfo, Scope, Sourced, Statuses};
pub use store::health::{Health, NodeHealth, NodeState};

/// [`RateLimiterOptions`], and the types of its fields.
pub mod options {
    pub use crate::config::*;
}

/// What a web framework's crate builds on. It changes with any release.
#[doc(hidden)]
pub mod adapter {
    pub use crate::admission::catalog::{RuleId, Settings};
    pub use crate::admission::limit::Binding;
    pub use crate::admission::policy::{Demand, Demands, Policy};
    pub use crate::throttle::Throttle;
}
