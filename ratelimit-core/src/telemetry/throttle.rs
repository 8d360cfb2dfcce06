//! Keeps a flood of requests from becoming a flood of log lines.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use crate::clock::millis;

/// Lets one event through each second, and counts the rest.
#[derive(Debug, Default)]
pub(crate) struct Throttle {
    next: AtomicU64,
    dropped: AtomicU64,
}

impl Throttle {
    /// A throttle that lets its first event through.
    pub(crate) const fn new() -> Self {
        Self { next: AtomicU64::new(0), dropped: AtomicU64::new(0) }
    }

    /// If this event is to be logged, how many were dropped since the last one.
    pub(crate) fn pass(&self) -> Option<u64> {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        let (now, next) = (millis(START.elapsed()), self.next.load(Relaxed));
        if now >= next && self.next.compare_exchange(next, now + 1000, Relaxed, Relaxed).is_ok() {
            return Some(self.dropped.swap(0, Relaxed));
        }
        self.dropped.fetch_add(1, Relaxed);
        None
    }
}
