//! Cluster, and shards behind one address.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use ratelimit_core::{RateLimiter, Reason};

use crate::access::documented_rights;
use crate::harness::redis::{Cluster, Redis};
use crate::harness::{assert_contains, eventually, ms, options, secs, wait_until};
use crate::load::*;

async fn slot_of(cluster: &Cluster, limiter: &RateLimiter, caller: &str) -> usize {
    cluster.slot(&limiter.peek("wide", caller).await.unwrap().caller)
}

pub async fn stacks_are_exact(limiter: &RateLimiter) {
    let callers: Vec<_> = (0..60).map(|caller| caller.to_string()).collect();
    let counts = join_all(callers.iter().map(|caller| admitted(limiter, "closed", caller))).await;
    assert_eq!(counts, [5; 60]);

    let results = join_all(callers.iter().map(|caller| stack(limiter, &["global", "local"], caller))).await;
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 8);
    for (caller, result) in callers.iter().zip(&results) {
        assert_eq!(
            limiter.peek("local", caller).await.unwrap().spent,
            u64::from(result.is_ok()),
            "it was not given back"
        );
    }
    // The first step refuses, and the second has the longer wait.
    assert!(stack(limiter, &["global", "closed"], "0").await.unwrap_err().retry_after() > Some(secs(7000)));
    limiter.reset("global", "").await.unwrap();
    assert!(stack(limiter, &["global", "closed"], "1").await.is_err());
    assert_eq!(limiter.peek("global", "").await.unwrap().spent, 0);
}

#[tokio::test]
async fn stacks_go_in_steps_on_a_cluster_with_the_documented_acl() {
    let cluster = Cluster::start(3);
    let grant = format!("ACL SETUSER limiter on >secret {} +cluster|slots +asking", documented_rights());
    cluster.nodes.iter().for_each(|node| node.run(&grant));
    let mut options = options(&format!("redis+cluster://limiter:secret@{}", cluster.nodes[1].address()));
    options.key_prefix = "rl".into();
    let limiter = start(options).await;
    stacks_are_exact(&limiter).await;
    assert!(limiter.health().nodes.len() == 3 && cluster.nodes.iter().all(|node| !node.keys().is_empty()));

    let error = try_start(crate::harness::options(&cluster.nodes[0].url())).await.unwrap_err();
    assert_contains(error, &format!("set `store` to redis+cluster://{},127.0.0.1:", cluster.nodes[0].address()));
}

#[tokio::test]
async fn shards_behind_one_address_are_noticed_by_crossslot() {
    let cluster = Cluster::start(1);
    stacks_are_exact(&start(options(&cluster.nodes[0].url())).await).await;
    let first_of_all = start(options(&cluster.nodes[0].url())).await;
    assert_eq!(stack(&first_of_all, &["global", "closed"], "alice").await.unwrap().remaining(), Some(4));
}

#[tokio::test]
async fn counts_stay_exact_while_slots_move() {
    let cluster = Arc::new(Cluster::start(2));
    let limiter = start(options(&cluster.url())).await;
    let callers = ["a", "b", "c", "d"];
    let slots = join_all(callers.map(|caller| slot_of(&cluster, &limiter, caller))).await;

    let mover = Arc::clone(&cluster);
    let moves = beside(move || {
        for (round, slot) in (0..3).flat_map(|round| slots.iter().map(move |slot| (round, *slot))) {
            let from = (slot / 8192 + round) % 2;
            mover.begin_move(slot, from, 1 - from);
            // Long enough, the first time, for a log to outgrow its string while its slot is on the move.
            std::thread::sleep(ms(if round == 0 { 400 } else { 30 }));
            mover.finish_move(slot, from, 1 - from);
        }
    });
    let ((), tally) = under_load(&limiter, &callers, moves).await;
    let spent = join_all(callers.map(|caller| limiter.peek("wide", caller))).await;
    assert_eq!((tally.unavailable, spent.into_iter().map(|usage| usage.unwrap().spent).sum()), (0, tally.admitted));
}

#[tokio::test]
async fn a_new_caller_in_a_moving_slot_is_sent_on_to_its_new_node() {
    let cluster = Cluster::start(2);
    let limiter = start(options(&cluster.url())).await;
    let slot = slot_of(&cluster, &limiter, "alice").await;
    cluster.begin_move(slot, slot / 8192, 1 - slot / 8192);
    assert_eq!(admitted(&limiter, "closed", "alice").await, 5);
    assert_eq!(cluster.nodes[1 - slot / 8192].keys().len(), 1);
}

