//! The examples, run as programs.

use std::io::{BufRead, BufReader};
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use actix_web::test::TestRequest;
use actix_web::web;
use futures_util::future::join_all;
use serde_json::json;

use crate::app::Client;
use crate::harness::example::{Example, command, send};
use crate::harness::redis::Redis;
use crate::harness::{assert_contains, ms, options, secs, wait_until};

#[path = "../../examples/login.rs"]
#[allow(dead_code)]
mod login;

#[test]
fn server_prints_curl_lines_that_each_show_a_429() {
    let redis = Redis::start();
    for store in [None, Some(redis.url())] {
        let mut server = Example::start(command("server").envs(store.map(|url| ("RATE_LIMITER__STORE", url))));
        for line in BufReader::new(server.process.0.stdout.take().unwrap()).lines().skip(2).take(6) {
            let line = line.unwrap();
            let output = Command::new("sh").args(["-c", &line]).env("no_proxy", "*").output().unwrap().stdout;
            let output = String::from_utf8(output).unwrap();
            assert!(output.contains("200\n") && output.contains("429\n"), "{line}: {output}");
        }
    }
    assert!(redis.keys().contains(&"rl:{user:sub:alice}:server::search:hy:10000".into()));
}

#[actix_web::test]
async fn login_lets_three_of_thirty_parallel_guesses_through_and_never_bans_success() {
    let redis = Redis::start();
    let limiter = login::limiter(options(&redis.url())).await.unwrap();
    let passwords = web::Data::new(login::Passwords::default());
    let client = Client::new(&limiter, |config| {
        config.app_data(web::Data::new(limiter.clone())).app_data(passwords.clone()).service(login::login);
    })
    .await;
    let attempt = |username, password| {
        TestRequest::post().uri("/login").set_json(json!({ "username": username, "password": password }))
    };

    join_all([(); 30].map(|()| client.status(attempt("bob", "guess")))).await;
    assert_eq!(passwords.checks.load(Relaxed), 3);
    let banned = client.send(attempt(" BOB", "guess")).await;
    assert_eq!((banned.status().as_u16(), crate::app::header(&banned, "retry-after")), (429, Some("900")));

    for _ in 0..5 {
        let statuses = join_all([(); 30].map(|()| client.status(attempt("alice", "correct horse")))).await;
        assert_eq!(statuses.iter().filter(|status| **status == 200).count(), 3);
    }
    assert_eq!(client.statuses(|| attempt("alice", "correct horse")).await, [200; 5]);
}

fn on(redis: &Redis, example: &str) -> Command {
    let mut command = command(example);
    command.env("RATE_LIMITER__STORE", redis.url()).env("RATE_LIMITER__TIMEOUT", "20s");
    command
}

#[test]
fn metered_settles_after_the_stream_and_frees_places_however_they_end() {
    let redis = Redis::start();
    let (mut doomed, survivor) =
        (Example::start(&mut on(&redis, "metered")), Example::start(&mut on(&redis, "metered")));
    let ask = |server: &Example, key: &str, path: &str| {
        send(server.port, &format!("GET /v1/{path}"), &[&format!("X-Api-Key: {key}")], "")
    };
    let complete = |server: &Example, key: &str, query: &str| ask(server, key, &format!("complete?{query}"));
    let usage = |key: &str| ask(&survivor, key, "usage").json();
    assert_eq!(complete(&doomed, "wrong-key", "max_tokens=1").status, 401);
    assert_eq!(complete(&doomed, "free-key", "max_tokens=9000&stop_after=3").text().matches("token").count(), 3);
    wait_until("the stream is settled", || usage("free-key")["used"] == 3);
    let free = usage("free-key");
    assert_eq!((&free["plan"], &free["limit"]), (&json!("free"), &json!(10_000)));
    assert_eq!(free["renews_at"].as_u64().unwrap() % 86_400, 9 * 3600, "it renews at the hour of subscribing");

    assert_eq!(complete(&doomed, "free-key", "max_tokens=10001").status, 429);
    let not_included = complete(&doomed, "lapsed-key", "max_tokens=1");
    assert_eq!((not_included.status, not_included.header("retry-after")), (429, None));
    assert_eq!(
        complete(&doomed, "enterprise-key", "max_tokens=4000000000&stop_after=2").text().matches("token").count(),
        2
    );
    wait_until("the stream is settled", || usage("enterprise-key")["used"] == 2);
    assert_eq!(usage("enterprise-key")["limit"], json!(null));

    let stream = |server: &Example| complete(server, "pro-key", "max_tokens=5000");
    let open_one = |server: &Example| {
        let mut reply = stream(server);
        wait_until("a place is free", || {
            if reply.status != 200 {
                reply = stream(server);
            }
            reply.status == 200
        });
        reply
    };
    let (first, _second) = (open_one(&doomed), open_one(&doomed));
    std::thread::sleep(ms(2500));
    assert_eq!(stream(&survivor).status, 429, "the leases were not renewed");
    drop(first);
    let _third = open_one(&survivor);
    doomed.process.kill();
    assert_eq!(stream(&survivor).status, 429);
    open_one(&survivor);
}

