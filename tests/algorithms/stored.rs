//! State in format version 1, as docs/key-format.md describes it. A monthly quota outlives a release,
//! so these bytes must stay readable: add a new version beside them, and never edit them.

use ratelimit_core::{Algorithm, Limit, Period, Reason, TestClock};

use crate::harness::redis::Redis;
use crate::harness::{ms, options, secs};
use crate::{START, decision, limiter, time};

/// Little-endian fields, each with its width.
pub fn bytes(fields: &[(u64, usize)]) -> Vec<u8> {
    fields.iter().flat_map(|(value, width)| value.to_le_bytes().into_iter().take(*width)).collect()
}

/// Charges of 1, a millisecond apart from `START` on. The newest comes first.
fn log(count: u64) -> Vec<u8> {
    let header = bytes(&[(0xF1, 1), (START + count - 1, 6), (START, 6), (count, 3), (500, 5), (500 + count, 5)]);
    let entries = (0..count).rev().flat_map(|entry| bytes(&[((START + entry) % 65_536, 2), (500 + entry, 5)]));
    header.into_iter().chain(entries).collect()
}

#[tokio::test]
async fn version_1_is_read_whole() {
    use Algorithm::*;

    let window = |length| bytes(&[(0xF1, 1), (START, 6), (START + length, 6), (300, 5)]);
    let sliding = bytes(&[(0xF1, 1), (START - 9000, 6), (START, 6), (100, 5), (400, 5)]);
    // It owes 99.5 tokens.
    let bucket = bytes(&[
        (0xE1, 1),
        (START, 6),
        (START, 6),
        (START + 60_000, 6),
        (100, 5),
        (99, 5),
        (30_000, 5),
        (777, 6),
        (0, 5),
    ]);
    let long = log(250);
    let (head, chunks) = long.split_at(26 + 10 * 7);
    let list = [head].into_iter().chain(chunks.chunks(120 * 7)).map(<[u8]>::to_vec).collect();

    // 30 seconds on, under 300 calls a minute: what remains, and the wait for a cost of `probe`.
    let rule = |algorithm| Limit::named("quota").claim("sub").algorithm(algorithm).calls(300).period(secs(60));
    let cases = [
        (rule(FixedWindow), "fw:60000", vec![window(60_000)], 0, 1, 30_000),
        (
            rule(FixedWindow).period(Period::Month),
            "fw:month",
            vec![window(31 * 86_400_000)],
            0,
            1,
            31 * 86_400_000 - 30_000,
        ),
        (rule(SlidingWindow), "sw:60000", vec![sliding], 0, 1, 150),
        (rule(TokenBucket).calls(60).burst(100), "tb:60000", vec![bucket.clone()], 30, 31, 500),
        (rule(SlidingLog), "sl:60000", vec![log(3)], 297, 299, 30_001),
        (rule(SlidingLog), "sl:60000", list, 50, 200, 30_149),
        (rule(Hybrid), "hy:60000", vec![log(3)], 297, 299, 30_001),
        (rule(Hybrid).calls(120).burst(100), "hy:60000", vec![[bucket, log(3)].concat()], 60, 61, 250),
        (rule(Concurrency), "cc:60000", vec![log(3)], 297, 299, 1000),
    ];
    let redis = Redis::start();
    for (limit, ending, pieces, remaining, probe, wait) in cases {
        let options = options(&redis.url());
        let key = format!("{}:{{user:sub:alice}}:quota:{ending}", options.key_prefix);
        redis.query::<()>(redis::cmd(if pieces.len() > 1 { "RPUSH" } else { "SET" }).arg(key).arg(pieces)).unwrap();
        let limiter = limiter(options, &TestClock::at(time(START + 30_000)), [limit]).await;
        let refusal = decision(limiter.check("quota", "alice", probe).await).unwrap_err();
        assert_eq!(
            (refusal.status().unwrap().remaining(), refusal.retry_after()),
            (remaining, Some(ms(wait))),
            "{ending}"
        );
    }
}

#[tokio::test]
async fn version_1_of_a_ban_and_of_the_warm_up_marker_is_read() {
    let redis = Redis::start();
    let mut options = options(&redis.url());
    options.warm_up_initial_capacity = Some(0);
    let set = |key: &str, value| {
        redis.query::<()>(redis::cmd("SET").arg(format!("{}:{key}", options.key_prefix)).arg(value)).unwrap()
    };
    set("{user:sub:alice}:login:ban", bytes(&[(0xF1, 1), (START, 6), (START + 90_000, 6), (0, 6), (START, 6), (0, 6)]));
    set("{meta}:warm-up", bytes(&[(0xF1, 1), (START, 6)]));

    let limits =
        [Limit::named("login").claim("sub").ban(secs(90)), Limit::named("all").scope(ratelimit_core::Scope::Global)];
    let limiter = limiter(options, &TestClock::at(time(START + 30_000)), limits).await;
    let refusal = decision(limiter.check("login", "alice", 1).await).unwrap_err();
    assert_eq!((refusal.reason(), refusal.retry_after()), (Reason::Banned, Some(secs(60))));
    assert_eq!(limiter.peek("all", "").await.unwrap().status.remaining(), 50);
}
