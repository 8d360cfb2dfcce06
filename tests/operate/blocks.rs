//! Blocks: whom they refuse, how soon, and through what.

use std::net::IpAddr;
use std::time::Instant;

use ratelimit_core::{Block, Caller, NodeState, Quota, Reason};

use crate::harness::redis::{Cluster, Redis};
use crate::harness::{assert_contains, eventually, logs, ms, secs};
use crate::servers::{HOUR, Servers, a_second, admitted, reason, until_redis_is};

const BLOCKED: Option<Reason> = Some(Reason::Blocked);

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

#[tokio::test]
async fn a_block_refuses_with_a_true_wait_spends_nothing_and_ends() {
    let (redis, cluster) = (Redis::start(), Cluster::start(2));
    for store in ["memory://".into(), redis.url(), cluster.url()] {
        let servers = Servers::on(&store);
        let (server, alice) = (servers.start().await, Caller::user("alice"));
        let entry = server.block(alice, Block::lasting(HOUR).note("a \"note\"\nERROR forged")).await.unwrap();
        assert_eq!((&*entry.caller, entry.until), ("user:sub:alice", Some(servers.clock.now() + HOUR)));

        servers.clock.advance(secs(600));
        for caller in [alice, alice.quota(Quota::UNLIMITED)] {
            let error = server.acquire("users", caller, 1, 2 * HOUR).await.unwrap_err();
            let refusal = error.refusal().unwrap();
            assert_eq!((refusal.reason(), refusal.retry_after()), (Reason::Blocked, Some(secs(3000))));
            assert_eq!(refusal.status().unwrap().remaining(), 0);
        }
        assert_eq!(reason(&server, "users", "bob").await, None);
        assert_eq!(reason(&server, "everyone", alice).await, None);

        servers.clock.advance(secs(3000));
        assert_eq!(admitted(&server, "users", alice, 5).await, 3);
        assert_eq!((server.overrides(10, None).await.total, server.unblock(alice, None).await), (0, Ok(false)));
    }
    assert_eq!(logs::with(&["an operator blocked", "user:sub:alice", "lasts=1h", "\\nERROR forged"]).len(), 3);
}

#[tokio::test]
async fn an_address_block_covers_its_range_under_every_rule_that_is_enforced() {
    let server = Servers::on("memory://").start().await;
    let cases = [
        ("192.0.2.77/24", "ip:192.0.2.0/24", "192.0.2.255", "192.0.3.0"),
        ("192.0.2.1", "ip:192.0.2.1", "::ffff:192.0.2.1", "192.0.2.2"),
        ("::ffff:192.0.2.0/120", "ip:192.0.2.0/24", "64:ff9b::c000:209", "64:ff9b::c000:309"),
        ("2001:db8::1", "ip:2001:db8::/56", "2001:db8:0:ff::9", "2001:db8:0:100::1"),
        ("2001:db8::1/128", "ip:2001:db8::1/128", "2001:db8::1", "2001:db8::2"),
    ];
    for (range, listed, inside, outside) in cases {
        assert_eq!(server.block(range, HOUR).await.unwrap().caller, listed);
        for rule in ["addresses", "everyone"] {
            assert_eq!(reason(&server, rule, ip(inside)).await, BLOCKED, "{range}");
            assert_eq!(reason(&server, rule, ip(outside)).await, None, "{range}");
        }
        assert_eq!(reason(&server, "trial", ip(inside)).await, None);
        assert_eq!(server.unblock(Caller::listed(listed), None).await, Ok(true));
        assert_eq!(reason(&server, "addresses", ip(inside)).await, None);
    }

    server.block("192.0.2.0/24", Block::lasting(HOUR).rule("addresses")).await.unwrap();
    assert_eq!(reason(&server, "addresses", "192.0.2.1").await, BLOCKED);
    assert_eq!(reason(&server, "everyone", ip("192.0.2.1")).await, None);
    assert_eq!(server.unblock("192.0.2.0/24", None).await, Ok(false));
    assert_contains(server.block("alice", HOUR).await.unwrap_err(), "`Caller::user`");
    let under_global = Block::lasting(HOUR).rule("everyone");
    assert_contains(server.block(Caller::user("alice"), under_global).await.unwrap_err(), "Global");
}

