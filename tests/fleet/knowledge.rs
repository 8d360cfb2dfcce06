//! What a server knows of a caller lasts for as long as it is true, and no longer.

use futures_util::future::join_all;
use ratelimit_core::{Limit, RateLimiter, Reason};

use crate::harness::{eventually, ms, secs};
use crate::servers::Fleet;

fn login() -> Limit {
    Limit::named("login").calls(5).period(secs(900)).ban(secs(3600))
}

async fn reason(server: &RateLimiter, rule: &str) -> Option<Reason> {
    server.check(rule, "alice", 1).await.err().map(|error| error.refusal().unwrap().reason())
}

#[tokio::test]
async fn a_ban_outlasts_a_reload_and_a_crowd_of_other_refused_callers() {
    let mut fleet = Fleet::start(1, [login(), Limit::named("other").calls(1).period(secs(7200))]).await;
    assert_eq!(fleet.spread("login", "alice", 6).await, 5);
    for thousand in 0..100 {
        let callers: Vec<_> = (0..1000).map(|caller| format!("{thousand}-{caller}")).collect();
        let twice = callers.iter().chain(&callers).map(|caller| fleet.servers[0].check("other", caller, 1));
        assert_eq!(join_all(twice).await.iter().filter(|result| result.is_err()).count(), 1000);
    }
    fleet.lose_redis().await;
    fleet.options.default_calls += 1;
    fleet.servers[0].reload(fleet.options.clone()).await.unwrap();
    fleet.clock.advance(secs(1000));
    assert_eq!(reason(&fleet.servers[0], "login").await, Some(Reason::Banned));
}

#[tokio::test]
async fn a_reset_on_one_server_is_not_undone_on_another_at_the_next_outage() {
    let mut fleet = Fleet::start(2, [login(), Limit::named("rate").calls(4).period(secs(900))]).await;
    fleet.lose_redis().await;
    assert_eq!(fleet.spread("rate", "alice", 20).await, 4);
    fleet.recover().await;
    assert_eq!(fleet.spread("login", "alice", 8).await, 5);

    for rule in ["login", "rate"] {
        fleet.servers[0].reset(rule, "alice").await.unwrap();
    }
    // The other server has traffic, but none from this caller.
    let announced = format!("LLEN {}:{{meta}}:changes", fleet.options.key_prefix);
    eventually("both are announced", async || fleet.redis.get::<u64>(&announced) == 2).await;
    for _ in 0..30 {
        fleet.servers[1].check("rate", "bob", 0).await.unwrap();
        tokio::time::sleep(ms(100)).await;
    }
    fleet.lose_redis().await;
    assert_eq!((reason(&fleet.servers[1], "login").await, reason(&fleet.servers[1], "rate").await), (None, None));
}
