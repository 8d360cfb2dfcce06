//! Which hooks run, and what a request that they reject spends.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use actix_web::error::ErrorUnauthorized;
use actix_web::{HttpRequest, Result, get, web};
use ratelimit_actix::{Limit, RateLimiter, Scope, TestClock, rate_limit};
use serde_json::json;

use crate::app::{Client, as_user, builder, get, plain};
use crate::harness::secs;

/// Stands for the app's database, and counts its look-ups.
#[derive(Default)]
struct Database(AtomicU32);

async fn api_key(request: &HttpRequest) -> Result<Option<String>> {
    request.app_data::<web::Data<Database>>().unwrap().0.fetch_add(1, Relaxed);
    match request.query_string() {
        "wrong" => Err(ErrorUnauthorized("unknown key")),
        key => Ok(Some(key.into())),
    }
}

async fn is_monitor(request: &HttpRequest) -> Result<bool> {
    Ok(request.query_string() == "monitor")
}

#[get("/shared")]
#[rate_limit(name = "everyone", calls = 3, scope = Global)]
#[rate_limit(calls = 9, key_with = api_key)]
async fn shared() -> &'static str {
    "ok"
}

#[get("/guarded")]
#[rate_limit(calls = 99, key_with = api_key)]
#[rate_limit(calls = 2, period = "1m", scope = PerIp, skip_if = is_monitor)]
async fn guarded() -> &'static str {
    "ok"
}

#[get("/guessed")]
#[rate_limit(calls = 99, key_with = api_key)]
#[rate_limit(calls = 2, period = "1m", scope = PerIp, count = [401])]
async fn guessed() -> &'static str {
    "ok"
}

#[get("/members")]
#[rate_limit(calls = 1, scope = PerUser)]
async fn members() -> &'static str {
    "ok"
}

async fn with_database(limiter: &RateLimiter, routes: actix_web::Scope) -> (Client, web::Data<Database>) {
    let database = web::Data::<Database>::default();
    (Client::new(limiter, |config| _ = config.app_data(database.clone()).service(routes)).await, database)
}

#[actix_web::test]
async fn a_rejected_request_spends_only_its_callers_own_budgets() {
    let limiter = builder(json!({})).limit(Limit::named("site").calls(3).scope(Scope::Global)).build().await.unwrap();
    let routes = web::scope("").service(web::scope("").wrap(limiter.middleware("site")).service(shared));
    let (client, _) = with_database(&limiter, routes).await;
    assert_eq!(client.statuses(|| get("/shared?wrong")).await, [401, 401, 401, 401, 401, 401, 401, 401, 401, 429]);
    assert_eq!(client.statuses(|| get("/shared?right")).await, [200, 200, 200, 429]);
}

#[actix_web::test]
async fn a_refused_address_reaches_no_hook_but_that_rules_skip_if() {
    let clock = TestClock::new();
    let limiter = builder(json!({})).clock(clock.clone()).build().await.unwrap();
    let (client, database) = with_database(&limiter, web::scope("").service((guarded, guessed))).await;
    for path in ["/guarded?wrong", "/guessed?wrong"] {
        assert_eq!(client.statuses(|| get(path)).await, [401, 401, 429]);
        let before = database.0.load(Relaxed);
        for _ in 0..3 {
            assert_eq!(client.statuses(|| get(path)).await, [429; 20]);
            clock.advance(secs(2));
        }
        assert_eq!(database.0.load(Relaxed), before, "{path}");
    }
    assert_eq!(client.status(get("/guarded?monitor")).await, 200);
    clock.advance(secs(60));
    assert_eq!(client.status(get("/guarded?right")).await, 200);
}

#[actix_web::test]
async fn a_refused_guest_does_not_shut_out_users_at_the_same_address() {
    let client = Client::new(&plain().await, |config| _ = config.service(members)).await;
    assert_eq!(client.statuses(|| get("/members")).await, [200, 429, 429]);
    assert_eq!(client.status(as_user("alice", "/members")).await, 200);
}

#[actix_web::test]
async fn claims_finds_the_limiter_of_a_middleware() {
    let limiter = builder(json!({})).limit(Limit::named("wrap")).build().await.unwrap();
    let whoami = async |request: HttpRequest| -> Result<String> {
        Ok(ratelimit_actix::claims(&request).await?.unwrap().get("sub").unwrap().to_owned())
    };
    let app = actix_web::App::new().wrap(limiter.middleware("wrap")).route("/", web::get().to(whoami));
    let app = actix_web::test::init_service(app).await;
    assert_eq!(actix_web::test::call_and_read_body(&app, as_user("alice", "/").to_request()).await, "alice");
}
