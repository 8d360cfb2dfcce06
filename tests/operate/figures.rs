//! The whole fleet's refusals and traffic.

use ratelimit_core::{CountedBy, NodeState, RateLimiter};

use crate::harness::redis::{Cluster, Redis};
use crate::harness::{eventually, secs};
use crate::servers::{HOUR, Servers, admitted, until_redis_is};

/// Each minute's admitted, refused, shadow and degraded requests.
async fn counts(server: &RateLimiter, rule: &str) -> Vec<[u64; 4]> {
    let minutes = server.traffic().await.rules.into_iter().filter(|of| of.rule == rule).flat_map(|of| of.minutes);
    minutes.map(|minute| [minute.admitted, minute.refused, minute.shadow, minute.degraded]).collect()
}

#[tokio::test]
async fn one_server_sees_the_refusals_and_traffic_of_all() {
    let (redis, cluster) = (Redis::start(), Cluster::start(2));
    for store in [redis.url(), cluster.url()] {
        let servers = Servers::on(&store);
        let (first, second, leaving) = (servers.start().await, servers.start().await, servers.start().await);
        admitted(&first, "users", "alice", 5).await;
        admitted(&second, "users", "alice", 4).await;
        admitted(&second, "trial", "192.0.2.1", 3).await;
        servers.clock.advance(secs(60));
        admitted(&leaving, "users", "bob", 4).await;
        drop(leaving);

        eventually("all have reported", async || counts(&first, "users").await == [[3, 6, 0, 0], [3, 1, 0, 0]]).await;
        assert_eq!(counts(&first, "trial").await, [[1, 0, 2, 0]]);
        let refused = first.fleet_most_refused(10).await;
        let rows = Vec::from_iter(refused.callers.iter().map(|row| (&*row.caller, row.refusals, row.seconds_ago)));
        assert_eq!(rows, [("user:sub:alice", 6, 60), ("ip:192.0.2.1", 2, 60), ("user:sub:bob", 1, 0)]);
        assert_eq!((refused.counted_by, first.most_refused(10)[0].refusals), (CountedBy::Fleet, 2));
        let alive = first.traffic().await.servers;
        assert_eq!((alive.len(), alive.iter().filter(|server| server.is_this).count()), (2, 1));

        servers.clock.advance(HOUR - secs(60));
        assert_eq!(counts(&first, "users").await, [[3, 1, 0, 0]]);
        assert_eq!(first.fleet_most_refused(10).await.callers, []);
    }
}

#[tokio::test]
async fn an_outage_shows_this_servers_figures_and_reports_them_afterwards() {
    let mut redis = Redis::start();
    let servers = Servers::on(&redis.url());
    let server = servers.start().await;
    admitted(&server, "users", "alice", 4).await;
    assert_eq!(counts(&server, "users").await, [[3, 1, 0, 0]]);
    redis.run("SAVE");
    redis.kill();
    until_redis_is(NodeState::Down, &server).await;
    for caller in ["bob", "carol"] {
        servers.clock.advance(secs(60));
        admitted(&server, "users", caller, 2).await;
        assert_eq!(server.traffic().await.counted_by, CountedBy::ThisInstance);
    }
    let all = [[3, 1, 0, 0], [2, 0, 0, 2], [2, 0, 0, 2]];
    assert_eq!(counts(&server, "users").await, all);
    let refused = server.fleet_most_refused(10).await;
    assert_eq!((refused.counted_by, refused.callers.len()), (CountedBy::ThisInstance, 1));

    redis.restart();
    let other = servers.start().await;
    eventually("they are reported", async || counts(&other, "users").await == all).await;
}

#[tokio::test]
async fn a_report_whose_reply_is_lost_counts_once() {
    let redis = Redis::start();
    let mut servers = Servers::on(&redis.url());
    servers.options.timeout = secs(1);
    let server = servers.start().await;
    eventually("a request is admitted", async || server.check("busy", "alice", 1).await.is_ok()).await;
    // Redis runs the report only after the server has given up on it.
    redis.freeze();
    assert_eq!(server.traffic().await.counted_by, CountedBy::ThisInstance);
    tokio::time::sleep(secs(5)).await;
    redis.thaw();
    eventually("Redis answers", async || server.traffic().await.counted_by == CountedBy::Fleet).await;
    assert_eq!(counts(&server, "busy").await[0][0], 1);
}

#[tokio::test]
async fn an_idle_server_sends_only_heartbeats_of_three_commands() {
    let redis = Redis::start();
    let server = Servers::on(&redis.url()).start().await;
    server.block("192.0.2.0/24", HOUR).await.unwrap();
    admitted(&server, "users", "alice", 4).await;
    tokio::time::sleep(secs(9)).await;
    redis.run("CONFIG RESETSTAT");
    tokio::time::sleep(secs(9)).await;
    let [runs, others @ ..] = ["evalsha", "mget", "set", "lindex"].map(|command| redis.calls(command));
    assert!(runs <= 1, "{runs}");
    assert_eq!(others, [runs, runs, 0]);
}
