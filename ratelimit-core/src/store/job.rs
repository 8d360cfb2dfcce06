//! Checks that run together, and how they come back.

use std::cell::{Cell, RefCell};

use tokio::sync::Notify;

use super::check::{Checks, Outcomes};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct JobId(pub(crate) u64);

/// Checks that run in one go. If any charge among them is refused, none is made.
pub(crate) struct Job {
    pub(crate) id: JobId,
    pub(crate) checks: Checks,
    /// Set by the engine at the job's deadline. A store that has not sent it yet then answers `NotRun`.
    pub(crate) is_overdue: Cell<bool>,
    /// Set by a store that is well, and only waits for the job's keys to reach their new node.
    pub(crate) is_moving: Cell<bool>,
}

impl Job {
    pub(crate) fn new(id: JobId, checks: Checks) -> Self {
        Self { id, checks, is_overdue: Cell::new(false), is_moving: Cell::new(false) }
    }

    /// The cluster slot of all its keys, if they share one.
    pub(crate) fn slot(&self) -> Option<usize> {
        let mut slots = self.checks.iter().map(|check| check.key.slot());
        slots.next().filter(|first| slots.all(|slot| slot == *first))
    }
}

/// What became of a job.
#[derive(Debug, Clone)]
pub(crate) enum Answer {
    /// One outcome for each check.
    Ran(Outcomes),
    /// It has surely changed nothing.
    NotRun,
    /// Nobody can know, so it must never be sent again.
    MayHaveRun,
    /// It has not run, because its keys are on different shards.
    Scattered,
}

impl Answer {
    pub(crate) fn outcomes(self) -> Option<Outcomes> {
        match self {
            Self::Ran(outcomes) => Some(outcomes),
            _ => None,
        }
    }
}

/// Where a store leaves its answers for the engine.
#[derive(Default)]
pub(crate) struct Answers {
    given: RefCell<Vec<(JobId, Answer)>>,
    bell: Notify,
}

impl Answers {
    pub(crate) fn give(&self, job: &Job, answer: Answer) {
        let mut given = self.given.borrow_mut();
        if given.is_empty() {
            self.bell.notify_one();
        }
        given.push((job.id, answer));
    }

    /// Ends when there may be something to take.
    pub(crate) async fn arrived(&self) {
        self.bell.notified().await;
    }

    pub(crate) fn take(&self) -> Vec<(JobId, Answer)> {
        self.given.take()
    }
}
