//! What a paid API needs: billing cycles, plans, several rules at once, and waiting.

#[path = "../http/app.rs"]
#[allow(dead_code)]
mod app;
#[path = "../harness/mod.rs"]
mod harness;

mod billing;
mod plans;
mod several;
mod waiting;

use harness::redis::Redis;
use ratelimit_actix::{Limit, RateLimiter, TestClock};

/// Runs `test` with these rules, on Redis and on `memory://`.
async fn on_both_stores(limits: &[Limit], test: impl AsyncFn(RateLimiter, TestClock)) {
    let redis = Redis::start();
    for store in [&redis.url(), "memory://"] {
        let clock = TestClock::new();
        let builder = RateLimiter::builder(harness::options(store)).clock(clock.clone());
        let limiter = limits.iter().cloned().fold(builder, |builder, limit| builder.limit(limit)).build().await;
        test(limiter.unwrap(), clock).await;
    }
}
