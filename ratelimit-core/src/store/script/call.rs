//! Packs a batch of jobs into one run of the script, and reads its reply.

use std::borrow::Cow;
use std::collections::HashMap;

use hashlink::DefaultHashBuilder;

use super::{Header, Op, Outcome, Plan, Receipt, Source, Verdict, push_doubles};
use crate::store::job::{Answer, Check, Job};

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
    plan: &'a Plan,
    slots: [u8; 2],
    is_stacked: bool,
    has_next: bool,
    times: u8,
}

impl<'a> Call<'a> {
    /// The jobs' weights must add up to at most `MAX_BATCH`.
    pub(crate) fn new(header: Header, jobs: impl ExactSizeIterator<Item = &'a Job>) -> Self {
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
            for (index, Check { key, plan, .. }) in job.checks.iter().enumerate() {
                let slot = slot_of(key.as_str().into());
                let is_lone = job.checks.len() == 1 && plan.op == Op::Charge && plan.ban == 0 && plan.cost > 0;
                let equal = open[usize::from(slot)].map(usize::from).filter(|at| is_lone && entries[*at].plan == plan);
                if let Some(first_entry) = equal {
                    place = Place { first_entry, rank: entries[first_entry].times };
                    entries[first_entry].times += 1;
                    continue;
                }
                open[usize::from(slot)] = is_lone.then_some(entries.len() as u8);
                let ban_slot = if plan.ban > 0 { slot_of(key.ban().into()) } else { 0 };
                let (is_stacked, has_next) = (job.checks.len() > 1, index + 1 < job.checks.len());
                entries.push(Entry { plan, slots: [slot, ban_slot], is_stacked, has_next, times: 1 });
            }
            places.push(place);
        }
        let (args, entries) = encode(header, &entries);
        Self { keys, layout: Layout { places, entries, answers: args[1].len() / 4 }, args }
    }
}

fn encode(header: Header, entries: &[Entry<'_>]) -> ([Vec<u8>; 2], Vec<(usize, u8)>) {
    let (mut plans, mut plan_bytes, mut receipts) = (Vec::new(), Vec::new(), Vec::new());
    let mut checks = Vec::with_capacity(4 * entries.len());
    let mut push = |plan: &Plan, times, entry: &Entry<'_>| {
        let shared = (Plan { refund: 0, receipt: Receipt::default(), ..*plan }, entry.is_stacked, times);
        let known = plans.iter().rposition(|known| *known == shared).unwrap_or_else(|| {
            plan.encode(entry.is_stacked, times, &mut plan_bytes);
            plans.push(shared);
            plans.len() - 1
        });
        if plan.op == Op::Settle {
            plan.encode_receipt(&mut receipts);
        }
        checks.extend([known as u8 + 1, entry.slots[0], entry.slots[1], entry.has_next.into()]);
        checks.len() / 4 - 1
    };
    let starts = entries.iter().map(|entry| {
        if entry.times == 1 {
            return (push(entry.plan, 1, entry), 1);
        }
        // The peek that follows is the refusal for those that did not fit.
        let start = push(&Plan { op: Op::Fill, ..*entry.plan }, entry.times, entry);
        push(&Plan { op: Op::Peek, ..*entry.plan }, 1, entry);
        (start, entry.times)
    });
    let starts = starts.collect();

    let mut head = Vec::with_capacity(32 + plan_bytes.len() + receipts.len());
    push_doubles(&mut head, [header.now.unwrap_or(0), header.grace, header.cold_since.unwrap_or(0)].map(|n| n as f64));
    let is_probe = plans.iter().any(|(plan, ..)| plan.op == Op::Probe);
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
    source: Source,
}

impl<'a> Reply<'a> {
    /// `None` unless `bytes` fit the layout.
    pub(crate) fn new(bytes: &'a [u8], layout: &'a Layout, source: Source) -> Option<Self> {
        let (now, rest) = bytes.split_first_chunk()?;
        let (answers, now) = (rest.as_chunks().0.as_chunks().0, f64::from_le_bytes(*now) as u64);
        (rest.len() == layout.answers * NUMBERS_PER_CHECK * 8).then_some(Self { layout, answers, now, source })
    }

    /// Answers the job that was at `index` in the call.
    pub(crate) fn answer(&self, index: usize, job: &mut Job) {
        let Self { now, source, .. } = *self;
        let Place { first_entry, rank } = self.layout.places[index];
        let read = |at: usize| self.answers[at].map(|bytes| f64::from_le_bytes(bytes) as i64);
        for (check, &(start, times)) in job.checks.iter_mut().zip(&self.layout.entries[first_entry..]) {
            let [mut stamp, mut room, mut reset, mut mark] = read(start);
            if times > 1 {
                let (cost, rank) = (check.plan.cost.cast_signed(), i64::from(rank));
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
            check.answer = Answer::Given(Outcome { verdict, room, reset, now, source });
        }
    }
}
