//! Passwords, ACLs, sockets, and servers that turn us away.

use std::sync::{Arc, Mutex};

use ratelimit_core::options::Credentials;
use ratelimit_core::{Limit, NodeState, OnError, RateLimiter, Reason};

use crate::harness::process::free_port;
use crate::harness::redis::Redis;
use crate::harness::{assert_contains, eventually, logs, ms, options, secs, wait_until};
use crate::load::*;

/// The rights in the documented `ACL SETUSER` line, so that the docs are what is tested.
pub fn documented_rights() -> &'static str {
    let line = include_str!("../../docs/redis.md")
        .lines()
        .find_map(|line| line.strip_prefix("ACL SETUSER limiter on >secret "));
    line.unwrap()
}

fn with_usual_prefix(url: &str) -> ratelimit_core::RateLimiterOptions {
    let mut options = options(url);
    options.key_prefix = "rl".into();
    options
}

#[tokio::test]
async fn the_documented_acl_is_enough_and_none_of_it_is_spare() {
    let redis = Redis::start();
    let url = format!("redis://limiter:secret@{}", redis.address());
    let grant = |rights: &str| redis.run(&format!("ACL SETUSER limiter reset on >secret {rights}"));
    grant(documented_rights());
    let limiter = start(with_usual_prefix(&url)).await;
    let ((), tally) = under_load(&limiter, &["alice"], tokio::time::sleep(ms(900))).await;
    limiter.check("wide", "alice", 2).await.unwrap().settle(1);
    tokio::time::sleep(ms(600)).await;
    assert_eq!((tally.unavailable, limiter.peek("wide", "alice").await.unwrap().spent), (0, tally.admitted + 1));
    limiter.reset("wide", "alice").await.unwrap();
    drop(limiter);

    let rights: Vec<_> = documented_rights().split(' ').collect();
    for missing in &rights {
        grant(&rights.iter().filter(|right| *right != missing).copied().collect::<Vec<_>>().join(" "));
        let error = try_start(with_usual_prefix(&url)).await.expect_err(missing).to_string().to_lowercase();
        let command = missing.strip_prefix('+').unwrap_or("key");
        assert!(error.contains(command), "without {missing}: {error}");
    }
}

#[tokio::test]
async fn a_setting_that_can_never_work_stops_start_up_and_no_password_shows() {
    let (locked, open) = (Redis::with("requirepass r1ght\n"), Redis::with("rename-command AUTH \"\"\n"));
    let cases = [
        (format!("redis://:wr0ng@{}", locked.address()), "WRONGPASS"),
        (format!("redis://nobody:wr0ng@{}", locked.address()), "WRONGPASS"),
        (locked.url(), "NOAUTH"),
        (format!("redis://:r1ght@{}/99", locked.address()), "DB index is out of range"),
        (format!("redis+cluster://:r1ght@{}", locked.address()), "cluster support disabled"),
        (format!("redis+sentinel://{}/main", open.address()), "unknown command"),
        (format!("redis://:wr0ng@{}", open.address()), "unknown command"),
    ];
    for (url, cause) in cases {
        let error = format!("{:?}", try_start(options(&url)).await.unwrap_err());
        assert!(error.contains(cause) && !error.contains("wr0ng") && !error.contains("r1ght"), "{error}");
    }
    let away = start(options(&format!("redis://:wr0ng@127.0.0.1:{}", free_port()))).await;
    assert!(!format!("{away:?} {:?}", away.health()).contains("wr0ng"));
    assert_eq!(logs::with(&["wr0ng"]).len() + logs::with(&["r1ght"]).len(), 0);
}

#[tokio::test]
async fn a_unix_socket_with_a_user_and_a_database() {
    let redis = Redis::with("user app on >p@ss ~* +@all\n");
    let limiter = start(options(&format!("redis+unix://{}?db=3&user=app&pass=p%40ss", redis.socket().display()))).await;
    assert_eq!(admitted(&limiter, "closed", "alice").await, 5);
    let keyspace: String = redis.get("INFO keyspace");
    assert!(keyspace.contains("db3:") && !keyspace.contains("db0:"), "{keyspace}");
}