#[tokio::test]
async fn when_a_primary_dies_only_its_callers_degrade_until_its_replica_takes_over() {
    let mut cluster = Cluster::start(3);
    cluster.add_replica(0);
    let limiter = start(hasty(&cluster.url())).await;
    let (mut stricken, mut spared) = (Vec::new(), Vec::new());
    for caller in ["a", "b", "c", "d", "e", "f", "g", "h"] {
        if slot_of(&cluster, &limiter, caller).await < 16384 / 3 { stricken.push(caller) } else { spared.push(caller) }
    }
    limiter.check("closed", stricken[0], 3).await.unwrap();
    wait_until("the charge is replicated", || !cluster.nodes[3].keys().is_empty());

    let failover = async {
        cluster.nodes[0].kill();
        assert_eq!(reason(limiter.check("closed", stricken[0], 1).await), Some(Reason::Unavailable));
        assert_eq!(admitted(&limiter, "local", stricken[0]).await, 5);
        assert!(limiter.health().degraded);
        eventually("the replica takes over", async || {
            cluster.nodes[3].get::<String>("INFO replication").contains("role:master")
        })
        .await;
        assert!(eventually("the limiter follows", async || !limiter.health().degraded).await < secs(2));
    };
    let ((), tally) = under_load(&limiter, &spared, failover).await;
    assert_eq!(tally.unavailable, 0);
    assert_eq!(admitted(&limiter, "closed", stricken[0]).await, 2);
}

#[tokio::test]
async fn a_move_that_stalls_grants_no_local_budget() {
    let cluster = Cluster::start(2);
    let limiter = start(hasty(&cluster.url())).await;
    limiter.check("local", "alice", 5).await.unwrap();
    let slot = slot_of(&cluster, &limiter, "alice").await;
    cluster.begin_move(slot, slot / 8192, 1 - slot / 8192);
    assert_eq!(stack(&limiter, &["local", "open"], "alice").await.unwrap_err().reason(), Reason::Unavailable);
}

#[tokio::test]
async fn a_redirection_to_an_unknown_host_is_resolved_through_the_slot_map() {
    let cluster = Cluster::start(2);
    // The second node is on another host, so `?` cannot be taken to mean the first one's.
    cluster.nodes[1].query::<()>(redis::cmd("CONFIG").arg(&["SET", "bind", "127.0.0.1 127.0.0.2"])).unwrap();
    cluster.nodes[1].run("CONFIG SET cluster-announce-ip 127.0.0.2");
    let knows_it = |node: &Redis| node.get::<String>("CLUSTER NODES").contains("127.0.0.2");
    wait_until("both know its address", || cluster.nodes.iter().all(knows_it));
    for node in &cluster.nodes {
        // Before Redis 7 there is no such setting, and every redirection has an address.
        let result = node.try_run::<()>("CONFIG SET cluster-preferred-endpoint-type hostname");
        assert!(result.is_ok() || node.get::<String>("INFO server").contains("redis_version:6."));
    }
    let limiter = start(options(&cluster.url())).await;
    limiter.check("closed", "alice", 2).await.unwrap();
    let slot = slot_of(&cluster, &limiter, "alice").await;
    cluster.begin_move(slot, slot / 8192, 1 - slot / 8192);
    cluster.finish_move(slot, slot / 8192, 1 - slot / 8192);
    assert_eq!(admitted(&limiter, "closed", "alice").await, 3);
    eventually("it is reached on its own host", async || {
        limiter.health().nodes.iter().any(|node| node.address == format!("127.0.0.2:{}", cluster.nodes[1].port))
    })
    .await;
}

#[tokio::test]
async fn the_limiters_own_keys_follow_their_slot() {
    let cluster = Cluster::start(2);
    let slot = cluster.slot("meta");
    let (from, to) = (slot / 8192, 1 - slot / 8192);
    cluster.begin_move(slot, from, to);
    let mut options = options(&cluster.url());
    options.warm_up_initial_capacity = Some(2);
    let started = Instant::now();
    let limiter = start(options).await;
    assert!(started.elapsed() < secs(10), "start-up waited for the move to end");
    wait_until("the marker is on the new node", || cluster.nodes[to].keys().iter().any(|key| key.ends_with("warm-up")));
    assert_eq!(admitted(&limiter, "global", "alice").await, 2);
}
