//! Refunds of charges that lie far back in a log, on Redis.

use ratelimit_core::{Algorithm, Limit, Permit, RateLimiter, TestClock};

use crate::harness::redis::Redis;
use crate::harness::{eventually, ms, options, secs};
use crate::stored::bytes;
use crate::{START, budget_keys, limiter, time};

const CALLS: u64 = 1_000_000;
const PERIOD: u64 = 3_600_000;

/// A log with a charge in each millisecond from `START` on. Most of it is written straight into Redis.
struct LongLog {
    redis: Redis,
    clock: TestClock,
    limiter: RateLimiter,
    key: String,
    /// For the charges of 2 that it was asked for. All the others are of 1.
    permits: Vec<Permit>,
}

impl LongLog {
    /// `has_notes` is whether the list ends with the element for late refunds, which format 1 does not write.
    async fn new(entries: u64, permits_at: &[u64], has_notes: bool) -> Self {
        let (redis, clock) = (Redis::start(), TestClock::at(time(START)));
        let limit = Limit::named("rule").algorithm(Algorithm::SlidingLog).calls(CALLS).period(ms(PERIOD));
        let mut options = options(&redis.url());
        options.timeout = secs(10);
        let limiter = limiter(options, &clock, [limit]).await;
        let mut permits = Vec::new();
        for offset in permits_at {
            clock.set(time(START + offset));
            permits.push(limiter.check("rule", "alice", 2).await.unwrap());
        }

        let total_before = |entry: u64| entry + permits_at.iter().filter(|offset| **offset < entry).count() as u64;
        let header =
            [(0xF1, 1), (START + entries - 1, 6), (START, 6), (entries, 3), (0, 5), (total_before(entries), 5)];
        let mut log = bytes(&header);
        for entry in (0..entries).rev() {
            log.extend_from_slice(&(START + entry).to_le_bytes()[..3]);
            log.extend_from_slice(&total_before(entry).to_le_bytes()[..5]);
        }
        let (head, chunks) = log.split_at(26 + (entries as usize % 120) * 8);
        let notes = has_notes.then_some(&[0xD1, 0, 0, 0, 0, 0][..]);
        let elements: Vec<_> = [head].into_iter().chain(chunks.chunks(120 * 8)).chain(notes).collect();
        let key = budget_keys(&redis).remove(0);
        redis.run(&format!("DEL {key}"));
        redis.query::<()>(redis::cmd("RPUSH").arg(&key).arg(elements)).unwrap();
        clock.set(time(START + entries));
        Self { redis, clock, limiter, key, permits }
    }

    async fn spent(&self) -> u64 {
        self.limiter.peek("rule", "alice").await.unwrap().spent
    }

    /// What is spent once the charge at `offset` has left.
    async fn spent_without(&self, offset: u64) -> u64 {
        self.clock.set(time(START + offset + PERIOD));
        self.spent().await
    }

    /// Each moves at most one element, of about a kilobyte.
    fn list_commands(&self) -> u64 {
        ["llen", "lindex", "lset", "lpush", "ltrim"].into_iter().map(|command| self.redis.calls(command)).sum()
    }

    fn elements(&self) -> Vec<Vec<u8>> {
        self.redis.get(&format!("LRANGE {} 0 -1", self.key))
    }
}

#[tokio::test]
async fn cost_about_the_same_wherever_their_entry_lies_and_are_exact() {
    const ENTRIES: u64 = 999_990;
    let offsets = [0, 1, 500_000, 500_001, 900_007, ENTRIES - 200, ENTRIES - 1];
    let log = LongLog::new(ENTRIES, &offsets, true).await;
    let mut spent = ENTRIES + offsets.len() as u64;
    assert_eq!(log.spent().await, spent);

    let mut early = None;
    for (permit, offset) in log.permits.iter().zip(offsets).rev() {
        let (before, commands, writes) = (log.elements(), log.list_commands(), log.redis.calls("lset"));
        permit.settle(0);
        eventually("the refund is written", async || log.redis.calls("lset") > writes).await;
        let commands = log.list_commands() - commands;
        spent -= 2;
        assert_eq!(log.spent().await, spent, "at {offset}");
        assert!(commands <= 3 * *early.get_or_insert(commands), "{commands} commands at {offset}, against {early:?}");
        let after = log.elements();
        let changed = after.iter().rev().zip(before.iter().rev()).filter(|(after, before)| after != before);
        assert!(changed.map(|(after, _)| after.len()).sum::<usize>() < 3000, "at {offset}");
    }

    for offset in [0, 1, 2, 119, 120, 499_999, 500_000, 500_001, 500_002, 900_006, 900_007, ENTRIES - 2] {
        let refunded = offsets.iter().filter(|refunded| **refunded > offset).count() as u64;
        assert_eq!(log.spent_without(offset).await, ENTRIES - 1 - offset - refunded, "after {offset}");
    }
}

#[tokio::test]
async fn are_exact_in_a_list_that_format_1_wrote() {
    let log = LongLog::new(1000, &[300, 400], false).await;
    log.permits.iter().for_each(|permit| permit.settle(0));
    assert_eq!(log.spent().await, 998);
    for (offset, spent) in [(0, 997), (119, 878), (299, 698), (300, 698), (400, 599)] {
        assert_eq!(log.spent_without(offset).await, spent, "after {offset}");
    }
}

#[tokio::test]
async fn count_in_a_very_long_list_of_format_1_once_a_chunk_has_expired() {
    let log = LongLog::new(30_000, &[3000, 4000], false).await;
    log.permits[0].settle(0);
    assert_eq!((log.spent().await, log.spent_without(119).await), (30_002, 29_882));
    log.permits[1].settle(0);
    assert_eq!(log.spent().await, 29_880);
}

/// Format 1's script cuts a list down to its chunks whenever it writes.
#[tokio::test]
async fn without_their_notes_they_are_lost_and_no_charge_is() {
    let log = LongLog::new(1000, &[300], true).await;
    log.permits[0].settle(0);
    assert_eq!(log.spent().await, 999);
    log.redis.run(&format!("LTRIM {} 0 -2", log.key));
    assert_eq!((log.spent().await, log.spent_without(358).await, log.spent_without(359).await), (1001, 643, 640));
}