#[tokio::test]
async fn the_credentials_hook_is_asked_on_each_connect_and_its_error_is_an_outage() {
    logs::capture();
    let redis = Redis::with("user app on >t0ken-1 ~* +@all\n");
    let token = Arc::new(Mutex::new(Err("the token service is away")));
    let current = Arc::clone(&token);
    let limiter = RateLimiter::builder(options(&redis.url()))
        .credentials(async move || current.lock().unwrap().map(|token: &str| Credentials::new("app", token)))
        .limit(Limit::named("closed").calls(5).period(secs(3600)).on_error(OnError::Closed));
    let limiter = limiter.build().await.unwrap();
    assert_contains(last_error(&limiter), "the `credentials` hook failed: the token service is away");

    *token.lock().unwrap() = Ok("t0ken-1");
    recovery(&limiter).await;
    limiter.check("closed", "alice", 3).await.unwrap();

    redis.run("ACL SETUSER app resetpass >t0ken-2");
    assert_eq!(redis.get::<u64>("CLIENT KILL USER app"), 1);
    eventually("the old token is refused", async || last_error(&limiter).contains("WRONGPASS")).await;
    *token.lock().unwrap() = Ok("t0ken-2");
    recovery(&limiter).await;
    assert_eq!(admitted(&limiter, "closed", "alice").await, 2);
    assert_eq!(logs::with(&["t0ken"]).len(), 0);
}

pub fn last_error(limiter: &RateLimiter) -> String {
    limiter.health().nodes[0].last_error.clone().unwrap_or_default()
}

#[tokio::test]
async fn a_lasting_fault_that_shows_after_start_up_keeps_the_node_down() {
    let mut redis = Redis::stopped(&format!("user limiter on >secret {} -lset\n", documented_rights()));
    let limiter = start(with_usual_prefix(&format!("redis://limiter:secret@{}", redis.address()))).await;
    redis.restart();
    eventually("health names it", async || last_error(&limiter).to_lowercase().contains("lset")).await;
    assert_eq!(limiter.health().nodes[0].state, NodeState::Down);
    assert_eq!(reason(limiter.check("closed", "alice", 1).await), Some(Reason::Unavailable));
    assert_eq!(logs::with(&[&redis.address(), "until a setting is changed"]).len(), 1);

    redis.run("ACL SETUSER limiter +lset");
    recovery(&limiter).await;
}

#[tokio::test]
async fn a_busy_server_is_an_outage_at_start_up_whatever_the_database() {
    let redis = Arc::new(Redis::with("lua-time-limit 10\n"));
    let server = Arc::clone(&redis);
    let script = std::thread::spawn(move || server.query::<()>(redis::cmd("EVAL").arg("while true do end").arg(0)));
    wait_until("it is busy", || redis.try_run::<()>("PING").is_err());
    let limiter = try_start(options(&format!("{}/3", redis.url()))).await;
    redis.run("SCRIPT KILL");
    script.join().unwrap().unwrap_err();

    let limiter = limiter.unwrap();
    assert_contains(last_error(&limiter), "BUSY");
    recovery(&limiter).await;
    assert_eq!(admitted(&limiter, "closed", "alice").await, 5);
}

#[tokio::test]
async fn a_full_server_is_an_outage_at_start_up() {
    let redis = Redis::with("maxclients 1\nuser app on >pw ~* +@all\n");
    let mut only = None;
    wait_until("the one place is ours", || {
        only = redis::Client::open(redis.url()).unwrap().get_connection().ok();
        only.as_mut().is_some_and(|only| redis::cmd("PING").exec(only).is_ok())
    });
    let limiter = start(options(&format!("redis://app:pw@{}/1", redis.address()))).await;
    assert_contains(last_error(&limiter), "max number of clients");
    drop(only);
    recovery(&limiter).await;
}
