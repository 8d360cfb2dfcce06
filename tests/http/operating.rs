//! Reloading, the admin scope, and what is logged.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use actix_web::test::TestRequest;
use actix_web::{get, web};
use ratelimit_actix::{Error, Limit, Quota, RateLimiter, RateLimiterOptions, TestClock, rate_limit};
use serde_json::{Value, json};

use crate::app::{Client, as_user, body, budget, builder, get, header, ok, plain};
use crate::harness::{assert_contains, configured, eventually, logs, secs};

#[get("/live")]
#[rate_limit(name = "live", calls = 2, scope = PerUser, ban = "1h")]
async fn live() -> &'static str {
    "ok"
}

#[get("/plain")]
#[rate_limit(name = "plain", calls = 1, burst = 1)]
async fn unbanned() -> &'static str {
    "ok"
}

#[actix_web::test]
async fn a_reload_swaps_limits_and_keeps_what_was_spent() {
    let limiter = plain().await;
    let client = Client::new(&limiter, |config| _ = config.service(unbanned)).await;
    let reload = async |section| limiter.reload(configured("memory://", section)).await;
    assert_eq!(client.statuses(|| get("/plain")).await, [200, 429]);
    reload(json!({ "rules": { "plain": { "calls": 3, "burst": 3 } } })).await.unwrap();
    assert_eq!(budget(&client.send(get("/plain")).await), (200, 3, 1));

    assert_contains(
        reload(json!({ "rules": { "live": { "calls": 9 }, "plain": { "calls": 0 } } })).await.unwrap_err(),
        "`calls`",
    );
    assert_eq!(reload(json!({ "key_prefix": "other" })).await, Err(Error::NeedsRestart("key_prefix")));
    assert_eq!(limiter.reload(configured("redis://127.0.0.1:1", json!({}))).await, Err(Error::NeedsRestart("store")));
    assert_eq!(client.statuses(|| get("/plain")).await, [200, 429]);

    for open in [
        json!({ "rules": { "plain": { "shadow": true } } }),
        json!({ "exempt_ips": ["203.0.113.1"] }),
        json!({ "enabled": false }),
    ] {
        reload(open).await.unwrap();
        assert_eq!(client.status(get("/plain")).await, 200);
        reload(json!({})).await.unwrap();
        assert_eq!(client.status(get("/plain")).await, 429);
    }
    reload(json!({ "rules": { "plain": { "algorithm": "FixedWindow" } } })).await.unwrap();
    assert_eq!(client.statuses(|| get("/plain")).await, [200, 429]);
}

#[actix_web::test]
async fn a_limiter_that_started_switched_off_can_be_switched_on() {
    let limiter = builder(json!({ "enabled": false })).build().await.unwrap();
    let client = Client::new(&limiter, |config| _ = config.service(unbanned)).await;
    assert!(limiter.peek("plain", "alice").await.is_err() && !limiter.health().enabled);
    limiter.reload(configured("memory://", json!({}))).await.unwrap();
    assert_eq!(client.statuses(|| get("/plain")).await, [200, 429]);
}

#[actix_web::test]
async fn the_file_is_followed_through_edits_renames_and_symlink_swaps() {
    logs::capture();
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    let config = |calls: u64| format!("[rate_limiter]\nstore = \"memory://\"\ndefault_calls = {calls}\n");
    // As Kubernetes mounts a ConfigMap: the file is a link through a link to a directory.
    let publish = |version: &str, calls| {
        std::fs::create_dir(path(version)).unwrap();
        std::fs::write(path(version).join("app.toml"), config(calls)).unwrap();
        std::os::unix::fs::symlink(version, path("..new")).unwrap();
        std::fs::rename(path("..new"), path("..data")).unwrap();
    };
    publish("v1", 101);
    let file = path("app.toml");
    std::os::unix::fs::symlink("..data/app.toml", &file).unwrap();
    let builder = RateLimiter::builder(RateLimiterOptions::load(&file).unwrap());
    let limiter = builder.limit(Limit::named("watched")).watch(&file).build().await.unwrap();
    let calls = async || limiter.peek("watched", "alice").await.unwrap().status.limit();

    publish("v2", 102);
    eventually("the swap is seen", async || calls().await == 102).await;
    for (half, problem) in [(&config(103)[..26], "invalid TOML at line 2"), ("", "no `rate_limiter` section")] {
        std::fs::write(&file, half).unwrap();
        eventually("the half is logged", async || logs::with(&[file.to_str().unwrap(), "ignored", problem]).len() == 1)
            .await;
        assert_eq!(calls().await, 102);
    }
    std::fs::write(&file, config(103)).unwrap();
    eventually("the edit is seen", async || calls().await == 103).await;
    std::fs::write(path("next"), config(104)).unwrap();
    std::fs::rename(path("next"), &file).unwrap();
    eventually("the rename is seen", async || calls().await == 104).await;
}

