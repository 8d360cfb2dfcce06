//! Stacks, shared names, plans, costs, refunds and middleware.

use actix_web::error::ErrorForbidden;
use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse, Result, get, web};
use futures_util::FutureExt;
use ratelimit_actix::{
    Algorithm, Caller, Error, Limit, Period, Permit, Quota, RateLimiter, Scope, TestClock, rate_limit,
};
use serde_json::json;

use crate::app::{Client, as_user, budget, builder, by_header, get, header, ok, plain, text};
use crate::harness::redis::Redis;
use crate::harness::{assert_contains, configured, eventually, logs, options, secs};

#[rate_limit(calls = 2, period = 10, scope = PerUser)]
#[get("/stack")]
#[rate_limit(calls = 3, period = 60, scope = Global)]
async fn stack() -> &'static str {
    "ok"
}

#[actix_web::test]
async fn a_stack_is_one_round_trip_and_all_or_nothing() {
    let (redis, clock) = (Redis::start(), TestClock::new());
    let limiter =
        RateLimiter::builder(options(&redis.url())).clock(clock.clone()).identify(by_header).build().await.unwrap();
    let client = Client::new(&limiter, |config| _ = config.service(stack)).await;
    let ask = async |user| {
        let response = client.send(as_user(user, "/stack")).await;
        (budget(&response), header(&response, "retry-after").map(|wait| wait.parse::<u64>().unwrap()))
    };
    let before = redis.calls("evalsha");
    assert_eq!(ask("alice").await, ((200, 2, 1), None));
    assert_eq!(redis.calls("evalsha"), before + 1);
    assert_eq!(ask("alice").await, ((200, 2, 0), None));
    assert_eq!(ask("alice").await, ((429, 2, 0), Some(10)));
    assert_eq!(ask("bob").await, ((200, 3, 0), None));
    assert_eq!(ask("bob").await, ((429, 3, 0), Some(60)));
    assert_eq!(limiter.peek("http::policies::stack", "bob").await.unwrap().spent, 1);
    clock.advance(secs(1));
    assert_eq!(ask("alice").await, ((429, 3, 0), Some(59)));
}

#[actix_web::test]
async fn a_flood_of_refusals_does_not_reach_redis_unless_asked_to() {
    let redis = Redis::start();
    for (remember, runs) in [(1, 3), (0, 50)] {
        let mut options = options(&redis.url());
        options.remember_refusals = secs(remember);
        let limiter = RateLimiter::builder(options).clock(TestClock::new()).build().await.unwrap();
        let (client, before) =
            (Client::new(&limiter, |config| _ = config.service(stack)).await, redis.calls("evalsha"));
        client.statuses::<50>(|| get("/stack")).await;
        assert_eq!(redis.calls("evalsha") - before, runs);
    }
}

#[get("/cheap")]
#[rate_limit(name = "shared", calls = 10, scope = PerUser)]
async fn cheap() -> &'static str {
    "ok"
}

#[get("/dear")]
#[rate_limit(name = "shared", cost = 4)]
async fn dear() -> &'static str {
    "ok"
}

#[actix_web::test]
async fn a_name_is_one_budget_for_attributes_middleware_and_check() {
    let limiter = plain().await;
    let client = Client::new(&limiter, |config| {
        config.service((cheap, dear)).service(web::scope("/twice").wrap(limiter.middleware("shared")).service(cheap));
    })
    .await;
    for (path, expected) in [("/cheap", (200, 10, 9)), ("/dear", (200, 10, 5)), ("/twice/cheap", (200, 10, 4))] {
        assert_eq!(budget(&client.send(as_user("alice", path)).await), expected, "{path}");
    }
    assert_eq!(limiter.check("shared", "alice", 1).await.unwrap().remaining(), Some(3));
    assert_eq!(budget(&client.send(as_user("alice", "/dear")).await), (429, 10, 3));
    assert_eq!(budget(&client.send(as_user("alice", "/cheap")).await), (200, 10, 2));
}

#[get("/estimated")]
#[rate_limit(name = "shared")]
#[rate_limit(name = "shared", cost = 3)]
async fn estimated(permit: Permit) -> String {
    permit.settle(2);
    permit.status_of("shared").unwrap().remaining().to_string()
}

