//! Busy callers are admitted from holds, and still get exactly their limit.

use futures_util::future::join_all;
use ratelimit_core::{Algorithm, Limit, Period, RateLimiter, Scope, TestClock};

use crate::harness::redis::{Cluster, Redis};
use crate::harness::{ms, options, secs};
use crate::servers::Fleet;

pub const TIMED: [Algorithm; 5] = {
    use Algorithm::*;
    [FixedWindow, SlidingLog, TokenBucket, Hybrid, SlidingWindow]
};

fn rules(calls: u64) -> [Limit; 5] {
    TIMED.map(|algorithm| Limit::named(algorithm.to_string()).algorithm(algorithm).calls(calls).period(secs(60)))
}

async fn start(
    options: ratelimit_core::RateLimiterOptions,
    clock: Option<&TestClock>,
    limits: &[Limit],
) -> RateLimiter {
    let builder = clock.into_iter().fold(RateLimiter::builder(options), |builder, clock| builder.clock(clock.clone()));
    limits.iter().cloned().fold(builder, |builder, limit| builder.limit(limit)).build().await.unwrap()
}

#[tokio::test]
async fn a_busy_caller_seldom_reaches_redis_unless_reserve_is_off_or_the_limit_is_small() {
    let redis = Redis::start();
    for (reserve, calls, requests, trips) in
        [(true, 1_000_000, 2000, 0..60), (false, 1_000_000, 200, 200..220), (true, 199, 150, 150..170)]
    {
        let mut options = options(&redis.url());
        options.reserve = reserve;
        let limiter = start(options, Some(&TestClock::new()), &rules(calls)).await;
        for rule in rules(calls).iter().map(Limit::name) {
            let before = redis.calls("evalsha");
            for _ in 0..requests {
                limiter.check(rule, "ada", 1).await.unwrap();
            }
            let made = redis.calls("evalsha") - before;
            assert!(trips.contains(&made), "{rule}: {made} trips for {requests} requests");
        }
    }
}

#[tokio::test]
async fn the_holds_of_many_busy_callers_are_renewed_together() {
    let (redis, clock) = (Redis::start(), TestClock::new());
    let limiter = start(options(&redis.url()), Some(&clock), &rules(100_000)).await;
    let callers: Vec<_> = (0..50).map(|caller| format!("tenant {caller}")).collect();
    let run_for = async |milliseconds: u64| {
        for _ in 0..milliseconds / 20 {
            let permits = join_all(callers.iter().map(|caller| limiter.check("Hybrid", &**caller, 1))).await;
            assert!(permits.iter().all(Result::is_ok));
            clock.advance(ms(20));
            limiter.peek("Hybrid", "someone else").await.unwrap();
        }
    };
    run_for(3000).await;
    let before = redis.calls("evalsha");
    run_for(4000).await;
    let trips = redis.calls("evalsha") - before - 200;
    assert!(trips < 60, "{trips} trips for 50 callers in 4 s");
    assert_eq!(limiter.peek("Hybrid", "tenant 7").await.unwrap().spent, 350);
}

#[tokio::test]
async fn one_server_tells_exactly_what_remains_and_a_test_clock_gives_all_back_on_time() {
    let redis = Redis::start();
    for store in [&redis.url(), "memory://"] {
        let clock = TestClock::new();
        let limiter = start(options(store), Some(&clock), &rules(1000)).await;
        for rule in rules(1000).iter().map(Limit::name) {
            for spent in 1..=1000 {
                assert_eq!(
                    limiter.check(rule, "ada", 1).await.unwrap().remaining(),
                    Some(1000 - spent),
                    "{rule} on {store}"
                );
            }
            limiter.check(rule, "ada", 1).await.unwrap_err();
            for _ in 0..100 {
                limiter.check(rule, "bo", 1).await.unwrap();
            }
            clock.advance(secs(if rule == "SlidingWindow" { 120 } else { 60 }));
            assert_eq!(limiter.check(rule, "bo", 1).await.unwrap().remaining(), Some(999), "{rule} on {store}");
        }
    }
}

