//! Logs that are too long for one string.

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use ratelimit_core::{Algorithm, Caller, Limit, Period, Quota, TestClock};

use crate::harness::redis::Redis;
use crate::harness::{ms, options, secs};
use crate::model::{Charge, Terms};
use crate::{START, budget_keys, decision, limiter, time};

#[tokio::test]
async fn agree_with_the_model_as_they_grow_are_refunded_and_expire() {
    let redis = Redis::start();
    for (store, algorithm) in
        [&redis.url(), "memory://"].into_iter().flat_map(|s| [(s, Algorithm::SlidingLog), (s, Algorithm::Hybrid)])
    {
        let (clock, mut random) = (TestClock::at(time(START)), TestRng::deterministic_rng(RngAlgorithm::ChaCha));
        let limit = Limit::named("rule").algorithm(algorithm).calls(1500).period(secs(3)).count([401]);
        // Just below `calls`, or Hybrid would keep no bucket.
        let limit = if algorithm == Algorithm::Hybrid { limit.burst(1499) } else { limit };
        let limiter = limiter(options(store), &clock, [limit]).await;
        let (mut charges, mut permits, mut now) = (Vec::<Charge>::new(), Vec::new(), START);
        for step in 0..6000 {
            now += if step % 1500 == 1499 { random.random_range(1000..3500) } else { random.random_range(0..5) };
            clock.set(time(now));
            // A lowered quota must still see the whole of a long log.
            let calls = if algorithm == Algorithm::SlidingLog && random.random_ratio(1, 50) { 100 } else { 1500 };
            let terms = Terms {
                algorithm: Algorithm::SlidingLog,
                period: Period::Every(secs(3)),
                calls,
                burst: calls,
                ban: None,
                anchor: None,
            };
            let cost = if random.random_ratio(1, 100) {
                random.random_range(1..=calls / 2)
            } else {
                random.random_range(1..3)
            };
            let recent = charges.partition_point(|charge| charge.time + 3000 <= now);
            let room = |time| terms.room(&charges[recent..], time) - i128::from(cost);
            match decision(limiter.check("rule", Caller::key("alice").quota(Quota::new(calls)), cost).await) {
                Ok(permit) => {
                    let (told, room) = (i128::from(permit.remaining().unwrap()), room(now));
                    assert!(told == room || algorithm == Algorithm::Hybrid && told < room, "step {step} on {store}");
                    permits.push(permit);
                    charges.push(Charge { time: now, amount: cost, is_open: true });
                }
                Err(refusal) => {
                    let ready = now + refusal.retry_after().unwrap().as_millis() as u64;
                    assert!(room(ready) >= 0, "step {step} on {store}");
                    assert!(room(ready - 1) < 0 || algorithm == Algorithm::Hybrid, "step {step} on {store}");
                }
            }
            let index = permits.len() - random.random_range(1..=permits.len().min(900));
            if random.random_ratio(1, 8) && std::mem::take(&mut charges[index].is_open) {
                charges[index].amount /= 2;
                permits[index].settle(charges[index].amount);
            }
        }
    }
    assert!(redis.calls("lpush") > 20 && redis.calls("ltrim") > 100, "the logs were never long");
}

#[tokio::test]
async fn take_a_fraction_of_the_memory_of_a_sorted_set() {
    let redis = Redis::start();
    for (entries, share) in [(100, 3), (10_000, 8)] {
        redis.run("FLUSHALL");
        let clock = TestClock::at(time(START));
        let limit = Limit::named("rule").algorithm(Algorithm::SlidingLog).calls(entries).period(secs(60));
        let limiter = limiter(options(&redis.url()), &clock, [limit]).await;
        let mut add = redis::cmd("ZADD");
        add.arg("set");
        for entry in 0..entries {
            limiter.check("rule", "alice", 1).await.unwrap();
            clock.advance(ms(1));
            add.arg(START + entry).arg(format!("{}:{entry}", START + entry));
        }
        let bytes = |key: &str| redis.get::<u64>(&format!("MEMORY USAGE {key} SAMPLES 0"));
        let log = bytes(&budget_keys(&redis)[0]);
        redis.query::<()>(&add).unwrap();
        // Newer servers have a smaller sorted set, so the target is held against Redis 7.0's.
        let set = bytes("set").max([3_168, 1_291_448][usize::from(entries > 100)]);
        assert!(log * share <= set, "{entries} entries take {log} bytes, against {set}");
    }
}

#[tokio::test]
async fn refunded_requests_do_not_grow_a_log() {
    let (redis, clock) = (Redis::start(), TestClock::at(time(START)));
    let limiter = limiter(options(&redis.url()), &clock, [Limit::named("rule").calls(200).period(secs(3600))]).await;
    let mut permits = std::collections::VecDeque::new();
    for _ in 0..1500 {
        clock.advance(ms(1));
        permits.push_back(limiter.check("rule", "alice", 1).await.unwrap());
        if permits.len() > 150 {
            permits.pop_front().unwrap().settle(0);
        }
    }
    assert_eq!(limiter.peek("rule", "alice").await.unwrap().spent, 150);
    // The newest entries, one chunk, and the element for late refunds.
    assert_eq!(redis.get::<u64>(&format!("LLEN {}", budget_keys(&redis)[0])), 3);
}
