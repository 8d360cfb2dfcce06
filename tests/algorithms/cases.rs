//! One table of timed cases for each algorithm.

use std::time::Instant;

use ratelimit_core::options::RuleOptions;
use ratelimit_core::{Algorithm, Limit, Period, RateLimiter, Reason, Rule, TestClock};

use self::Step::*;
use crate::harness::redis::Redis;
use crate::harness::{ms, options, secs};
use crate::{START, budget_keys, decision, limiter, time};

const MOST: u64 = 1_000_000_000_000;
const DAY: u64 = 86_400_000;
const YEAR: u64 = 366 * DAY;

#[derive(Debug, Clone, Copy)]
#[allow(clippy::large_enum_variant)] // The tables are constants, which cannot hold a `Box`.
enum Step {
    /// Sets the clock to this many milliseconds after `START`.
    At(u64),
    /// This cost is admitted, and leaves this much.
    Admits(u64, u64),
    /// This cost is refused, with this wait in milliseconds.
    Waits(u64, u64),
    /// This cost can never fit.
    Never(u64),
    /// The charge admitted at this position, counted from 0, turns out to have cost this much.
    Settles(usize, u64),
    /// The permit at this position is dropped.
    Ends(usize),
    Becomes(Rule),
    IsReset,
}

const fn rule(calls: u64, period: u64) -> Rule {
    Rule::new().calls(calls).period(Period::Every(ms(period)))
}

async fn run(algorithm: Algorithm, cases: &[(&str, Rule, &[Step])]) {
    let redis = Redis::start();
    for (store, (name, rule, steps)) in
        [redis.url(), "memory://".into()].iter().flat_map(|s| cases.iter().map(move |c| (s, c)))
    {
        let base = options(store);
        let with = |rule: Rule| {
            let (mut options, mut section) = (base.clone(), RuleOptions::default());
            section.rule = rule.or(Rule::new().algorithm(algorithm));
            options.rules.insert("rule".into(), section);
            options
        };
        let clock = TestClock::at(time(START));
        let limiter = limiter(with(*rule), &clock, [Limit::named("rule")]).await;
        let mut permits = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let place = format!("{name}: step {index}, {step:?}, on {store}");
            let check = async |cost| decision(limiter.check("rule", "alice", cost).await);
            match *step {
                At(offset) => clock.set(time(START + offset)),
                Admits(cost, remaining) => {
                    let permit = check(cost).await.expect(&place);
                    assert_eq!(permit.remaining(), Some(remaining), "{place}");
                    permits.push(Some(permit));
                }
                Waits(cost, wait) => {
                    assert_eq!(check(cost).await.expect_err(&place).retry_after(), Some(ms(wait)), "{place}")
                }
                Never(cost) => {
                    let refusal = check(cost).await.expect_err(&place);
                    assert_eq!((refusal.reason(), refusal.retry_after()), (Reason::TooCostly, None), "{place}");
                }
                Settles(permit, actual) => permits[permit].as_ref().unwrap().settle(actual),
                Ends(permit) => permits[permit] = None,
                Becomes(rule) => limiter.reload(with(rule)).await.unwrap(),
                IsReset => limiter.reset("rule", "alice").await.unwrap(),
            }
        }
    }
    for key in redis.keys() {
        assert!(redis.get::<i64>(&format!("PTTL {key}")) > 0, "{key} does not expire");
    }
}

