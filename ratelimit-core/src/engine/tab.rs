//! Units that are spent before the store has a receipt for them.
//!
//! They may be use from a hold, an overdraft, use in an outage, or a charge that timed out and may yet run.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::store::check::{Op, Receipt};

/// Follows some units to the store, so that a refund finds them wherever they are.
#[derive(Debug)]
pub(crate) struct Tab(Mutex<State>);

#[derive(Debug)]
enum State {
    /// The store has not been told, so a refund only lowers the number.
    Open { units: u64 },
    /// On their way. Corrections wait for the answer.
    Sent { units: u64, waiting: Correction },
    /// `is_refundable` if the store waits to hear that the charge stands, before it may cause a ban.
    Charged { receipt: Receipt, is_refundable: bool },
    /// Added to another tab, which goes to the store in this one's place.
    Merged(Arc<Tab>),
    /// They were dropped, or nobody knows what became of them. There is nothing to refund.
    Closed,
}

/// What a request says about its charge afterwards.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Correction {
    pub(crate) refund: u64,
    /// The cost of a refundable charge, with the first word on it.
    pub(crate) confirmed: u64,
}

impl Correction {
    pub(crate) fn refund(refund: u64) -> Self {
        Self { refund, confirmed: 0 }
    }

    /// The operation that makes it, unless there is nothing to do.
    pub(crate) fn op(self, receipt: Receipt) -> Option<Op> {
        let Self { refund, confirmed } = self;
        (refund > 0 || confirmed > 0).then_some(Op::Settle { receipt, refund, extra: 0, confirmed })
    }

    fn for_charge(self, receipt: Receipt, is_refundable: bool) -> Option<Op> {
        if is_refundable { self } else { Self::refund(self.refund) }.op(receipt)
    }
}

impl Tab {
    pub(crate) fn open(units: u64) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State::Open { units })))
    }

    /// The units that have yet to be charged.
    pub(crate) fn units(&self) -> u64 {
        match *self.0.lock() {
            State::Open { units } => units,
            State::Sent { units, waiting } => units.saturating_sub(waiting.refund),
            _ => 0,
        }
    }

    /// Adds `amount`, if the tab is open and then holds at most `most`.
    pub(crate) fn add(&self, amount: u64, most: u64) -> bool {
        match &mut *self.0.lock() {
            State::Open { units } if amount <= most.saturating_sub(*units) => *units += amount,
            _ => return false,
        }
        true
    }

    /// Applies a correction. If the store has the charge already, gives the operation to send it.
    pub(crate) fn correct(&self, correction: Correction) -> Option<Op> {
        match &mut *self.0.lock() {
            State::Open { units } => *units = units.saturating_sub(correction.refund),
            State::Sent { waiting, .. } => {
                waiting.refund += correction.refund;
                waiting.confirmed += correction.confirmed;
            }
            State::Charged { receipt, is_refundable } => return correction.for_charge(*receipt, *is_refundable),
            State::Merged(other) => return other.correct(correction),
            State::Closed => {}
        }
        None
    }

    /// Marks the units as on their way, and tells how many there are.
    pub(crate) fn send(&self) -> u64 {
        let mut state = self.0.lock();
        let State::Open { units } = *state else { return 0 };
        *state = State::Sent { units, waiting: Correction::default() };
        units
    }

    /// The store did not take the units, so they are still owed.
    pub(super) fn reopen(&self) {
        let mut state = self.0.lock();
        if let State::Sent { units, waiting } = *state {
            *state = State::Open { units: units.saturating_sub(waiting.refund) };
        }
    }

    /// The store took the units. Gives the operation for what was corrected meanwhile.
    pub(super) fn charged(&self, receipt: Receipt, is_refundable: bool) -> Option<Op> {
        match std::mem::replace(&mut *self.0.lock(), State::Charged { receipt, is_refundable }) {
            State::Sent { waiting, .. } => waiting.for_charge(receipt, is_refundable),
            _ => None,
        }
    }

    /// Moves an open tab's units to `other`, if that is open too.
    pub(super) fn merge_into(&self, other: &Arc<Self>) -> bool {
        let mut state = self.0.lock();
        let is_merged = matches!(*state, State::Open { units } if other.add(units, u64::MAX));
        if is_merged {
            *state = State::Merged(Arc::clone(other));
        }
        is_merged
    }

    pub(super) fn close(&self) {
        *self.0.lock() = State::Closed;
    }
}
