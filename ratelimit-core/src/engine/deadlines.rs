//! When questions run out of time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::store::job::JobId;

/// The engine takes a turn every few milliseconds while a deadline runs. A longer gap than this means that the
/// process was paused, which is not Redis's fault, so the rest of the gap does not count.
const LONGEST_STEP: Duration = Duration::from_millis(15);

pub(super) struct Deadlines {
    timeout: Duration,
    /// The time for which the engine has been running.
    awake: Duration,
    last_turn: Instant,
    /// Each job's deadline, on the `awake` clock. The earliest is in front.
    queue: VecDeque<(Duration, JobId)>,
}

impl Deadlines {
    pub(super) fn new(timeout: Duration) -> Self {
        Self { timeout, awake: Duration::ZERO, last_turn: Instant::now(), queue: VecDeque::new() }
    }

    pub(super) fn timeout(&self) -> Duration {
        self.timeout
    }

    pub(super) fn begin_turn(&mut self) {
        let now = Instant::now();
        self.awake += (now - self.last_turn).min(LONGEST_STEP);
        self.last_turn = now;
    }

    pub(super) fn add(&mut self, job: JobId) {
        self.queue.push_back((self.awake + self.timeout, job));
    }

    /// The next job that is still waiting and has run out of time.
    pub(super) fn pop_overdue(&mut self, is_waiting: impl Fn(JobId) -> bool) -> Option<JobId> {
        while let Some(&(deadline, job)) = self.queue.front() {
            let is_waiting = is_waiting(job);
            if is_waiting && deadline > self.awake {
                break;
            }
            self.queue.pop_front();
            if is_waiting {
                return Some(job);
            }
        }
        None
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }
}
