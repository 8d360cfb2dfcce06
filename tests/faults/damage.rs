//! A Redis that works, but holds or forgets what it should not.

use std::time::Instant;

use futures_util::future::join_all;
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use ratelimit_core::{Algorithm, Limit, OnError, RateLimiter, Reason, TestClock};

use crate::harness::redis::Redis;
use crate::harness::{assert_contains, logs, ms, options, secs};
use crate::load::*;

#[tokio::test]
async fn a_flushed_script_cache_is_invisible_also_where_script_is_forbidden() {
    let redis = Redis::with("user app on >pw ~* +@all -script\n");
    let limiter = start(options(&format!("redis://app:pw@{}", redis.address()))).await;
    let flushes = async {
        for _ in 0..20 {
            redis.run("SCRIPT FLUSH");
            tokio::time::sleep(ms(15)).await;
        }
    };
    let ((), tally) = under_load(&limiter, &["alice"], flushes).await;
    assert_eq!((tally.unavailable, limiter.peek("wide", "alice").await.unwrap().spent), (0, tally.admitted));
    assert!(redis.calls("eval") > 5);
}

const ALGORITHMS: [Algorithm; 6] = {
    use Algorithm::*;
    [FixedWindow, SlidingLog, TokenBucket, Hybrid, SlidingWindow, Concurrency]
};

async fn with_rule(redis: &Redis, clock: &TestClock, limit: Limit) -> RateLimiter {
    let mut options = options(&redis.url());
    (options.remember_refusals, options.reserve) = (secs(0), false);
    let limit = limit.period(secs(60)).claim("sub").on_error(OnError::Closed);
    RateLimiter::builder(options).clock(clock.clone()).limit(limit).build().await.unwrap()
}

fn budget_keys(redis: &Redis) -> Vec<String> {
    redis.keys().into_iter().filter(|key| !key.contains("{meta}")).collect()
}

/// A test clock adds this to every expiry, so that real time cannot end a key early.
const GRACE: i64 = 3_600_000;

/// Every key that was written after `since` lasts for at least `needed` milliseconds, and at most two periods.
fn assert_expiries(redis: &Redis, since: Instant, needed: i64, case: &str) {
    for key in budget_keys(redis) {
        let lasts = redis.get::<i64>(&format!("PTTL {key}")) - GRACE;
        let least = needed - since.elapsed().as_millis() as i64 - 2;
        assert!((least..=120_000).contains(&lasts), "{key} lasts {lasts} ms, and is needed for {needed}: {case}");
    }
}

#[tokio::test]
async fn a_key_lasts_until_its_budget_is_whole_and_at_most_two_periods() {
    let redis = Redis::start();
    // Enough charges for a log to become a list, and then to outlast its first expiry.
    for algorithm in ALGORITHMS.into_iter().filter(|algorithm| *algorithm != Algorithm::Concurrency) {
        redis.run("FLUSHALL");
        let (clock, limit) = (TestClock::new(), Limit::named("rule").algorithm(algorithm).calls(190));
        let limit = if algorithm == Algorithm::Hybrid { limit.burst(150) } else { limit };
        let limiter = with_rule(&redis, &clock, limit).await;
        for step in 0..320 {
            clock.advance(ms(397));
            let started = Instant::now();
            let permit = limiter.check("rule", "alice", 1).await.unwrap();
            let needed = permit.status_of("rule").unwrap().reset().duration_since(clock.now()).unwrap();
            assert_expiries(&redis, started, needed.as_millis() as i64, &format!("{algorithm}, step {step}"));
        }
    }
}

#[tokio::test]
async fn a_bad_key_heals_and_its_neighbours_are_unaffected() {
    let damages =
        ["SET $ junk", "SET $ ", "SET $ 12345", "HSET $ a b", "RPUSH $ a b", "ZADD $ 1 a", "SETRANGE $ 9999 x"];
    let redis = Redis::start();
    for (algorithm, damage) in ALGORITHMS.into_iter().flat_map(|algorithm| damages.map(|damage| (algorithm, damage))) {
        redis.run("FLUSHALL");
        let limit = Limit::named("rule").algorithm(algorithm).calls(2);
        let limit = if algorithm == Algorithm::Concurrency { limit } else { limit.ban(secs(9)) };
        let limiter = with_rule(&redis, &TestClock::new(), limit).await;
        let _held = limiter.check("rule", "bad", 1).await.unwrap();
        for key in budget_keys(&redis) {
            redis.run(&format!("DEL {key}"));
            redis.run(&damage.replace('$', &key));
        }
        let started = Instant::now();
        let results =
            join_all(["a", "b", "bad", "c", "d", "bad", "e", "bad"].map(|caller| limiter.check("rule", caller, 1)))
                .await;
        let admitted: Vec<_> = results.iter().map(Result::is_ok).collect();
        assert_eq!(admitted, [true, true, true, true, true, true, true, false], "{algorithm} after {damage}");
        assert_expiries(&redis, started, 60_000, &format!("{algorithm} after {damage}"));
    }
}

