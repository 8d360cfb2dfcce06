//! `warm_up_initial_capacity`.

use ratelimit_core::{Algorithm, Limit, RateLimiter, RateLimiterOptions, Scope, TestClock};

use crate::harness::redis::Redis;
use crate::harness::{options, secs};
use crate::limiter;

async fn start(options: &RateLimiterOptions, clock: &TestClock) -> RateLimiter {
    let limit =
        |name, algorithm, scope| Limit::named(name).algorithm(algorithm).scope(scope).calls(10).period(secs(10));
    let limits = [
        limit("bucket", Algorithm::TokenBucket, Scope::Global),
        limit("hybrid", Algorithm::Hybrid, Scope::Global),
        limit("small", Algorithm::TokenBucket, Scope::Global).burst(2),
        limit("window", Algorithm::SlidingLog, Scope::Global),
        limit("each", Algorithm::TokenBucket, Scope::PerIp),
    ];
    limiter(options.clone(), clock, limits).await
}

async fn remaining(limiter: &RateLimiter) -> Vec<u64> {
    let mut remaining = Vec::new();
    for rule in ["bucket", "hybrid", "small", "window", "each"] {
        remaining.push(limiter.peek(rule, "alice").await.unwrap().status.remaining());
    }
    remaining
}

#[tokio::test]
async fn only_global_buckets_start_low_and_they_ramp_up() {
    let redis = Redis::start();
    for store in [&redis.url(), "memory://"] {
        let (mut options, clock) = (options(store), TestClock::new());
        options.warm_up_initial_capacity = Some(3);
        let limiter = start(&options, &clock).await;
        assert_eq!(remaining(&limiter).await, [3, 3, 2, 10, 10]);
        clock.advance(secs(4));
        assert_eq!(remaining(&limiter).await, [7, 7, 2, 10, 10]);
    }
}

#[tokio::test]
async fn a_restart_neither_drains_nor_refills() {
    let (redis, clock) = (Redis::start(), TestClock::new());
    let mut options = options(&redis.url());
    options.warm_up_initial_capacity = Some(3);
    start(&options, &clock).await.check("bucket", "alice", 2).await.unwrap();
    assert_eq!(remaining(&start(&options, &clock).await).await, [1, 3, 2, 10, 10]);
    clock.advance(secs(60));
    assert_eq!(remaining(&start(&options, &clock).await).await, [10, 10, 2, 10, 10]);
    assert!(redis.get::<i64>(&format!("PTTL {}:{{meta}}:warm-up", options.key_prefix)) > 0);
}
