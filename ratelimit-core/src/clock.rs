//! Time, real or under a test's control.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant, SystemTime};

/// A clock that stands still until a test moves it. Clones share their time.
///
/// Given to the builder, it replaces the store's clock too, so it works on Redis as on `memory://`.
/// Only `timeout` and reconnection stay on real time.
#[derive(Debug, Clone)]
pub struct TestClock(Arc<AtomicU64>);

impl TestClock {
    /// Starts at the next whole minute, where windows of up to a minute open.
    pub fn new() -> Self {
        Self::at(from_epoch(to_epoch(SystemTime::now()).next_multiple_of(60_000)))
    }

    /// Starts at `time`.
    pub fn at(time: SystemTime) -> Self {
        Self(Arc::new(to_epoch(time).into()))
    }

    /// Moves the clock forwards.
    pub fn advance(&self, by: Duration) {
        self.0.fetch_add(millis(by), SeqCst);
    }

    /// Moves the clock to `time`, forwards or back.
    pub fn set(&self, time: SystemTime) {
        self.0.store(to_epoch(time), SeqCst);
    }

    /// The time that the clock shows.
    pub fn now(&self) -> SystemTime {
        from_epoch(self.0.load(SeqCst))
    }
}

impl Default for TestClock {
    fn default() -> Self {
        Self::new()
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Clock {
    System(Instant),
    Test(TestClock),
}

impl Clock {
    pub(crate) fn system() -> Self {
        Self::System(Instant::now())
    }

    /// Milliseconds from some fixed moment, for measuring waits in this process.
    pub(crate) fn ticks(&self) -> u64 {
        match self {
            Self::System(start) => millis(start.elapsed()),
            Self::Test(clock) => clock.0.load(SeqCst),
        }
    }

    pub(crate) async fn sleep_until(&self, tick: u64) {
        match self {
            Self::System(start) => tokio::time::sleep_until((*start + Duration::from_millis(tick)).into()).await,
            Self::Test(_) => {
                while self.ticks() < tick {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            }
        }
    }

    /// The time that overrides the store's, if any.
    pub(crate) fn test_time(&self) -> Option<u64> {
        // The script reads 0 as "ask Redis".
        matches!(self, Self::Test(_)).then(|| self.ticks().max(1))
    }

    /// Epoch milliseconds.
    pub(crate) fn now(&self) -> u64 {
        self.test_time().unwrap_or_else(|| to_epoch(SystemTime::now()))
    }
}

pub(crate) const fn millis(length: Duration) -> u64 {
    length.as_secs().saturating_mul(1000).saturating_add(length.subsec_millis() as u64)
}

pub(crate) fn to_epoch(time: SystemTime) -> u64 {
    millis(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}

pub(crate) fn from_epoch(millis: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis)
}
