//! Sentinel.

use crate::harness::redis::Redis;
use crate::harness::{assert_contains, eventually, options, secs, wait_until};
use crate::load::*;

/// A primary, its replica and a sentinel that has its own password.
fn watched() -> (Redis, Redis, Redis) {
    let primary = Redis::start();
    let replica = Redis::with(&format!("replicaof 127.0.0.1 {}\n", primary.port));
    wait_until("the replica is in sync", || replica.is_in_sync());
    let sentinel = Redis::with(&format!(
        "sentinel monitor main 127.0.0.1 {} 1\nsentinel down-after-milliseconds main 1500\n\
         sentinel failover-timeout main 4000\nuser watcher on >pw +sentinel|get-master-addr-by-name\n",
        primary.port
    ));
    let knows_replica = || format!("{:?}", sentinel.get::<redis::Value>("SENTINEL replicas main")).contains("\"ok\"");
    wait_until("the sentinel knows the replica", knows_replica);
    (primary, replica, sentinel)
}

async fn follows_a_failover(cause: fn(&mut Redis, &Redis)) {
    let (mut primary, replica, sentinel) = watched();
    // The first sentinel in the list is away.
    let mut options =
        hasty(&format!("redis+sentinel://{},{}/main/2", Redis::stopped("").address(), sentinel.address()));
    (options.sentinel.username, options.sentinel.password) = (Some("watcher".into()), Some("pw".into()));
    let limiter = start(options).await;
    limiter.check("closed", "alice", 3).await.unwrap();
    wait_until("the charge is replicated", || replica.get::<String>("INFO keyspace").contains("db2"));

    let failover = async {
        cause(&mut primary, &sentinel);
        let is_promoted =
            async || sentinel.get::<(String, u16)>("SENTINEL get-master-addr-by-name main").1 == replica.port;
        eventually("the replica is promoted", is_promoted).await;
        let moved = eventually("the limiter follows", async || {
            limiter.health().nodes.iter().map(|node| &node.address).eq([&replica.address()])
        });
        assert!(moved.await + recovery(&limiter).await < secs(2));
    };
    let ((), tally) = under_load(&limiter, &["load"], failover).await;
    assert!(tally.longest_wait < TIMEOUT + SLACK, "{tally:?}");
    assert_eq!(admitted(&limiter, "closed", "alice").await, 2);
}

#[tokio::test]
async fn follows_the_failover_of_a_dead_primary() {
    follows_a_failover(|primary, _| primary.kill()).await;
}

#[tokio::test]
async fn follows_a_planned_failover_in_which_the_old_primary_stays_writable() {
    follows_a_failover(|_, sentinel| sentinel.run("SENTINEL failover main")).await;
}

#[tokio::test]
async fn absent_sentinels_do_not_stop_start_up_but_an_unknown_master_does() {
    let primary = Redis::start();
    let mut sentinel = Redis::stopped(&format!("sentinel monitor main 127.0.0.1 {} 1\n", primary.port));
    let limiter = start(hasty(&format!("redis+sentinel://{}/main", sentinel.address()))).await;
    assert!(limiter.health().degraded);
    assert_eq!(admitted(&limiter, "local", "alice").await, 5);
    sentinel.restart();
    assert!(recovery(&limiter).await < secs(2));

    let error = try_start(options(&format!("redis+sentinel://{}/mian", sentinel.address()))).await.unwrap_err();
    assert_contains(error, "no master named `mian`");
    sentinel.kill();
    tokio::time::sleep(secs(1)).await;
    assert_eq!(admitted(&limiter, "closed", "bob").await, 5);
}
