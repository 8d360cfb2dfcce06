//! The same requests get the same answers, and spend from the same keys, on both adapters.

use ratelimit_core::RateLimiterOptions;
use serde_json::json;

use crate::apps::{on_actix, on_axum};
use crate::harness::example::send;
use crate::harness::redis::Redis;
use crate::harness::{configured, wait_until};

/// A request's line, its headers with `|` between them, the status that it gets, and a part of the answer.
type Step = (&'static str, &'static str, u16, &'static str);

/// Each case has a new app.
const CASES: &[(&str, &[Step])] = &[
    (
        "a budget runs out",
        &[
            ("GET /ip", "", 200, "x-ratelimit-remaining: 1"),
            ("GET /ip", "", 200, r#"ratelimit-policy: "ip";q=2;w=60"#),
            ("GET /ip", "", 429, "retry-after: 60"),
            ("GET /ip", "", 429, r#""violated-policies":["ip"]"#),
        ],
    ),
    (
        "the client is the last address of the last line",
        &[
            ("GET /ip", "X-Forwarded-For: 192.0.2.1", 200, "remaining: 1"),
            ("GET /ip", "X-Forwarded-For: 192.0.2.1|X-Forwarded-For: 192.0.2.3, 192.0.2.2", 200, "remaining: 1"),
            (
                "GET /ip",
                "X-Forwarded-For: 192.0.2.2|X-Forwarded-For: 192.0.2.1|X-Forwarded-For: 127.0.0.1",
                200,
                "g: 0",
            ),
            ("GET /ip", "X-Forwarded-For: 192.0.2.1", 429, ""),
        ],
    ),
    (
        "a stack is all or nothing",
        &[("GET /stack", "", 200, "limit: 1\n"), ("GET /stack", "", 429, ""), ("GET /hundred", "", 200, "ing: 98")],
    ),
    ("a rule charges once", &[("GET /twice", "", 200, "remaining: 1"), ("GET /twice", "", 200, "remaining: 0")]),
    (
        "hooks and handlers have the claims",
        &[
            ("GET /user", "", 200, "None"),
            ("GET /user", "User: ann", 200, r#"Some("ann")"#),
            ("GET /user", "User: bob|Plan: pro", 200, "x-ratelimit-limit: 3"),
            ("GET /usage", "User: bob|Plan: pro", 200, "1 of 3"),
        ],
    ),
    (
        "hooks choose the key and the cost, skip, and reject",
        &[
            ("GET /hooks", "Key: a|Cost: 10", 200, "remaining: 0"),
            ("GET /hooks", "Key: a", 429, ""),
            ("GET /hooks", "Key: a|Skip: yes", 200, "x-ratelimit-limit: none"),
            ("GET /hooks", "Key: b|Cost: 11", 429, "costs more than the whole allowance"),
            ("GET /hooks", "Key: bad", 401, "bad key"),
            ("GET /hooks", "", 200, "remaining: 8"),
        ],
    ),
    (
        "only failures count",
        &[
            ("GET /login", "Password: right", 200, ""),
            ("GET /login", "Password: right", 200, ""),
            ("GET /login", "", 401, ""),
            ("GET /login", "", 401, ""),
            ("GET /login", "Password: right", 429, ""),
        ],
    ),
    ("the permit settles", &[("GET /settle", "", 200, "Some("), ("GET /settle", "", 200, "remaining: 94")]),
    ("the app's own header stays", &[("GET /own-header", "", 200, "x-ratelimit-limit: mine")]),
    ("a wrong name is a 500", &[("GET /misnamed", "", 500, ""), ("GET /check/nothing", "", 500, "")]),
    (
        "each path has one budget",
        &[
            ("GET /nest/items/1", "", 200, "remaining: 1"),
            ("GET /nest/items/%31?page=2", "", 200, "remaining: 0"),
            ("GET /nest/items/2", "", 200, "remaining: 1"),
            ("GET /nest/folders/1/", "", 200, "remaining: 1"),
            ("GET /nest/files/a/b", "", 200, "remaining: 1"),
            ("GET /nest/files/a//b/", "", 200, "remaining: 0"),
        ],
    ),
    (
        "a refusal inside a handler is the 429",
        &[
            ("GET /check/one", "", 200, "ok"),
            ("GET /check/one", "", 429, "retry-after: 60"),
            ("GET /check/all", "", 429, r#""violated-policies":["one"]"#),
            ("GET /check/acquire", "", 429, "application/problem+json"),
        ],
    ),
    (
        "the admin scope",
        &[
            ("GET /admin", "", 200, "content-security-policy: default-src 'none'"),
            ("GET /admin/", "", 200, "text/html"),
            ("GET /admin/rules", "", 403, "forbidden"),
            ("GET /admin/rules", "Operator: yes", 200, r#""hundred""#),
            ("GET /admin/refused?limit=x", "Operator: yes", 400, "`limit`"),
            ("GET /admin/nothing", "Operator: yes", 404, ""),
            ("GET /ip", "", 200, ""),
            ("POST /admin/peek", "Operator: yes", 200, r#""spent":1"#),
            ("POST /admin/reset", "Operator: yes", 200, ""),
            ("GET /ip", "", 200, "remaining: 1"),
        ],
    ),
];

/// The limiter's headers. `content-type` is compared only where the limiter sets it.
const HEADERS: [&str; 8] = [
    "x-ratelimit-limit",
    "x-ratelimit-remaining",
    "x-ratelimit-reset",
    "ratelimit",
    "ratelimit-policy",
    "retry-after",
    "cache-control",
    "content-security-policy",
];

fn options(store: &str) -> RateLimiterOptions {
    configured(store, json!({ "headers": "both", "trusted_proxies": ["127.0.0.1"] }))
}

/// The status, and the headers and the body as one text.
fn answer(port: u16, line: &str, headers: &str) -> (u16, String) {
    let body = if line.starts_with("POST") { r#"{"rule": "ip", "ip": "127.0.0.1"}"# } else { "" };
    let reply = send(port, line, &headers.split_terminator('|').collect::<Vec<_>>(), body);
    let is_limiters_own = reply.header("cache-control").is_some();
    let names = HEADERS.into_iter().chain(is_limiters_own.then_some("content-type"));
    let head: Vec<_> = names.map(|name| format!("{name}: {}", reply.header(name).unwrap_or("none"))).collect();
    (reply.status, format!("{}\n\n{}", head.join("\n"), reply.text()))
}

#[test]
fn both_give_the_same_answers_and_write_the_same_keys() {
    let stores = [Redis::start(), Redis::start()];
    for (case, steps) in CASES {
        stores.iter().for_each(|store| store.run("FLUSHALL"));
        let (actix, axum) = (on_actix(options(&stores[0].url())), on_axum(options(&stores[1].url())));
        for (line, headers, status, part) in *steps {
            let (by_actix, by_axum) = (answer(actix.port, line, headers), answer(axum.port, line, headers));
            assert_eq!(by_actix, by_axum, "{case}: {line} {headers}");
            assert!(by_axum.0 == *status && by_axum.1.contains(part), "{case}: {line} {headers} got {by_axum:?}");
        }
        let budgets = |store: &Redis| Vec::from_iter(store.keys().into_iter().filter(|key| key.ends_with(":60000")));
        assert_eq!(budgets(&stores[0]), budgets(&stores[1]), "{case}");
    }
    assert!(stores[1].keys().contains(&"rl:{ip:127.0.0.1}:ip:sl:60000".into()));
}

#[test]
fn both_serve_health_and_refuse_a_long_admin_body() {
    for server in [on_actix(options("memory://")), on_axum(options("memory://"))] {
        let health = send(server.port, "GET /health", &[], "");
        assert_eq!((health.status, health.header("cache-control")), (200, Some("no-store")));
        assert!(health.json().is_object());
        let reply = send(server.port, "POST /admin/peek", &["Operator: yes"], &" ".repeat(17 << 10));
        assert_eq!(reply.status, 400);
        assert!(reply.text().contains("larger than allowed"));
    }
}

#[test]
fn an_actix_server_and_an_axum_server_share_budgets() {
    let store = Redis::start();
    let ports = [&on_actix(options(&store.url())), &on_axum(options(&store.url()))];
    let admitted: usize = std::thread::scope(|scope| {
        let client = |port| move || (0..40).filter(|_| send(port, "GET /hundred", &[], "").status == 200).count();
        let clients: Vec<_> = ports.repeat(2).into_iter().map(|server| scope.spawn(client(server.port))).collect();
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    });
    assert_eq!(admitted, 100);

    for (line, headers) in [("GET /nest/folders/1/", ""), ("GET /user", "User: ann"), ("GET /hooks", "Key: a|Cost: 5")]
    {
        let statuses = [0, 1, 0, 1].map(|server| answer(ports[server].port, line, headers).0);
        assert_eq!(statuses, [200, 200, 429, 429], "{line}");
    }
}

#[test]
fn a_place_is_held_until_the_body_ends() {
    for server in [on_actix(options("memory://")), on_axum(options("memory://"))] {
        let is_free = || answer(server.port, "GET /place", "").0 == 200;
        let stream = send(server.port, "GET /stream", &[], "");
        assert_eq!(stream.status, 200);
        assert!(!is_free());
        drop(stream);
        wait_until("the client that left frees its place", is_free);
        wait_until("a body that has ended frees its place", is_free);
    }
}