#[actix_web::test]
async fn a_cost_further_in_replaces_the_charge_of_the_same_rule() {
    let limiter = plain().await;
    let client = Client::new(&limiter, |config| {
        config.service(web::scope("").wrap(limiter.middleware("shared")).service((cheap, dear, estimated)));
    })
    .await;
    assert_eq!(budget(&client.send(as_user("alice", "/dear")).await), (200, 10, 6));
    assert_eq!(text(client.send(as_user("alice", "/estimated")).await).await, "4");
    assert_eq!(budget(&client.send(as_user("alice", "/cheap")).await), (200, 10, 3));
    assert_eq!(budget(&client.send(as_user("alice", "/dear")).await), (429, 10, 3));
    assert_eq!(limiter.peek("shared", "alice").await.unwrap().spent, 7);
}

#[get("/wide")]
#[rate_limit(name = "lanes", algorithm = Concurrency, calls = 3, cost = 3)]
async fn wide() -> &'static str {
    "ok"
}

#[actix_web::test]
async fn slots_further_in_replace_the_slot_of_the_same_rule() {
    let limiter = plain().await;
    let routes = web::scope("").wrap(limiter.middleware("lanes")).service(wide);
    let client = Client::new(&limiter, |config| _ = config.service(routes)).await;
    let held = client.send(get("/wide")).await;
    assert_eq!((budget(&held), client.status(get("/wide")).await), ((200, 3, 0), 429));
    drop(held);
    assert_eq!(client.status(get("/wide")).await, 200);
}

#[actix_web::test]
async fn config_cannot_change_a_scope_by_the_way_and_can_spell_a_tier_as_the_environment_must() {
    let section = json!({ "rules": { "lanes": { "claim": "org" } } });
    assert!(builder(section).build().await.is_ok());
    let section = json!({ "rules": { "monthly": { "claim": "org" } } });
    assert_contains(builder(section).build().await.unwrap_err(), "`claim` works only with the PerUser scope");

    let section = json!({ "tier_claim": "plan", "rules": { "shared": { "tiers": { "PRO_PLUS": { "calls": 77 } } } } });
    let limiter = builder(section).build().await.unwrap();
    assert_eq!(limiter.peek("shared", Caller::user("a").tier("pro-plus")).await.unwrap().status.limit(), 77);
}

async fn from_query(request: &HttpRequest, name: &str) -> Option<u64> {
    web::Query::<std::collections::HashMap<String, u64>>::from_query(request.query_string()).unwrap().get(name).copied()
}

async fn quota(request: &HttpRequest) -> Result<Option<Quota>> {
    Ok(from_query(request, "quota").await.map(Quota::new))
}

async fn cost(request: &HttpRequest) -> Result<u64> {
    Ok(from_query(request, "cost").await.unwrap_or(1))
}

#[get("/plans")]
#[rate_limit(name = "plans", calls = 1, scope = PerUser, quota_with = quota, cost_with = cost)]
async fn plans() -> &'static str {
    "ok"
}

#[actix_web::test]
async fn numbers_come_from_the_hook_then_the_tier_then_the_config_and_an_upgrade_keeps_what_was_spent() {
    let section =
        json!({ "tier_claim": "plan", "rules": { "plans": { "calls": 2, "tiers": { "PRO": { "calls": 5 } } } } });
    let client = Client::new(&builder(section).build().await.unwrap(), |config| _ = config.service(plans)).await;
    let ask = async |plan: &str, query: &str| {
        budget(
            &client
                .send(as_user(&json!({ "sub": "alice", "plan": plan }).to_string(), &format!("/plans?{query}")))
                .await,
        )
    };
    assert_eq!(ask("free", "cost=2").await, (200, 2, 0));
    assert_eq!(ask("free", "").await, (429, 2, 0));
    assert_eq!(ask("pro", "").await, (200, 5, 2));
    assert_eq!(ask("pro", "quota=9").await, (200, 9, 5));
    assert_eq!(ask("pro", "cost=0").await, (200, 5, 1));
}

#[actix_web::test]
async fn a_value_out_of_range_from_a_hook_fails_that_request_alone() {
    let client = Client::new(&plain().await, |config| _ = config.service(plans)).await;
    assert_eq!(client.status(get("/plans?quota=1000000000001")).await, 500);
    assert_eq!(logs::with(&["rule `plans`", "`calls` must be from 1"]).len(), 1);
    for cost in [2, u64::MAX] {
        let too_costly = client.send(get(&format!("/plans?cost={cost}"))).await;
        assert_eq!((budget(&too_costly), header(&too_costly, "retry-after")), ((429, 1, 1), None));
    }
    assert_eq!(client.status(get("/plans")).await, 200);
}