#[rustfmt::skip]
#[tokio::test]
async fn fixed_window() {
    let month = Rule::new().calls(1).period(Period::Month);
    run(Algorithm::FixedWindow, &[
        ("windows", rule(2, 1000), &[At(400), Admits(1, 1), Admits(1, 0), Waits(1, 600), At(999), Waits(1, 1), At(1000), Admits(2, 0)]),
        ("one call", rule(1, 1), &[Admits(1, 0), Waits(1, 1), At(1), Admits(1, 0)]),
        ("costs", rule(5, 1000), &[Admits(0, 5), Never(6), Admits(3, 2), Waits(3, 1000), Admits(2, 0), Admits(0, 0)]),
        ("largest", rule(MOST, DAY), &[Admits(MOST - 1, 1), Admits(1, 0), Waits(1, DAY), Becomes(rule(MOST, YEAR)), Admits(MOST, 0)]),
        ("changed calls", rule(2, 1000), &[Admits(2, 0), Waits(1, 1000), Becomes(rule(3, 1000)), Admits(1, 0), Becomes(rule(1, 1000)), Waits(1, 1000)]),
        ("changed algorithm", rule(1, 1000), &[Admits(1, 0), Becomes(rule(1, 1000).algorithm(Algorithm::SlidingLog)), Admits(1, 0)]),
        ("changed period", rule(1, 1000), &[Admits(1, 0), Becomes(rule(1, 2000)), Admits(1, 0)]),
        ("clock steps back", rule(1, 1000), &[At(1100), Admits(1, 0), At(900), Waits(1, 1100), At(2000), Admits(1, 0)]),
        ("steps back over the edge", rule(2, 1000), &[At(900), Admits(2, 0), At(1100), Admits(0, 2), At(950), Waits(1, 50)]),
        ("months", month, &[
            Admits(1, 0), Waits(1, 31 * DAY), At(31 * DAY), Admits(1, 0), Waits(1, 29 * DAY),
            At(YEAR - 1), Admits(1, 0), Waits(1, 1), At(YEAR + 31 * DAY), Admits(1, 0), Waits(1, 28 * DAY),
        ]),
        // 2100 is not a leap year.
        ("a century", month, &[At((72 * 365 + 18 + 31) * DAY), Admits(1, 0), Waits(1, 28 * DAY)]),
        ("refunds", rule(5, 1000), &[Admits(5, 0), Settles(0, 2), Settles(0, 0), Admits(3, 0), At(1000), Admits(4, 1), Settles(1, 0), Admits(0, 1)]),
        ("overdraft", rule(5, 1000), &[Admits(1, 4), Settles(0, 9), Waits(0, 1000), At(1000), Admits(5, 0)]),
        ("refund after a reset", rule(5, 1000), &[Admits(5, 0), IsReset, At(1), Admits(5, 0), Settles(0, 0), Waits(1, 999)]),
    ]).await;
}

/// What holds of the log alone also holds of Hybrid with `burst` equal to `calls`.
#[rustfmt::skip]
const LOG_CASES: &[(&str, Rule, &[Step])] = &[
    ("slides", rule(2, 1000), &[Admits(1, 1), At(600), Admits(1, 0), Waits(1, 400), At(999), Waits(1, 1), At(1000), Admits(1, 0), Waits(1, 600)]),
    ("one call", rule(1, 1), &[Admits(1, 0), Waits(1, 1), At(1), Admits(1, 0)]),
    ("costs", rule(6, 1000), &[Never(7), Admits(1, 5), At(100), Admits(2, 3), At(200), Admits(3, 0), Waits(1, 800), Waits(3, 900), Waits(4, 1000)]),
    ("largest calls", rule(MOST, 1000), &[Admits(MOST, 0), At(1000), Admits(MOST - 1, 1), At(1500), Admits(1, 0), Waits(1, 500), Waits(MOST, 1000)]),
    ("longest period", rule(1_000_000, YEAR), &[Admits(999_999, 1), At(YEAR - 1), Admits(1, 0), Waits(1, 1), At(YEAR), Admits(999_999, 0)]),
    ("times wrap in their two bytes", rule(2, 65_536), &[At(60_000), Admits(1, 1), At(125_535), Admits(1, 0), Waits(1, 1), Waits(2, 65_536)]),
    ("changed calls", rule(2, 1000), &[Admits(1, 1), At(500), Admits(1, 0), Becomes(rule(3, 1000)), Admits(1, 0), Becomes(rule(1, 1000)), Waits(1, 1000)]),
    ("changed algorithm", rule(1, 1000), &[Admits(1, 0), Becomes(rule(1, 1000).algorithm(Algorithm::FixedWindow)), Admits(1, 0)]),
    ("clock steps back", rule(2, 1000), &[At(5000), Admits(1, 1), At(0), Admits(1, 0), Waits(1, 6000), At(6000), Admits(2, 0)]),
    ("refunds", rule(3, 1000), &[Admits(1, 2), At(100), Admits(2, 0), Settles(0, 0), Admits(1, 0), Waits(1, 1000), At(1100), Admits(3, 0), Settles(1, 0), Waits(1, 1000)]),
    ("refund after a reset", rule(1, 1000), &[Admits(1, 0), IsReset, At(1), Admits(1, 0), Settles(0, 0), Waits(1, 1000)]),
];

