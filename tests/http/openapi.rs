//! The utoipa modifier.

use actix_web::{get, post, web};
use ratelimit_actix::{Limit, rate_limit};
use serde_json::{Value, json};
use utoipa::{Modify, OpenApi};

use crate::app::{builder, plain};

#[derive(serde::Deserialize, utoipa::ToSchema)]
struct Order {
    item: String,
}

macro_rules! orders {
    ($module:ident, [$(#[$above:meta])*], [$(#[$below:meta])*]) => {
        #[allow(unused_imports)]
        mod $module {
            use super::*;

            /// Places an order.
            ///
            /// It ships tomorrow.
            $(#[$above])*
            #[utoipa::path(tag = "orders", responses((status = 200, body = String)))]
            #[post("/orders/{shop}")]
            $(#[$below])*
            async fn order(shop: web::Path<u32>, order: web::Json<Order>) -> String {
                format!("{shop}{}", order.item)
            }

            #[derive(OpenApi)]
            #[openapi(paths(order))]
            pub struct Api;
        }
    };
}
orders!(without, [], []);
orders!(above, [#[rate_limit(calls = 5)]], []);
orders!(below, [], [#[rate_limit(calls = 5)]]);

#[test]
fn the_attribute_leaves_the_schema_as_it_is() {
    let [without, above, below] =
        [without::Api::openapi(), above::Api::openapi(), below::Api::openapi()].map(|api| json!(api));
    assert!(without["paths"]["/orders/{shop}"]["post"]["requestBody"].is_object());
    assert_eq!((&above, &below), (&without, &without));
}

/// Finds things.
#[rate_limit(calls = 5, period = 10, scope = PerUser, burst = 2)]
#[utoipa::path(operation_id = "find")]
#[get("/search")]
#[rate_limit(name = "monthly", calls = 1000, period = "month", scope = Global, count = ["2xx"])]
async fn search() -> &'static str {
    "ok"
}

#[utoipa::path]
#[get("/trial")]
#[rate_limit(shadow)]
async fn trial() -> &'static str {
    "ok"
}

/// Three handlers that differ only in their module.
macro_rules! listing {
    ($module:ident $(#[$limit:meta])?) => {
        pub mod $module {
            use actix_web::get;

            #[utoipa::path]
            #[get("")]
            $(#[$limit])?
            async fn list() -> &'static str {
                "ok"
            }

            #[derive(utoipa::OpenApi)]
            #[openapi(paths(list))]
            pub struct Api;
        }
    };
}
listing!(users #[ratelimit_actix::rate_limit(calls = 1)]);
listing!(books #[ratelimit_actix::rate_limit(calls = 2)]);
listing!(tags);
mod v2 {
    listing!(shelves #[ratelimit_actix::rate_limit(calls = 3)]);
}
mod v3 {
    listing!(shelves);
}

#[derive(OpenApi)]
#[openapi(
    paths(search, trial),
    nest(
        (path = "/v1/users", api = users::Api),
        (path = "/v1/books", api = books::Api),
        (path = "/v10/tags", api = tags::Api),
        (path = "/v2/shelves", api = v2::shelves::Api),
        (path = "/v3/shelves", api = v3::shelves::Api),
    )
)]
struct Api;

fn modified(modifier: &impl Modify) -> Value {
    let mut document = Api::openapi();
    modifier.modify(&mut document);
    json!(document)["paths"].take()
}

#[actix_web::test]
async fn each_limited_operation_gets_the_429_and_no_other_does() {
    let (paths, untouched) = (modified(&plain().await.openapi()), json!(Api::openapi())["paths"].take());
    let operation = &paths["/search"]["get"];
    assert_eq!(
        operation["description"],
        "Rate limit: 5 requests per 10s for each user, in bursts of up to 2; \
         1000 requests per calendar month for all callers together, counting only 2xx responses."
    );
    let refusal = &operation["responses"]["429"];
    let headers: Vec<_> = refusal["headers"].as_object().unwrap().keys().collect();
    assert_eq!(headers, ["Retry-After", "X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset"]);
    assert!(refusal["content"]["application/problem+json"]["schema"]["properties"]["detail"].is_object());

    assert_eq!(paths["/v1/users"]["get"]["description"], "Rate limit: 1 request per 1m for each address.");
    assert_eq!(paths["/v1/books"]["get"]["description"], "Rate limit: 2 requests per 1m for each address.");
    assert_eq!(paths["/v2/shelves"]["get"]["description"], "Rate limit: 3 requests per 1m for each address.");
    for path in ["/trial", "/v10/tags", "/v3/shelves"] {
        assert_eq!(paths[path], untouched[path]);
    }
}

#[actix_web::test]
async fn middleware_is_described_where_the_app_says_it_is() {
    let limiter = builder(json!({})).limit(Limit::named("v1").calls(7)).build().await.unwrap();
    assert!(limiter.openapi().wrapped("/v1", "v2").is_err());
    let paths = modified(&limiter.openapi().wrapped("/v1/", "v1").unwrap());
    let words = "Rate limit: 7 requests per 1m for each address; 1 request per 1m for each address.";
    assert_eq!(
        (&paths["/v1/users"]["get"]["description"], &paths["/v10/tags"]["get"]["description"]),
        (&json!(words), &Value::Null)
    );
}

#[actix_web::test]
async fn an_anchor_a_wait_and_the_kind_of_reset_are_told() {
    let limit = Limit::named("cycle").calls(9).period(ratelimit_actix::Period::Month).anchor("2026-01-31T09:00:00Z");
    let limiter = builder(json!({ "reset_header": "seconds", "rules": { "cycle": { "wait": "2s" } } })).limit(limit);
    let mut document = without::Api::openapi();
    limiter.build().await.unwrap().openapi().wrapped("/orders", "cycle").unwrap().modify(&mut document);
    let refusal = &json!(document)["paths"]["/orders/{shop}"]["post"]["responses"]["429"];
    let words = "9 requests per month for each address, counted from 2026-01-31T09:00:00Z, waiting up to 2s for room";
    crate::harness::assert_contains(&refusal["description"], words);
    assert_eq!(refusal["headers"]["X-RateLimit-Reset"]["description"], "Seconds until a retry succeeds.");
}
