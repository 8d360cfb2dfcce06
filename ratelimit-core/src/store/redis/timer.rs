//! Time limits that do not run while the process is paused, since a pause is not Redis's fault.

use std::cell::Cell;
use std::pin::pin;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use super::fault::Fault;

/// Whoever times something reads the timer at least this often.
pub(super) const TICK: Duration = Duration::from_millis(10);
/// A longer gap between two readings is taken for a pause, and the rest of it does not count.
const LONGEST_STEP: Duration = Duration::from_millis(20);

pub(super) struct Timer {
    awake: Cell<Duration>,
    last_read: Cell<Instant>,
}

impl Timer {
    pub(super) fn new() -> Self {
        Self { awake: Cell::default(), last_read: Cell::new(Instant::now()) }
    }

    pub(super) fn now(&self) -> Duration {
        let now = Instant::now();
        let step = now - self.last_read.replace(now);
        self.awake.set(self.awake.get() + step.min(LONGEST_STEP));
        self.awake.get()
    }

    /// Gives `work` a time limit.
    pub(super) async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Result<T, Fault> {
        let (end, mut work) = (self.now() + limit, pin!(work));
        while self.now() < end {
            if let Ok(result) = timeout(TICK, &mut work).await {
                return Ok(result);
            }
        }
        Err(Fault::timeout(limit))
    }
}

/// Ends once `condition` holds. It polls, so it is for short waits that are on no request's path.
pub(super) async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        sleep(Duration::from_millis(1)).await;
    }
}
