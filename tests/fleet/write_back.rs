//! Quota usage from an outage reaches Redis afterwards.

use ratelimit_core::{Algorithm, Limit, OnError, Period, Reason};

use crate::harness::{eventually, secs};
use crate::servers::Fleet;

const DAY: u64 = 86_400;

async fn all_is_written(fleet: &Fleet) {
    let is_written = async || fleet.servers.iter().all(|server| server.health().unwritten_usage == 0);
    assert!(eventually("the usage is written back", is_written).await < secs(10));
    for server in &fleet.servers {
        server.peek(&server.rules()[0].name, "anyone").await.unwrap();
    }
}

#[tokio::test]
async fn is_charged_once_less_its_refunds_under_local_and_open() {
    use Algorithm::*;
    let mut limits = Vec::new();
    for (algorithm, on_error) in [FixedWindow, SlidingLog, TokenBucket, Hybrid, SlidingWindow]
        .into_iter()
        .flat_map(|a| [(a, OnError::Local), (a, OnError::Open)])
    {
        let limit = Limit::named(format!("{algorithm}-{on_error}")).algorithm(algorithm).on_error(on_error);
        limits.push(limit.calls(1000).period(secs(DAY)).cost(10));
    }
    let rate = Limit::named("rate").calls(1000).period(secs(DAY - 1));
    let mut fleet = Fleet::start(3, limits.iter().cloned().chain([rate])).await;

    for outage in 1..=2 {
        fleet.lose_redis().await;
        let mut unsettled = Vec::new();
        for (server, limit) in fleet.servers.iter().flat_map(|server| limits.iter().map(move |limit| (server, limit))) {
            let check = async || server.check(limit.name(), "alice", 10).await.unwrap();
            check().await;
            check().await.settle(4);
            check().await.settle(25);
            unsettled.push(check().await);
            server.check("rate", "alice", 1).await.unwrap();
        }
        eventually("health shows it", async || fleet.servers[0].health().unwritten_usage == 49 * 10).await;

        fleet.recover().await;
        all_is_written(&fleet).await;
        unsettled.iter().for_each(|permit| permit.settle(1));
        all_is_written(&fleet).await;
        for limit in &limits {
            assert_eq!(fleet.spent(limit.name(), "alice").await, outage * 3 * 40, "{}", limit.name());
        }
        assert_eq!(fleet.spent("rate", "alice").await, 0);
    }
}

#[tokio::test]
async fn thousands_of_callers_are_all_written_back() {
    let mut fleet = Fleet::start(2, [Limit::named("month").calls(100).period(Period::Month)]).await;
    fleet.lose_redis().await;
    let callers: Vec<_> = (0..3000).map(|caller| caller.to_string()).collect();
    for server in &fleet.servers {
        let results =
            futures_util::future::join_all(callers.iter().map(|caller| server.check("month", caller, 3))).await;
        assert!(results.iter().all(Result::is_ok));
    }
    fleet.recover().await;
    all_is_written(&fleet).await;
    let spent = futures_util::future::join_all(callers.iter().map(|caller| fleet.spent("month", caller))).await;
    assert_eq!(spent, [6; 3000]);
}

#[tokio::test]
async fn starts_no_ban_leaves_no_long_debt_and_drops_a_window_that_has_passed() {
    let daily =
        |name, algorithm| Limit::named(name).algorithm(algorithm).calls(10).period(secs(DAY)).on_error(OnError::Open);
    let limits = [daily("window", Algorithm::FixedWindow), daily("bucket", Algorithm::TokenBucket).ban(secs(9 * DAY))];
    let mut fleet = Fleet::start(1, limits).await;
    fleet.lose_redis().await;
    assert_eq!(fleet.spread("window", "alice", 7).await, 7);
    fleet.clock.advance(secs(DAY));
    assert_eq!((fleet.spread("window", "alice", 2).await, fleet.spread("bucket", "alice", 90).await), (2, 90));
    fleet.recover().await;

    assert_eq!(fleet.spent("window", "alice").await, 2);
    let refusal = fleet.servers[0].peek("bucket", "alice").await.unwrap().refusal.unwrap();
    assert!(refusal.reason() == Reason::Exceeded && refusal.retry_after() <= Some(secs(DAY)), "{refusal}");
}

#[tokio::test]
async fn flapping_spends_a_quota_once() {
    let mut fleet = Fleet::start(1, [Limit::named("month").calls(100).period(Period::Month)]).await;
    for expected in [40, 40, 20, 0] {
        fleet.lose_redis().await;
        assert_eq!(fleet.spread("month", "alice", 40).await, expected);
        fleet.recover().await;
        all_is_written(&fleet).await;
    }
    assert_eq!(fleet.spent("month", "alice").await, 100);
}
