//! What the app's threads ask of the engine, and what they hear back.

use std::sync::Arc;

use smallvec::SmallVec;
use tokio::sync::oneshot;

use super::tab::Tab;
use crate::caller::key::Key;
use crate::rule::OnError;
use crate::store::check::{Check, Checks, Outcome, Terms};

pub(crate) enum Task {
    /// Checks that someone waits for.
    Ask(Question, oneshot::Sender<Reply>),
    /// A refund or a confirmation, for the store.
    Correct(Check),
    /// A refund or a reset, for the local store that stands in for it.
    CorrectLocally(Check),
    /// Spends what is on the tab, whether it fits or not.
    Overdraw { key: Key, terms: Terms, tab: Arc<Tab>, on_error: OnError },
    /// Gives back places under `Concurrency`.
    Release { key: Key, places: u64 },
}

/// Checks that succeed or fail together.
pub(crate) struct Question {
    pub(crate) checks: Checks,
    /// What to do if the store does not answer.
    pub(crate) on_error: OnError,
    /// The request has already waited out its `timeout`, so `on_error` decides at once.
    pub(crate) is_late: bool,
}

pub(crate) enum Reply {
    /// One ruling for each check.
    Ruled(Rulings),
    /// Nothing has run, because the keys are on different shards.
    Scattered,
}

pub(crate) type Rulings = SmallVec<[Ruling; 1]>;

/// Who decided a check, and what they said.
#[derive(Debug, Clone, Default)]
pub(crate) enum Ruling {
    /// Nobody did, so `on_error` admits or refuses the request.
    #[default]
    Nobody,
    Store(Outcome),
    /// This server, while the store was away.
    Local(Outcome),
}

impl Ruling {
    pub(crate) fn outcome(&self) -> Option<&Outcome> {
        match self {
            Self::Nobody => None,
            Self::Store(outcome) | Self::Local(outcome) => Some(outcome),
        }
    }

    /// Whether the store had no say.
    pub(crate) fn is_degraded(&self) -> bool {
        !matches!(self, Self::Store(_))
    }
}

/// Whether checks that were ruled so refuse their request. One in shadow never does.
pub(crate) fn is_refused<'a>(checks: &[Check], outcomes: impl IntoIterator<Item = &'a Outcome>) -> bool {
    checks.iter().zip(outcomes).any(|(check, outcome)| !check.terms.shadow && outcome.receipt().is_none())
}
