//! One Redis that stops doing its job.

use std::time::Instant;

use futures_util::future::join_all;
use ratelimit_core::{NodeState, RateLimiter, Reason};

use crate::harness::process::free_port;
use crate::harness::proxy::Proxy;
use crate::harness::redis::Redis;
use crate::harness::{assert_contains, eventually, logs, ms, options, secs};
use crate::load::*;

async fn until_down(limiter: &RateLimiter) {
    eventually("the breaker opens", async || {
        drop(limiter.check("closed", "nobody", 0).await);
        limiter.health().nodes[0].state == NodeState::Down
    })
    .await;
}

async fn survives(fault: fn(&mut Redis), repair: fn(&mut Redis), cause: &str) {
    let mut redis = Redis::start();
    let limiter = start(hasty(&redis.url())).await;
    assert_eq!(admitted(&limiter, "open", "refused").await, 5);

    let outage = async {
        fault(&mut redis);
        until_down(&limiter).await;
        let started = Instant::now();
        assert_eq!(admitted(&limiter, "local", "alice").await, 5);
        assert_eq!(admitted(&limiter, "open", "alice").await, 40);
        assert_eq!(reason(limiter.check("closed", "alice", 1).await), Some(Reason::Unavailable));
        assert!(started.elapsed() < SLACK, "requests still wait once the breaker is open");
        assert!(limiter.health().degraded);

        // Longer than refusals are remembered for, and than a probe takes.
        tokio::time::sleep(ms(1200)).await;
        assert_eq!(reason(limiter.check("open", "refused", 1).await), Some(Reason::Exceeded));
        assert!(limiter.peek("local", "alice").await.is_err());
    };
    let ((), tally) = under_load(&limiter, &["load"], outage).await;
    assert!(tally.longest_wait < TIMEOUT + SLACK, "{tally:?}");

    repair(&mut redis);
    assert!(recovery(&limiter).await < secs(2));
    assert_eq!(admitted(&limiter, "closed", "bob").await, 5);
    assert_eq!(limiter.peek("local", "alice").await.unwrap().spent, 0, "the local budget was written back");
    let node = redis.address();
    assert_eq!((logs::with(&[&node, "is down"]).len(), logs::with(&[&node, "is back"]).len()), (1, 1));
    assert_contains(&logs::with(&[&node, "is down"])[0], cause);
}

#[tokio::test]
async fn killed() {
    survives(Redis::kill, Redis::restart, "refused").await;
}

#[tokio::test]
async fn frozen() {
    survives(|redis| redis.freeze(), |redis| redis.thaw(), "no answer within").await;
}

#[tokio::test]
async fn out_of_memory() {
    survives(|redis| redis.run("CONFIG SET maxmemory 1"), |redis| redis.run("CONFIG SET maxmemory 0"), "OOM").await;
}

#[tokio::test]
async fn demoted() {
    let demote = |redis: &mut Redis| redis.run(&format!("REPLICAOF 127.0.0.1 {}", free_port()));
    survives(demote, |redis| redis.run("REPLICAOF NO ONE"), "READONLY").await;
}

#[tokio::test]
async fn absent_at_start() {
    let mut redis = Redis::stopped("");
    let mut options = hasty(&redis.url());
    options.warm_up_initial_capacity = Some(2);
    let limiter = start(options).await;
    assert_eq!(limiter.health().nodes[0].state, NodeState::Down);
    assert_eq!(admitted(&limiter, "local", "alice").await, 5);
    redis.restart();
    assert!(recovery(&limiter).await < secs(2));
    assert_eq!((admitted(&limiter, "closed", "alice").await, admitted(&limiter, "global", "alice").await), (5, 2));
}

#[tokio::test]
async fn flapping_grants_nothing_new() {
    let redis = Redis::start();
    let limiter = start(hasty(&redis.url())).await;
    assert_eq!(admitted(&limiter, "local", "refused").await, 5);
    while limiter.check("banning", "banned", 1).await.is_ok() {}

    for granted in [5, 0, 0] {
        redis.run("CONFIG SET maxmemory 1");
        assert_eq!(admitted(&limiter, "local", "alice").await, granted);
        assert_eq!(admitted(&limiter, "local", "refused").await, 0);
        redis.freeze();
        tokio::time::sleep(ms(400)).await;
        assert_eq!(reason(limiter.check("banning", "banned", 1).await), Some(Reason::Banned));
        redis.thaw();
        redis.run("CONFIG SET maxmemory 0");
        recovery(&limiter).await;
    }
}

