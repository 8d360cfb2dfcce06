//! The script's wire format. No other module knows it; `lua/src/prelude.lua` is the other side.

mod call;

pub(crate) use self::call::{Call, Layout, Reply};
use crate::rule::period::millis;
use crate::{Algorithm, Period};

/// Slots and plans are numbered in one byte. This many checks take Redis under a millisecond.
pub(crate) const MAX_BATCH: usize = 250;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Charge,
    /// Judges part of a stack that is already refused: it can start a ban, but spends nothing.
    Doomed,
    Peek,
    /// Gives back `refund`, then spends `cost` whether it fits or not.
    Settle,
    Reset,
    /// Reads or sets the warm-up marker.
    Mark,
    /// Writes, and tries every command of the script.
    Probe,
    /// Many equal charges of one key.
    Fill,
}

impl Op {
    fn name(self) -> &'static str {
        match self {
            Self::Charge => "charge",
            Self::Doomed => "doomed",
            Self::Peek => "peek",
            Self::Settle => "settle",
            Self::Reset => "reset",
            Self::Mark => "mark",
            Self::Probe => "probe",
            Self::Fill => "fill",
        }
    }
}

/// What the script needs in order to find a charge again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Receipt {
    /// When the script ran.
    time: u64,
    pub(crate) stamp: u64,
    mark: i64,
}

/// Everything about a check but its key. The checks of a batch mostly share a few of these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Plan {
    pub(crate) op: Op,
    pub(crate) algorithm: Algorithm,
    pub(crate) period: Period,
    pub(crate) shadow: bool,
    pub(crate) calls: u64,
    /// The most that one request can spend: the bucket's size, or else `calls`.
    pub(crate) burst: u64,
    pub(crate) cost: u64,
    /// In milliseconds. Above zero, the check also has a ban key.
    pub(crate) ban: u64,
    /// The change in what may still be refunded, and therefore cannot cause a ban.
    pub(crate) pending: i64,
    /// What a bucket with no state lacks when the warm-up begins.
    pub(crate) cold_debt: u64,
    pub(crate) refund: u64,
    pub(crate) receipt: Receipt,
}

impl Plan {
    pub(crate) const BLANK: Self = Self {
        op: Op::Peek,
        algorithm: Algorithm::FixedWindow,
        period: Period::Month,
        shadow: false,
        calls: 0,
        burst: 0,
        cost: 0,
        ban: 0,
        pending: 0,
        cold_debt: 0,
        refund: 0,
        receipt: Receipt { time: 0, stamp: 0, mark: 0 },
    };

    /// What checks can share: all but the refund and the receipt.
    fn encode(&self, is_stacked: bool, times: u8, bytes: &mut Vec<u8>) {
        let period = match self.period {
            Period::Every(length) => millis(length),
            Period::Month => 0,
        };
        for word in [self.op.name(), self.algorithm.code()] {
            bytes.extend(word.as_bytes());
            bytes.push(0);
        }
        bytes.extend([is_stacked.into(), self.shadow.into(), times]);
        push_doubles(bytes, [period, self.calls, self.burst, self.cost, self.cold_debt, self.ban].map(|n| n as f64));
        push_doubles(bytes, [self.pending as f64]);
    }

    fn encode_receipt(&self, bytes: &mut Vec<u8>) {
        let Receipt { time, stamp, mark } = self.receipt;
        push_doubles(bytes, [self.refund as f64, time as f64, stamp as f64, mark as f64]);
    }
}

fn push_doubles<const N: usize>(bytes: &mut Vec<u8>, numbers: [f64; N]) {
    bytes.extend(numbers.map(f64::to_le_bytes).as_flattened());
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Admitted(Receipt),
    Exceeded,
    Banned,
    TooCostly,
}

/// Which store answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// The one in the options.
    Primary,
    /// The local one, standing in for Redis.
    Fallback,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Outcome {
    pub(crate) verdict: Verdict,
    /// What was left before the charge. Below zero in an overdraft.
    pub(crate) room: i64,
    /// When the budget is whole again, or when a refusal's wait ends. On the store's clock, as `now` is.
    pub(crate) reset: u64,
    pub(crate) now: u64,
    pub(crate) source: Source,
}

/// What a store tells the script about itself.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    /// `None` leaves the time to Redis.
    pub(crate) now: Option<u64>,
    /// Added to every expiry, in milliseconds.
    pub(crate) grace: u64,
    /// When the warm-up began, once that is known.
    pub(crate) cold_since: Option<u64>,
    pub(crate) in_cluster: bool,
    /// Whether the store has time to set expiries that should be right already.
    pub(crate) is_light: bool,
}