#[tokio::test]
async fn sliding_log() {
    run(Algorithm::SlidingLog, LOG_CASES).await;
    let overdraft = [Admits(1, 4), At(300), Settles(0, 9), Waits(1, 1000), At(1300), Admits(5, 0)];
    run(Algorithm::SlidingLog, &[("overdraft", rule(5, 1000), &overdraft)]).await;
}

#[rustfmt::skip]
#[tokio::test]
async fn token_bucket() {
    run(Algorithm::TokenBucket, &[
        ("refills", rule(2, 1000), &[Admits(2, 0), Waits(1, 500), At(499), Waits(1, 1), At(500), Admits(1, 0), At(9000), Admits(1, 1)]),
        ("one call", rule(1, 1), &[Admits(1, 0), Waits(1, 1), At(1), Admits(1, 0)]),
        ("keeps fractions", rule(3, 1000), &[Admits(3, 0), Waits(1, 334), At(334), Admits(1, 0), Waits(1, 333), At(667), Admits(1, 0), Waits(1, 333), At(1000), Admits(1, 0)]),
        ("burst", rule(1, 1000).burst(3), &[Never(4), Admits(3, 0), Waits(2, 2000), At(2000), Admits(2, 0)]),
        ("largest", rule(MOST, YEAR), &[Admits(MOST, 0), At(1), Admits(31, 0), Waits(MOST, YEAR), At(YEAR / 2), Admits(MOST / 2 - 31, 0), Waits(1, 1)]),
        ("fastest", rule(MOST, 1), &[Admits(MOST - 1, 1), Admits(1, 0), Waits(1, 1), At(YEAR), Admits(1, MOST - 1)]),
        ("slowest", rule(1, YEAR).burst(MOST), &[Admits(MOST, 0), Waits(1, YEAR), At(YEAR), Admits(1, 0)]),
        ("raised calls", rule(2, 1000), &[Admits(2, 0), Becomes(rule(10, 1000)), Admits(8, 0), Waits(1, 100)]),
        ("lowered calls", rule(1000, 1000), &[Admits(900, 100), Becomes(rule(2, 1000)), Waits(1, 500), At(500), Admits(1, 0)]),
        ("lowered and raised again", rule(1000, 1000), &[Admits(1000, 0), Becomes(rule(2, 1000)), At(500), Admits(1, 0), Becomes(rule(1000, 1000)), Waits(1, 1)]),
        ("changed algorithm", rule(1, 1000), &[Admits(1, 0), Becomes(rule(1, 1000).algorithm(Algorithm::Hybrid)), Admits(1, 0)]),
        ("clock steps back", rule(1, 1000), &[At(5000), Admits(1, 0), At(0), Waits(1, 6000), At(5000), Waits(1, 1000)]),
        ("refunds", rule(10, 1000), &[Admits(4, 6), Admits(6, 0), At(100), Settles(1, 0), Settles(0, 1), Admits(10, 0)]),
        ("a refund of what refill has repaid", rule(10, 1000), &[Admits(4, 6), At(300), Admits(9, 0), Settles(0, 0), Admits(1, 0)]),
        ("overdraft", rule(10, 1000), &[Admits(1, 9), Settles(0, 30), Waits(1, 2100)]),
        ("refund after a reset", rule(1, 1000), &[Admits(1, 0), IsReset, At(1), Admits(1, 0), Settles(0, 0), Waits(1, 1000)]),
    ]).await;
}

