//! Overrides, and the numbers that `peek` measures against.

use ratelimit_core::{Caller, Numbers, Override, Quota, Reason};
use serde_json::json;

use crate::harness::redis::Redis;
use crate::harness::{assert_contains, configured, eventually, secs};
use crate::servers::{HOUR, Servers, a_second, admitted, reason};

#[tokio::test]
async fn an_override_outranks_the_callers_own_numbers_and_keeps_what_was_spent() {
    let redis = Redis::start();
    for store in ["memory://".into(), redis.url()] {
        let servers = Servers::on(&store);
        let (server, alice) = (servers.start().await, Caller::user("alice").quota(Quota::new(4)));
        assert_eq!(admitted(&server, "users", alice, 6).await, 4);
        server.set_override("users", alice, Quota::new(9)).await.unwrap();
        assert_eq!(admitted(&server, "users", alice, 9).await, 5);
        assert_eq!(admitted(&server, "users", "bob", 9).await, 3);
        let usage = server.peek("users", "alice").await.unwrap();
        assert_eq!((usage.numbers, usage.status.limit(), usage.spent), (Numbers::Override, 9, 9));

        server.set_override("users", alice, Override::new(Quota::UNLIMITED).lasting(secs(5))).await.unwrap();
        assert_eq!(admitted(&server, "users", alice, 9).await, 9);
        servers.clock.advance(secs(5));
        assert_eq!(reason(&server, "users", alice).await, Some(Reason::Exceeded));

        server.set_override("users", "carol", Quota::new(0)).await.unwrap();
        assert_eq!(reason(&server, "users", "carol").await, Some(Reason::NotIncluded));
        assert_eq!(server.restore("users", "carol").await, Ok(true));
        assert_eq!(
            (reason(&server, "users", "carol").await, server.restore("users", "carol").await),
            (None, Ok(false))
        );
    }
}

#[tokio::test]
async fn a_stale_server_neither_refuses_nor_bans_a_caller_who_was_raised() {
    let redis = Redis::start();
    let servers = Servers::on(&redis.url());
    let (first, idle) = (servers.start().await, servers.start().await);
    // A remembered refusal, a budget that is just spent, and one request short of a ban.
    let cases = [("users", "alice", 4), ("users", "bob", 3), ("login", "carol", 2)];
    for (rule, caller, requests) in cases {
        admitted(&idle, rule, caller, requests).await;
        tokio::time::sleep(secs(4)).await;
        first.set_override(rule, caller, Quota::new(5)).await.unwrap();
        a_second().await;
        assert_eq!(reason(&idle, rule, caller).await, None, "{caller}");
    }
}

#[tokio::test]
async fn an_override_covers_one_path_or_each_and_is_validated() {
    let server = Servers::on("memory://").start().await;
    let caller = Caller::from("192.0.2.1");
    server.set_override("pages", caller, Quota::new(2)).await.unwrap();
    let listed = server.set_override("pages", caller.path("/a"), Quota::new(3)).await.unwrap().caller;
    assert_eq!(admitted(&server, "pages", caller.path("/a"), 5).await, 3);
    assert_eq!(admitted(&server, "pages", caller.path("/b"), 5).await, 2);
    assert_eq!(server.restore("pages", Caller::listed(&listed)).await, Ok(true));

    let problem = async |rule, caller, quota| server.set_override(rule, caller, quota).await.unwrap_err();
    assert_contains(problem("users", caller, Quota::new(2).burst(3)).await, "`burst`");
    assert_contains(problem("users", caller, Quota::default()).await, "needs `calls`");
    assert_contains(problem("everyone", caller, Quota::new(2)).await, "Global");
    assert_contains(problem("addresses", Caller::listed("ip:192.0.2.0/24"), Quota::new(2)).await, "range");
}

#[tokio::test]
async fn an_override_with_no_end_is_renewed_by_a_running_server() {
    let servers = Servers::on("memory://");
    let server = servers.start().await;
    server.set_override("users", "alice", Quota::new(9)).await.unwrap();
    for _ in 0..2 {
        servers.clock.advance(300 * 24 * HOUR);
        admitted(&server, "users", "bob", 1).await;
        tokio::time::sleep(secs(3)).await;
    }
    assert_eq!(server.restore("users", "alice").await, Ok(true));
}

#[tokio::test]
async fn peek_goes_by_the_numbers_that_a_caller_was_last_held_to() {
    let redis = Redis::start();
    let mut servers = Servers::on(&redis.url());
    let tiers = json!({ "tier_claim": "plan", "rules": { "users": { "tiers": { "pro": { "calls": 5 } } } } });
    servers.options = configured(&redis.url(), tiers);
    let (first, second) = (servers.start().await, servers.start().await);
    let peek = async |server: &ratelimit_core::RateLimiter| {
        let usage = server.peek("users", "alice").await.unwrap();
        (usage.numbers, usage.status.limit())
    };
    admitted(&first, "users", Caller::user("alice").tier("pro"), 4).await;
    assert_eq!((peek(&first).await, peek(&second).await), ((Numbers::LastHeldTo, 5), (Numbers::Unknown, 3)));
    admitted(&first, "users", Caller::user("alice").tier("pro"), 2).await;
    eventually("the refusal is reported", async || peek(&second).await == (Numbers::LastHeldTo, 5)).await;
}
