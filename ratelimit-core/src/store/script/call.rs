//! Packs a batch of jobs into one run of the script, and reads its reply.

use std::borrow::Cow;
use std::collections::HashMap;

use hashbrown::DefaultHashBuilder;

use super::Header;
use crate::clock::millis;
use crate::rule::{Algorithm, Anchor, Period};
use crate::store::check::{Check, Op, Outcome, Outcomes, Receipt, Terms, Verdict};

const NUMBERS_PER_CHECK: usize = 4;

/// One run of the script: its `KEYS` and its `ARGV`.
pub(crate) struct Call<'a> {
    pub(crate) keys: Vec<Cow<'a, str>>,
    pub(crate) args: [Vec<u8>; 2],
    pub(crate) layout: Layout,
}

/// Where in the reply each job's answers will be.
pub(crate) struct Layout {
    places: Vec<Place>,
    /// For each entry, where its answer starts and how many checks it stands for.
    entries: Vec<(usize, u8)>,
    answers: usize,
}

#[derive(Clone, Copy)]
struct Place {
    first_entry: usize,
    /// How many equal charges come before this one in its entry.
    rank: u8,
}

/// One check, or several equal charges of one key. A hot key costs Redis one entry a batch.
struct Entry<'a> {
    check: &'a Check,
    slots: [u8; 2],
    is_stacked: bool,
    has_next: bool,
    times: u8,
}

impl<'a> Call<'a> {
    /// The jobs' weights must add up to at most `MAX_BATCH`.
    pub(crate) fn new(header: Header, jobs: impl ExactSizeIterator<Item = &'a [Check]>) -> Self {
        let mut keys = Vec::with_capacity(jobs.len());
        let mut slots = HashMap::with_capacity_and_hasher(jobs.len(), DefaultHashBuilder::default());
        let mut slot_of = |key: Cow<'a, str>| {
            *slots.entry(key).or_insert_with_key(|key| {
                keys.push(key.clone());
                keys.len() as u8
            })
        };
        let (mut entries, mut places) = (Vec::<Entry<'_>>::with_capacity(jobs.len()), Vec::with_capacity(jobs.len()));
        // For each slot, the entry that a further charge may join: its latest, if that is a lone charge.
        let mut open = [None::<u8>; 256];
        for job in jobs {
            let mut place = Place { first_entry: entries.len(), rank: 0 };
            for (index, check @ Check { key, terms, op }) in job.iter().enumerate() {
                let has_places = terms.algorithm == Algorithm::Concurrency;
                let slot = slot_of(if has_places { key.places().into() } else { key.as_str().into() });
                let is_lone = job.len() == 1 && terms.ban == 0 && matches!(op, Op::Charge { cost: 1.., .. });
                let equal = open[usize::from(slot)]
                    .map(usize::from)
                    .filter(|at| is_lone && (&entries[*at].check.terms, &entries[*at].check.op) == (terms, op));
                if let Some(first_entry) = equal {
                    place = Place { first_entry, rank: entries[first_entry].times };
                    entries[first_entry].times += 1;
                    continue;
                }
                open[usize::from(slot)] = is_lone.then_some(entries.len() as u8);
                let ban_slot = match terms.ban {
                    _ if has_places => slot_of(key.as_str().into()),
                    0 => 0,
                    _ => slot_of(key.ban().into()),
                };
                let (is_stacked, has_next) = (job.len() > 1, index + 1 < job.len());
                entries.push(Entry { check, slots: [slot, ban_slot], is_stacked, has_next, times: 1 });
            }
            places.push(place);
        }
        let (args, entries) = encode(header, &entries);
        Self { keys, layout: Layout { places, entries, answers: args[1].len() / 4 }, args }
    }
}

/// What the checks of a batch can share: all but the key, the refund and the receipt.
#[derive(Clone, Copy, PartialEq)]
struct Plan {
    op: &'static str,
    terms: Terms,
    cost: u64,
    /// The change in what may still be refunded, and therefore cannot cause a ban.
    pending: i64,
    is_stacked: bool,
    times: u8,
}

impl Plan {
    fn of(entry: &Entry<'_>) -> Self {
        let (op, cost, pending) = match entry.check.op {
            Op::Charge { cost, is_refundable } => ("charge", cost, if is_refundable { cost.cast_signed() } else { 0 }),
            Op::Judge { cost } => ("doomed", cost, 0),
            Op::Peek { cost } => ("peek", cost, 0),
            Op::Settle { extra, confirmed, .. } => ("settle", extra, -confirmed.cast_signed()),
            Op::Reserve { cost, .. } => ("charge", cost, 0),
            Op::WriteBack { units, .. } | Op::Report { used: units, .. } => ("write_back", units, 0),
            Op::Reset => ("reset", 0, 0),
            Op::Places { .. } => ("report", 0, 0),
            Op::Probe => ("probe", 0, 0),
        };
        Self { op, terms: entry.check.terms, cost, pending, is_stacked: entry.is_stacked, times: entry.times }
    }