#[rustfmt::skip]
#[tokio::test]
async fn hybrid() {
    run(Algorithm::Hybrid, LOG_CASES).await;
    run(Algorithm::Hybrid, &[
        ("the bucket binds, then the log", rule(4, 1000).burst(2), &[
            Never(3), Admits(2, 0), Waits(1, 250), At(250), Admits(1, 0), At(500), Admits(1, 0), Waits(1, 500), At(750), Waits(1, 250),
        ]),
        ("spends from both or neither", rule(4, 1000).burst(2), &[Admits(2, 0), At(100), Waits(2, 400), At(500), Admits(2, 0), At(900), Waits(1, 100), At(1000), Admits(2, 0)]),
        ("changed burst", rule(4, 1000), &[Admits(2, 2), Becomes(rule(4, 1000).burst(2)), Waits(1, 250), Becomes(rule(4, 1000).burst(3)), Admits(1, 0)]),
    ]).await;
}

#[rustfmt::skip]
#[tokio::test]
async fn sliding_window() {
    run(Algorithm::SlidingWindow, &[
        ("weighs the last window", rule(4, 1000), &[At(900), Admits(4, 0), Waits(1, 350), At(1249), Waits(1, 1), At(1250), Admits(1, 0), Waits(2, 500), At(3000), Admits(4, 0)]),
        ("one call", rule(1, 1000), &[Admits(1, 0), Waits(1, 2000), At(2000), Admits(1, 0)]),
        ("costs", rule(5, 1000), &[Never(6), Admits(0, 5), Admits(2, 3), Waits(4, 1500)]),
        ("largest", rule(MOST, DAY), &[Admits(MOST, 0), At(DAY + 1), Admits(11_574, 0), Waits(1, 1), Becomes(rule(MOST, YEAR)), Admits(MOST, 0)]),
        ("changed calls", rule(10, 1000), &[Admits(10, 0), Becomes(rule(11, 1000)), Admits(1, 0), Becomes(rule(1, 1000)), Waits(1, 2000)]),
        ("changed algorithm", rule(1, 1000), &[Admits(1, 0), Becomes(rule(1, 1000).algorithm(Algorithm::FixedWindow)), Admits(1, 0)]),
        ("clock steps back", rule(1, 1000), &[At(1100), Admits(1, 0), At(100), Waits(1, 2900)]),
        ("a refund across the edge", rule(4, 1000), &[Admits(2, 2), Admits(2, 0), At(1000), Settles(0, 0), Admits(2, 0), At(2000), Settles(1, 0), Admits(2, 0)]),
        ("refund after a reset", rule(1, 1000), &[Admits(1, 0), IsReset, At(1), Admits(1, 0), Settles(0, 0), Waits(1, 1999)]),
    ]).await;
}

#[rustfmt::skip]
#[tokio::test]
async fn concurrency() {
    run(Algorithm::Concurrency, &[
        ("slots", rule(2, 9000), &[Admits(1, 1), Admits(1, 0), Waits(1, 1000), Ends(0), Admits(1, 0), Ends(1), Ends(2), Admits(2, 0)]),
        ("one call, held past its lease", rule(1, 3000), &[Admits(1, 0), At(60_000), Waits(1, 1000), Ends(0), Admits(1, 0)]),
        ("settling frees nothing", rule(1, 9000), &[Admits(1, 0), Settles(0, 0), Waits(1, 1000)]),
        ("largest", rule(MOST, YEAR), &[Admits(MOST, 0), Waits(1, 1000), Ends(0), Admits(MOST, 0)]),
        ("changed calls", rule(2, 9000), &[Admits(1, 1), Admits(1, 0), Becomes(rule(1, 9000)), Ends(0), Waits(1, 1000), Ends(1), Admits(1, 0)]),
        ("changed algorithm", rule(1, 9000), &[Admits(1, 0), Becomes(rule(1, 9000).algorithm(Algorithm::SlidingLog)), Admits(1, 0), Ends(0), Waits(1, 9000)]),
        ("clock steps back", rule(1, 9000), &[At(5000), Admits(1, 0), At(0), Waits(1, 1000), Ends(0), Admits(1, 0)]),
    ]).await;
}

