//! Proof that a request was admitted, and what its holder can do about the charges.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Shared;
use super::charge::Charge;
use super::response::{Header, HeaderStyle};
use super::status::Status;
use crate::rule::RuleId;
use crate::telemetry::log_mistake;

/// The charges that were admitted together. When it is dropped they stand, and its places are free.
pub(crate) struct Decision {
    pub(super) shared: Arc<Shared>,
    pub(super) charges: Vec<Charge>,
    /// The rules whose cost it states, also those that took no charge here. They are what `settle` corrects.
    pub(super) costed: SmallVec<[RuleId; 2]>,
    /// Until then, dropping it gives back what it has spent: the request was refused, or has gone away.
    pub(super) is_admitted: bool,
}

impl Decision {
    pub(super) fn new(shared: &Arc<Shared>, charges: Vec<Charge>) -> Self {
        let costed = charges.iter().filter(|charge| charge.is_cost_stated && !charge.rule.counts_places());
        let costed = costed.map(|charge| charge.rule.id).collect();
        Self { shared: Arc::clone(shared), costed, charges, is_admitted: false }
    }

    pub(super) fn cancel_where(&self, is_chosen: impl Fn(&Charge) -> bool) {
        let chosen = self.charges.iter().filter(|charge| charge.is_spent && is_chosen(charge));
        chosen.for_each(|charge| charge.cancel(&self.shared));
    }

    /// Undoes the decision.
    pub(super) fn give_back(&self) {
        self.cancel_where(|_| true);
    }

    /// Refunds the charges whose rules do not count this status.
    pub(super) fn conclude(&self, status: u16) {
        self.cancel_where(|charge| charge.rule.info.count.as_ref().is_some_and(|count| !count.value.contains(status)));
    }

    pub(super) fn release_places(&self) {
        self.cancel_where(|charge| charge.rule.counts_places());
    }

    pub(super) fn holds_places(&self) -> bool {
        self.charges.iter().any(|charge| charge.is_spent && charge.rule.counts_places())
    }
}

impl Drop for Decision {
    fn drop(&mut self) {
        if !self.is_admitted {
            self.give_back();
        }
        self.release_places();
        self.charges.iter().filter(|charge| charge.terms.ban > 0).for_each(|charge| charge.confirm(&self.shared));
    }
}

/// Proof that a request was admitted: by `check`, or by every attribute and middleware on its way.
///
/// It can be moved into a stream or a task. When its last clone is dropped the charges stand, and the
/// `Concurrency` places that `check` took are free.
#[derive(Clone, Default)]
pub struct Permit {
    /// The outermost comes first.
    pub(super) decisions: SmallVec<[Arc<Decision>; 1]>,
}

impl Permit {
    pub(crate) fn of(decision: Decision) -> Self {
        Self { decisions: [Arc::new(decision)].into() }
    }

    /// Each charge that was made, and its limiter. The innermost decision's come first.
    fn spent(&self) -> impl Iterator<Item = (&Arc<Shared>, &Charge)> {
        let of_decisions = self.decisions.iter().rev().map(|decision| (&decision.shared, &decision.charges));
        of_decisions
            .flat_map(|(shared, charges)| charges.iter().map(move |charge| (shared, charge)))
            .filter(|(_, charge)| charge.is_spent)
    }

    /// The budget of the rule that binds. `None` if no rule was enforced.
    pub fn status(&self) -> Option<Status> {
        let enforced = self.spent().filter(|(_, charge)| !charge.terms.shadow);
        Status::binding(enforced.filter_map(|(_, charge)| Status::after(charge)))
    }

    /// The budget under the rule of this name, if it was charged.
    pub fn status_of(&self, rule: &str) -> Option<Status> {
        self.spent().find(|(_, charge)| charge.rule.info.name == rule).and_then(|(_, charge)| Status::after(charge))
    }

    /// What remains under the rule that binds.
    pub fn remaining(&self) -> Option<u64> {
        self.status().map(|status| status.remaining())
    }

    /// The headers that describe the budget that binds, as the options choose them: each a name and a value.
    ///
    /// The attribute and the middleware send them themselves. After `check`, add them to your own response.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, String)> + use<> {
        let mut headers = Vec::new();
        if let (Some(status), Some(decision)) = (self.status(), self.decisions.last()) {
            let style = HeaderStyle::of(&decision.shared.settings.load().options);
            style.describe(&status, |header, value| headers.push((Header::NAMES[header as usize], value.to_owned())));
        }
        headers.into_iter()
    }

    /// Replaces the estimated cost with the real one. Less is refunded, and more may overdraw the budget.
    ///
    /// It applies to the rules that have a cost in the innermost decision that states one, or to all if none does,
    /// and never to `Concurrency`. It returns at once, so it can be called from `Drop`. Only the first call counts.
    pub fn settle(&self, actual: u64) {
        let innermost = self.decisions.iter().rfind(|decision| !decision.costed.is_empty());
        for (shared, charge) in self.spent() {
            let is_costed = |by: &Arc<Decision>| Arc::ptr_eq(&by.shared, shared) && by.costed.contains(&charge.rule.id);
            if innermost.is_none_or(is_costed) {
                charge.settle(shared, actual);
            }
        }
    }

    /// Like [`settle`](Self::settle), for the rule of this name alone. A name that no rule has is logged as a mistake.
    pub fn settle_rule(&self, rule: &str, actual: u64) {
        let named = self.spent().filter(|(_, charge)| charge.rule.info.name == rule);
        if named.map(|(shared, charge)| charge.settle(shared, actual)).count() > 0 {
            return;
        }
        let settings = self.decisions.iter().map(|decision| decision.shared.settings.load());
        let look_ups: Vec<_> = settings.filter(|now| now.options.enabled).map(|now| now.catalog.id(rule)).collect();
        if let Some(Err(error)) = look_ups.last().filter(|_| look_ups.iter().all(Result::is_err)) {
            log_mistake(&format_args!("`settle_rule` settled nothing: {error}"));
        }
    }

    /// Applies each rule's `count`: unless `status` is one that counts, refunds the charge and whatever was settled.
    pub fn conclude(&self, status: u16) {
        self.decisions.iter().for_each(|decision| decision.conclude(status));
    }

    /// Frees the `Concurrency` places now.
    pub fn release(&self) {
        self.decisions.iter().for_each(|decision| decision.release_places());
    }
}

impl std::fmt::Debug for Permit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Permit").field("status", &self.status()).finish_non_exhaustive()
    }
}