#[get("/count/{status}")]
#[rate_limit(name = "counted", calls = 3, count = [401, "5xx"])]
async fn counted(status: web::Path<u16>) -> HttpResponse {
    if *status == 0 {
        std::future::pending::<()>().await;
    }
    HttpResponse::new(StatusCode::from_u16(*status).unwrap())
}

#[actix_web::test]
async fn only_counted_statuses_and_dropped_requests_stay_charged() {
    let limiter = plain().await;
    let client = Client::new(&limiter, |config| _ = config.service(counted)).await;
    for (status, remaining) in [(200, 3), (401, 2), (403, 2), (503, 1)] {
        assert_eq!(budget(&client.send(get(&format!("/count/{status}"))).await), (status, 3, remaining));
    }
    assert!(client.send(get("/count/0")).now_or_never().is_none());
    assert_eq!(limiter.peek("counted", "203.0.113.1").await.unwrap().spent, 3);
}

#[get("/settle/{actual}")]
#[rate_limit(name = "rate", calls = 50)]
#[rate_limit(name = "units", calls = 100, cost = 10)]
async fn settling(actual: web::Path<u64>, permit: Permit) -> String {
    let before = permit.status_of("units").unwrap().remaining();
    permit.settle(*actual);
    before.to_string()
}

#[actix_web::test]
async fn settling_corrects_the_rule_that_has_a_cost_and_may_overdraw_it() {
    let limiter = plain().await;
    let client = Client::new(&limiter, |config| {
        _ = config.service(settling).route("/free", web::get().to(async |_: Permit| ""))
    })
    .await;
    assert_eq!(text(client.send(get("/settle/3")).await).await, "90");
    assert_eq!(text(client.send(get("/settle/200")).await).await, "87");
    assert_eq!(client.status(get("/settle/1")).await, 429);
    let spent = async |rule| limiter.peek(rule, "203.0.113.1").await.unwrap().spent;
    assert_eq!((spent("rate").await, spent("units").await), (2, 203));
    assert_eq!(client.status(get("/free")).await, 500);
}

#[get("/shadow")]
#[rate_limit(name = "watching", calls = 1, scope = PerIp, shadow, ban = "1h", skip_if = fails)]
#[rate_limit(calls = 3)]
async fn shadowed() -> &'static str {
    "ok"
}

async fn fails(_: &HttpRequest) -> Result<bool> {
    Err(ErrorForbidden("a hook in shadow"))
}

#[actix_web::test]
async fn a_shadow_rule_reports_and_changes_no_response() {
    let limiter = plain().await;
    let client = Client::new(&limiter, |config| _ = config.service(shadowed)).await;
    for expected in [(200, 3, 2), (200, 3, 1), (200, 3, 0)] {
        assert_eq!(budget(&client.send(get("/shadow")).await), expected);
    }
    let refused = &limiter.most_refused(5)[0];
    assert_eq!((&*refused.rule, refused.shadow, refused.refusals), ("watching", true, 2));
    assert_eq!(logs::with(&["would be refused", "watching"]).len(), 1);
}

#[get("/banning")]
#[rate_limit(calls = 2, period = 1, scope = PerIp, ban = "1m")]
async fn banning() -> &'static str {
    "ok"
}

#[actix_web::test]
async fn a_ban_outlasts_the_window() {
    let clock = TestClock::new();
    let client = Client::new(&builder(json!({})).clock(clock.clone()).build().await.unwrap(), |config| {
        _ = config.service(banning)
    })
    .await;
    futures_util::future::join_all([(); 3].map(|()| client.send(get("/banning")))).await;
    clock.advance(secs(20));
    let refused = client.send(get("/banning")).await;
    assert_eq!((budget(&refused), header(&refused, "retry-after")), ((429, 2, 0), Some("40")));
    clock.advance(secs(40));
    assert_eq!(client.status(get("/banning")).await, 200);
}

#[get("/slot/{exit}")]
#[rate_limit(name = "slots", algorithm = Concurrency, calls = 1)]
async fn slot(exit: web::Path<String>) -> Result<&'static str> {
    match exit.as_str() {
        "error" => Err(ErrorForbidden("no")),
        "panic" => panic!("the handler panics"),
        _ => Ok("ok"),
    }
}

