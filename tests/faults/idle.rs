//! A limiter with no traffic.

use metrics_exporter_prometheus::PrometheusBuilder;

use crate::harness::redis::{Cluster, Redis};
use crate::harness::{eventually, options, secs};
use crate::load::*;

#[tokio::test]
async fn nothing_is_sent_to_check_on_a_server_or_a_cluster_that_is_well() {
    let (single, cluster) = (Redis::start(), Cluster::start(2));
    let limiters = [start(options(&single.url())).await, start(options(&cluster.url())).await];
    let servers = || cluster.nodes.iter().chain([&single]);
    servers().for_each(|server| server.run("CONFIG RESETSTAT"));
    tokio::time::sleep(secs(11)).await;

    for server in servers() {
        let checks = ["ping", "cluster", "cluster|slots", "eval"].map(|command| server.calls(command));
        assert_eq!(checks, [0; 4]);
        // What is left is the fleet's heartbeat, which is more frequent just after a start.
        assert!(server.calls("evalsha") <= 5);
    }
    assert!(limiters.iter().all(|limiter| !limiter.health().degraded));
}

/// The recorder is process-wide, so no other test in this program may install one.
#[tokio::test]
async fn the_breakers_gauge_reaches_a_recorder_that_is_installed_after_build() {
    let redis = Redis::start();
    let _limiter = start(options(&redis.url())).await;
    let metrics = PrometheusBuilder::new().install_recorder().unwrap();
    let line = format!("ratelimit_breaker_open{{node=\"{}\"}} 0", redis.address());
    eventually("the gauge is there", async || metrics.render().contains(&line)).await;
}
