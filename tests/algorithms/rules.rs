//! The edges of what a rule may say.

use std::time::Duration;

use ratelimit_core::{Algorithm, Caller, Limit, Period, Quota, RateLimiter, RateLimiterOptions, Scope, TestClock};

use crate::harness::{assert_contains, ms, secs};
use crate::{decision, limiter};

const MOST: u64 = 1_000_000_000_000;

#[tokio::test]
async fn each_limit_is_exactly_where_it_is_said_to_be() {
    use Algorithm::*;

    let rule = |algorithm| Limit::named("rule").algorithm(algorithm);
    let costing = |cost| rule(Hybrid).cost(cost);
    let year = secs(366 * 86_400);
    let edges = [
        (rule(FixedWindow).calls(1), rule(FixedWindow).calls(0), "`calls`"),
        (rule(FixedWindow).calls(MOST), rule(FixedWindow).calls(MOST + 1), "`calls`"),
        (rule(TokenBucket).burst(1), rule(TokenBucket).burst(0), "`burst`"),
        (rule(TokenBucket).burst(MOST), rule(TokenBucket).burst(MOST + 1), "`burst`"),
        (costing(MOST), costing(MOST + 1), "`cost`"),
        (rule(Hybrid).period(ms(1)), rule(Hybrid).period(ms(0)), "`period`"),
        (rule(Hybrid).period(year), rule(Hybrid).period(year + ms(1)), "`period`"),
        (rule(Hybrid).period(ms(2)), rule(Hybrid).period(Duration::from_micros(1500)), "`period`"),
        (rule(Hybrid).ban(year), rule(Hybrid).ban(ms(0)), "`ban`"),
        (rule(Hybrid).count([100, 599]), rule(Hybrid).count([600]), "`count`"),
        (rule(FixedWindow).period(Period::Month), rule(SlidingWindow).period(Period::Month), "FixedWindow"),
        (rule(Hybrid).burst(5), rule(SlidingLog).burst(5), "`burst`"),
        (Limit::named("rule").period(Period::Month), Limit::named("rule").period(Period::Month).burst(1), "`burst`"),
        (rule(Hybrid).calls(5).burst(5), rule(Hybrid).calls(5).burst(6), "above `calls`"),
        (Limit::named("rule").anchor("first"), rule(Hybrid).anchor("first"), "`anchor` works only"),
        (
            rule(FixedWindow).anchor("2028-02-29T00:00:00Z"),
            rule(FixedWindow).anchor("2027-02-29T00:00:00Z"),
            "no such day",
        ),
        (
            rule(FixedWindow).anchor("2027-01-01 00:00:00-08:00"),
            rule(FixedWindow).anchor("2027-01-01T00:00:00"),
            "offset",
        ),
        (rule(Hybrid).wait(year), rule(Hybrid).wait(year + ms(1)), "`wait`"),
        (rule(Hybrid).ban(secs(1)), rule(Hybrid).ban(secs(1)).scope(Scope::Global), "`ban`"),
        (rule(Concurrency), rule(Concurrency).ban(secs(1)), "`ban`"),
        (rule(Concurrency), rule(Concurrency).count([200]), "`count`"),
        (rule(Concurrency).period(ms(200)), rule(Concurrency).period(ms(199)), "the lease"),
    ];
    let start = |limit| RateLimiter::builder(RateLimiterOptions::memory()).limit(limit).build();
    for (inside, outside, problem) in edges {
        start(inside).await.unwrap();
        assert_contains(start(outside).await.unwrap_err(), problem);
    }
}

#[tokio::test]
async fn a_quota_sets_the_burst_or_else_caps_it() {
    let limiter =
        limiter(RateLimiterOptions::memory(), &TestClock::new(), [Limit::named("rule").calls(50).burst(10)]).await;
    let room =
        async |quota| limiter.peek("rule", Caller::key("k").quota(quota)).await.map(|usage| usage.status.remaining());
    assert_eq!(
        [room(Quota::new(99)).await, room(Quota::new(4)).await, room(Quota::new(99).burst(70)).await],
        [Ok(10), Ok(4), Ok(70)]
    );
    assert_contains(room(Quota::new(5).burst(6)).await.unwrap_err(), "in the caller's quota, `burst`");
}

#[tokio::test]
async fn peek_tells_what_a_request_at_the_rules_cost_would_hear() {
    let limit = Limit::named("rule").calls(10).cost(4);
    let limiter = limiter(RateLimiterOptions::memory(), &TestClock::new(), [limit]).await;
    limiter.check("rule", "alice", 8).await.unwrap();
    assert_eq!(limiter.peek("rule", "alice").await.unwrap().refusal.unwrap().retry_after(), Some(secs(60)));
}

#[tokio::test]
async fn an_overdraft_lengthens_a_remembered_wait_and_the_time_until_the_budget_is_whole() {
    let limit = Limit::named("rule").algorithm(Algorithm::TokenBucket).calls(10).period(secs(10));
    let limiter = limiter(RateLimiterOptions::memory(), &TestClock::new(), [limit]).await;
    let refusal = async |cost| decision(limiter.check("rule", "alice", cost).await).unwrap_err();
    let permit = limiter.check("rule", "alice", 10).await.unwrap();
    assert_eq!(refusal(1).await.retry_after(), Some(secs(1)));
    permit.settle(15);
    assert_eq!(refusal(1).await.retry_after(), Some(secs(6)));
    assert_eq!(refusal(11).await.status().unwrap().reset_after(), secs(15));
}
