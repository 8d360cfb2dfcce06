//! Reads the script's reply, which `lua/src/main.lua` describes.

use crate::rule::Algorithm;
use crate::store::check::{Check, Op, Outcome, Outcomes, Receipt, Verdict};

/// Where in the reply each job's answers will be.
pub(crate) struct Layout {
    /// For each job, where its checks start in `seats`.
    pub(super) first_seats: Vec<usize>,
    pub(super) seats: Vec<Seat>,
    /// For each of the script's steps.
    pub(super) shapes: Vec<Shape>,
}

/// The step that answers a check.
#[derive(Clone, Copy, Default)]
pub(super) struct Seat {
    pub(super) step: u8,
    /// How many equal charges come before this one in the step.
    pub(super) rank: u8,
}

/// What a step adds to the reply.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    Answer,
    AnswerAndAmount,
    /// For this many equal charges: an admission, how many it is for, and a refusal if that is not all.
    Many(u8),
}

impl Shape {
    pub(super) fn of(op: Op, times: u8) -> Self {
        match op {
            _ if times > 1 => Self::Many(times),
            Op::WriteBack { .. } | Op::Reserve { .. } | Op::Report { .. } => Self::AnswerAndAmount,
            _ => Self::Answer,
        }
    }
}

enum Step {
    One { outcome: Outcome, amount: u64 },
    Many { admission: Outcome, admitted: u64, refusal: Option<Outcome> },
}

/// The script's reply.
pub(crate) struct Reply<'a> {
    layout: &'a Layout,
    steps: Vec<Step>,
}

impl<'a> Reply<'a> {
    /// `None` unless `bytes` fit the layout.
    pub(crate) fn new(bytes: &[u8], layout: &'a Layout) -> Option<Self> {
        let (doubles, []) = bytes.as_chunks() else { return None };
        let (now, numbers) = doubles.split_first()?;
        let mut reader = Reader { numbers: numbers.iter(), now: f64::from_le_bytes(*now) as u64, mark: 0, whole_at: 0 };
        let mut steps = Vec::with_capacity(layout.shapes.len());
        for shape in &layout.shapes {
            let outcome = reader.answer()?;
            steps.push(match *shape {
                Shape::Answer => Step::One { outcome, amount: 0 },
                Shape::AnswerAndAmount => Step::One { outcome, amount: reader.number()? as u64 },
                Shape::Many(times) => {
                    let admitted = reader.number()? as u64;
                    let refusal = if admitted < times.into() { Some(reader.answer()?) } else { None };
                    Step::Many { admission: outcome, admitted, refusal }
                }
            });
        }
        reader.number().is_none().then_some(Self { layout, steps })
    }

    /// The outcomes of the job that was at `index` in the call.
    pub(crate) fn outcomes(&self, index: usize, checks: &[Check]) -> Outcomes {
        let seats = &self.layout.seats[self.layout.first_seats[index]..];
        let mut outcomes: Outcomes = checks.iter().zip(seats).map(|(check, seat)| self.outcome(check, *seat)).collect();
        // The script takes back a refused stack's holds along with its charges.
        if checks.iter().zip(&outcomes).any(|(check, outcome)| !check.terms.shadow && outcome.receipt().is_none()) {
            outcomes.iter_mut().for_each(|outcome| outcome.reserved = 0);
        }
        outcomes
    }

    fn outcome(&self, check: &Check, Seat { step, rank }: Seat) -> Outcome {
        let (mut outcome, amount) = match self.steps[usize::from(step)] {
            Step::One { outcome, amount } => (outcome, amount),
            Step::Many { admitted, refusal: Some(refusal), .. } if u64::from(rank) >= admitted => (refusal, 0),
            Step::Many { admission, admitted, .. } => (one_of_many(admission, check, rank.into(), admitted), 0),
        };
        if let Verdict::Admitted(receipt) = &mut outcome.verdict {
            (receipt.charged, receipt.waived) = match check.op {
                Op::WriteBack { units, .. } | Op::Report { used: units, .. } => (amount, units.saturating_sub(amount)),
                Op::Settle { extra, .. } => (extra, 0),
                op => (op.cost(), 0),
            };
        }
        if let Op::Reserve { .. } = check.op {
            outcome.reserved = amount;
        }
        outcome
    }
}

struct Reader<'a> {
    numbers: std::slice::Iter<'a, [u8; 8]>,
    now: u64,
    /// These two are those of the last admission.
    mark: i64,
    whole_at: u64,
}

impl Reader<'_> {
    fn number(&mut self) -> Option<f64> {
        self.numbers.next().map(|bytes| f64::from_le_bytes(*bytes))
    }

    /// An admission starts with its stamp, and a refusal with its reason, which is below zero.
    fn answer(&mut self) -> Option<Outcome> {
        let (first, room, more_at) = (self.number()?, self.number()? as i64, self.number()? as u64);
        if first.fract() > 0.0 {
            (self.mark, self.whole_at) = (self.number()? as i64, self.number()? as u64);
        }
        let (verdict, reset) = match first as i64 {
            stamp @ 0.. => {
                let receipt = Receipt { time: self.now, stamp: stamp as u64, mark: self.mark, ..Receipt::default() };
                (Verdict::Admitted(receipt), self.whole_at)
            }
            -1 => (Verdict::Exceeded, more_at),
            -2 => (Verdict::Banned, more_at),
            -3 => (Verdict::TooCostly, more_at),
            -4 => (Verdict::Reserved, more_at),
            _ => return None,
        };
        Some(Outcome { verdict, room, reset, more_at, reserved: 0, now: self.now })
    }
}

/// What one of `admitted` equal charges would have heard by itself, after `rank` of the others.
fn one_of_many(mut outcome: Outcome, check: &Check, rank: u64, admitted: u64) -> Outcome {
    let cost = check.op.cost();
    outcome.room -= (rank * cost).cast_signed();
    let algorithm = check.terms.algorithm;
    let mark_is_a_running_total = algorithm.has_bucket() || algorithm == Algorithm::Concurrency;
    if let (Verdict::Admitted(receipt), true) = (&mut outcome.verdict, mark_is_a_running_total) {
        receipt.mark -= ((admitted - 1 - rank) * cost).cast_signed();
    }
    outcome
}
