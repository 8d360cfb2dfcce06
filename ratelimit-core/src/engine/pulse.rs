//! What requests and the heartbeat tell each other: that there is traffic, and how old the last news is.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};

use crate::clock::millis;

/// How long news of blocks and overrides is good for. It is real time, also in a test.
const FRESH_FOR: Duration = Duration::from_secs(1);
const NEVER: u64 = u64::MAX;

pub(super) struct Pulse {
    started: Instant,
    /// In milliseconds from `started`. It is `NEVER` while the store is away, since nothing newer can be had.
    stale_at: AtomicU64,
    has_traffic: AtomicBool,
    is_awaited: AtomicBool,
    /// Wakes the heartbeat's task, to see whether one is due.
    pub(super) bell: Notify,
    beat_ended: watch::Sender<()>,
}

/// A heartbeat that is under way, and that brings the blocks and overrides up to date.
pub(crate) struct Refresh(watch::Receiver<()>);

impl Refresh {
    /// Ends when the heartbeat does, or has taken longer than `timeout`.
    pub(crate) async fn ended(mut self) {
        let _ = self.0.changed().await;
    }
}

impl Pulse {
    pub(super) fn new() -> Self {
        let (has_traffic, is_awaited, bell, beat_ended) = Default::default();
        Self { started: Instant::now(), stale_at: NEVER.into(), has_traffic, is_awaited, bell, beat_ended }
    }

    pub(super) fn note_traffic(&self) {
        if !self.has_traffic() && !self.has_traffic.swap(true, Relaxed) {
            self.bell.notify_one();
        }
    }

    pub(super) fn has_traffic(&self) -> bool {
        self.has_traffic.load(Relaxed)
    }

    pub(super) fn take_traffic(&self) -> bool {
        self.has_traffic.swap(false, Relaxed)
    }

    pub(super) fn is_stale(&self) -> bool {
        let stale_at = self.stale_at.load(SeqCst);
        stale_at != NEVER && millis(self.started.elapsed()) >= stale_at
    }

    pub(super) fn can_refresh(&self) -> bool {
        self.stale_at.load(SeqCst) != NEVER
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.is_awaited.load(SeqCst)
    }

    /// Asks for a heartbeat, unless one that has just ended leaves no need.
    pub(super) fn refresh(&self, is_needed: impl Fn() -> bool) -> Option<Refresh> {
        let refresh = Refresh(self.beat_ended.subscribe());
        if !is_needed() {
            return None;
        }
        self.is_awaited.store(true, SeqCst);
        self.bell.notify_one();
        Some(refresh)
    }

    /// Lets those who wait go on. `heard_at` is when the store was asked, if it has answered and may have more to tell.
    pub(super) fn end_beat(&self, heard_at: Option<Instant>) {
        self.stale_at.store(heard_at.map_or(NEVER, |time| millis(time + FRESH_FOR - self.started)), SeqCst);
        self.is_awaited.store(false, SeqCst);
        self.beat_ended.send_replace(());
    }
}
