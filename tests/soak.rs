//! Random faults under load, checked against the admission bounds in docs/failures.md.
//! `scripts/test --soak [SECONDS]` runs it, and `SEED` picks the faults.

mod harness;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Instant;

use futures_util::future::join_all;
use harness::process::free_port;
use harness::proxy::Proxy;
use harness::redis::Redis;
use harness::{eventually, ms, options, secs};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use ratelimit_core::{Algorithm, Limit, OnError, RateLimiter};
use tokio::time::sleep;

const INSTANCES: usize = 8;
const CALLS: usize = 40;
const DAY: u64 = 86_400;
/// Each rule's `on_error`, `calls`, period in seconds, and bound. Redis fails many times in one period here.
const RULES: [(&str, OnError, usize, u64, usize); 4] = [
    ("closed", OnError::Closed, CALLS, DAY, CALLS),
    ("closed, with reservations", OnError::Closed, 10 * CALLS, DAY, 10 * CALLS),
    ("local, a rate", OnError::Local, CALLS, 3600, 4 * CALLS + INSTANCES),
    ("local, a quota", OnError::Local, CALLS, DAY, 2 * CALLS + INSTANCES),
];

async fn inflict(redis: &mut Redis, proxy: &Proxy, random: &mut TestRng) {
    let length = sleep(ms(random.random_range(20..1500)));
    let (fault, repair) = match random.random_range(0..7) {
        0 => {
            redis.freeze();
            length.await;
            return redis.thaw();
        }
        1 => {
            redis.kill();
            length.await;
            return redis.restart();
        }
        2 => return proxy.cut_next_reply(),
        3 => ("SCRIPT FLUSH".into(), "PING"),
        4 => ("CLIENT KILL TYPE normal".into(), "PING"),
        5 => ("CONFIG SET maxmemory 1".into(), "CONFIG SET maxmemory 0"),
        _ => (format!("REPLICAOF 127.0.0.1 {}", free_port()), "REPLICAOF NO ONE"),
    };
    eventually("Redis has loaded", async || redis.try_run::<()>(&fault).is_ok()).await;
    length.await;
    redis.run(repair);
}

#[tokio::test]
async fn no_sequence_of_faults_breaks_the_admission_bound() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse::<u64>().unwrap());
    let (seed, length) = (setting("SEED", 1), secs(setting("SOAK_SECONDS", 180)));
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));

    // Killing this server loses nothing that it has acknowledged.
    let mut redis = Redis::with("appendonly yes\nappendfsync always\n");
    let proxy = Proxy::to(redis.port);
    let mut options = options(&proxy.url());
    options.timeout = ms(250);
    let limit = |(name, on_error, calls, period, _)| {
        Limit::named(name).algorithm(Algorithm::Hybrid).calls(calls as u64).period(secs(period)).on_error(on_error)
    };
    let start =
        || RULES.into_iter().fold(RateLimiter::builder(options.clone()), |builder, rule| builder.limit(limit(rule)));
    let limiters = join_all([(); INSTANCES].map(|()| async { start().build().await.unwrap() })).await;

    eventually("all are counted", async || {
        limiters.iter().all(|limiter| limiter.health().instances == INSTANCES as u64)
    })
    .await;

    let (started, is_done, admitted) = (Instant::now(), Cell::new(false), RefCell::new(HashMap::<_, usize>::new()));
    let client = async |(index, limiter): (usize, &RateLimiter)| {
        while !is_done.get() {
            // Each caller lives for some seconds, so that faults find them at every stage of their budget.
            let caller = format!(
                "{}-{}",
                index / INSTANCES,
                (started.elapsed().as_millis() as usize + index / INSTANCES * 900) / 4000
            );
            for (rule, ..) in RULES {
                let is_admitted = limiter.check(rule, &caller, 1).await.is_ok();
                *admitted.borrow_mut().entry((rule, caller.clone())).or_default() += usize::from(is_admitted);
            }
            sleep(ms(1 + 25 * (index / INSTANCES) as u64)).await;
        }
    };
    let faults = async {
        let mut count = 0;
        while started.elapsed() < length {
            sleep(ms(random.random_range(0..1500))).await;
            inflict(&mut redis, &proxy, &mut random).await;
            count += 1;
        }
        is_done.set(true);
        count
    };
    let (faults, _) =
        tokio::join!(faults, join_all(limiters.iter().cycle().take(4 * INSTANCES).enumerate().map(client)));

    eventually("all are back on Redis", async || limiters.iter().all(|limiter| !limiter.health().degraded)).await;
    for (rule, _, calls, _, bound) in RULES {
        let most =
            admitted.borrow().iter().filter(|((name, _), _)| *name == rule).map(|(_, count)| *count).max().unwrap();
        println!("seed {seed}, {faults} faults, {rule}: at most {most} admitted, of a bound of {bound}");
        assert!((calls..=bound).contains(&most));
    }
}
