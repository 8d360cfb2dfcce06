//! Units that are spent before the store has a receipt for them.

use parking_lot::Mutex;

use crate::store::check::Receipt;

/// Follows some units to the store, so that a refund finds them wherever they are.
#[derive(Debug)]
pub(crate) struct Tab(Mutex<State>);

#[derive(Debug, Clone, Copy)]
enum State {
    /// The store has not been told, so a refund only lowers the number.
    Open {
        units: u64,
    },
    /// On their way. A refund waits for the answer.
    Sent {
        units: u64,
        refunded: u64,
    },
    Charged(Receipt),
    /// They were dropped, or nobody knows what became of them. There is nothing to refund.
    Closed,
}

impl Tab {
    pub(crate) fn open(units: u64) -> Self {
        Self(Mutex::new(State::Open { units }))
    }

    /// Takes `amount` off the tab. If the store has the charge, gives the receipt to refund it with.
    pub(crate) fn refund(&self, amount: u64) -> Option<Receipt> {
        match &mut *self.0.lock() {
            State::Open { units } => *units = units.saturating_sub(amount),
            State::Sent { refunded, .. } => *refunded += amount,
            State::Charged(receipt) => return Some(*receipt),
            State::Closed => {}
        }
        None
    }

    /// Marks the units as on their way, and tells how many there are.
    pub(crate) fn send(&self) -> u64 {
        let mut state = self.0.lock();
        let State::Open { units } = *state else { return 0 };
        *state = State::Sent { units, refunded: 0 };
        units
    }

    /// The store took the units. Tells how many of them were refunded meanwhile.
    pub(crate) fn charged(&self, receipt: Receipt) -> u64 {
        match std::mem::replace(&mut *self.0.lock(), State::Charged(receipt)) {
            State::Sent { units, refunded } => refunded.min(units),
            _ => 0,
        }
    }

    pub(crate) fn close(&self) {
        *self.0.lock() = State::Closed;
    }
}
