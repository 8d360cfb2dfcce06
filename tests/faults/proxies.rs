//! A proxy that sends a script to its first key's shard, and gives no error about the others.

use futures_util::future::join_all;
use ratelimit_core::{NodeState, Reason};

use crate::access::last_error;
use crate::cluster::stacks_are_exact;
use crate::harness::redis::Twemproxy;
use crate::harness::{assert_contains, eventually, options};
use crate::load::*;

#[tokio::test]
async fn limits_are_exact_behind_twemproxy() {
    let mut proxy = Twemproxy::stopped(3);
    proxy.start(true);
    let limiter = start(options(&proxy.url())).await;
    stacks_are_exact(&limiter).await;

    // Each caller comes first in some batches and not in others, also while the shards lack the script.
    let mut callers: Vec<_> = (100..140).map(|caller| caller.to_string()).collect();
    let mut total = 0;
    for _ in 0..12 {
        proxy.shards.iter().for_each(|shard| shard.run("SCRIPT FLUSH"));
        let results = join_all(callers.iter().map(|caller| limiter.check("closed", caller.as_str(), 1))).await;
        total += results.iter().filter(|result| result.is_ok()).count();
        callers.rotate_left(3);
    }
    assert_eq!(total, 5 * callers.len());
    assert!(proxy.shards.iter().all(|shard| shard.keys().iter().any(|key| key.contains(":closed:"))));
    assert_eq!(limiter.health().nodes[0].last_error, None);
}

#[tokio::test]
async fn a_proxy_that_ignores_hash_tags_is_never_used() {
    let mut proxy = Twemproxy::stopped(2);
    let early = start(options(&proxy.url())).await;
    proxy.start(false);
    assert_contains(try_start(options(&proxy.url())).await.unwrap_err(), "ignores hash tags");

    eventually("health says why", async || last_error(&early).contains("ignores hash tags")).await;
    assert_eq!(early.health().nodes[0].state, NodeState::Down);
    assert_eq!(reason(early.check("closed", "alice", 1).await), Some(Reason::Unavailable));

    proxy.start(true);
    recovery(&early).await;
    stacks_are_exact(&early).await;
}
