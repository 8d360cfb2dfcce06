//! Plans with nothing, with everything, and with a great deal.

use actix_web::{HttpRequest, Result, get, web};
use ratelimit_actix::{Algorithm, Caller, Limit, Quota, RateLimiter, Reason, rate_limit};
use serde_json::json;

use crate::app::{Client, as_user, body, budget, builder, header, text};
use crate::harness::secs;
use crate::on_both_stores;

#[get("/report")]
#[rate_limit(name = "report", calls = 2, scope = PerUser)]
async fn report() -> &'static str {
    "ok"
}

async fn usage(limiter: web::Data<RateLimiter>, request: HttpRequest) -> Result<String> {
    let usage = limiter.usage("report", &request).await?;
    Ok(format!("{} of {}", usage.spent, usage.status.limit()))
}

#[actix_web::test]
async fn a_tier_can_exclude_a_route_or_lift_its_limit_and_usage_follows_the_tier() {
    let tiers = json!({ "none": { "calls": 0 }, "max": { "calls": "unlimited" }, "pro": { "calls": 9 } });
    let limiter =
        builder(json!({ "tier_claim": "plan", "rules": { "report": { "tiers": tiers } } })).build().await.unwrap();
    let client = Client::new(&limiter, |config| {
        config.app_data(web::Data::new(limiter.clone())).service(report).route("/usage", web::get().to(usage));
    })
    .await;
    let ask =
        async |plan: &str, path| client.send(as_user(&json!({ "sub": "ada", "plan": plan }).to_string(), path)).await;

    let refused = ask("none", "/report").await;
    assert_eq!((budget(&refused), header(&refused, "retry-after")), ((429, 0, 0), None));
    assert_eq!(body(refused).await["detail"], "Your plan does not include this request.");
    for _ in 0..5 {
        let admitted = ask("max", "/report").await;
        assert_eq!((admitted.status().as_u16(), header(&admitted, "x-ratelimit-limit")), (200, None));
    }
    for (plan, expected) in [("max", format!("5 of {}", u64::MAX)), ("pro", "5 of 9".into()), ("none", "5 of 0".into())]
    {
        assert_eq!(text(ask(plan, "/usage").await).await, expected);
    }
    assert_eq!(budget(&ask("pro", "/report").await), (200, 9, 3));
}

#[actix_web::test]
async fn every_algorithm_takes_any_plan_and_refuses_a_cost_that_cannot_fit() {
    use Algorithm::*;
    let algorithms = [FixedWindow, SlidingLog, TokenBucket, Hybrid, SlidingWindow, Concurrency];
    let limits =
        algorithms.map(|algorithm| Limit::named(algorithm.to_string()).algorithm(algorithm).period(secs(30 * 86_400)));
    on_both_stores(&limits, async |limiter, _| {
        for rule in limits.iter().map(Limit::name) {
            let check = async |quota, cost| limiter.check(rule, Caller::key("ada").quota(quota), cost).await;
            let reason = async |quota, cost| {
                check(quota, cost).await.unwrap_err().refusal().map(|r| (r.reason(), r.retry_after()))
            };
            let large = check(Quota::new(50_000_000), 1000).await.unwrap();
            assert_eq!(large.remaining(), Some(49_999_000), "{rule}");
            assert_eq!(reason(Quota::new(50_000_000), u64::MAX).await, Some((Reason::TooCostly, None)), "{rule}");
            assert_eq!(reason(Quota::new(0), 0).await, Some((Reason::NotIncluded, None)), "{rule}");

            let unlimited = check(Quota::UNLIMITED, 70_000_000).await.unwrap();
            assert_eq!((unlimited.remaining(), unlimited.headers().count()), (None, 0), "{rule}");
            let usage = limiter.peek(rule, Caller::key("ada").quota(Quota::UNLIMITED)).await.unwrap();
            assert_eq!((usage.spent, usage.refusal.is_none()), (70_001_000, true), "{rule}");
            check(Quota::UNLIMITED, u64::MAX).await.unwrap();
        }
    })
    .await;
}
