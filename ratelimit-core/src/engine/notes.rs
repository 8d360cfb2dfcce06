//! What the engine needs of the table of budgets, which lies above it.

use std::sync::Arc;

use super::holds::{Hold, Wanted};
use crate::caller::key::Key;
use crate::clock::Clock;
use crate::rule::RuleId;
use crate::store::check::{Check, Outcome, Terms};
use crate::store::fleet::figures::Refused;

/// A caller leaves the list of those refused, and their count starts anew, this long after their last refusal.
pub(crate) const LATELY: u64 = 10 * 60_000;

/// The process's notes on each budget. Times are its ticks.
pub(crate) trait Notes: Send + Sync {
    /// The store has answered a check. `is_spent` tells whether it took what the check asked for.
    /// The outcome's room is lowered by what this server has used and not yet reported.
    fn heard(&self, check: &Check, outcome: &mut Outcome, is_spent: bool, now: u64);

    /// The store has granted a hold, with this answer.
    fn reserved(&self, key: &Key, hold: Arc<Hold>, outcome: &Outcome, now: u64);

    /// The hold to follow one that is about to end, if its caller is still busy.
    fn next_hold(&self, key: &Key, terms: &Terms, now: u64) -> Option<Wanted>;

    /// This server's part of a budget, while the store is away.
    fn share(&self, key: &Key, terms: &Terms, outage: Outage, now: u64) -> Terms;

    /// An operator has reset the budget, so nothing that was noted of it holds.
    fn forget(&self, key: &Key);

    /// Up to `count` of the callers that were refused most, lately.
    fn most_refused(&self, count: usize, clock: &Clock, name: &dyn Fn(RuleId) -> String) -> Vec<Refused>;
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Outage {
    /// The tick at which this server first had to decide alone.
    pub(crate) since: u64,
    /// How many servers are deciding alone.
    pub(crate) servers: u64,
}
