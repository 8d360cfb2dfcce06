//! What is settled or given back while Redis is away, or while the server has units in hand.

use futures_util::FutureExt;
use ratelimit_actix::{Caller, Limit, OnError, Period, Quota};
use tokio::time::sleep;

use crate::harness::redis::Redis;
use crate::harness::{eventually, ms};
use crate::{log, start};

#[actix_web::test]
async fn what_is_settled_on_an_estimate_of_zero_is_written_back_under_open() {
    let mut redis = Redis::start();
    let tokens = Limit::named("tokens").calls(100_000).period(Period::Month).cost(0).on_error(OnError::Open);
    let limiter = start(&redis.url(), [tokens]).await;
    redis.kill();
    eventually("away", async || limiter.peek("tokens", "x").await.is_err() && limiter.health().degraded).await;
    limiter.check("tokens", "one", 1).await.unwrap().settle(900);
    limiter.check("tokens", "zero", 0).await.unwrap().settle(900);
    sleep(ms(200)).await;
    redis.restart();
    eventually("back", async || limiter.peek("tokens", "x").await.is_ok()).await;
    let left = async |who| limiter.check("tokens", who, 0).await.unwrap().remaining().unwrap();
    assert_eq!((left("one").await, left("zero").await), (99_100, 99_100));
}

#[actix_web::test]
async fn an_unlimited_plan_that_settles_on_zero_is_written_back() {
    let mut redis = Redis::start();
    let limiter = start(&redis.url(), [Limit::named("tokens").calls(100_000).period(Period::Month).cost(0)]).await;
    redis.kill();
    eventually("away", async || limiter.peek("tokens", "x").await.is_err() && limiter.health().degraded).await;
    limiter.check("tokens", Caller::key("big").quota(Quota::UNLIMITED), 0).await.unwrap().settle(900);
    eventually("it is owed", async || limiter.health().unwritten_usage == 900).await;
}

#[actix_web::test]
async fn a_status_that_does_not_count_refunds_the_settled_amount_in_an_outage() {
    let mut redis = Redis::start();
    let limiter = start(&redis.url(), [log("tokens", 1000, 3600).cost(10).count(["2xx"])]).await;
    redis.kill();
    eventually("away", async || limiter.peek("tokens", "x").await.is_err() && limiter.health().degraded).await;
    let permit = limiter.check("tokens", "ada", 10).await.unwrap();
    permit.settle(900);
    sleep(ms(100)).await;
    permit.conclude(actix_web::http::StatusCode::INTERNAL_SERVER_ERROR);
    sleep(ms(100)).await;
    assert_eq!(limiter.check("tokens", "ada", 0).await.unwrap().remaining(), Some(1000));
}

#[actix_web::test]
async fn an_overdrawn_caller_is_not_admitted_from_a_hold() {
    let redis = Redis::start();
    let limiter = start(&redis.url(), [Limit::named("tokens").calls(100_000).period(Period::Month).cost(500)]).await;
    for _ in 0..12 {
        limiter.check("tokens", "ada", 500).await.unwrap();
    }
    limiter.check("tokens", "ada", 500).await.unwrap().settle(200_000);
    let mut admitted = Vec::new();
    for _ in 0..20 {
        admitted.extend(limiter.check("tokens", "ada", 500).await.map(|permit| permit.remaining()));
    }
    assert_eq!(admitted, []);
}

#[actix_web::test]
async fn a_dropped_request_that_another_rule_refuses_spends_nothing() {
    let redis = Redis::start();
    let month = Limit::named("month").calls(100_000).period(Period::Month);
    let limiter = start(&redis.url(), [month, log("rate", 12, 60).cost(1)]).await;
    let both = || limiter.check_all([("month", "ada", 100), ("rate", "ada", 1)]);
    for _ in 0..12 {
        both().await.unwrap();
    }
    for _ in 0..3 {
        assert!(both().now_or_never().is_none_or(|answer| answer.is_err()));
    }
    sleep(ms(1300)).await;
    assert_eq!(limiter.check("month", "ada", 0).await.unwrap().remaining(), Some(98_800));
}
