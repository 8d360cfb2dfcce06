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

mod caller;
mod catalog;
mod clock;
mod decide;
mod decision;
mod engine;
mod error;
mod health;
mod inbox;
mod job;
mod key;
mod leases;
mod limit;
mod limiter;
mod listing;
pub mod options;
mod period;
mod permit;
mod policy;
mod refusals;
mod rule;
mod script;
mod spelling;
mod statuses;
mod store;
mod telemetry;
mod throttle;

pub use caller::Caller;
pub use clock::TestClock;
pub use decision::{Reason, Refusal, Status, Usage};
pub use error::{CheckError, Error};
pub use health::{Health, NodeHealth, NodeState};
pub use limit::Limit;
pub use limiter::{RateLimiter, RateLimiterBuilder};
pub use listing::{Origin, RuleInfo, Sourced};
pub use options::RateLimiterOptions;
pub use period::Period;
pub use permit::Permit;
pub use refusals::RefusedCaller;
pub use rule::{Algorithm, OnError, Quota, Rule, Scope};
pub use statuses::Statuses;

/// What a web framework's crate builds on. It changes with any release.
#[doc(hidden)]
pub mod adapter {
    pub use crate::catalog::{RuleId, Settings};
    pub use crate::limit::Binding;
    pub use crate::policy::{Demand, Demands, Policy};
    pub use crate::throttle::Throttle;
}