#[test]
fn workers_keep_to_a_vendors_limit_together() {
    let redis = Redis::start();
    let start = || on(&redis, "worker").stdout(std::process::Stdio::piped()).spawn().unwrap();
    let (started, workers) = (Instant::now(), [start(), start()]);
    let printed = workers.map(|worker| String::from_utf8(worker.wait_with_output().unwrap().stdout).unwrap());
    assert_eq!(printed.concat().matches("sent").count(), 60);
    assert!(started.elapsed() >= secs(2), "60 calls at 20 a second take two seconds after the first 20");
}

#[test]
fn scopes_limits_an_app_by_middleware_alone() {
    let server = Example::start(command("scopes").env("RATE_LIMITER__RULES__SITE__CALLS", "8"));
    let statuses = |path: &str, count| {
        Vec::from_iter((0..count).map(|_| send(server.port, &format!("GET {path}"), &[], "").status))
    };
    assert_eq!(statuses("/api/reports", 3), [200, 200, 429]);
    assert_eq!(statuses("/api/items", 3), [200, 200, 429]);
    assert_eq!(statuses("/", 3), [200, 200, 429]);
    assert_eq!(statuses("/ping", 2), [200, 200]);
}

#[test]
fn auth_tells_users_apart_in_three_ways() {
    let server = Example::start(&mut command("auth"));
    let cookie = |user: &str| {
        let reply = send(server.port, &format!("POST /identity/login/{user}"), &[], "");
        format!("Cookie: {}", reply.header("set-cookie").unwrap().split(';').next().unwrap())
    };
    let ways = [
        ("httpauth", ["a", "a", "a", "b"].map(|user| format!("Authorization: Bearer token-of-{user}"))),
        ("identity", ["a", "a", "a", "b"].map(cookie)),
        ("extractor", [1, 1, 1, 2].map(|id| format!("X-Account-Key: key-of-{id}"))),
    ];
    for (way, headers) in ways {
        assert_eq!(
            headers.map(|header| send(server.port, &format!("GET /{way}/me"), &[&header], "").status),
            [200, 200, 429, 200]
        );
    }
}

#[test]
fn service_lets_the_person_on_call_find_a_user_lift_the_block_and_raise_the_limit() {
    let (mut redis, directory) = (Redis::start(), tempfile::tempdir().unwrap());
    let (file, config) = (directory.path().join("service.toml"), include_str!("../../examples/service.toml"));
    std::fs::write(&file, config).unwrap();
    let servers = [(); 2].map(|()| Example::start(on(&redis, "service").arg(&file).env("ADMIN_TOKEN", "s3cret")));
    let ports = [servers[0].port, servers[1].port];
    let search = |port| send(port, "GET /search", &["X-User: alice"], "");
    let admin = |line: &str, body: &str| {
        send(ports[0], &line.replace('/', "/admin/limits/"), &["Authorization: Bearer s3cret"], body).json()
    };

    assert_eq!([0, 1, 0, 1, 0, 1, 0].map(|server| search(ports[server]).status), [200, 200, 200, 200, 200, 429, 429]);
    assert_eq!(send(ports[0], "GET /admin/limits/refused", &["Authorization: Bearer guess"], "").status, 403);
    let found = admin("GET /refused", "")["callers"][0].take();
    assert_eq!(found["caller"], "user:sub:alice");
    let target = json!({ "rule": found["rule"], "caller": found["caller"] }).to_string();
    assert_eq!(admin("POST /peek", &target)["remaining"], 0);

    assert_eq!(search(ports[1]).status, 429);
    admin("POST /reset", &target);
    let reset = Instant::now();
    assert_eq!(search(ports[0]).status, 200);
    std::thread::sleep(secs(1).saturating_sub(reset.elapsed()));
    assert_eq!(search(ports[1]).status, 200);

    std::fs::write(&file, config.replace("calls = 5", "calls = 5000")).unwrap();
    wait_until("both have the new limit", || {
        ports.iter().all(|port| search(*port).header("x-ratelimit-limit") == Some("5000"))
    });
    let page = |path: &str| send(ports[0], &format!("GET {path}"), &[], "").text();
    assert_contains(page("/openapi.json"), "5000 requests per 1m for each user");
    assert_contains(page("/swagger/"), "swagger-ui");
    assert_contains(page("/health"), r#""degraded":false"#);
    assert_eq!(redis.calls("keys") + redis.calls("scan"), 0);

    redis.kill();
    wait_until("the breaker opens", || search(ports[0]).status == 200 && page("/health").contains(r#""state":"down""#));
    let metrics = page("/metrics");
    let series = [
        r#"ratelimit_decisions_total{rule="search",outcome="refused",degraded="false"}"#,
        r#"ratelimit_decisions_total{rule="search",outcome="admitted",degraded="true"}"#,
        &format!("ratelimit_breaker_open{{node=\"{}\"}} 1", redis.address()),
        "ratelimit_store_seconds_count",
        "ratelimit_batch_size_count",
    ];
    series.iter().for_each(|series| assert_contains(&metrics, series));
    assert!(!metrics.contains("alice"));
}
