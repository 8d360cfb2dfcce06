//! Counts one rule's decisions by the minute, for the last hour.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::clock::Clock;

pub(crate) const MINUTE: u64 = 60_000;
pub(crate) const MINUTES_KEPT: u64 = 60;
/// Threads count apart from each other, as far as this goes.
const STRIPES: usize = 8;

/// The decisions that admitted, refused and would have refused; and how many of all those the store had no say in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Counts(pub(crate) [u64; 4]);

impl Counts {
    pub(crate) fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub(crate) fn has_refusals(self) -> bool {
        let Self([_, refused, shadow, _]) = self;
        refused + shadow > 0
    }

    fn add(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count += more);
    }
}

/// One cache line.
#[derive(Default)]
#[repr(align(64))]
struct Stripe([AtomicU64; 4]);

#[derive(Default)]
struct Minute {
    all: Counts,
    unreported: Counts,
}

pub(crate) struct Tally {
    pub(crate) rule: String,
    clock: Clock,
    /// The minute that the stripes are counting, from the epoch.
    current: AtomicU64,
    stripes: [Stripe; STRIPES],
    minutes: Mutex<BTreeMap<u64, Minute>>,
}

impl Tally {
    pub(crate) fn new(rule: &str, clock: Clock) -> Self {
        let (current, stripes, minutes) = Default::default();
        Self { rule: rule.to_owned(), clock, current, stripes, minutes }
    }

    /// `outcome` is a place in [`Counts`]. Only a minute's first decision takes a lock.
    pub(super) fn count(&self, outcome: usize, is_degraded: bool) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static STRIPE: usize = THREADS.fetch_add(1, Relaxed) % STRIPES);

        if self.clock.now() / MINUTE != self.current.load(Relaxed) {
            self.gather(&mut self.minutes.lock());
        }
        let Stripe(counts @ [.., degraded]) = &self.stripes[STRIPE.with(|stripe| *stripe)];
        counts[outcome].fetch_add(1, Relaxed);
        if is_degraded {
            degraded.fetch_add(1, Relaxed);
        }
    }

    /// Empties the stripes into their minute, and has them count the present one.
    fn gather(&self, minutes: &mut BTreeMap<u64, Minute>) {
        let mut counts = Counts::default();
        self.stripes.iter().for_each(|stripe| counts.add(Counts(stripe.0.each_ref().map(|n| n.swap(0, Relaxed)))));
        let now = self.clock.now() / MINUTE;
        let counted = self.current.swap(now, Relaxed);
        if !counts.is_empty() {
            let minute = minutes.entry(counted).or_default();
            minute.all.add(counts);
            minute.unreported.add(counts);
        }
        minutes.retain(|minute, _| minute.abs_diff(now) < MINUTES_KEPT);
    }

    /// What has been counted in each minute since the last call.
    pub(crate) fn take_unreported(&self) -> Vec<(u64, Counts)> {
        let minutes = &mut *self.minutes.lock();
        self.gather(minutes);
        let taken = minutes.iter_mut().map(|(start, minute)| (*start, std::mem::take(&mut minute.unreported)));
        taken.filter(|(_, counts)| !counts.is_empty()).collect()
    }

    pub(crate) fn last_hour(&self) -> Vec<(u64, Counts)> {
        let minutes = &mut *self.minutes.lock();
        self.gather(minutes);
        minutes.iter().map(|(start, minute)| (*start, minute.all)).collect()
    }
}
