//! Several rules as one decision, without the attribute, and the headers that describe them.

use actix_web::{HttpResponse, web};
use ratelimit_actix::{Algorithm, Caller, Limit};
use serde_json::json;

use crate::app::{Client, budget, builder, get, header, ok};
use crate::harness::{assert_contains, secs};
use crate::on_both_stores;

fn limits() -> [Limit; 2] {
    [Limit::named("daily").calls(100).period(secs(86_400)), Limit::named("burst").calls(2).period(secs(10))]
}

#[actix_web::test]
async fn check_all_charges_all_or_none_and_its_permit_has_the_headers() {
    on_both_stores(&limits(), async |limiter, _| {
        let ask = async |cost| {
            limiter.check_all([("burst", Caller::user("ada"), 1), ("daily", Caller::key("team"), cost)]).await
        };
        let permit = ask(60).await.unwrap();
        assert_eq!(ask(41).await.unwrap_err().refusal().unwrap().status().unwrap().name(), Some("daily"));
        assert_eq!(limiter.peek("burst", Caller::user("ada")).await.unwrap().spent, 1);

        let mut response = HttpResponse::Ok();
        for header in permit.headers() {
            response.insert_header(header);
        }
        assert_eq!(budget(&response.finish()), (200, 100, 40));
        permit.settle_rule("daily", 10);
        assert_eq!(ask(90).await.unwrap().status_of("daily").unwrap().remaining(), 0);
        assert_contains(limiter.check_all([("burst", "ada", 0); 17]).await.unwrap_err(), "at most 16");
    })
    .await;
}

#[actix_web::test]
async fn a_middleware_of_several_rules_spends_from_none_when_one_refuses() {
    on_both_stores(&limits(), async |limiter, _| {
        let routes = web::scope("/v1").wrap(limiter.middleware(["daily", "burst"])).default_service(web::to(ok));
        let none = web::scope("/none").wrap(limiter.middleware(Vec::<String>::new())).default_service(web::to(ok));
        let client = Client::new(&limiter, |config| _ = config.service((routes, none))).await;
        assert_eq!(client.statuses(|| get("/v1")).await, [200, 200, 429, 429]);
        assert_eq!(limiter.peek("daily", "203.0.113.1").await.unwrap().spent, 2);
        assert_eq!(client.status(get("/none")).await, 500);
    })
    .await;
}

#[actix_web::test]
async fn reset_can_be_a_wait_and_the_drafts_t_is_the_time_until_there_is_more() {
    let bucket = Limit::named("bucket").algorithm(Algorithm::TokenBucket).calls(2).period(secs(60));
    let limiter = builder(json!({ "reset_header": "seconds", "headers": "both" })).limit(bucket).build().await.unwrap();
    let client =
        Client::new(&limiter, |config| _ = config.route("/", web::get().to(ok).wrap(limiter.middleware("bucket"))))
            .await;
    for (reset, state) in [("30", "r=1;t=30"), ("60", "r=0;t=30"), ("30", "r=0;t=30")] {
        let response = client.send(get("/")).await;
        assert_eq!(header(&response, "x-ratelimit-reset"), Some(reset));
        assert_contains(header(&response, "ratelimit").unwrap(), state);
    }
}
