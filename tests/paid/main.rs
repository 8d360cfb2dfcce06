//! What a paid API needs: billing cycles, plans, several rules at once, and waiting.

#[path = "../http/app.rs"]
#[allow(dead_code)]
mod app;
#[path = "../harness/mod.rs"]
mod harness;

mod billing;
mod lines;
mod plans;
mod settling;
mod several;
mod waiting;

use harness::redis::Redis;
use harness::{options, secs};
use ratelimit_actix::{Algorithm, Limit, RateLimiter, TestClock};

/// Runs `test` with these rules, on Redis and on `memory://`.
async fn on_both_stores(limits: &[Limit], test: impl AsyncFn(RateLimiter, TestClock)) {
    let redis = Redis::start();
    for store in [&redis.url(), "memory://"] {
        let clock = TestClock::new();
        let builder = RateLimiter::builder(options(store)).clock(clock.clone());
        let limiter = limits.iter().cloned().fold(builder, |builder, limit| builder.limit(limit)).build().await;
        test(limiter.unwrap(), clock).await;
    }
}

async fn start(store: &str, limits: impl IntoIterator<Item = Limit>) -> RateLimiter {
    let mut options = options(store);
    options.timeout = secs(2);
    limits.into_iter().fold(RateLimiter::builder(options), |builder, limit| builder.limit(limit)).build().await.unwrap()
}

fn log(name: &str, calls: u64, seconds: u64) -> Limit {
    Limit::named(name).algorithm(Algorithm::SlidingLog).calls(calls).period(secs(seconds))
}
