//! Corrects a charge after it was made: refunds, overdrafts, confirmations and the release of places.

use std::sync::Arc;

use super::Shared;
use super::charge::Charge;
use crate::engine::tab::{Correction, Tab};
use crate::engine::task::{Ruling, Task};
use crate::rule::MAX_AMOUNT;
use crate::store::check::Outcome;

/// What has become of a charge that was spent.
#[derive(Default)]
pub(super) struct Settlement {
    /// What is left of the first charge.
    kept: u64,
    /// What `settle` spent on top of it.
    overdraft: Option<(u64, Arc<Tab>)>,
    /// Whether the real cost has been told. The first word is final.
    is_settled: bool,
    /// Whether the store still counts the charge as one that may be refunded.
    is_unconfirmed: bool,
}

impl Charge {
    /// The request is admitted, so this charge was made, unless its rule is in shadow and would have refused.
    pub(super) fn mark_spent(&mut self, is_one_of_several_steps: bool) {
        let is_admitted = self.ruling.outcome().is_some_and(|outcome| outcome.receipt().is_some());
        self.is_spent = is_admitted || self.ruling.tab().is_some();
        if self.is_spent {
            let is_unconfirmed = self.needs_confirming(is_one_of_several_steps);
            *self.settlement.get_mut() = Settlement { kept: self.cost, is_unconfirmed, ..Settlement::default() };
        }
    }

    /// What the request has spent from this budget so far.
    pub(super) fn spent(&self) -> u64 {
        let settlement = self.settlement.lock();
        settlement.kept + settlement.overdraft.as_ref().map_or(0, |(extra, _)| *extra)
    }

    pub(super) fn is_settled(&self) -> bool {
        self.settlement.lock().is_settled
    }

    /// Replaces the estimate with the real cost. Places are not settled, only released.
    pub(super) fn settle(&self, shared: &Shared, actual: u64) {
        let mut settlement = self.settlement.lock();
        if !self.is_spent || self.rule.counts_places() || std::mem::replace(&mut settlement.is_settled, true) {
            return;
        }
        self.lower_to(shared, &mut settlement, actual);
        if let extra @ 1.. = actual.min(MAX_AMOUNT).saturating_sub(self.cost) {
            let in_hand =
                self.terms.can_reserve().then(|| shared.budgets.take_extra(self.budget(), extra, shared.clock.ticks()));
            let tab = in_hand.flatten().unwrap_or_else(|| {
                let (tab, on_error) = (Tab::open(extra), self.rule.info.on_error.value);
                shared.budgets.forget_wait(&self.key);
                shared.engine.tell(Task::Overdraw {
                    key: self.key.clone(),
                    terms: self.terms,
                    tab: Arc::clone(&tab),
                    on_error,
                });
                tab
            });
            settlement.overdraft = Some((extra, tab));
        }
    }

    /// Gives back all that the request has spent here, settled or not.
    pub(super) fn cancel(&self, shared: &Shared) {
        let mut settlement = self.settlement.lock();
        settlement.is_settled = true;
        self.lower_to(shared, &mut settlement, 0);
        if let Some((extra, tab)) = settlement.overdraft.take() {
            if let Some(op) = tab.correct(Correction::refund(extra)) {
                shared.engine.tell(Task::Correct(self.check(op)));
            }
            shared.budgets.refunded(&self.key, extra);
        }
    }

    /// No more can be refunded, so the charge stands, and may lead to a ban.
    pub(super) fn confirm(&self, shared: &Shared) {
        self.lower_to(shared, &mut self.settlement.lock(), self.cost);
    }

    /// Refunds what is kept above `amount`.
    fn lower_to(&self, shared: &Shared, settlement: &mut Settlement, amount: u64) {
        let returned = settlement.kept.saturating_sub(amount);
        let confirmed = if std::mem::take(&mut settlement.is_unconfirmed) { self.cost } else { 0 };
        settlement.kept -= returned;
        if returned == 0 && confirmed == 0 {
            return;
        }
        self.correct(shared, Correction { refund: returned, confirmed });
        if returned > 0 {
            shared.budgets.refunded(&self.key, if self.ruling.is_degraded() { 0 } else { returned });
        }
    }

    /// Sends a correction to whoever took the charge.
    fn correct(&self, shared: &Shared, correction: Correction) {
        if self.rule.counts_places() {
            return shared.engine.tell(Task::Release { key: self.key.clone(), places: correction.refund });
        }
        let by_receipt = |outcome: &Outcome| Some(self.check(correction.op(outcome.receipt()?)?));
        let for_store = match &self.ruling {
            Ruling::Store(outcome) => by_receipt(outcome),
            Ruling::InHand(_, tab) => tab.correct(correction).map(|op| self.check(op)),
            Ruling::Alone(alone) => {
                if let Some(check) = alone.outcome.as_ref().and_then(by_receipt) {
                    shared.engine.tell(Task::CorrectLocally(check));
                }
                alone.tab.as_ref().and_then(|tab| tab.correct(correction)).map(|op| self.check(op))
            }
        };
        if let Some(check) = for_store {
            shared.engine.tell(Task::Correct(check));
        }
    }
}