#[actix_web::test]
async fn a_watched_file_changes_only_what_was_edited() {
    let file = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
    let config = |calls: u64| format!("[rate_limiter]\nstore = \"memory://\"\ndefault_calls = {calls}\n");
    std::fs::write(&file, config(101)).unwrap();
    let mut options = RateLimiterOptions::load(&file).unwrap();
    options.trusted_proxies = vec!["10.0.0.0/8".parse().unwrap()];
    let limiter = RateLimiter::builder(options).watch(file.path()).build().await.unwrap();

    std::fs::write(&file, config(102)).unwrap();
    eventually("the edit is seen", async || limiter.options().default_calls == 102).await;
    let request =
        TestRequest::default().peer_addr(([10, 0, 0, 1], 1).into()).insert_header(("x-forwarded-for", "192.0.2.1"));
    assert_eq!(limiter.client_ip(&request.to_http_request()), Some([192, 0, 2, 1].into()));
}

async fn with_admin(limiter: &RateLimiter) -> Client {
    let admin = limiter.admin("/admin", async |request| Ok(request.headers().contains_key("x-operator")));
    Client::new(limiter, |config| {
        _ = config.service((live, admin)).route("/health", web::get().to(ratelimit_actix::health))
    })
    .await
}

async fn admin(client: &Client, path: &str, target: Option<Value>) -> (u16, Value) {
    let request = target.map_or_else(TestRequest::get, |target| TestRequest::post().set_json(target));
    let response = client.send(request.uri(&format!("/admin/{path}")).insert_header(("x-operator", "yes"))).await;
    (response.status().as_u16(), body(response).await)
}

#[actix_web::test]
async fn the_operator_finds_a_banned_caller_and_lifts_the_ban() {
    let clock = TestClock::new();
    let client = with_admin(&builder(json!({})).clock(clock.clone()).build().await.unwrap()).await;
    let odd = json!({ "sub": "<b>\"x\"\nERROR forged" }).to_string();
    client.statuses::<6>(|| as_user(&odd, "/live")).await;
    client.statuses::<3>(|| as_user("42", "/live")).await;
    assert_eq!(logs::with(&["ERROR forged"]).len(), 0);

    let (_, refused) = admin(&client, "refused?limit=1", None).await;
    let caller = "user:sub:%3Cb%3E%22x%22%0AERROR%20forged";
    let row = json!({ "rule": "live", "caller": caller, "quota": { "calls": 2 }, "shadow": false, "refusals": 4, "seconds_ago": 0 });
    assert_eq!(refused, json!({ "counted_by": "the fleet", "callers": [row] }));

    for target in [json!({ "rule": "live", "caller": caller }), json!({ "rule": "live", "user": 42 })] {
        let (_, usage) = admin(&client, "peek", Some(target.clone())).await;
        let figures = ["spent", "remaining", "refused", "retry_after"].map(|name| usage[name].clone());
        assert_eq!(figures, [json!(2), json!(0), json!("banned"), json!(3600)]);
        assert_eq!(admin(&client, "reset", Some(target)).await, (200, json!({ "before": usage })));
    }
    assert_eq!(client.statuses(|| as_user(&odd, "/live")).await, [200, 200, 429]);
    clock.advance(secs(600));
    assert_eq!(admin(&client, "refused", None).await.1["callers"], json!([]));
}

