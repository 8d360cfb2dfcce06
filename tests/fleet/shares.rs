//! What each server admits by itself.

use futures_util::future::join_all;
use ratelimit_core::{Algorithm, Limit, Period, Reason};

use crate::harness::{eventually, ms, secs};
use crate::servers::{Fleet, SERVERS};

fn log(name: &str, calls: u64) -> Limit {
    Limit::named(name).algorithm(Algorithm::SlidingLog).calls(calls).period(secs(60))
}

#[tokio::test]
async fn eight_servers_together_stay_near_each_limit() {
    let login = log("login", 5).count([401]).ban(secs(900));
    let month = Limit::named("month").calls(1000).period(Period::Month);
    let mut fleet = Fleet::start(SERVERS, [log("rate", 80), login, month]).await;
    fleet.servers[0].check("month", "nearly", 982).await.unwrap();
    assert_eq!(fleet.spread("month", "nearly", 8).await, 8);
    fleet.lose_redis().await;

    assert_eq!(fleet.spread("rate", "new", 800).await, 80);
    assert_eq!(fleet.spread("login", "guesser", 80).await, 8);
    assert_eq!(fleet.spread("month", "new", 2000).await, 1000);
    assert!((10..=30).contains(&fleet.spread("month", "nearly", 800).await));

    // A share's refusal is the store's failure: it starts no ban, and ends with the outage.
    let refused = fleet.servers[0].check("login", "guesser", 1).await.unwrap_err();
    assert_eq!(refused.refusal().map(|r| (r.reason(), r.retry_after())), Some((Reason::Unavailable, Some(secs(1)))));
    fleet.recover().await;
    fleet.servers[0].check("login", "guesser", 1).await.unwrap();
}

#[tokio::test]
async fn a_steady_caller_on_one_server_keeps_their_rate_through_a_long_outage() {
    use Algorithm::*;
    let algorithms = [FixedWindow, SlidingLog, TokenBucket, Hybrid, SlidingWindow];
    let limits =
        [80, 400].into_iter().flat_map(|calls| algorithms.map(|a| log(&format!("{a}-{calls}"), calls).algorithm(a)));
    let limits: Vec<_> = limits.collect();
    let mut fleet = Fleet::start(SERVERS, limits.clone()).await;

    // Half of each limit, for some minutes.
    let traffic = async |fleet: &Fleet, minutes: usize| {
        let mut passed = vec![(0, 0); limits.len()];
        for step in 0..minutes * 200 {
            for (index, limit) in limits.iter().enumerate().filter(|(index, _)| *index >= 5 || step % 5 == 0) {
                let is_admitted = fleet.servers[0].check(limit.name(), "steady", 1).await.is_ok();
                passed[index] = (passed[index].0 + usize::from(is_admitted), passed[index].1 + 1);
            }
            fleet.clock.advance(ms(300));
        }
        passed
    };
    traffic(&fleet, 2).await;
    fleet.lose_redis().await;
    for ((passed, sent), limit) in traffic(&fleet, 4).await.into_iter().zip(&limits) {
        assert!(passed * 10 >= sent * 9, "{}: {passed} of {sent}", limit.name());
    }
}

#[tokio::test]
async fn refunded_use_earns_no_larger_share() {
    let mut fleet = Fleet::start(SERVERS, [log("login", 5).count([401])]).await;
    for server in fleet.servers.iter().cycle().take(80) {
        server.check("login", "alice", 1).await.unwrap().conclude(200);
        server.peek("login", "alice").await.unwrap();
    }
    fleet.lose_redis().await;
    assert_eq!(fleet.spread("login", "alice", 80).await, 8);
}

#[tokio::test]
async fn a_server_keeps_its_places_and_adds_its_part_of_the_free_ones() {
    let mut fleet = Fleet::start(4, [log("streams", 20).algorithm(Algorithm::Concurrency)]).await;
    let take = async |fleet: &Fleet, server: usize, count| {
        let results = join_all((0..count).map(|_| fleet.servers[server].check("streams", "alice", 1))).await;
        Vec::from_iter(results.into_iter().flatten())
    };
    let before = take(&fleet, 0, 12).await;
    fleet.lose_redis().await;
    let (more, elsewhere) = (take(&fleet, 0, 20).await, take(&fleet, 1, 20).await);
    assert_eq!((more.len(), elsewhere.len()), (2, 5));

    drop(before);
    fleet.recover().await;
    let is_right = eventually("Redis has the true count", async || fleet.spent("streams", "alice").await == 7);
    assert!(is_right.await < secs(5));
}

#[tokio::test]
async fn a_server_that_starts_in_an_outage_assumes_min_instances() {
    let mut fleet = Fleet::start(1, [log("rate", 80)]).await;
    fleet.lose_redis().await;
    assert_eq!(fleet.spread("rate", "alice", 100).await, 80, "one server alone enforces the rule");
    fleet.options.min_instances = 4;
    fleet.servers = vec![fleet.another_server().await];
    assert_eq!((fleet.servers[0].health().instances, fleet.spread("rate", "alice", 100).await), (4, 20));
}

#[tokio::test]
async fn the_count_falls_when_a_server_leaves_but_not_when_redis_forgets() {
    let mut fleet = Fleet::start(3, [log("rate", 80)]).await;
    fleet.servers.pop();
    let count = async |fleet: &Fleet| {
        fleet.spent("rate", "alice").await;
        fleet.servers[0].health().instances
    };
    eventually("the count falls", async || count(&fleet).await == 2).await;
    assert!(fleet.redis.keys().iter().all(|key| key.contains("{meta}")));

    fleet.redis.run("FLUSHALL");
    for _ in 0..25 {
        assert_eq!(count(&fleet).await, 2);
        tokio::time::sleep(ms(100)).await;
    }
}
