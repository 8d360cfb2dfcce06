//! Corrects a charge after it was made: refunds, overdrafts, confirmations and the release of places.

use std::sync::Arc;

use super::Shared;
use super::charge::Charge;
use crate::engine::tab::{Correction, Tab};
use crate::engine::task::{Ruling, Task};
use crate::rule::{MAX_AMOUNT, OnError};
use crate::store::check::Outcome;

/// What has become of a charge that was spent.
#[derive(Default)]
pub(super) struct Settlement {
    /// What is left of the first charge.
    kept: u64,
    /// What `settle` spent on top of it.
    overdraft: Option<Box<Overdraft>>,
    /// Whether the real cost has been told. The first word is final.
    is_settled: bool,
    /// Whether the store still counts the charge as one that may be refunded.
    is_unconfirmed: bool,
}

struct Overdraft {
    extra: u64,
    tab: Arc<Tab>,
    /// Follows it to the local store, should that have to stand in.
    local_tab: Option<Arc<Tab>>,
}

impl Charge {
    /// The request is admitted, so this charge was made, unless its rule is in shadow and would have refused.
    pub(super) fn mark_spent(&mut self, is_one_of_several_steps: bool) {
        let is_admitted = self.ruling.outcome().is_some_and(|outcome| outcome.receipt().is_some());
        let is_let_through = self.ruling.outcome().is_none() && !self.rule.counts_places();
        self.is_spent = is_admitted || is_let_through || self.ruling.tab().is_some();
        if self.is_spent {
            let is_unconfirmed = self.needs_confirming(is_one_of_several_steps);
            *self.settlement.get_mut() = Settlement { kept: self.cost, is_unconfirmed, ..Settlement::default() };
        }
    }

    /// What the request has spent from this budget so far.
    pub(super) fn spent(&self) -> u64 {
        let settlement = self.settlement.lock();
        settlement.kept + settlement.overdraft.as_ref().map_or(0, |overdraft| overdraft.extra)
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
            settlement.overdraft = Some(Box::new(self.overdraw(shared, extra)));
        }
    }

    fn overdraw(&self, shared: &Shared, extra: u64) -> Overdraft {
        if self.terms.can_reserve()
            && let Some(tab) = shared.budgets.take_extra(self.budget(), extra, shared.clock.ticks())
        {
            return Overdraft { extra, tab, local_tab: None };
        }
        let local_tab = (self.rule.info.on_error.value == OnError::Local).then(|| Tab::open(extra));
        let (key, tab) = (self.key.clone(), Tab::open(extra));
        shared.budgets.overdrawn(&key);
        shared.engine.tell(Task::Overdraw {
            key,
            terms: self.terms,
            tab: Arc::clone(&tab),
            local_tab: local_tab.clone(),
        });
        Overdraft { extra, tab, local_tab }
    }

    /// Gives back all that the request has spent here, settled or not.
    pub(super) fn cancel(&self, shared: &Shared) {
        let mut settlement = self.settlement.lock();
        settlement.is_settled = true;
        self.lower_to(shared, &mut settlement, 0);
        let Some(overdraft) = settlement.overdraft.take() else { return };
        let refund = |tab: &Tab| tab.correct(Correction::refund(overdraft.extra)).map(|op| self.check(op));
        if let Some(check) = refund(&overdraft.tab) {
            shared.engine.tell(Task::Correct(check));
        }
        let local_refund = overdraft.local_tab.as_deref().and_then(refund);
        let units = if local_refund.is_some() { 0 } else { overdraft.extra };
        if let Some(check) = local_refund {
            shared.engine.tell(Task::CorrectLocally(check));
        }
        shared.budgets.refunded(&self.key, units);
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