#[tokio::test]
async fn in_a_stack_the_strictest_on_error_wins() {
    let limiter = start(hasty(&Redis::stopped("").url())).await;
    assert_eq!(stack(&limiter, &["open", "closed", "local"], "alice").await.unwrap_err().reason(), Reason::Unavailable);
    let results = join_all([(); 9].map(|()| stack(&limiter, &["open", "local"], "alice"))).await;
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 5);
}

#[tokio::test]
async fn a_refund_goes_to_the_store_that_took_the_charge() {
    let mut redis = Redis::stopped("");
    let limiter = start(hasty(&redis.url())).await;
    let local = limiter.check("local", "alice", 5).await.unwrap();
    redis.restart();
    recovery(&limiter).await;
    let remote = limiter.check("local", "alice", 4).await.unwrap();
    local.settle(3);
    assert_eq!(limiter.peek("local", "alice").await.unwrap().spent, 4);
    redis.kill();
    remote.settle(0);
    assert_eq!(admitted(&limiter, "local", "alice").await, 2);
}

#[tokio::test]
async fn a_charge_whose_reply_is_lost_is_never_sent_again() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port);
    let limiter = start(options(&proxy.url())).await;
    proxy.cut_next_reply();
    assert_eq!(reason(limiter.check("closed", "alice", 1).await), Some(Reason::Unavailable));
    assert_eq!(limiter.peek("closed", "alice").await.unwrap().spent, 1);

    let cuts = async {
        for _ in 0..10 {
            proxy.cut_next_reply();
            tokio::time::sleep(ms(60)).await;
        }
    };
    let ((), tally) = under_load(&limiter, &["bob"], cuts).await;
    recovery(&limiter).await;
    let spent = limiter.peek("wide", "bob").await.unwrap().spent;
    assert!(spent > tally.admitted && spent <= tally.admitted + tally.unavailable, "{spent}, {tally:?}");
}

#[tokio::test]
async fn a_connection_closed_while_idle_costs_no_request() {
    let redis = Redis::start();
    let limiter = start(options(&redis.url())).await;
    redis.run("CLIENT KILL TYPE normal");
    tokio::time::sleep(ms(600)).await;
    assert_eq!(admitted(&limiter, "closed", "alice").await, 5);
}

#[tokio::test]
async fn health_notices_an_outage_without_traffic() {
    let mut redis = Redis::start();
    let limiter = start(hasty(&redis.url())).await;
    assert!(limiter.health().nodes[0].latency.is_some());
    redis.kill();
    eventually("it is down", async || limiter.health().nodes[0].state == NodeState::Down).await;
    assert_contains(limiter.health().nodes[0].last_error.as_ref().unwrap(), "refused");
}

#[tokio::test]
async fn a_blocked_worker_is_not_an_outage() {
    let redis = Redis::start();
    let limiter = start(hasty(&redis.url())).await;
    // Blocked before the engine has heard of the checks, and then while they are under way.
    for (caller, turns) in [("alice", 0), ("bob", 2)] {
        let block = async {
            for _ in 0..turns {
                tokio::task::yield_now().await;
            }
            std::thread::sleep(TIMEOUT * 2);
        };
        assert_eq!(tokio::join!(admitted(&limiter, "closed", caller), block).0, 5);
    }
    assert_eq!(limiter.health().nodes[0].last_error, None);
}

#[tokio::test]
async fn a_place_that_is_released_during_an_outage_is_free_after_it() {
    let redis = Redis::start();
    let limiter = start(hasty(&redis.url())).await;
    let permit = limiter.check("slots", "alice", 5).await.unwrap();
    redis.freeze();
    until_down(&limiter).await;
    drop(permit);
    tokio::time::sleep(ms(300)).await;
    redis.thaw();
    eventually("the place is free", async || limiter.check("slots", "alice", 5).await.is_ok()).await;
}

#[tokio::test]
async fn a_refused_caller_gains_nothing_in_an_outage_by_asking_for_less() {
    let mut redis = Redis::start();
    let limiter = start(hasty(&redis.url())).await;
    limiter.check("local", "alice", 4).await.unwrap();
    limiter.check("local", "alice", 5).await.unwrap_err();
    redis.kill();
    assert_eq!(reason(limiter.check("local", "alice", 2).await), Some(Reason::Exceeded));
}