#[actix_web::test]
async fn a_slot_is_held_until_the_body_ends_and_freed_on_any_exit() {
    let limiter = plain().await;
    let client = Client::new(&limiter, |config| _ = config.service(slot)).await;
    let unread = client.send(get("/slot/ok")).await;
    assert_eq!(client.status(get("/slot/ok")).await, 429);
    text(unread).await;
    assert_eq!(client.statuses(|| get("/slot/error")).await, [403, 403]);
    assert!(std::panic::AssertUnwindSafe(client.send(get("/slot/panic"))).catch_unwind().await.is_err());
    assert_eq!(client.status(get("/slot/ok")).await, 200);

    // Dropped while its charge is on the way to the store.
    assert!(client.send(get("/slot/ok")).now_or_never().is_none());
    tokio::task::yield_now().await;
    eventually("the slot is free", async || client.status(get("/slot/ok")).await == 200).await;
}

#[actix_web::test]
async fn each_wrap_is_a_decision_and_the_headers_show_the_one_that_binds() {
    let limits = [Limit::named("outer").calls(3), Limit::named("inner").calls(9).cost(2).count(["2xx"])];
    let limiter =
        limits.into_iter().fold(builder(json!({})), |builder, limit| builder.limit(limit)).build().await.unwrap();
    let client = Client::new(&limiter, |config| {
        let failing = web::resource("/fails")
            .to(ok)
            .wrap_fn(|_, _| async { Err::<actix_web::dev::ServiceResponse, _>(ErrorForbidden("no")) });
        config.service(failing.wrap(limiter.middleware("inner")));
        config.service(
            web::scope("")
                .wrap(limiter.middleware("outer"))
                .route("/", web::get().to(ok).wrap(limiter.middleware("inner"))),
        );
    })
    .await;
    assert_eq!(budget(&client.send(get("/fails")).await), (403, 9, 9));
    assert_eq!(budget(&client.send(get("/")).await), (200, 3, 2));
    limiter.check("inner", "203.0.113.1", 7).await.unwrap();
    assert_eq!(budget(&client.send(get("/")).await), (429, 9, 0));
    assert_eq!(budget(&client.send(get("/missing")).await), (404, 3, 0));
}

#[actix_web::test]
async fn an_undeclared_name_is_an_error_and_never_an_open_door() {
    let limiter = builder(json!({})).limit(Limit::named("keyed").scope(Scope::PerKey)).build().await.unwrap();
    for (name, problem) in [("shraed", "did you mean `shared`?"), ("keyed", "needs a `key_with` hook")] {
        let client =
            Client::new(&limiter, |config| _ = config.route("/", web::get().to(ok).wrap(limiter.middleware(name))))
                .await;
        assert_eq!(client.status(get("/")).await, 500);
        assert!(!logs::with(&[name, problem]).is_empty());
    }
    let error = limiter.check("zzz", "alice", 1).await.unwrap_err();
    assert_contains(&error, "declare it with `.limit(Limit::named(\"zzz\"))`");
    assert_eq!((error.refusal().is_none(), HttpResponse::from_error(error).status().as_u16()), (true, 500));
}

#[actix_web::test]
async fn a_rule_that_cannot_work_stops_start_up_with_its_name_and_the_field() {
    let bad = || Limit::named("bad");
    let cases = [
        (bad().calls(0), json!({}), "`calls` must be"),
        (bad().period(secs(367 * 86_400)), json!({}), "`period` must be"),
        (bad().count([401, 99]), json!({}), "`count` must list"),
        (bad().burst(101), json!({}), "`burst` cannot be above `calls`"),
        (bad().period(Period::Month), json!({ "algorithm": "TokenBucket" }), "only with FixedWindow"),
        (bad().ban(secs(1)), json!({ "scope": "Global" }), "`ban` with the Global scope"),
        (bad().burst(5), json!({ "tiers": { "low": { "calls": 4 } } }), "in tier `low`, `burst`"),
        (bad().claim("id").scope(Scope::PerIp), json!({}), "`claim` works only"),
        (bad().claim(""), json!({}), "`claim` cannot be empty"),
        (bad().claim("id").key_with(async |_| Ok(None)), json!({}), "`key_with` works only"),
        (bad().cost(1).cost_with(cost), json!({}), "keep one"),
        (bad().cost_with(cost), json!({ "cost": 2 }), "would be ignored"),
        (bad().algorithm(Algorithm::FixedWindow), json!({ "burst": 2 }), "`burst` works only"),
    ];
    for (limit, section, problem) in cases {
        let error = builder(json!({ "rules": { "bad": section } })).limit(limit).build().await.unwrap_err();
        assert!(matches!(&error, Error::Rule { rule, .. } if rule == "bad"), "{error}");
        assert_contains(error, problem);
    }
}