#[actix_web::test]
async fn the_admin_scope_lists_rules_and_rejects_what_it_should() {
    let client = with_admin(&builder(json!({ "rules": { "live": { "period": "2m" } } })).build().await.unwrap()).await;
    for path in ["rules", "refused", "traffic", "overrides", "health", "peek", "reset", "block", "nothing"] {
        assert_eq!(client.status(get(&format!("/admin/{path}"))).await, 403);
    }
    let (_, rules) = admin(&client, "rules", None).await;
    let rule = rules.as_array().unwrap().iter().find(|rule| rule["name"] == "live").unwrap();
    assert_eq!(rule["period"], json!({ "value": "2m", "from": "config" }));
    assert_eq!(rule["ban"], json!({ "value": "1h", "from": "code" }));
    assert_eq!(rule["algorithm"], json!({ "value": "Hybrid", "from": "default" }));

    let cases = [
        (json!({ "rule": "lvie", "user": "a" }), 404, "did you mean `live`?"),
        (json!({ "rule": "live" }), 400, "give one of"),
        (json!({ "rule": "live", "user": "a", "ip": "::1" }), 400, "give one of"),
        (json!({ "rule": "live", "key": "a" }), 400, "scope is PerUser"),
        (json!({ "rule": "plain", "user": "a" }), 400, "scope is PerIp"),
        (json!({ "rule": "monthly", "user": "a" }), 400, "scope is Global"),
        (json!({ "rule": "live", "user": 1e30 }), 400, "fits in 64 bits"),
        (json!({ "rule": "live", "usr": "a" }), 400, "unknown field `usr`"),
        (json!({ "rule": "live", "caller": "meta" }), 400, "as the limiter lists it"),
        (json!({ "rule": "live", "user": "a".repeat(20_000) }), 400, "larger than allowed"),
    ];
    for (target, status, problem) in cases {
        let answer = admin(&client, "reset", Some(target)).await;
        assert_eq!(answer.0, status);
        assert_contains(answer.1["error"].as_str().unwrap(), problem);
    }
    assert_eq!(admin(&client, "refused?limit=1001", None).await.0, 400);
    let node =
        json!({ "address": "memory://", "state": "up", "latency_ms": null, "last_error": null, "warning": null });
    assert_eq!(
        body(client.send(get("/health")).await).await,
        json!({ "enabled": true, "degraded": false, "instances": 1, "unwritten_usage": 0, "nodes": [node], "warnings": [] })
    );
}

#[actix_web::test]
async fn the_operator_blocks_and_overrides_and_removes_what_is_listed() {
    let clock = TestClock::at(std::time::UNIX_EPOCH + secs(6000));
    let client = with_admin(&builder(json!({})).clock(clock).build().await.unwrap()).await;
    let raise = json!({ "rule": "live", "user": 42, "quota": { "calls": 3 } });
    let raised = json!({ "kind": "override", "caller": "user:sub:42", "rule": "live", "quota": { "calls": 3 },
        "until": null, "created": 6000, "note": null });
    assert_eq!(admin(&client, "override", Some(raise)).await, (200, raised.clone()));
    assert_eq!(budget(&client.send(as_user("42", "/live")).await), (200, 3, 2));

    let block = json!({ "ip": "203.0.113.0/24", "for": "1h", "note": "scraper" });
    let blocked = json!({ "kind": "block", "caller": "ip:203.0.113.0/24", "rule": null, "quota": null,
        "until": 9600, "created": 6000, "note": "scraper" });
    assert_eq!(admin(&client, "block", Some(block)).await, (200, blocked.clone()));
    let response = client.send(as_user("42", "/live")).await;
    assert_eq!((response.status().as_u16(), header(&response, "retry-after")), (429, Some("3600")));
    let (_, usage) = admin(&client, "peek", Some(json!({ "rule": "live", "ip": "203.0.113.1" }))).await;
    assert_eq!((&usage["refused"], &usage["numbers"]), (&json!("blocked"), &json!("rule")));

    let (_, first) = admin(&client, "overrides?limit=1", None).await;
    assert_eq!((&first["total"], &first["entries"]), (&json!(2), &json!([blocked])));
    let (_, second) = admin(&client, &format!("overrides?limit=1&after={}", first["next"]), None).await;
    assert_eq!(second, json!({ "total": 2, "entries": [raised], "next": null }));
    for (path, entry) in [("unblock", blocked), ("restore", raised)] {
        let target = json!({ "caller": entry["caller"], "rule": entry["rule"] });
        assert_eq!(admin(&client, path, Some(target.clone())).await.1, json!({ "removed": true }));
        assert_eq!(admin(&client, path, Some(target)).await.1, json!({ "removed": false }));
    }
    assert_eq!(budget(&client.send(as_user("42", "/live")).await), (200, 2, 0));
    let (_, traffic) = admin(&client, "traffic", None).await;
    let minute = json!({ "start": 6000, "admitted": 2, "refused": 1, "shadow": 0, "degraded": 0 });
    assert_eq!(traffic["rules"], json!([{ "rule": "live", "minutes": [minute] }]));
    assert_eq!((&traffic["now"], &traffic["servers"][0]["is_this"]), (&json!(6000), &json!(true)));

    let cases = [
        ("block", json!({ "user": "a" }), "needs `for`"),
        ("block", json!({ "user": "a", "for": "soon" }), "`for`: expected"),
        ("block", json!({ "user": "a", "for": 0 }), "from 1ms to 366 days"),
        ("block", json!({ "user": "a", "for": 1, "note": "x".repeat(201) }), "200 bytes"),
        ("block", json!({ "user": "a", "for": 1, "quota": {} }), "takes no `quota`"),
        ("block", json!({ "user": "a", "for": 1, "rule": "plain" }), "scope is PerIp"),
        ("block", json!({ "ip": "10.0.0.0/33", "for": 1 }), "CIDR"),
        ("override", json!({ "user": "a", "quota": { "calls": 1 } }), "give a `rule`"),
        ("override", json!({ "rule": "live", "user": "a" }), "needs `quota`"),
        ("peek", json!({ "rule": "live", "ip": "10.0.0.0/8" }), "only a block takes a range"),
    ];
    for (path, target, problem) in cases {
        let answer = admin(&client, path, Some(target)).await;
        assert_eq!(answer.0, 400);
        assert_contains(answer.1["error"].as_str().unwrap(), problem);
    }
}

