//! What a store can be asked about one budget, and what it answers.

use smallvec::SmallVec;

use crate::caller::key::Key;
use crate::rule::{Algorithm, Anchor, Period};

/// One operation on one budget.
#[derive(Debug, Clone)]
pub(crate) struct Check {
    pub(crate) key: Key,
    pub(crate) terms: Terms,
    pub(crate) op: Op,
}

pub(crate) type Checks = SmallVec<[Check; 1]>;

/// The numbers that a rule holds one caller to. The checks of a batch mostly share a few of these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Terms {
    pub(crate) algorithm: Algorithm,
    pub(crate) period: Period,
    /// Where a `FixedWindow`'s windows start, if not at the epoch.
    pub(crate) anchor: Option<Anchor>,
    pub(crate) calls: u64,
    /// The most that one request can spend: the bucket's size, or else `calls`.
    pub(crate) burst: u64,
    /// A refusal under these terms does not refuse the rest of its job.
    pub(crate) shadow: bool,
    /// The length of a ban, in milliseconds. Above zero, the check also has a ban key.
    pub(crate) ban: u64,
    /// The request can wait for its budget, so a refusal starts no ban.
    pub(crate) is_waiting: bool,
    /// What a bucket with no state lacks when the warm-up begins.
    pub(crate) cold_debt: u64,
}

impl Terms {
    /// Whether servers may hold reservations on a budget under these terms, which every charge must then honour.
    pub(crate) fn can_reserve(&self) -> bool {
        /// Smaller limits stay exact to the millisecond, and in every header.
        const LEAST: u64 = 200;

        self.calls >= LEAST && self.burst >= LEAST && self.algorithm != Algorithm::Concurrency && self.ban == 0
    }

    /// For the limiter's own keys, which belong to no rule.
    pub(crate) const NONE: Self = Self {
        algorithm: Algorithm::FixedWindow,
        period: Period::Month,
        anchor: None,
        calls: 0,
        burst: 0,
        shadow: false,
        ban: 0,
        is_waiting: false,
        cold_debt: 0,
    };
}

/// Names a reservation in the store. It is below 2^52, and no two servers use the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct HoldId(pub(crate) u64);

/// Times are epoch milliseconds on the store's clock, and lengths of time are milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// Spends `cost` if it fits. A refundable charge cannot cause a ban until a `Settle` confirms it.
    Charge { cost: u64, is_refundable: bool },
    /// Judges part of a decision that is already refused: it can start a ban, but spends nothing.
    Judge { cost: u64 },
    /// Tells what a charge would hear, and changes nothing.
    Peek { cost: u64 },
    /// Gives back `refund` of the charge with this receipt, then spends `extra` whether it fits or not.
    /// `confirmed` is the cost of that charge if it was refundable, and this is the first word on it.
    Settle { receipt: Receipt, refund: u64, extra: u64, confirmed: u64 },
    /// Charges what a server admitted alone, whether it fits or not, as of `spent_at`. It is dropped if its window or
    /// period has passed, and cut so that an overdraft ends within one period. Its receipt can be refunded in parts.
    WriteBack { units: u64, spent_at: u64 },
    /// Charges `cost` and, if the whole job is admitted, asks for a hold of up to `units`. The hold may be used for
    /// `life`, and is charged in full unless it is reported within `patience` after that.
    Reserve { cost: u64, hold: HoldId, units: u64, life: u64, patience: u64 },
    /// Ends a hold: charges `used` as of `used_at`, and frees the rest. Its receipt can be refunded in parts.
    Report { hold: HoldId, used: u64, used_at: u64 },
    /// Makes the budget whole, drops its holds, and lifts its ban.
    Reset,
    /// States this server's whole count under `Concurrency`, and renews its lease. Besides what is `held`, the store
    /// counts what it has given since the charge that was last `heard` of, up to what is `asked` and unanswered.
    Places { held: u64, asked: u64, heard: Receipt },
    /// Writes, and tries every command of the script.
    Probe,
}

impl Op {
    /// Spends `extra`, whether it fits or not.
    pub(crate) fn overdraw(extra: u64) -> Self {
        Self::Settle { receipt: Receipt::default(), refund: 0, extra, confirmed: 0 }
    }

    /// What it spends if it is admitted, if it is a charge.
    pub(crate) fn charge(self) -> Option<u64> {
        matches!(self, Self::Charge { .. } | Self::Reserve { .. }).then(|| self.cost())
    }

    pub(crate) fn can_be_refused(self) -> bool {
        matches!(self, Self::Charge { .. } | Self::Judge { .. } | Self::Peek { .. } | Self::Reserve { .. })
    }

    /// What it asks to spend, if that fits.
    pub(crate) fn cost(self) -> u64 {
        match self {
            Self::Charge { cost, .. } | Self::Judge { cost } | Self::Peek { cost } | Self::Reserve { cost, .. } => cost,
            _ => 0,
        }
    }
}

impl Check {
    pub(crate) fn reset(key: Key, terms: Terms) -> Self {
        Self { key, terms, op: Op::Reset }
    }

    /// The `Concurrency` places that it would take.
    pub(crate) fn places(&self) -> u64 {
        match self.op {
            Op::Charge { cost, .. } if self.terms.algorithm == Algorithm::Concurrency => cost,
            _ => 0,
        }
    }
}

/// What the script needs in order to find a charge again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Receipt {
    /// When the script ran.
    pub(super) time: u64,
    /// These two mean what the algorithm's `spend` and `refund` make them mean.
    pub(super) stamp: u64,
    pub(super) mark: i64,
    pub(super) charged: u64,
    /// The part of a write-back or a report that the store did not charge.
    pub(super) waived: u64,
}

impl Receipt {
    /// How much of `refund` the store can give back. What it waived counts as given back already. That is taken off
    /// each of several refunds, which may give back too little, and never too much.
    pub(super) fn refundable(&self, refund: u64) -> u64 {
        refund.saturating_sub(self.waived).min(self.charged)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Admitted(Receipt),
    Exceeded,
    Banned,
    TooCostly,
    /// It would fit but for units that are reserved. `reset` is when the last of those lapses.
    Reserved,
}

/// The answer to one check.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Outcome {
    pub(crate) verdict: Verdict,
    /// What was left before the charge. Below zero in an overdraft.
    pub(crate) room: i64,
    /// When the budget is whole again, or when a refusal's wait ends. On the store's clock, as `now` is.
    pub(crate) reset: u64,
    /// After an admission, when more can be spent than is left now.
    pub(crate) more_at: u64,
    /// The units that were set aside for this server, if it asked for any.
    pub(crate) reserved: u64,
    pub(crate) now: u64,
}

pub(crate) type Outcomes = SmallVec<[Outcome; 1]>;

impl Outcome {
    pub(crate) fn receipt(&self) -> Option<Receipt> {
        match self.verdict {
            Verdict::Admitted(receipt) => Some(receipt),
            _ => None,
        }
    }
}
