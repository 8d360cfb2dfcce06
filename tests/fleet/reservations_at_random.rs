//! Seeded random histories of several servers with holds, which are cut off, return, reload and see the clock step.
//! Whatever happens, no span holds more than the rule allows. `SEED` picks other histories.

use futures_util::future::join_all;
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use ratelimit_core::{Algorithm, Limit, OnError, Permit, RateLimiter, RateLimiterOptions, TestClock};

use crate::harness::redis::Redis;
use crate::harness::{eventually, ms, options};
use crate::reservations::TIMED;

const CALLS: u64 = 600;
const BURST: u64 = 400;
const PERIOD: u64 = 4000;
const START: u64 = 1_900_000_000_000;

struct Spend {
    time: u64,
    amount: u64,
    permit: Permit,
}

fn assert_within_the_rule(algorithm: Algorithm, spends: &[Spend]) {
    for (index, first) in spends.iter().enumerate() {
        let mut total = 0;
        for spend in &spends[index..] {
            total += spend.amount;
            let elapsed = spend.time - first.time;
            let fits_log = elapsed >= PERIOD || total <= CALLS;
            let fits_bucket = total * PERIOD <= BURST * PERIOD + elapsed * CALLS;
            let fits = match algorithm {
                Algorithm::SlidingLog => fits_log,
                Algorithm::TokenBucket => fits_bucket,
                Algorithm::Hybrid => fits_log && fits_bucket,
                _ => spend.time / PERIOD != first.time / PERIOD || total <= CALLS,
            };
            assert!(fits, "{algorithm} admitted {total} from {} to {}", first.time - START, spend.time - START);
        }
    }
}

async fn play(algorithm: Algorithm, random: &mut TestRng) {
    let (redis, clock) = (Redis::start(), TestClock::at(std::time::UNIX_EPOCH + ms(START)));
    let limit =
        Limit::named("rule").algorithm(algorithm).calls(CALLS).period(ms(PERIOD)).on_error(OnError::Closed).cost(1);
    let limit =
        if matches!(algorithm, Algorithm::TokenBucket | Algorithm::Hybrid) { limit.burst(BURST) } else { limit };
    let shared = options(&redis.url());
    let mut servers: Vec<(RateLimiter, RateLimiterOptions)> = Vec::new();
    for user in 0..3 {
        redis.run(&format!("ACL SETUSER {user} on >pw ~* +@all"));
        let mut options = shared.clone();
        (options.store, options.timeout) = (format!("redis://{user}:pw@{}", redis.address()).parse().unwrap(), ms(400));
        let builder = RateLimiter::builder(options.clone()).clock(clock.clone()).limit(limit.clone());
        servers.push((builder.build().await.unwrap(), options));
    }

    // A store keeps to the latest time that it has seen, so `now` never steps back with the clock.
    let (mut now, mut spends, mut cut_off) = (START, Vec::<Spend>::new(), None);
    for _ in 0..150 {
        let chosen = random.random_range(0..servers.len());
        match random.random_range(0..40) {
            0 => match cut_off.take() {
                None => {
                    redis.run(&format!("ACL SETUSER {chosen} off"));
                    redis.run(&format!("CLIENT KILL USER {chosen}"));
                    cut_off = Some(chosen);
                }
                Some(user) => {
                    redis.run(&format!("ACL SETUSER {user} on"));
                    eventually("it is back", async || servers[user].0.peek("rule", "bo").await.is_ok()).await;
                }
            },
            1 => {
                let (server, options) = &mut servers[chosen];
                options.reserve = random.random_ratio(3, 4);
                server.reload(options.clone()).await.unwrap();
            }
            2 => clock.set(std::time::UNIX_EPOCH + ms(now - random.random_range(1..300))),
            3..6 if !spends.is_empty() => {
                let index = spends.len() - random.random_range(1..=spends.len().min(50));
                spends[index].permit.settle(0);
                spends[index].amount = 0;
            }
            6..20 => {
                let longest = if random.random_ratio(1, 8) { PERIOD } else { 300 };
                now += random.random_range(1..longest);
                clock.set(std::time::UNIX_EPOCH + ms(now));
            }
            _ if clock.now() < std::time::UNIX_EPOCH + ms(now) => {
                // What is admitted while the clock is behind has no one true time, so it is given back.
                servers[chosen].0.check("rule", "ada", 1).await.into_iter().for_each(|permit| permit.settle(0));
            }
            _ => {
                let (count, cost) = (random.random_range(1..25), if random.random_ratio(1, 10) { 9 } else { 1 });
                let client = async |(server, _): &(RateLimiter, _)| {
                    let mut permits = Vec::new();
                    while permits.len() < count
                        && let Ok(permit) = server.check("rule", "ada", cost).await
                    {
                        permits.push(permit);
                    }
                    permits
                };
                let permits = join_all(servers[chosen..].iter().map(client)).await.into_iter().flatten();
                spends.extend(permits.map(|permit| Spend { time: now, amount: cost, permit }));
            }
        }
    }
    assert!(spends.len() as u64 > CALLS, "too little was admitted to show anything");
    assert_within_the_rule(algorithm, &spends);
}

#[tokio::test]
async fn no_span_holds_more_than_the_rule_allows() {
    let seed: u64 = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let history = async |(index, algorithm): (u64, Algorithm)| {
        let bytes = [seed, index].map(u64::to_le_bytes).concat().repeat(2);
        play(algorithm, &mut TestRng::from_seed(RngAlgorithm::ChaCha, &bytes)).await;
    };
    join_all((0..10).zip(TIMED.into_iter().cycle()).map(history)).await;
}
