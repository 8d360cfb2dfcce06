//! The stated limits, and what they cost Redis. `--nocapture` shows the figures.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Instant;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use ratelimit_core::{Block, Caller, Limit, RateLimiter, Reason};

use crate::harness::redis::Redis;
use crate::harness::{assert_contains, eventually, ms, options, secs};
use crate::servers::{HOUR, Servers, reason};

fn address(number: u32) -> IpAddr {
    Ipv4Addr::from_bits((10 << 24) + number).into()
}

fn log_every_run(redis: &Redis) {
    redis.run("CONFIG SET slowlog-log-slower-than 0");
    redis.run("SLOWLOG RESET");
}

/// Each script run since the last call that is in the slow log: its operation, and its time in microseconds.
fn take_runs(redis: &Redis, operations: &[&str]) -> Vec<(String, u64)> {
    type Logged = (u64, u64, u64, Vec<Vec<u8>>, String, String);
    let log: Vec<Logged> = redis.get("SLOWLOG GET 1000000");
    redis.run("SLOWLOG RESET");
    let named = |words: &[Vec<u8>]| operations.iter().find(|name| words.iter().any(|word| word == name.as_bytes()));
    log.into_iter().filter_map(|(_, _, micros, words, ..)| Some((named(&words)?.to_string(), micros))).collect()
}

/// The median, which a busy machine does not move.
fn typical(runs: &[(String, u64)], operation: &str) -> u64 {
    let mut times: Vec<_> = runs.iter().filter(|(name, _)| name == operation).map(|(_, micros)| *micros).collect();
    times.sort_unstable();
    println!(
        "{operation}: {} runs, median {} us, longest {} us",
        times.len(),
        times[times.len() / 2],
        times[times.len() - 1]
    );
    times[times.len() / 2]
}

#[tokio::test]
async fn a_hundred_thousand_entries_work_and_more_are_refused() {
    let redis = Redis::with("slowlog-max-len 100000");
    let servers = Servers::on(&redis.url());
    let (first, started) = (servers.start().await, Instant::now());
    let block = async |number| {
        let lasts = if number == 0 { secs(1) } else { HOUR };
        first.block(address(number), Block::lasting(lasts).note("from the abuse feed")).await
    };
    stream::iter(0..100_000).for_each_concurrent(8, async |number| drop(block(number).await.unwrap())).await;
    println!("written in {:?}", started.elapsed());
    log_every_run(&redis);

    assert_contains(block(100_000).await.unwrap_err(), "100,000");
    for number in 1..50 {
        block(number).await.unwrap();
    }
    servers.clock.advance(secs(1));
    block(100_000).await.unwrap();
    assert_contains(block(100_001).await.unwrap_err(), "100,000");

    let started = Instant::now();
    let second = servers.start().await;
    println!("a new server started in {:?}", started.elapsed());
    let runs = take_runs(&redis, &["read_overrides", "write_override"]);
    assert!(typical(&runs, "read_overrides") < 5000 && typical(&runs, "write_override") < 5000);
    for number in (1..=100_000).step_by(999) {
        assert_eq!(reason(&second, "addresses", address(number)).await, Some(Reason::Blocked));
    }
    assert_eq!(reason(&second, "addresses", address(0)).await, None);

    let (mut listed, mut after) = (HashSet::new(), None);
    for _ in 0..10 {
        let page = second.overrides(10_000, after).await;
        assert_eq!(page.total, 100_000);
        listed.extend(page.entries.into_iter().map(|entry| entry.caller));
        after = page.next;
    }
    assert_eq!((listed.len(), after), (100_000, None));
}

#[tokio::test]
async fn eight_servers_with_fifty_rules_and_thousands_refused_take_under_a_hundredth_of_redis() {
    let redis = Redis::with("slowlog-max-len 100000");
    let (options, rules) = (options(&redis.url()), Vec::from_iter((0..50).map(|number| format!("rule-{number}"))));
    let start = async |_| {
        let limits = rules.iter().map(|name| Limit::named(name).calls(1).period(HOUR));
        limits.fold(RateLimiter::builder(options.clone()), |builder, limit| builder.limit(limit)).build().await.unwrap()
    };
    let servers = join_all((0..8).map(start)).await;
    let send = async |callers: u32| {
        let requests = servers.iter().flat_map(|server| (0..callers).map(move |number| (server, number)));
        let check = async |(server, number): (&RateLimiter, u32)| {
            drop(server.check(&rules[number as usize % 50], Caller::ip(address(number)), 1).await)
        };
        stream::iter(requests).for_each_concurrent(200, check).await;
    };
    send(3000).await;
    log_every_run(&redis);
    let started = Instant::now();
    while started.elapsed() < secs(12) {
        send(50).await;
        tokio::time::sleep(ms(300)).await;
    }
    let elapsed = started.elapsed().as_micros() as f64;
    let runs = take_runs(&redis, &["heartbeat", "report"]);
    let time = |operation| typical(&runs, operation) * runs.iter().filter(|(name, _)| name == operation).count() as u64;
    let part = (time("heartbeat") + time("report")) as f64 / elapsed;
    println!("{:.2}% of Redis's time", 100.0 * part);
    assert!(part < 0.01);

    eventually("all have reported", async || servers[0].fleet_most_refused(1000).await.callers.len() == 1000).await;
    assert!(typical(&take_runs(&redis, &["read"]), "read") < 5000);
}
