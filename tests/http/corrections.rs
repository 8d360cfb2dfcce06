//! What `settle` and `count` change, where several rules and decisions meet.

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, get, web};
use ratelimit_actix::{Limit, Permit, RateLimiter, TestClock, rate_limit};
use serde_json::json;

use crate::app::{Client, builder, get, plain};
use crate::harness::redis::Redis;
use crate::harness::{logs, options, secs};

#[get("/answer/{actual}/{status}")]
#[rate_limit(name = "answer-tokens", calls = 10_000, cost = 100, count = ["2xx"])]
async fn answer(path: web::Path<(u64, u16)>, permit: Permit) -> HttpResponse {
    permit.settle(path.0);
    HttpResponse::new(StatusCode::from_u16(path.1).unwrap())
}

async fn spent(limiter: &RateLimiter, rule: &str) -> u64 {
    // A refund of an overdraft waits for the overdraft's receipt, and so for one more round trip.
    limiter.peek(rule, "203.0.113.1").await.unwrap();
    limiter.peek(rule, "203.0.113.1").await.unwrap().spent
}

#[actix_web::test]
async fn settling_spares_a_middleware_further_out_that_has_a_cost_of_its_own() {
    let outer = Limit::named("per-request").calls(10).cost(1).ban(secs(3600));
    let limiter = builder(json!({})).limit(outer).build().await.unwrap();
    let routes = web::scope("").wrap(limiter.middleware("per-request")).service(answer);
    let client = Client::new(&limiter, |config| _ = config.service(routes)).await;
    assert_eq!(client.statuses(|| get("/answer/900/200")).await, [200, 200]);
    assert_eq!((spent(&limiter, "per-request").await, spent(&limiter, "answer-tokens").await), (2, 1800));
}

#[actix_web::test]
async fn a_status_that_does_not_count_refunds_the_settled_amount_too() {
    let redis = Redis::start();
    for store in [&redis.url(), "memory://"] {
        let limiter = RateLimiter::builder(options(store)).build().await.unwrap();
        let client = Client::new(&limiter, |config| _ = config.service(answer)).await;
        for (path, expected) in [("40/500", 0), ("100/500", 0), ("900/500", 0), ("900/200", 900), ("40/200", 940)] {
            client.send(get(&format!("/answer/{path}"))).await;
            assert_eq!(spent(&limiter, "answer-tokens").await, expected, "{path} on {store}");
        }
    }
}

#[actix_web::test]
async fn settling_a_name_that_no_rule_has_is_logged() {
    let permit = plain().await.check("answer-tokens", "alice", 1).await.unwrap();
    permit.settle_rule("extracted", 5);
    permit.settle_rule("answer-tokns", 5);
    assert_eq!(logs::with(&["`settle_rule` settled nothing", "did you mean `answer-tokens`?"]).len(), 1);
    assert_eq!(logs::with(&["`settle_rule`", "`extracted`"]).len(), 0);
}

#[get("/extracts")]
#[rate_limit(name = "extracted", scope = PerIp, calls = 2, period = "1m", ban = "1m")]
async fn extracts(_: Permit) -> &'static str {
    "ok"
}

#[actix_web::test]
async fn extracting_a_permit_leaves_the_refusal_cache_on() {
    let redis = Redis::start();
    let limiter = RateLimiter::builder(options(&redis.url())).clock(TestClock::new()).build().await.unwrap();
    let client = Client::new(&limiter, |config| _ = config.service(extracts)).await;
    assert_eq!(client.statuses(|| get("/extracts")).await, [200, 200, 429]);
    let before = redis.calls("evalsha");
    assert_eq!(client.statuses(|| get("/extracts")).await, [429; 50]);
    assert!(redis.calls("evalsha") - before < 3);
}
