//! A unit of work for the engine: checks that succeed or fail together, and who wants to know.

use smallvec::SmallVec;
use tokio::sync::oneshot;

use crate::caller::key::Key;
use crate::store::script::{MAX_BATCH, Outcome, Plan, Source};

#[derive(Debug, Clone)]
pub(crate) struct Check {
    pub(crate) key: Key,
    pub(crate) plan: Plan,
    pub(crate) answer: Answer,
}

pub(crate) type Checks = SmallVec<[Check; 1]>;

impl Check {
    pub(crate) fn new(key: Key, plan: Plan) -> Self {
        Self { key, plan, answer: Answer::Unsent }
    }

    pub(crate) fn outcome(&self) -> Option<&Outcome> {
        match &self.answer {
            Answer::Given(outcome) => Some(outcome),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Answer {
    /// It has not run.
    Unsent,
    /// It may have run, so it must not be sent again.
    Lost,
    /// It has not run, because the job's keys are on different shards.
    Scattered,
    Given(Outcome),
}

/// Which store a job is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    Primary,
    PrimaryThenFallback,
    Fallback,
}

impl From<Source> for Route {
    fn from(source: Source) -> Self {
        match source {
            Source::Primary => Self::Primary,
            Source::Fallback => Self::Fallback,
        }
    }
}

/// Who gets a job's answers.
pub(crate) enum Recipient {
    Nobody,
    Task(oneshot::Sender<Answers>),
    /// Runs on the engine's thread.
    Callback(Box<dyn FnOnce(Answers) + Send>),
}

pub(crate) type Answers = SmallVec<[Answer; 1]>;

pub(crate) struct Job {
    pub(crate) checks: Checks,
    pub(crate) route: Route,
    pub(crate) recipient: Recipient,
}

impl Job {
    pub(crate) fn single(check: Check, route: Route, recipient: Recipient) -> Self {
        Self { checks: SmallVec::from_buf([check]), route, recipient }
    }

    /// How much of a batch it takes: the number of its keys.
    fn weight(&self) -> usize {
        self.checks.iter().map(|check| 1 + usize::from(check.plan.ban > 0)).sum()
    }

    /// The cluster slot of all its keys, if they share one.
    pub(crate) fn slot(&self) -> Option<usize> {
        let mut slots = self.checks.iter().map(|check| check.key.slot());
        slots.next().filter(|first| slots.all(|slot| slot == *first))
    }

    pub(crate) fn with_answer(mut self, answer: Answer) -> Self {
        self.checks.iter_mut().for_each(|check| check.answer = answer);
        self
    }

    /// How many of `jobs`, from the front, make one batch.
    pub(crate) fn batch_length<'a>(jobs: impl Iterator<Item = &'a Self>) -> usize {
        let mut weight = 0;
        jobs.take_while(|job| {
            weight += job.weight();
            weight <= MAX_BATCH
        })
        .count()
    }

    /// Hands the answers over.
    pub(crate) fn finish(self) {
        let answers = self.checks.iter().map(|check| check.answer).collect();
        match self.recipient {
            Recipient::Nobody => {}
            Recipient::Task(sender) => drop(sender.send(answers)),
            Recipient::Callback(callback) => callback(answers),
        }
    }
}
