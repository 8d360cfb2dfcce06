//! Calls that time out and then run, refunds that Redis misses, and a process that is paused.

use futures_util::future::join_all;
use ratelimit_core::{Limit, OnError, Period, RateLimiter};

use crate::harness::example::{Example, command, send};
use crate::harness::redis::Redis;
use crate::harness::{eventually, ms, options, secs};
use crate::servers::Fleet;

async fn with_default_timeout(redis: &Redis, limit: Limit) -> RateLimiter {
    let mut options = options(&redis.url());
    options.timeout = ms(250);
    RateLimiter::builder(options).limit(limit).build().await.unwrap()
}

async fn settles_on(limiter: &RateLimiter, spent: u64) {
    let is_settled = async || limiter.peek("rule", "alice").await.is_ok_and(|usage| usage.spent == spent);
    eventually("Redis has the right count", is_settled).await;
    tokio::time::sleep(ms(300)).await;
    eventually("it keeps the right count", is_settled).await;
}

#[tokio::test]
async fn correct_logins_against_a_frozen_redis_lock_nobody_out() {
    let redis = Redis::start();
    let limiter =
        with_default_timeout(&redis, Limit::named("rule").calls(6).period(secs(900)).count([401]).ban(secs(900))).await;
    redis.freeze();
    for permit in join_all([(); 6].map(|()| limiter.check("rule", "alice", 1))).await {
        permit.unwrap().conclude(200);
    }
    redis.thaw();
    settles_on(&limiter, 0).await;
    limiter.check("rule", "alice", 1).await.unwrap();
}

#[tokio::test]
async fn a_late_charge_stands_once_or_is_refunded_if_its_request_was_refused() {
    for (on_error, expected) in [(OnError::Local, 18), (OnError::Open, 18), (OnError::Closed, 0)] {
        let redis = Redis::start();
        let limiter = with_default_timeout(&redis, Limit::named("rule").period(Period::Month).on_error(on_error)).await;
        redis.freeze();
        let permits = join_all([(); 4].map(|()| limiter.check("rule", "alice", 5))).await;
        redis.thaw();
        permits.iter().flatten().take(1).for_each(|permit| permit.settle(3));
        settles_on(&limiter, expected).await;
    }
}

#[tokio::test]
async fn a_refund_that_redis_missed_is_sent_when_it_is_back() {
    let mut fleet = Fleet::start(1, [Limit::named("rule").calls(100).period(Period::Month)]).await;
    let permit = fleet.servers[0].check("rule", "alice", 50).await.unwrap();
    fleet.lose_redis().await;
    permit.settle(8);
    fleet.recover().await;
    assert_eq!(fleet.spent("rule", "alice").await, 8);
}

#[test]
fn time_for_which_the_app_was_paused_is_no_outage() {
    let redis = Redis::start();
    let settings =
        [("RATE_LIMITER__STORE", &*redis.url()), ("RATE_LIMITER__ON_ERROR", "closed"), ("RATE_LIMITER__TIMEOUT", "1s")];
    let server = Example::start(command("server").envs(settings));
    // Redis is frozen only so that the request is surely under way when the app stops.
    redis.freeze();
    let port = server.port;
    let request = std::thread::spawn(move || send(port, "GET /sliding-log", &[], "").status);
    std::thread::sleep(ms(100));
    server.process.signal("STOP");
    std::thread::sleep(ms(1500));
    server.process.signal("CONT");
    std::thread::sleep(ms(50));
    redis.thaw();
    assert_eq!(request.join().unwrap(), 200);
}
