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
    /// A refund or a confirmation, for the local store that stands in for it.
    CorrectLocally(Check),
    /// Spends what is on the tab, whether it fits or not. If the store is away, any `local_tab` is spent locally.
    Overdraw { key: Key, terms: Terms, tab: Arc<Tab>, local_tab: Option<Arc<Tab>> },
    /// Gives back places under `Concurrency`.
    Release { key: Key, places: u64 },
    /// An operator has reset this budget, so every server must forget what it knows of it.
    WasReset(Key),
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
#[derive(Debug, Clone)]
pub(crate) enum Ruling {
    Store(Outcome),
    /// It was taken from a hold, whose use is on this tab.
    InHand(Outcome, Arc<Tab>),
    /// The store did not answer.
    Alone(Alone),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Alone {
    /// What this server said by itself. Without it, `on_error` admits or refuses the request.
    pub(crate) outcome: Option<Outcome>,
    /// Whether that was against a share smaller than the rule.
    pub(crate) is_share: bool,
    /// Follows the charge to the store, if it is to be written back or may yet run there.
    pub(crate) tab: Option<Arc<Tab>>,
}

impl Ruling {
    pub(crate) const NONE: Self = Self::Alone(Alone { outcome: None, is_share: false, tab: None });

    pub(crate) fn outcome(&self) -> Option<&Outcome> {
        match self {
            Self::Store(outcome) | Self::InHand(outcome, _) => Some(outcome),
            Self::Alone(alone) => alone.outcome.as_ref(),
        }
    }

    pub(crate) fn tab(&self) -> Option<&Arc<Tab>> {
        match self {
            Self::Store(_) => None,
            Self::InHand(_, tab) => Some(tab),
            Self::Alone(alone) => alone.tab.as_ref(),
        }
    }

    /// Whether the store had no say.
    pub(crate) fn is_degraded(&self) -> bool {
        matches!(self, Self::Alone(_))
    }
}

/// Whether checks that were ruled so refuse their request. One in shadow never does.
pub(crate) fn is_refused<'a>(checks: &[Check], outcomes: impl IntoIterator<Item = &'a Outcome>) -> bool {
    checks.iter().zip(outcomes).any(|(check, outcome)| !check.terms.shadow && outcome.receipt().is_none())
}
