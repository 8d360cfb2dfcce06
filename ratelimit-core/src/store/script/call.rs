//! Packs a batch of jobs into one run of the script.

use std::borrow::Cow;

use super::Header;
use super::keys::{KeyList, KeyNumbers};
use super::plan::{InStack, Plan, write_details, write_numbers, write_text};
use super::reply::{Layout, Seat, Shape};
use crate::store::check::{Check, Op};

/// One run of the script: its `KEYS` and its `ARGV`.
pub(crate) struct Call<'a> {
    pub(crate) keys: Vec<Cow<'a, str>>,
    pub(crate) args: [Vec<u8>; 2],
    pub(crate) layout: Layout,
}

/// What the script runs as one check: that, or several equal charges. So a hot key costs Redis one step a batch.
struct Step<'a> {
    check: &'a Check,
    keys: KeyNumbers,
    in_stack: InStack,
    times: u8,
}

struct Steps<'a> {
    steps: Vec<Step<'a>>,
    keys: KeyList<'a>,
    /// By a budget's key number: its latest step, if an equal charge could join that.
    joinable: [Option<u8>; 256],
}

impl<'a> Steps<'a> {
    fn add(&mut self, check: &'a Check, in_stack: InStack) -> Seat {
        let keys = self.keys.add(check);
        let joinable = &mut self.joinable[usize::from(keys.budget)];
        let can_join =
            in_stack == InStack::Alone && check.terms.ban == 0 && matches!(check.op, Op::Charge { cost: 1.., .. });
        if let Some(index) = joinable.filter(|_| can_join) {
            let step = &mut self.steps[usize::from(index)];
            if (&step.check.terms, &step.check.op) == (&check.terms, &check.op) {
                step.times += 1;
                return Seat { step: index, rank: step.times - 1 };
            }
        }
        let index = self.steps.len() as u8;
        *joinable = can_join.then_some(index);
        self.steps.push(Step { check, keys, in_stack, times: 1 });
        Seat { step: index, rank: 0 }
    }

    /// Adds a seat for each check. Those that cannot be refused run first, and stand whatever becomes of the others.
    fn add_job(&mut self, job: &'a [Check], seats: &mut Vec<Seat>) {
        let first = seats.len();
        seats.resize(first + job.len(), Seat::default());
        let checks_that = |can_be_refused| {
            job.iter().enumerate().filter(move |(_, check)| check.op.can_be_refused() == can_be_refused)
        };
        for (index, check) in checks_that(false) {
            seats[first + index] = self.add(check, InStack::Alone);
        }
        let charges = checks_that(true).count();
        for (done, (index, check)) in checks_that(true).enumerate() {
            let in_stack = match charges - done {
                _ if charges == 1 => InStack::Alone,
                1 => InStack::Last,
                _ => InStack::BeforeOthers,
            };
            seats[first + index] = self.add(check, in_stack);
        }
    }
}

impl<'a> Call<'a> {
    /// The jobs must fit in one run, as `batch_length` tells.
    pub(crate) fn new(header: Header, jobs: impl ExactSizeIterator<Item = &'a [Check]>) -> Self {
        let count = jobs.len();
        let mut steps =
            Steps { steps: Vec::with_capacity(count), keys: KeyList::with_capacity(count), joinable: [None; 256] };
        let (mut first_seats, mut seats) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for job in jobs {
            first_seats.push(seats.len());
            steps.add_job(job, &mut seats);
        }

        let Steps { steps, keys, .. } = steps;
        let shapes = steps.iter().map(|step| Shape::of(step.check.op, step.times)).collect();
        Self {
            args: arguments(header, &steps, &keys.logs),
            keys: keys.names,
            layout: Layout { first_seats, seats, shapes },
        }
    }
}

/// `ARGV`, as `lua/src/main.lua` describes it.
fn arguments(header: Header, steps: &[Step<'_>], log_keys: &[u8]) -> [Vec<u8>; 2] {
    let (mut plans, mut checks) = (Vec::<Plan>::new(), Vec::with_capacity(3 * steps.len()));
    for step in steps {
        let plan = Plan::new(step.check, step.in_stack, step.times);
        let index = plans.iter().rposition(|known| *known == plan).unwrap_or_else(|| {
            plans.push(plan);
            plans.len() - 1
        });
        checks.extend([index as u8 + 1, step.keys.budget, step.keys.side]);
    }

    let mut bytes = Vec::with_capacity(64 + log_keys.len() + 96 * plans.len());
    let is_probe = steps.iter().any(|step| step.check.op == Op::Probe);
    write_numbers(&mut bytes, [header.now.unwrap_or(0), header.grace, header.cold_since.unwrap_or(0), header.server.0]);
    bytes.extend([header.in_cluster, header.is_light, is_probe].map(u8::from));
    let with_rest = || (1..=u8::MAX).zip(&plans).filter(|(_, plan)| plan.has_rest());
    bytes.extend([plans.len() as u8, with_rest().count() as u8]);
    write_text(&mut bytes, log_keys);
    plans.iter().for_each(|plan| plan.write(&mut bytes));
    for (number, plan) in with_rest() {
        bytes.push(number);
        plan.write_rest(&mut bytes);
    }
    steps.iter().for_each(|step| write_details(&mut bytes, step.check.op, step.keys, step.times));
    [bytes, checks]
}
