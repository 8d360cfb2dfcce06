//! A Redis that is far away or late, and an app that is paused. None of these is an outage.

use std::time::Instant;

use futures_util::future::join_all;
use ratelimit_core::{Limit, NodeState, RateLimiter, RateLimiterOptions, Reason};
use tokio::time::sleep;

use crate::harness::example::{Example, command, send};
use crate::harness::proxy::Proxy;
use crate::harness::redis::Redis;
use crate::harness::{eventually, ms, options, secs, wait_until};
use crate::load::*;

pub fn with_usual_timeout(url: &str) -> RateLimiterOptions {
    let mut options = options(url);
    options.timeout = ms(250);
    options
}

/// How many of `count` checks, started `gap` milliseconds apart, Redis did not decide.
async fn undecided(limiter: &RateLimiter, count: u64, gap: u64) -> usize {
    let check = async |index| {
        sleep(ms(index * gap)).await;
        limiter.check("wide", "alice", 1).await
    };
    join_all((0..count).map(check)).await.iter().filter(|result| result.is_err()).count()
}

#[tokio::test]
async fn a_round_trip_of_up_to_four_fifths_of_the_timeout_is_decided_by_redis() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port);
    for round_trip in [140, 190] {
        proxy.set_round_trip(ms(round_trip));
        let limiter = start(with_usual_timeout(&proxy.url())).await;
        for (traffic, count, gap) in [("quiet", 4, 600), ("busy", 500, 2), ("a burst", 1500, 0)] {
            // A busy machine can spoil a round. A fault of ours would spoil each.
            let what = format!("Redis decides all of {traffic} at {round_trip} ms");
            eventually(&what, async || undecided(&limiter, count, gap).await == 0).await;
        }
    }
}

#[tokio::test]
async fn a_longer_round_trip_opens_the_breaker_until_it_is_short_again() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port);
    let limiter = start(with_usual_timeout(&proxy.url())).await;
    proxy.set_round_trip(ms(400));
    let is_down = async || limiter.health().nodes[0].state == NodeState::Down;
    under_load(&limiter, &["load"], eventually("the breaker opens", is_down)).await;
    sleep(secs(3)).await;
    assert!(is_down().await, "late answers closed the breaker");
    proxy.set_round_trip(ms(0));
    recovery(&limiter).await;
}

#[tokio::test]
async fn the_connection_of_a_late_call_stays_open_through_an_outage_and_nothing_is_sent_behind_it() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port);
    let limiter = start(with_usual_timeout(&proxy.url())).await;
    proxy.set_round_trip(secs(10));
    assert_eq!(reason(limiter.check("closed", "alice", 1).await), Some(Reason::Unavailable));
    eventually("the call counts as failed", async || limiter.health().degraded).await;
    assert_eq!(reason(limiter.check("closed", "bob", 1).await), Some(Reason::Unavailable));
    eventually("the breaker opens", async || limiter.health().nodes[0].state == NodeState::Down).await;

    assert!(redis.get::<String>("CLIENT LIST").contains("cmd=eval"), "the connection was closed");
    let budgets = redis.keys().into_iter().filter(|key| key.contains(":closed:"));
    assert_eq!(budgets.count(), 1, "a job was sent behind the late one");
}

#[tokio::test]
async fn a_connection_that_dies_without_a_sign_is_replaced() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port);
    let limiter = start(hasty(&proxy.url())).await;
    proxy.silence_open_connections();
    assert_eq!(reason(limiter.check("closed", "alice", 1).await), Some(Reason::Unavailable));
    assert!(recovery(&limiter).await < secs(2) + SLACK);
    assert_eq!(limiter.peek("closed", "alice").await.unwrap().spent, 1, "a call that may have run was sent again");
}

#[tokio::test]
async fn build_waits_a_few_seconds_for_a_server_that_never_answers() {
    let redis = Redis::start();
    redis.freeze();
    let started = Instant::now();
    let limiter = start(hasty(&redis.url())).await;
    assert!(started.elapsed() < secs(5) && limiter.health().nodes[0].state == NodeState::Down);
    redis.thaw();
    recovery(&limiter).await;
}

#[test]
fn time_for_which_the_app_was_paused_is_not_held_against_redis() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port);
    let settings = [("STORE", &*proxy.url()), ("TIMEOUT", "1s"), ("ON_ERROR", "closed")]
        .map(|(name, value)| (format!("RATE_LIMITER__{name}"), value.to_owned()));
    let server = Example::start(command("server").envs(settings));
    proxy.set_round_trip(ms(500));

    let request = std::thread::spawn(move || send(server.port, "GET /fixed-window", &[], "").status);
    wait_until("the charge has run", || redis.keys().iter().any(|key| key.contains("fixed_window")));
    server.process.signal("STOP");
    std::thread::sleep(ms(1500));
    server.process.signal("CONT");
    assert_eq!(request.join().unwrap(), 200);
    std::thread::sleep(ms(200));
    assert_eq!(proxy.connections(), 1, "the call counted as failed");
}

#[tokio::test]
async fn a_shutdown_sends_thousands_of_queued_jobs_to_a_distant_redis() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port);
    let (options, callers) = (options(&proxy.url()), Vec::from_iter((0..4000).map(|caller| caller.to_string())));
    let limiter = start(options.clone()).await;
    let permits = join_all(callers.iter().map(|caller| limiter.check("closed", caller.as_str(), 1))).await;
    proxy.set_round_trip(ms(100));
    permits.into_iter().for_each(|permit| permit.unwrap().settle(3));
    drop(limiter);

    proxy.set_round_trip(ms(0));
    let limiter = start(options).await;
    let usage = join_all(callers.iter().map(|caller| limiter.peek("closed", caller.as_str()))).await;
    assert_eq!(usage.into_iter().filter(|usage| usage.as_ref().unwrap().spent != 3).count(), 0);
}

#[tokio::test]
async fn a_rule_with_a_ban_waits_one_timeout_for_a_frozen_redis() {
    let redis = Redis::start();
    let mut options = options(&redis.url());
    options.timeout = secs(1);
    let limiter = RateLimiter::builder(options)
        .limit(Limit::named("login").calls(5).period(secs(60)).ban(secs(900)))
        .build()
        .await
        .unwrap();
    // An idle server has to refresh its blocks before it may start a ban.
    sleep(ms(2500)).await;
    redis.freeze();
    let started = Instant::now();
    let _ = limiter.check("login", "ada", 1).await;
    let took = started.elapsed();
    redis.thaw();
    assert!(took < ms(1800), "{took:?}");
}