#[tokio::test]
async fn an_idle_server_follows_with_its_very_next_request() {
    let redis = Redis::start();
    let servers = Servers::on(&redis.url());
    let (first, idle) = (servers.start().await, servers.start().await);
    // By now its heartbeats are seconds apart.
    tokio::time::sleep(secs(7)).await;
    first.block(Caller::user("alice"), HOUR).await.unwrap();
    a_second().await;
    assert_eq!(reason(&idle, "users", "alice").await, BLOCKED);
    assert_eq!(idle.peek("users", "alice").await.unwrap().spent, 0);
    let minute = idle.traffic().await.rules[0].minutes[0];
    assert_eq!((minute.admitted, minute.refused), (0, 1));

    first.unblock(Caller::user("alice"), None).await.unwrap();
    a_second().await;
    assert_eq!(reason(&idle, "users", "alice").await, None);
}

#[tokio::test]
async fn a_block_outranks_units_in_hand() {
    let redis = Redis::start();
    let servers = Servers::on(&redis.url());
    let (first, busy) = (servers.start().await, servers.start().await);
    assert_eq!(admitted(&busy, "busy", "alice", 500).await, 500);
    first.block(Caller::user("alice"), HOUR).await.unwrap();
    a_second().await;
    assert_eq!(admitted(&busy, "busy", "alice", 500).await, 0);
}

#[tokio::test]
async fn a_block_outlives_its_server_and_holds_through_an_outage_with_the_smallest_acl() {
    let docs = include_str!("../../docs/redis.md");
    let acl = docs.lines().find_map(|line| line.strip_prefix("ACL SETUSER ")).unwrap();
    let mut redis = Redis::with(&format!("user {acl}"));
    let mut servers = Servers::on(&format!("redis://limiter:secret@{}", redis.address()));
    servers.options.key_prefix = "rl".into();
    servers.start().await.block(Caller::user("alice"), HOUR).await.unwrap();
    let server = servers.start().await;
    assert_eq!(reason(&server, "users", "alice").await, BLOCKED);
    assert_eq!(server.traffic().await.counted_by, ratelimit_core::CountedBy::Fleet);
    assert!(redis.keys().iter().all(|key| redis.get::<i64>(&format!("PTTL {key}")) > 0));

    redis.run("SAVE");
    redis.kill();
    until_redis_is(NodeState::Down, &server).await;
    a_second().await;
    assert_eq!(reason(&server, "users", "alice").await, BLOCKED);
    assert_eq!(server.overrides(10, None).await.total, 1);
    assert!(server.unblock(Caller::user("alice"), None).await.is_err());

    let late = servers.start().await;
    redis.restart();
    eventually("it connects", async || !late.health().degraded).await;
    assert_eq!(reason(&late, "users", "alice").await, BLOCKED);
}

#[tokio::test]
async fn a_frozen_redis_costs_a_stale_server_one_timeout() {
    let redis = Redis::start();
    let mut servers = Servers::on(&redis.url());
    servers.options.timeout = secs(2);
    let server = servers.start().await;
    server.block(Caller::user("alice"), HOUR).await.unwrap();
    redis.freeze();
    tokio::time::sleep(ms(1100)).await;
    let started = Instant::now();
    assert_eq!(reason(&server, "users", "alice").await, BLOCKED);
    assert_eq!(admitted(&server, "users", "alice", 20).await, 0);
    assert!(started.elapsed() < secs(4));
    redis.thaw();
}

#[tokio::test]
async fn lost_or_damaged_entries_are_dropped_everywhere_and_new_ones_work() {
    let redis = Redis::start();
    let servers = Servers::on(&redis.url());
    let (first, second) = (servers.start().await, servers.start().await);
    let list = format!("{}:{{meta}}:overrides", servers.options.key_prefix);
    for damage in ["FLUSHALL".into(), format!("SET {list} junk"), format!("LPOP {list}")] {
        first.block(Caller::user("alice"), HOUR).await.unwrap();
        a_second().await;
        assert_eq!(reason(&second, "busy", "alice").await, BLOCKED);
        redis.run(&damage);
        first.block(Caller::user("bob"), HOUR).await.unwrap();
        a_second().await;
        for server in [&first, &second] {
            assert_eq!((reason(server, "busy", "alice").await, reason(server, "busy", "bob").await), (None, BLOCKED));
        }
    }
}
