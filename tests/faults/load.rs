//! A limiter with one rule for each `on_error`, and traffic for it.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use ratelimit_core::{Algorithm, CheckError, Limit, OnError, Permit, RateLimiter, RateLimiterOptions, Reason};

use crate::harness::{eventually, logs, ms, options, secs};

pub const TIMEOUT: Duration = ms(400);
/// What two busy cores may add to any wait.
pub const SLACK: Duration = ms(350);

pub fn hasty(store: &str) -> RateLimiterOptions {
    let mut options = options(store);
    options.timeout = TIMEOUT;
    options
}

pub async fn start(options: RateLimiterOptions) -> RateLimiter {
    try_start(options).await.unwrap()
}

pub async fn try_start(options: RateLimiterOptions) -> Result<RateLimiter, ratelimit_core::Error> {
    logs::capture();
    let rule = |name, on_error| Limit::named(name).calls(5).period(secs(3600)).on_error(on_error);
    RateLimiter::builder(options)
        .limit(rule("local", OnError::Local))
        .limit(rule("open", OnError::Open))
        .limit(rule("closed", OnError::Closed))
        .limit(rule("banning", OnError::Local).period(secs(1)).ban(secs(3600)))
        .limit(rule("global", OnError::Closed).calls(8).period(secs(7200)).scope(ratelimit_core::Scope::Global))
        .limit(rule("slots", OnError::Closed).algorithm(Algorithm::Concurrency))
        .limit(rule("wide", OnError::Closed).calls(1_000_000).algorithm(Algorithm::SlidingLog).ban(secs(1)))
        .build()
        .await
}

pub fn reason(result: Result<Permit, CheckError>) -> Option<Reason> {
    match result {
        Ok(_) => None,
        Err(CheckError::Refused(refusal)) => Some(refusal.reason()),
        Err(other) => panic!("{other}"),
    }
}

/// How many of 40 concurrent checks are admitted.
pub async fn admitted(limiter: &RateLimiter, rule: &str, caller: &str) -> usize {
    join_all([(); 40].map(|()| limiter.check(rule, caller, 1))).await.iter().filter(|result| result.is_ok()).count()
}

/// One all-or-nothing decision, as stacked attributes make it.
pub async fn stack(limiter: &RateLimiter, rules: &[&str], caller: &str) -> Result<Permit, ratelimit_core::Refusal> {
    let result = limiter.check_all(rules.iter().map(|rule| (*rule, caller, 1))).await;
    result.map_err(|error| error.refusal().unwrap().clone())
}

/// How long until Redis decides again.
pub async fn recovery(limiter: &RateLimiter) -> Duration {
    eventually("Redis decides", async || {
        limiter.check("closed", "nobody", 0).await.is_ok() && !limiter.health().degraded
    })
    .await
}

#[derive(Debug, Default)]
pub struct Tally {
    pub admitted: u64,
    pub unavailable: u64,
    pub longest_wait: Duration,
}

/// Runs `work` while sixteen clients keep charging `callers` under the rule "wide".
pub async fn under_load<T>(limiter: &RateLimiter, callers: &[&str], work: impl Future<Output = T>) -> (T, Tally) {
    let (is_done, tally) = (Cell::new(false), std::cell::RefCell::new(Tally::default()));
    let client = async |caller: &&str| {
        while !is_done.get() {
            let started = Instant::now();
            let reason = reason(limiter.check("wide", *caller, 1).await);
            tally.replace_with(|tally| Tally {
                admitted: tally.admitted + u64::from(reason.is_none()),
                unavailable: tally.unavailable + u64::from(reason == Some(Reason::Unavailable)),
                longest_wait: tally.longest_wait.max(started.elapsed()),
            });
            tokio::time::sleep(ms(2)).await;
        }
    };
    let work = async {
        tokio::time::sleep(ms(50)).await;
        let result = work.await;
        tokio::time::sleep(ms(50)).await;
        is_done.set(true);
        result
    };
    let (result, _) = tokio::join!(work, join_all(callers.iter().cycle().take(16).map(client)));
    (result, tally.take())
}

/// Runs blocking `work` on another thread, so that the load goes on beside it.
pub async fn beside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.unwrap()
}