#[tokio::test]
async fn a_burst_on_four_servers_gets_exactly_its_limit() {
    let (redis, cluster) = (Redis::start(), Cluster::start(2));
    // On the real clock, and with periods so long that nothing comes back meanwhile.
    let limits = rules(2000).map(|limit| limit.period(secs(300 * 86_400)));
    for store in [redis.url(), cluster.url()] {
        let mut options = options(&store);
        let mut servers = Vec::new();
        for reserve in [true, true, true, false] {
            options.reserve = reserve;
            servers.push(start(options.clone(), None, &limits).await);
        }
        for rule in limits.iter().map(Limit::name) {
            // Each client stops at its first refusal, so one that came too early would show.
            let client = async |server: &RateLimiter| {
                let mut admitted = 0;
                while server.check(rule, "ada", 1).await.is_ok() {
                    admitted += 1;
                    tokio::task::yield_now().await;
                }
                admitted
            };
            let admitted: u64 = join_all(servers.iter().cycle().take(64).map(client)).await.into_iter().sum();
            assert_eq!(
                (admitted, servers[0].peek(rule, "ada").await.unwrap().spent),
                (2000, 2000),
                "{rule} on {store}"
            );
        }
    }
}

#[tokio::test]
async fn the_end_of_a_budget_waits_for_the_hold_of_a_server_that_has_gone_quiet() {
    let fleet = Fleet::start(2, rules(1000)).await;
    for rule in rules(1000).iter().map(Limit::name) {
        for _ in 0..100 {
            fleet.servers[0].check(rule, "ada", 1).await.unwrap();
        }
        assert_eq!(fleet.servers[1].check(rule, "ada", 900).await.unwrap().remaining(), Some(0), "{rule}");
        fleet.servers[0].check(rule, "ada", 1).await.unwrap_err();
    }
    assert!(fleet.servers.iter().all(|server| !server.health().degraded));
}

#[tokio::test]
async fn refunds_settlements_and_refused_stacks_are_charged_once_during_a_hold_and_after_it() {
    let month = Limit::named("month").calls(1_000_000).period(Period::Month).cost(10).count([200]);
    let log = month.clone().period(secs(3600));
    for limit in [month, log] {
        let fleet = Fleet::start(1, [limit, Limit::named("few").calls(3).scope(Scope::Global)]).await;
        let (server, mut later) = (&fleet.servers[0], Vec::new());
        for _ in 0..200 {
            let check = async || server.check("month", "ada", 10).await.unwrap();
            check().await.settle(4);
            check().await.settle(15);
            check().await.conclude(500);
            later.push(check().await);
            drop(server.check_all([("month", "ada", 100), ("few", "ada", 1)]).await);
        }
        assert_eq!(fleet.spent("month", "ada").await, 200 * 29 + 300);
        later.iter().for_each(|permit| permit.settle(1));
        assert_eq!(fleet.spent("month", "ada").await, 200 * 20 + 300);
    }
}

#[tokio::test]
async fn a_server_that_shuts_down_reports_its_holds_and_one_that_is_cut_off_is_charged_them() {
    let mut fleet = Fleet::start(2, rules(100_000)).await;
    for rule in rules(1).iter().map(Limit::name) {
        for _ in 0..500 {
            fleet.servers[1].check(rule, "ada", 1).await.unwrap();
        }
    }
    fleet.servers.pop();
    for rule in rules(1).iter().map(Limit::name) {
        assert_eq!(fleet.spent(rule, "ada").await, 500, "{rule}");
    }

    fleet.redis.run("ACL SETUSER doomed on >pw ~* +@all");
    fleet.options.store = format!("redis://doomed:pw@{}", fleet.redis.address()).parse().unwrap();
    let doomed = fleet.another_server().await;
    for _ in 0..500 {
        doomed.check("SlidingLog", "bo", 1).await.unwrap();
    }
    fleet.redis.run("ACL DELUSER doomed");
    fleet.clock.advance(fleet.options.timeout + ms(1001));
    let left = fleet.servers[0].check("SlidingLog", "bo", 60_000).await.unwrap().remaining().unwrap();
    assert!((38_000..=39_500).contains(&left), "{left}");
}