#[actix_web::test]
async fn a_blocked_address_reaches_no_hook_and_is_spared_where_no_limit_applies() {
    static LOOK_UPS: AtomicUsize = AtomicUsize::new(0);
    let keyed = Limit::named("keyed").skip_if(async |request| Ok(request.path() == "/ping")).key_with(async |_| {
        LOOK_UPS.fetch_add(1, Relaxed);
        Ok(Some("key".into()))
    });
    let limiter = builder(json!({ "exempt_ips": ["203.0.113.9"] })).limit(keyed).build().await.unwrap();
    let routes = web::scope("").wrap(limiter.middleware("keyed")).default_service(web::to(ok));
    let client = Client::new(&limiter, |config| _ = config.service(routes)).await;
    limiter.block("203.0.113.0/24", secs(60)).await.unwrap();

    assert_eq!((client.status(get("/data")).await, client.status(get("/ping")).await), (429, 200));
    assert_eq!(client.status(get("/data").peer_addr(([203, 0, 113, 9], 1).into())).await, 200);
    assert_eq!(LOOK_UPS.load(Relaxed), 0);
}

#[actix_web::test]
async fn peek_says_when_it_does_not_know_a_callers_plan() {
    let planned = Limit::named("planned").calls(1).quota_with(async |_| Ok(Some(Quota::new(5))));
    let limiter = builder(json!({})).limit(planned).build().await.unwrap();
    let routes = web::scope("").wrap(limiter.middleware("planned")).default_service(web::to(ok));
    let (app, client) = (Client::new(&limiter, |config| _ = config.service(routes)).await, with_admin(&limiter).await);
    let peek = async || {
        let (_, usage) = admin(&client, "peek", Some(json!({ "rule": "planned", "ip": "203.0.113.1" }))).await;
        json!([usage["numbers"], usage["limit"], usage["remaining"], usage["refused"], usage["note"].is_string()])
    };
    assert_eq!(peek().await, json!(["unknown", null, null, null, true]));
    app.statuses::<2>(|| get("/")).await;
    assert_eq!(peek().await, json!(["last_held_to", 5, 3, null, false]));
}

#[actix_web::test]
async fn a_flood_of_refusals_is_a_line_a_second_and_shows_no_key() {
    let limiter = builder(json!({})).limit(Limit::named("flooded").calls(1)).build().await.unwrap();
    let started = std::time::Instant::now();
    for _ in 0..5000 {
        drop(limiter.check("flooded", "sk-live-123", 1).await);
    }
    let lines = logs::with(&["request refused", "flooded", "caller=\"key:"]).len() as u64;
    assert!((1..=1 + started.elapsed().as_secs() + 1).contains(&lines), "{lines}");
    assert_eq!(logs::with(&["sk-live-123"]).len(), 0);
    assert_eq!(limiter.most_refused(1)[0].refusals, 4999);
}