    fn encode(&self, bytes: &mut Vec<u8>) {
        let Terms { algorithm, period, calls, burst, shadow, ban, cold_debt, .. } = self.terms;
        let period = match period {
            Period::Every(length) => millis(length),
            Period::Month => 0,
        };
        for word in [self.op, algorithm.code()] {
            bytes.extend(word.as_bytes());
            bytes.push(0);
        }
        bytes.extend([self.is_stacked.into(), shadow.into(), self.times]);
        push_doubles(bytes, [period, calls, burst, self.cost, cold_debt, ban].map(|n| n as f64));
        push_doubles(bytes, [self.pending as f64]);
        let (is_first, anchor, zone) = match self.terms.anchor {
            Some(Anchor::At { millis, offset }) => (false, millis, i64::from(offset) * 60_000),
            other => (other.is_some(), 0, 0),
        };
        push_doubles(bytes, [is_first.into(), anchor as f64, zone as f64]);
    }
}

fn push_doubles<const N: usize>(bytes: &mut Vec<u8>, numbers: [f64; N]) {
    bytes.extend(numbers.map(f64::to_le_bytes).as_flattened());
}

fn encode(header: Header, entries: &[Entry<'_>]) -> ([Vec<u8>; 2], Vec<(usize, u8)>) {
    let (mut plans, mut plan_bytes, mut receipts) = (Vec::new(), Vec::new(), Vec::new());
    let mut checks = Vec::with_capacity(4 * entries.len());
    let mut push = |plan: Plan, entry: &Entry<'_>| {
        let known = plans.iter().rposition(|known| *known == plan).unwrap_or_else(|| {
            plan.encode(&mut plan_bytes);
            plans.push(plan);
            plans.len() - 1
        });
        match entry.check.op {
            Op::Settle { refund, receipt: Receipt { time, stamp, mark }, .. } => {
                push_doubles(&mut receipts, [refund as f64, time as f64, stamp as f64, mark as f64]);
            }
            Op::Places { held, asked, heard } => {
                push_doubles(&mut receipts, [held as f64, asked as f64, heard.mark as f64])
            }
            Op::WriteBack { spent_at, .. } | Op::Report { used_at: spent_at, .. } => {
                push_doubles(&mut receipts, [spent_at as f64])
            }
            _ => {}
        }
        checks.extend([known as u8 + 1, entry.slots[0], entry.slots[1], entry.has_next.into()]);
        checks.len() / 4 - 1
    };
    let starts = entries.iter().map(|entry| {
        let plan = Plan::of(entry);
        if entry.times == 1 {
            return (push(plan, entry), 1);
        }
        // The peek that follows is the refusal for those that did not fit.
        let start = push(Plan { op: "fill", ..plan }, entry);
        push(Plan { op: "peek", times: 1, ..plan }, entry);
        (start, entry.times)
    });
    let starts = starts.collect();

    let mut head = Vec::with_capacity(32 + plan_bytes.len() + receipts.len());
    push_doubles(
        &mut head,
        [header.now.unwrap_or(0), header.grace, header.cold_since.unwrap_or(0), header.server.0].map(|n| n as f64),
    );
    let is_probe = plans.iter().any(|plan| plan.op == "probe");
    head.extend([header.in_cluster.into(), header.is_light.into(), is_probe.into(), plans.len() as u8]);
    head.extend(plan_bytes);
    head.extend(receipts);
    ([head, checks], starts)
}

/// The script's reply.
pub(crate) struct Reply<'a> {
    layout: &'a Layout,
    answers: &'a [[[u8; 8]; NUMBERS_PER_CHECK]],
    now: u64,
}

impl<'a> Reply<'a> {
    /// `None` unless `bytes` fit the layout.
    pub(crate) fn new(bytes: &'a [u8], layout: &'a Layout) -> Option<Self> {
        let (now, rest) = bytes.split_first_chunk()?;
        let (answers, now) = (rest.as_chunks().0.as_chunks().0, f64::from_le_bytes(*now) as u64);
        (rest.len() == layout.answers * NUMBERS_PER_CHECK * 8).then_some(Self { layout, answers, now })
    }

    /// The outcomes of the job that was at `index` in the call.
    pub(crate) fn outcomes(&self, index: usize, checks: &[Check]) -> Outcomes {
        let (now, mut outcomes) = (self.now, Outcomes::new());
        let Place { first_entry, rank } = self.layout.places[index];
        let read = |at: usize| self.answers[at].map(|bytes| f64::from_le_bytes(bytes) as i64);
        for (check, &(start, times)) in checks.iter().zip(&self.layout.entries[first_entry..]) {
            let [mut stamp, mut room, mut reset, mut mark] = read(start);
            if let (2.., Op::Charge { cost, .. }) = (times, check.op) {
                let (cost, rank) = (cost.cast_signed(), i64::from(rank));
                let admitted = (room / cost).min(times.into());
                if rank < admitted {
                    (room, mark) = (room - rank * cost, mark - (admitted - 1 - rank) * cost);
                } else {
                    [stamp, room, reset, mark] = read(start + 1);
                }
            }
            let reset = reset as u64;
            let verdict = match stamp {
                -1 => Verdict::Exceeded,
                -2 => Verdict::Banned,
                ..0 => Verdict::TooCostly,
                _ => Verdict::Admitted(Receipt { time: now, stamp: stamp as u64, mark }),
            };
            outcomes.push(Outcome { verdict, room, reset, more_at: reset, reserved: 0, now });
        }
        outcomes
    }
}