#[tokio::test]
async fn a_key_that_has_lost_its_expiry_gets_one_back_and_keeps_its_count() {
    let redis = Redis::start();
    for algorithm in ALGORITHMS {
        redis.run("FLUSHALL");
        let limiter = with_rule(&redis, &TestClock::new(), Limit::named("rule").algorithm(algorithm).calls(5)).await;
        let _held = limiter.check("rule", "alice", 1).await.unwrap();
        let key = budget_keys(&redis).remove(0);
        redis.run(&format!("PERSIST {key}"));
        let started = Instant::now();
        let permit = limiter.check("rule", "alice", 1).await.unwrap();
        assert_eq!(permit.remaining(), Some(3), "{algorithm}");
        assert_expiries(&redis, started, 60_000, &algorithm.to_string());
    }
}

/// `FUZZ_ROUNDS` makes this as long a search as is wanted.
#[tokio::test]
async fn no_mutation_of_stored_state_fails_a_batch() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(150, |rounds| rounds.parse().unwrap());
    let (redis, mut random) = (Redis::start(), TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    for (algorithm, entries) in ALGORITHMS.into_iter().flat_map(|algorithm| [(algorithm, 3), (algorithm, 380)]) {
        redis.run("FLUSHALL");
        let (clock, limit) = (TestClock::new(), Limit::named("rule").algorithm(algorithm).calls(400));
        let limit = if algorithm == Algorithm::Hybrid { limit.burst(300) } else { limit };
        let limiter = with_rule(&redis, &clock, limit).await;
        let mut permits = Vec::new();
        for _ in 0..entries {
            clock.advance(ms(50));
            permits.push(limiter.check("rule", "alice", 1).await.unwrap());
        }
        // So that a long log has notes of late refunds.
        permits.iter().step_by(50).skip(1).for_each(|permit| permit.settle(0));
        limiter.peek("rule", "alice").await.unwrap();
        let (key, then) = (budget_keys(&redis).remove(0), clock.now());
        let is_list = redis.get::<String>(&format!("TYPE {key}")) == "list";
        let sound: Vec<Vec<u8>> =
            redis.get(&if is_list { format!("LRANGE {key} 0 -1") } else { format!("MGET {key}") });

        for _ in 0..rounds {
            clock.set(then);
            redis.run(&format!("DEL {key}"));
            let mut pieces = sound.clone();
            let refundable = limiter.check("rule", "alice", 1).await.unwrap();
            for _ in 0..random.random_range(1..4) {
                let piece = random.random_range(0..2 * pieces.len()).saturating_sub(pieces.len());
                let piece = &mut pieces[piece];
                let reach = if random.random() { 80 } else { 1000 };
                match (random.random_range(0..reach), random.random_range(0..8)) {
                    (at, 0) => piece.truncate(at),
                    (at, _) if !piece.is_empty() => {
                        let at = at % piece.len();
                        piece[at] = random.random();
                    }
                    _ => {}
                }
            }
            let write = if is_list { "RPUSH" } else { "SET" };
            redis.query::<()>(redis::cmd("DEL").arg(&key)).unwrap();
            redis.query::<()>(redis::cmd(write).arg(&key).arg(&pieces)).unwrap();

            clock.advance(ms(random.random_range(0..70_000)));
            refundable.settle(random.random_range(0..3));
            if !permits.is_empty() {
                permits.swap_remove(random.random_range(0..permits.len())).settle(0);
            }
            let results = join_all([0, 1, 200, 400].map(|cost| limiter.check("rule", "alice", cost))).await;
            let is_answered = results.into_iter().map(reason).all(|reason| reason != Some(Reason::Unavailable));
            assert!(
                is_answered && limiter.health().nodes[0].last_error.is_none(),
                "{algorithm}: {:?}",
                limiter.health()
            );
        }
    }
}

#[tokio::test]
async fn an_eviction_policy_is_reported_at_start_up() {
    for (config, is_reported) in
        [("maxmemory 100mb\nmaxmemory-policy volatile-lru\n", true), ("maxmemory 100mb\n", false)]
    {
        let redis = Redis::with(config);
        let warning = start(options(&redis.url())).await.health().nodes.remove(0).warning;
        assert_eq!(
            (warning.is_some(), logs::with(&[&redis.address(), "noeviction"]).len()),
            (is_reported, is_reported.into())
        );
        warning.into_iter().for_each(|warning| assert_contains(warning, "volatile-lru"));
    }
}
