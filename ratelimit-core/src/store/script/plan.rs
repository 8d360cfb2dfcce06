//! How an operation is written for the script: a plan that many checks share, and each check's own details.

use super::keys::{KeyNumbers, Side};
use crate::clock::millis;
use crate::rule::{Algorithm, Anchor, Period};
use crate::store::check::{Check, Op, Terms};

/// The most that the script stores of an amount. It is above any `calls`, so a cost that is cut to it never fits.
const MOST: u64 = (1 << 40) - 1;

/// Where a check stands among the charges of its job, which are all or nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum InStack {
    Alone = 0,
    BeforeOthers = 1,
    Last = 2,
}

/// `lua/src/main.lua` reads the first part of this, and `plans.lua` the rest.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Plan {
    cost: u64,
    /// The change in what may still be refunded, and therefore cannot cause a ban.
    pending: i64,
    in_stack: InStack,
    side: Option<Side>,
    terms: Terms,
    operation: &'static str,
}

impl Plan {
    /// For `times` of this check in a row.
    pub(super) fn new(check: &Check, in_stack: InStack, times: u8) -> Self {
        let operation = match check.op {
            Op::Charge { .. } if times > 1 => "charge_many",
            Op::Charge { .. } => "charge",
            Op::Judge { .. } => "judge",
            Op::Peek { .. } => "peek",
            Op::Settle { .. } => "settle",
            Op::WriteBack { .. } => "write_back",
            Op::Reserve { .. } => "reserve",
            Op::Report { .. } => "report",
            Op::Reset => "reset",
            Op::Places { .. } => "places",
            Op::Probe => "probe",
        };
        let pending = match check.op {
            _ if check.terms.ban == 0 => 0,
            Op::Charge { cost, is_refundable: true } => cost.min(MOST).cast_signed(),
            Op::Settle { confirmed, .. } => -confirmed.min(MOST).cast_signed(),
            _ => 0,
        };
        Self {
            cost: check.op.cost().min(MOST),
            pending,
            in_stack,
            side: Side::of(check),
            terms: check.terms,
            operation,
        }
    }

    pub(super) fn write(&self, bytes: &mut Vec<u8>) {
        let Terms { algorithm, period, calls, burst, cold_debt, .. } = self.terms;
        // A bucket as large as `calls` never binds.
        let is_plain_log = algorithm == Algorithm::Hybrid && burst == calls && cold_debt == 0;
        let period = match period {
            Period::Every(length) => millis(length),
            Period::Month => 0,
        };
        write_text(bytes, if is_plain_log { Algorithm::SlidingLog } else { algorithm }.code().as_bytes());
        bytes.push((self.side == Some(Side::Holds)).into());
        write_numbers(bytes, [period, calls, burst, self.cost]);
    }

    /// Whether there is more to it than a lone charge under a simple rule.
    pub(super) fn has_rest(&self) -> bool {
        let Terms { anchor, shadow, ban, cold_debt, .. } = self.terms;
        let is_lone_charge = (self.operation, self.in_stack) == ("charge", InStack::Alone) && self.cost > 0;
        !is_lone_charge || (anchor, shadow, ban, cold_debt) != (None, false, 0, 0)
    }

    pub(super) fn write_rest(&self, bytes: &mut Vec<u8>) {
        let Terms { anchor, shadow, ban, is_waiting, cold_debt, .. } = self.terms;
        let (anchor_time, zone) = match anchor {
            Some(Anchor::At { millis, offset }) => (millis, i64::from(offset) * 60_000),
            Some(Anchor::First) | None => (0, 0),
        };
        write_text(bytes, self.operation.as_bytes());
        bytes.extend([self.in_stack as u8, shadow.into(), is_waiting.into(), (anchor == Some(Anchor::First)).into()]);
        write_signed(bytes, [anchor_time, zone]);
        write_numbers(bytes, [cold_debt, ban]);
        write_signed(bytes, [self.pending]);
    }
}

/// Writes what the operation reads for itself, in the order that its function in `lua/src/` states.
pub(super) fn write_details(bytes: &mut Vec<u8>, op: Op, keys: KeyNumbers, times: u8) {
    match op {
        Op::Charge { .. } if times > 1 => write_numbers(bytes, [times.into()]),
        Op::Charge { .. } | Op::Judge { .. } | Op::Peek { .. } | Op::Probe => {}
        Op::Settle { receipt, refund, extra, .. } => {
            let refund = receipt.refundable(refund);
            let is_all = refund == receipt.charged;
            write_numbers(bytes, [refund, is_all.into(), extra.min(MOST), receipt.time, receipt.stamp]);
            write_signed(bytes, [receipt.mark]);
        }
        Op::WriteBack { units, spent_at } => write_numbers(bytes, [units.min(MOST), spent_at]),
        Op::Reserve { hold, units, life, patience, .. } => write_numbers(bytes, [hold.0, units, life, patience]),
        Op::Report { hold, used, used_at } => write_numbers(bytes, [hold.0, used.min(MOST), used_at]),
        Op::Reset => write_numbers(bytes, [keys.holds_to_reset.into()]),
        Op::Places { held, asked, heard } => {
            write_numbers(bytes, [held, asked]);
            write_signed(bytes, [heard.mark]);
        }
    }
}

/// Lua's numbers are doubles.
pub(super) fn write_numbers<const N: usize>(bytes: &mut Vec<u8>, numbers: [u64; N]) {
    bytes.extend(numbers.map(|number| (number as f64).to_le_bytes()).as_flattened());
}

fn write_signed<const N: usize>(bytes: &mut Vec<u8>, numbers: [i64; N]) {
    bytes.extend(numbers.map(|number| (number as f64).to_le_bytes()).as_flattened());
}

/// A zero byte ends it.
pub(super) fn write_text(bytes: &mut Vec<u8>, text: &[u8]) {
    bytes.extend(text);
    bytes.push(0);
}
