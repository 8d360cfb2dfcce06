//! Corrects a charge after it was made: refunds, overdrafts, confirmations and the release of places.

use std::sync::Arc;

use super::Shared;
use super::charge::Charge;
use crate::engine::tab::Tab;
use crate::engine::task::{Ruling, Task};
use crate::rule::MAX_AMOUNT;
use crate::store::check::{Op, Receipt};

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
        self.is_spent = self.ruling.outcome().is_some_and(|outcome| outcome.receipt().is_some());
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
            let (tab, on_error) = (Arc::new(Tab::open(extra)), self.rule.info.on_error.value);
            settlement.overdraft = Some((extra, Arc::clone(&tab)));
            shared.budgets.forget_wait(&self.key);
            shared.engine.tell(Task::Overdraw { key: self.key.clone(), terms: self.terms, tab, on_error });
        }
    }

    /// Gives back all that the request has spent here, settled or not.
    pub(super) fn cancel(&self, shared: &Shared) {
        let mut settlement = self.settlement.lock();
        settlement.is_settled = true;
        self.lower_to(shared, &mut settlement, 0);
        if let Some((extra, tab)) = settlement.overdraft.take()
            && let Some(receipt) = tab.refund(extra)
        {
            shared.engine.tell(Task::Correct(self.check(refund(receipt, extra, 0))));
        }
    }

    /// No more can be refunded, so the charge stands, and may lead to a ban.
    pub(super) fn confirm(&self, shared: &Shared) {
        self.lower_to(shared, &mut self.settlement.lock(), self.cost);
    }

    /// Refunds what is kept above `amount`, to whoever took the charge.
    fn lower_to(&self, shared: &Shared, settlement: &mut Settlement, amount: u64) {
        let returned = settlement.kept.saturating_sub(amount);
        let confirmed = if std::mem::take(&mut settlement.is_unconfirmed) { self.cost } else { 0 };
        settlement.kept -= returned;
        if returned == 0 && confirmed == 0 {
            return;
        }
        if returned > 0 {
            shared.budgets.refunded(&self.key);
        }
        if self.rule.counts_places() {
            return shared.engine.tell(Task::Release { key: self.key.clone(), places: returned });
        }
        let Some(receipt) = self.ruling.outcome().and_then(|outcome| outcome.receipt()) else { return };
        let check = self.check(refund(receipt, returned, confirmed));
        shared.engine.tell(match self.ruling {
            Ruling::Local(_) => Task::CorrectLocally(check),
            _ => Task::Correct(check),
        });
    }
}

fn refund(receipt: Receipt, refund: u64, confirmed: u64) -> Op {
    Op::Settle { receipt, refund, extra: 0, confirmed }
}
