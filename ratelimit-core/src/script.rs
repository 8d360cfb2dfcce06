//! The script's wire format. No other Rust file knows it; `lua/src/prelude.lua` is the other side.

use std::borrow::Cow;

use hashlink::DefaultHashBuilder;

use crate::job::{Answer, Check, Job};
use crate::period::millis;
use crate::{Algorithm, Period};

/// Slots and plans are numbered in one byte. This many checks take Redis about half a millisecond.
pub(crate) const MAX_BATCH: usize = 250;

const NUMBERS_PER_CHECK: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Charge = 1,
    /// Judges part of a stack that is already refused: it can start a ban, but spends nothing.
    Doomed,
    Peek,
    /// Gives back `refund`, then spends `cost` whether it fits or not.
    Settle,
    Reset,
    /// Reads or sets the warm-up marker.
    Mark,
    /// Writes, and tries every command of the script.
    Probe,
}

/// What the script needs in order to find a charge again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Receipt {
    /// When the script ran.
    time: u64,
    pub(crate) stamp: u64,
    mark: u64,
}

/// Everything about a check but its key. The checks of a batch mostly share a few of these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Plan {
    pub(crate) op: Op,
    pub(crate) algorithm: Algorithm,
    pub(crate) period: Period,
    pub(crate) shadow: bool,
    pub(crate) calls: u64,
    /// The most that one request can spend: the bucket's size, or else `calls`.
    pub(crate) burst: u64,
    pub(crate) cost: u64,
    /// In milliseconds. Above zero, the check also has a ban key.
    pub(crate) ban: u64,
    /// The change in what may still be refunded, and therefore cannot cause a ban.
    pub(crate) pending: i64,
    /// What a bucket with no state lacks when the warm-up begins.
    pub(crate) cold_debt: u64,
    pub(crate) refund: u64,
    pub(crate) receipt: Receipt,
}

impl Plan {
    pub(crate) const BLANK: Self = Self {
        op: Op::Peek,
        algorithm: Algorithm::FixedWindow,
        period: Period::Month,
        shadow: false,
        calls: 0,
        burst: 0,
        cost: 0,
        ban: 0,
        pending: 0,
        cold_debt: 0,
        refund: 0,
        receipt: Receipt { time: 0, stamp: 0, mark: 0 },
    };

    fn encode(&self, has_next: bool, bytes: &mut Vec<u8>) {
        let period = match self.period {
            Period::Every(length) => millis(length),
            Period::Month => 0,
        };
        bytes.push(self.op as u8);
        bytes.extend(self.algorithm.code().as_bytes());
        bytes.extend([u8::from(has_next), u8::from(self.shadow)]);
        push_doubles(bytes, [period, self.calls, self.burst, self.cost, self.ban].map(|n| n as f64));
        push_doubles(bytes, [self.pending as f64]);
        let Receipt { time, stamp, mark } = self.receipt;
        push_doubles(bytes, [self.cold_debt, self.refund, time, stamp, mark].map(|n| n as f64));
    }
}

fn push_doubles<const N: usize>(bytes: &mut Vec<u8>, numbers: [f64; N]) {
    bytes.extend(numbers.map(f64::to_le_bytes).as_flattened());
}

/// Times are on the store's clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Admitted(Receipt),
    Exceeded { until: u64 },
    Banned { until: u64 },
    TooCostly,
}

/// Which store answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// The one in the options.
    Primary,
    /// The local one, standing in for Redis.
    Fallback,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Outcome {
    pub(crate) verdict: Verdict,
    /// What was left before the charge. Below zero in an overdraft.
    pub(crate) room: i64,
    pub(crate) reset: u64,
    pub(crate) now: u64,
    pub(crate) source: Source,
}

/// What a store tells the script about itself.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    /// `None` leaves the time to Redis.
    pub(crate) now: Option<u64>,
    /// Added to every expiry, in milliseconds.
    pub(crate) grace: u64,
    /// When the warm-up began, once that is known.
    pub(crate) cold_since: Option<u64>,
    pub(crate) in_cluster: bool,
}

/// One run of the script: its `KEYS` and its `ARGV`.
pub(crate) struct Call<'a> {
    pub(crate) keys: Vec<Cow<'a, str>>,
    pub(crate) args: [Vec<u8>; 2],
}

impl<'a> Call<'a> {
    /// The jobs' weights must add up to at most [`MAX_BATCH`].
    pub(crate) fn new(header: Header, jobs: impl ExactSizeIterator<Item = &'a Job>) -> Self {
        let mut head = Vec::with_capacity(128);
        let numbers = [header.now.unwrap_or(0), header.grace, header.cold_since.unwrap_or(0)];
        push_doubles(&mut head, numbers.map(|n| n as f64));
        head.push(header.in_cluster.into());

        let mut keys = Vec::with_capacity(jobs.len());
        let mut slots = std::collections::HashMap::with_capacity_and_hasher(jobs.len(), DefaultHashBuilder::default());
        let mut slot_of = |key: Cow<'a, str>| {
            *slots.entry(key).or_insert_with_key(|key| {
                keys.push(key.clone());
                keys.len() as u8
            })
        };
        let mut plans: Vec<(&Plan, bool)> = Vec::new();
        let mut checks = Vec::with_capacity(3 * jobs.len());
        for job in jobs {
            for (index, Check { key, plan, .. }) in job.checks.iter().enumerate() {
                let entry = (plan, index + 1 < job.checks.len());
                let known = plans.iter().rposition(|known| *known == entry).unwrap_or_else(|| {
                    plan.encode(entry.1, &mut head);
                    plans.push(entry);
                    plans.len() - 1
                });
                let ban_slot = if plan.ban > 0 { slot_of(key.ban().into()) } else { 0 };
                checks.extend([known as u8 + 1, slot_of(key.as_str().into()), ban_slot]);
            }
        }
        Self { keys, args: [head, checks] }
    }
}

/// The script's reply, read one check at a time.
pub(crate) struct Reply<'a> {
    now: u64,
    checks: std::slice::Iter<'a, [[u8; 8]; NUMBERS_PER_CHECK]>,
    source: Source,
}

impl<'a> Reply<'a> {
    /// `None` unless `bytes` answer exactly `count` checks.
    pub(crate) fn new(bytes: &'a [u8], count: usize, source: Source) -> Option<Self> {
        let (now, rest) = bytes.split_first_chunk()?;
        let checks = rest.as_chunks().0.as_chunks().0.iter();
        (rest.len() == count * NUMBERS_PER_CHECK * 8).then(|| Self {
            now: f64::from_le_bytes(*now) as u64,
            checks,
            source,
        })
    }

    /// Answers the next job.
    pub(crate) fn answer(&mut self, job: &mut Job) {
        for (check, numbers) in job.checks.iter_mut().zip(&mut self.checks) {
            let [ready, room, reset, stamp, mark] = numbers.map(|bytes| f64::from_le_bytes(bytes) as i64);
            let verdict = match ready {
                0 => Verdict::Admitted(Receipt { time: self.now, stamp: stamp as u64, mark: mark as u64 }),
                ..0 => Verdict::TooCostly,
                _ if mark < 0 => Verdict::Banned { until: ready as u64 },
                _ => Verdict::Exceeded { until: ready as u64 },
            };
            let Self { now, source, .. } = *self;
            check.answer = Answer::Given(Outcome { verdict, room, reset: reset as u64, now, source });
        }
    }

    /// Passes over the answers to a job that no longer waits for them.
    pub(crate) fn skip(&mut self, count: usize) {
        self.checks.by_ref().take(count).for_each(drop);
    }
}