#[rustfmt::skip]
#[tokio::test]
async fn bans() {
    let banning = rule(1, 1000).ban(secs(5));
    run(Algorithm::SlidingLog, &[
        ("outlasts the window", banning, &[Admits(1, 0), Ends(0), Waits(1, 5000), At(4999), Waits(1, 1), At(5000), Admits(1, 0)]),
        ("the window outlasts it", rule(1, 9000).ban(secs(5)), &[Admits(1, 0), Ends(0), Waits(1, 9000)]),
        ("not while a refund may come", banning, &[Admits(1, 0), Waits(1, 1000), Settles(0, 0), Admits(1, 0)]),
        ("an old request ends", banning, &[Admits(1, 0), At(2000), Admits(1, 0), Ends(0), Waits(1, 1000)]),
        ("not for a cost that never fits", banning, &[Never(2), Admits(1, 0)]),
        ("shortened", banning, &[Admits(1, 0), Ends(0), Waits(1, 5000), Becomes(rule(1, 1000).ban(secs(2))), Waits(1, 2000)]),
        ("lifted", banning, &[Admits(1, 0), Ends(0), Waits(1, 5000), IsReset, Admits(1, 0)]),
    ]).await;
}

const TIMED: [Algorithm; 5] = [
    Algorithm::FixedWindow,
    Algorithm::SlidingLog,
    Algorithm::TokenBucket,
    Algorithm::Hybrid,
    Algorithm::SlidingWindow,
];

#[tokio::test]
async fn polling_faster_than_the_refill_gets_the_full_rate() {
    let redis = Redis::start();
    for store in [&redis.url(), "memory://"] {
        let clock = TestClock::at(time(START));
        let limit = Limit::named("rule").algorithm(Algorithm::TokenBucket).calls(7).burst(2).period(secs(1));
        let limiter = limiter(options(store), &clock, [limit]).await;
        let mut admitted = 0;
        for _ in 0..=1000 {
            admitted += u32::from(limiter.check("rule", "alice", 1).await.is_ok());
            clock.advance(ms(10));
        }
        assert_eq!(admitted, 2 + 70);
    }
}

#[tokio::test]
async fn on_the_real_clock_a_retry_after_the_wait_succeeds_and_every_key_expires() {
    let redis = Redis::start();
    for (store, algorithm) in [&redis.url(), "memory://"].into_iter().flat_map(|store| TIMED.map(|a| (store, a))) {
        let limit = Limit::named("rule").algorithm(algorithm).calls(2).period(ms(60));
        let limiter = RateLimiter::builder(options(store)).limit(limit).build().await.unwrap();
        let (mut retries, started) = (0, Instant::now());
        while retries < 3 {
            assert!(started.elapsed() < secs(30), "{algorithm} never refuses");
            if let Err(refusal) = decision(limiter.check("rule", "alice", 1).await) {
                tokio::time::sleep(refusal.retry_after().unwrap()).await;
                limiter
                    .check("rule", "alice", 1)
                    .await
                    .unwrap_or_else(|error| panic!("{algorithm} on {store}: {error}"));
                retries += 1;
            }
        }
    }
    tokio::time::sleep(ms(130)).await;
    assert_eq!(budget_keys(&redis), [""; 0]);
}

#[tokio::test]
async fn a_refund_creates_no_key() {
    let redis = Redis::start();
    for algorithm in TIMED.into_iter().chain([Algorithm::Concurrency]) {
        let limiter =
            limiter(options(&redis.url()), &TestClock::new(), [Limit::named("rule").algorithm(algorithm)]).await;
        let permit = limiter.check("rule", "alice", 5).await.unwrap();
        redis.run("FLUSHALL");
        permit.settle(0);
        drop(permit);
        assert_eq!(limiter.peek("rule", "alice").await.unwrap().spent, 0);
        assert_eq!(budget_keys(&redis), [""; 0], "{algorithm}");
    }
}
