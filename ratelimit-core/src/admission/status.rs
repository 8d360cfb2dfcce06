//! What the limiter tells its user about a budget.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::charge::{Charge, Plan};
use super::settings::Resolved;
use crate::caller::key::Key;
use crate::clock::from_epoch;
use crate::error::Error;
use crate::rule::{Algorithm, MAX_AMOUNT, Period};
use crate::store::check::{Outcome, Verdict};

/// A caller's budget under one rule, as a decision left it.
#[derive(Debug, Clone)]
pub struct Status {
    rule: Arc<Resolved>,
    calls: u64,
    limit: u64,
    remaining: u64,
    cost: u64,
    /// These three are on the store's clock.
    now: u64,
    reset: u64,
    more_at: u64,
}

impl Status {
    /// The budget once `spent` is taken from what `outcome` found.
    fn new(charge: &Charge, outcome: &Outcome, spent: u64) -> Self {
        let terms = &charge.terms;
        let (calls, limit, remaining) = match charge.plan {
            Plan::Limited => {
                (terms.calls, terms.calls.max(terms.burst), outcome.room.max(0).unsigned_abs().saturating_sub(spent))
            }
            Plan::Unlimited => (u64::MAX, u64::MAX, u64::MAX),
            Plan::NotIncluded => (0, 0, 0),
        };
        Self {
            rule: Arc::clone(&charge.rule),
            calls,
            limit,
            remaining,
            more_at: if outcome.receipt().is_some() { outcome.more_at } else { outcome.reset },
            cost: charge.cost,
            now: outcome.now,
            reset: outcome.reset,
        }
    }

    /// The budget as a charge that was made has left it.
    pub(super) fn after(charge: &Charge) -> Option<Self> {
        Some(Self::new(charge, charge.ruling.outcome()?, charge.spent()))
    }

    /// The rule's name, if the app gave it one. A generated name shows module paths, so it is withheld.
    pub fn name(&self) -> Option<&str> {
        self.rule.has_public_name.then_some(&self.rule.info.name)
    }

    /// The rule's algorithm.
    pub fn algorithm(&self) -> Algorithm {
        self.rule.info.algorithm.value
    }

    /// The caller's `calls`.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// The rule's period.
    pub fn period(&self) -> Period {
        self.rule.info.period.value
    }

    /// The most that can remain: `calls`, or a `TokenBucket`'s `burst` where that is larger.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Whether the caller's plan has no limit. The limit and what remains are then `u64::MAX`.
    pub fn is_unlimited(&self) -> bool {
        self.calls == u64::MAX
    }

    /// The units that can be spent now.
    pub fn remaining(&self) -> u64 {
        self.remaining
    }

    /// When the budget is whole again or, after a refusal, when a retry succeeds.
    pub fn reset(&self) -> SystemTime {
        from_epoch(self.reset)
    }

    /// The time from the decision to [`reset`](Self::reset).
    pub fn reset_after(&self) -> Duration {
        Duration::from_millis(self.reset.saturating_sub(self.now))
    }

    /// The time from the decision until more can be spent than now or, after a refusal, until a retry succeeds.
    pub fn more_after(&self) -> Duration {
        Duration::from_millis(self.more_at.saturating_sub(self.now))
    }

    /// Of several budgets, the one that binds: it has the fewest such requests left.
    pub(super) fn binding(budgets: impl Iterator<Item = Self>) -> Option<Self> {
        let order = |status: &Self| (status.remaining / status.cost.max(1), std::cmp::Reverse(status.reset));
        budgets.reduce(|first, second| if order(&second) < order(&first) { second } else { first })
    }
}

/// Why a request was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The budget does not have enough left.
    Exceeded,
    /// The caller exceeded a rule with a `ban`.
    Banned,
    /// An operator has blocked the caller.
    Blocked,
    /// The cost is above the whole budget, so no wait helps.
    TooCostly,
    /// The caller's plan does not include the route: its `calls` is 0.
    NotIncluded,
    /// The store did not answer, and `on_error` is closed, or this server's share of the budget is spent.
    Unavailable,
}

/// The answer "no". Of a stack, it describes the rule with the longest wait.
#[derive(Debug, Clone)]
pub struct Refusal {
    reason: Reason,
    status: Option<Status>,
    is_guest: bool,
    /// The budget that the request is going to wait for before it asks again. No app ever sees such a refusal.
    pub(super) waits_for: Option<Key>,
}

impl Refusal {
    /// The refusal in `outcome`, if it is one.
    pub(crate) fn of(charge: &Charge, outcome: &Outcome) -> Option<Self> {
        let reason = match outcome.verdict {
            Verdict::Admitted(_) => return None,
            Verdict::Exceeded | Verdict::Reserved => Reason::Exceeded,
            Verdict::Banned => Reason::Banned,
            Verdict::TooCostly => Reason::TooCostly,
        };
        let spent = if reason == Reason::Banned { u64::MAX } else { 0 };
        Some(Self {
            reason,
            status: Some(Status::new(charge, outcome, spent)),
            is_guest: charge.is_guest,
            waits_for: None,
        })
    }

