//! A million one-off callers. A program of its own, so that the heap is the limiter's alone.

mod harness;

use futures_util::future::join_all;
use harness::redis::Redis;
use harness::{eventually, options, secs};
use ratelimit_core::{Limit, NodeState, RateLimiter};

/// What docs/failures.md states for all that a server keeps of its callers.
const BOUND_MIB: u64 = 128;

fn resident_mib() -> u64 {
    let output = std::process::Command::new("ps").args(["-o", "rss=", "-p", &std::process::id().to_string()]).output();
    String::from_utf8(output.unwrap().stdout).unwrap().trim().parse::<u64>().unwrap() / 1024
}

/// Each caller is admitted once, and every tenth is then refused. Returns the most memory seen.
async fn visit(limiter: &RateLimiter, rule: &str) -> u64 {
    let mut peak = 0;
    for thousand in 0..1000 {
        let callers: Vec<_> = (0..1000).map(|caller| format!("{thousand}-{caller}")).collect();
        assert!(join_all(callers.iter().map(|caller| limiter.check(rule, caller, 1))).await.iter().all(Result::is_ok));
        // Only now, since checks that are under way together may be decided in any order.
        let too_much = callers.iter().step_by(10).map(|caller| limiter.check(rule, caller, 10));
        assert!(join_all(too_much).await.iter().all(Result::is_err));
        if thousand % 20 == 19 {
            peak = peak.max(resident_mib());
        }
    }
    peak
}

#[tokio::test]
async fn a_million_callers_fit_in_the_bound_and_leave_redis_empty() {
    let mut redis = Redis::start();
    let rule = |name, period| Limit::named(name).calls(10).period(secs(period)).claim("sub");
    let limiter = RateLimiter::builder(options(&redis.url())).limit(rule("brief", 5)).limit(rule("long", 86_400));
    let limiter = limiter.limit(Limit::named("login").calls(5).period(secs(900)));
    let (limiter, before) = (limiter.build().await.unwrap(), resident_mib());

    let with_redis = visit(&limiter, "brief").await - before;
    tokio::time::sleep(secs(10)).await;
    assert!(redis.keys().iter().all(|key| key.contains("{meta}")));

    redis.kill();
    eventually("the breaker opens", async || limiter.health().nodes[0].state == NodeState::Down).await;
    limiter.check("login", "guesser", 5).await.unwrap();
    let without_redis = visit(&limiter, "long").await - before;
    assert!(limiter.check("login", "guesser", 1).await.is_err(), "the crowd has pushed out a spent login");
    println!("grew by {with_redis} MiB with Redis, and by {without_redis} MiB without");
    assert!(with_redis < BOUND_MIB / 2 && without_redis < BOUND_MIB);
}
