//! Charges the store for what was spent without it, and sends the corrections that it missed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backlog::{Debt, Item, Usage};
use super::dispatch::{Dispatcher, Purpose};
use super::tab::Tab;
use crate::caller::key::Key;
use crate::rule::{Algorithm, Anchor};
use crate::store::check::{Check, Op, Outcome, Terms};
use crate::store::job::Answer;

/// How many budgets are written back at a time, so that live traffic never queues behind many.
const BATCH: usize = 100;
/// The wait after a try that got nothing through.
const PAUSE: Duration = Duration::from_millis(50);

impl Dispatcher {
    /// The store has not got the tab's units. A quota's are kept for it, and a rate's are dropped.
    pub(super) fn owe(&mut self, key: &Key, terms: Terms, tab: Arc<Tab>, spent_at: u64) {
        tab.reopen();
        if !terms.period.is_quota() || terms.algorithm == Algorithm::Concurrency {
            return tab.close();
        }
        if !self.backlog.merge(key, &tab, spent_at) {
            let open_until = self.window_end(key, terms).unwrap_or(spent_at + terms.period.longest() / 64);
            // Use that comes to light after its window has ended must not take in that of the next.
            let is_recent = self.epoch_now() < spent_at + 1000;
            let usage = Usage { tab, spent_at, open_until: if is_recent { open_until } else { spent_at } };
            self.backlog.push(key, Item { terms, debt: Debt::Usage(usage) });
        }
    }

    /// The end of the running window, where that is the same in every store.
    fn window_end(&self, key: &Key, terms: Terms) -> Option<u64> {
        if terms.algorithm != Algorithm::FixedWindow || terms.anchor == Some(Anchor::First) {
            return None;
        }
        let peek = Check { key: key.clone(), terms: Terms { ban: 0, ..terms }, op: Op::Peek { cost: 0 } };
        Some(self.local.stand_in(&[&[peek]]).pop()?.outcomes()?.first()?.reset)
    }

    /// Sends the next few budgets' backlog, once the last few have been answered.
    pub(super) fn write_back_some(&mut self) {
        if self.backlog.is_empty() || self.write_backs > 0 || Instant::now() < self.next_write_back {
            return;
        }
        let Some(store) = self.store.clone() else { return };
        let keys = self.backlog.next(BATCH, |key| store.is_up(key));
        if keys.is_empty() {
            self.next_write_back = Instant::now() + PAUSE;
        }
        keys.iter().for_each(|key| self.write_back(key));
    }

    /// Sends one budget's backlog, if the store can take it.
    pub(super) fn write_back(&mut self, key: &Key) {
        if !self.backlog.has(key) || !self.store.as_ref().is_some_and(|store| store.is_up(key)) {
            return;
        }
        for Item { terms, debt } in self.backlog.take(key) {
            let (terms, op) = match &debt {
                Debt::Usage(usage) => {
                    (Terms { ban: 0, ..terms }, Op::WriteBack { units: usage.tab.send(), spent_at: usage.spent_at })
                }
                Debt::Correction(op) => (terms, *op),
                Debt::Hold(hold) => (terms, hold.report(self.rounding()).op),
            };
            self.write_backs += 1;
            self.send(Check { key: key.clone(), terms, op }, Purpose::WriteBack(debt));
        }
    }

    /// The store has answered something that no request waits for. Only what surely has not run is sent again.
    pub(super) fn reported(&mut self, check: &Check, debt: Debt, answer: Answer) {
        match (debt.tab(), answer) {
            (tab, Answer::NotRun) => {
                tab.into_iter().for_each(Tab::reopen);
                self.backlog.push(&check.key, Item { terms: check.terms, debt });
                self.next_write_back = Instant::now() + PAUSE;
            }
            (Some(tab), Answer::Ran(outcomes)) => self.tab_charged(check, tab, &outcomes[0]),
            (tab, _) => tab.into_iter().for_each(Tab::close),
        }
    }

    /// The store has taken a tab's units.
    pub(super) fn tab_charged(&mut self, check: &Check, tab: &Tab, outcome: &Outcome) {
        let Some(receipt) = outcome.receipt() else { return tab.close() };
        let is_refundable = matches!(check.op, Op::Charge { is_refundable: true, .. });
        if let Some(op) = tab.charged(receipt, is_refundable) {
            self.correct(Check { op, ..check.clone() });
        }
        // The store now counts what was admitted alone, and the next share is cut from what it says remains.
        let was_admitted_alone = matches!(check.op, Op::WriteBack { .. }) || check.op.charge().is_some();
        if was_admitted_alone && check.terms.period.is_quota() && !self.backlog.has(&check.key) {
            let terms = Terms { ban: 0, ..check.terms };
            self.local.stand_in(&[&[Check::reset(check.key.clone(), terms)]]);
        }
    }

    pub(super) fn correct(&mut self, check: Check) {
        let debt = Debt::Correction(check.op);
        self.send(check, Purpose::Report(debt));
    }
}