    pub(crate) fn unavailable(is_guest: bool) -> Self {
        Self { reason: Reason::Unavailable, status: None, is_guest, waits_for: None }
    }

    /// `now` is the time since the epoch.
    pub(super) fn not_included(charge: &Charge, now: u64) -> Self {
        Self { reason: Reason::NotIncluded, ..Self::behind_others(charge, now, 0) }
    }

    /// For a caller whose block ends at `until`. Both times are since the epoch.
    pub(super) fn blocked(charge: &Charge, now: u64, until: u64) -> Self {
        let mut refusal = Self { reason: Reason::Blocked, ..Self::behind_others(charge, now, until - now) };
        if let Some(status) = refusal.status.as_mut().filter(|status| status.is_unlimited()) {
            let calls = charge.rule.info.calls.value;
            (status.calls, status.limit, status.remaining) = (calls, calls, 0);
        }
        refusal
    }

    /// For a request that others wait ahead of, for at least `wait` milliseconds.
    pub(super) fn behind_others(charge: &Charge, now: u64, wait: u64) -> Self {
        let reset = now + wait.min(MAX_AMOUNT);
        let outcome = Outcome { verdict: Verdict::Exceeded, room: 0, reset, more_at: reset, reserved: 0, now };
        let status = Some(Status::new(charge, &outcome, 0));
        Self { reason: Reason::Exceeded, status, is_guest: charge.is_guest, waits_for: None }
    }

    pub(super) fn for_now(self, charge: &Charge) -> Self {
        Self { waits_for: Some(charge.key.clone()), ..self }
    }

    /// Why the request was refused.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// The wait after which the same request succeeds, or `None` if it never can.
    ///
    /// Where nobody can know, for `Concurrency` and an unavailable store, it is at most a second.
    pub fn retry_after(&self) -> Option<Duration> {
        let wait = self.status.as_ref().map_or(Duration::from_secs(1), Status::reset_after);
        (!matches!(self.reason, Reason::TooCostly | Reason::NotIncluded)).then_some(wait)
    }

    /// The budget that refused, unless the store was unavailable.
    pub fn status(&self) -> Option<&Status> {
        self.status.as_ref()
    }

    /// Whether the rule counted the caller by address or with everyone, not as a user or a key.
    pub fn is_guest(&self) -> bool {
        self.is_guest
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.reason {
            Reason::Exceeded => "rate limit exceeded",
            Reason::Banned => "banned for exceeding a rate limit",
            Reason::Blocked => "blocked by an operator",
            Reason::TooCostly => "the cost is above the whole rate limit",
            Reason::NotIncluded => "the plan does not include this",
            Reason::Unavailable => "the rate limit store is unavailable",
        })?;
        self.retry_after().map_or(Ok(()), |wait| write!(f, "; retry in {wait:?}"))
    }
}

/// Where the limit that [`peek`](crate::RateLimiter::peek) measured against came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Numbers {
    /// An operator's override.
    Override,
    /// The tier or the quota that came with the caller.
    Given,
    /// What the caller's tier and `quota_with` gave at their last request that is known of.
    LastHeldTo,
    /// The rule.
    Rule,
    /// The rule has tiers or `quota_with`, and what they give this caller is not known. The rule's numbers stand in.
    Unknown,
}

/// What [`peek`](crate::RateLimiter::peek) found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Usage {
    /// The caller, as logs spell it.
    pub caller: String,
    /// Where the limit in `status` came from.
    pub numbers: Numbers,
    /// The budget as it stands.
    pub status: Status,
    /// What is missing from a full budget. It passes the limit in an overdraft.
    pub spent: u64,
    /// What a request at the rule's `cost` would be told, if it would be refused.
    pub refusal: Option<Refusal>,
}

impl Usage {
    /// `standing` is what a cost of zero heard, and `next` what the rule's own cost did.
    pub(crate) fn new(charge: &Charge, numbers: Numbers, standing: &Outcome, next: &Outcome) -> Self {
        Self {
            caller: charge.key.caller(),
            numbers,
            status: Status::new(charge, standing, 0),
            // Hybrid's room is the lesser of its two, so it is measured against the lesser size.
            spent: charge.terms.burst.saturating_add_signed(-standing.room),
            refusal: match charge.plan {
                Plan::Limited => Refusal::of(charge, next),
                Plan::Unlimited => None,
                Plan::NotIncluded => Some(Refusal::not_included(charge, next.now)),
            },
        }
    }
}

/// Why [`check`](crate::RateLimiter::check) gave no permit.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum CheckError {
    /// The caller may not go on.
    #[error("{0}")]
    Refused(Refusal),
    /// The call itself was wrong, such as a name that no rule has.
    #[error(transparent)]
    Failed(#[from] Error),
}

impl CheckError {
    /// The refusal, unless the call itself was wrong.
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            Self::Failed(_) => None,
        }
    }
}