#[actix_web::test]
async fn names_must_be_declared_and_agree() {
    let with_rules = async |rules| RateLimiter::new(configured("memory://", json!({ "rules": rules }))).await;
    assert_contains(
        with_rules(json!({ "plnas": {} })).await.unwrap_err(),
        "`rules.plnas`: no rate limit rule is named `plnas`; did you mean `plans`?",
    );
    assert_contains(with_rules(json!({ "plans": {}, "PLANS": {} })).await.unwrap_err(), "given twice");
    assert_contains(
        with_rules(json!({ "plans": { "tiers": { "pro": {} } } })).await.unwrap_err(),
        "need the `tier_claim` option",
    );
    assert_contains(
        with_rules(json!({ "http::policies::stack": { "period": "1d" } })).await.unwrap_err(),
        "needs a `name`",
    );

    let with_limit = async |limit| builder(json!({})).limit(limit).build().await;
    let shared = || Limit::named("shared").calls(10).scope(Scope::PerUser);
    assert!(with_limit(shared().cost(3).skip_if(fails)).await.is_ok());
    assert_contains(
        with_limit(shared().calls(11)).await.unwrap_err(),
        "rule `shared`: two declarations disagree on `calls`",
    );
    assert_contains(with_limit(shared().claim("id")).await.unwrap_err(), "disagree on `claim`");
    assert_contains(with_limit(shared().quota_with(quota)).await.unwrap_err(), "disagree on `quota_with`");
    assert_contains(with_limit(Limit::named(" ")).await.unwrap_err(), "`name` cannot be empty");
}

#[test]
fn check_works_from_core_alone_on_any_runtime_and_settles_before_the_last_handle_goes() {
    let redis = Redis::start();
    let options = options(&redis.url());
    let start =
        || ratelimit_core::RateLimiter::builder(options.clone()).limit(ratelimit_core::Limit::named("core")).build();
    // With no timer and no I/O driver.
    let bare = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let limiter = bare.block_on(start()).unwrap();
    let threads = tokio::runtime::Builder::new_multi_thread().build().unwrap();
    let permit =
        threads.block_on(threads.spawn(async move { limiter.check("core", "alice", 9).await })).unwrap().unwrap();
    permit.settle(40);
    drop(permit);
    assert_eq!(bare.block_on(async { start().await?.peek("core", "alice").await }).unwrap().spent, 40);
    crate::harness::wait_until("the connections close", || redis.get::<String>("CLIENT LIST").lines().count() == 1);
}

#[get("/unpriced")]
#[rate_limit(name = "requests-only", calls = 10)]
#[rate_limit(calls = 1, cost = 2, shadow)]
async fn unpriced(permit: Permit) -> &'static str {
    permit.settle(4000);
    "ok"
}

#[actix_web::test]
async fn settling_spares_other_rules_when_the_one_with_a_cost_took_no_charge() {
    let client = Client::new(&plain().await, |config| _ = config.service(unpriced)).await;
    client.send(get("/unpriced")).await;
    assert_eq!(budget(&client.send(get("/unpriced")).await), (200, 10, 8));
}

#[get("/identified")]
#[rate_limit(scope = PerUser, shadow)]
#[rate_limit(scope = PerUser)]
async fn identified() -> &'static str {
    "ok"
}

#[actix_web::test]
async fn a_shadow_rule_does_not_hide_an_error_from_the_rule_after_it() {
    let limiter = builder(json!({})).identify(async |_| Err(ErrorForbidden("no"))).build().await.unwrap();
    assert_eq!(
        Client::new(&limiter, |config| _ = config.service(identified)).await.status(get("/identified")).await,
        403
    );
}

#[actix_web::test]
async fn count_goes_by_the_status_that_the_client_sees() {
    let limiter = builder(json!({})).limit(Limit::named("guesses").calls(1).count([401])).build().await.unwrap();
    let rejecting = web::resource("/").to(ok).wrap_fn(|_, _| async {
        let mut error = actix_web::error::ErrorInternalServerError("not what is sent");
        error.add_response_mapper(|_| HttpResponse::Unauthorized().finish());
        Err::<actix_web::dev::ServiceResponse, _>(error)
    });
    let client =
        Client::new(&limiter, |config| _ = config.service(rejecting.wrap(limiter.middleware("guesses")))).await;
    assert_eq!(client.statuses(|| get("/")).await, [401, 429]);
}
