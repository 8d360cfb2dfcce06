//! What this process knows of each budget. It is one table, bounded in bytes.

mod refusals;
mod reservation;
mod share;
mod table;
pub(crate) mod waiters;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use self::refusals::Refusals;
pub use self::refusals::RefusedCaller;
pub(crate) use self::refusals::{Known, Request};
pub(crate) use self::reservation::Source;
use self::reservation::{Pace, Reserved};
use self::share::Note;
use self::table::{Table, Worth};
use self::waiters::Lines;
use crate::caller::key::Key;
use crate::clock::Clock;
use crate::engine::holds::{Hold, Wanted};
use crate::engine::notes::{Notes, Outage};
use crate::rule::{Algorithm, Quota, RuleId};
use crate::store::check::{Check, Op, Outcome, Terms};
use crate::store::fleet::figures::Refused;

/// One caller's budget under one rule, and the numbers that a request holds it to.
#[derive(Clone, Copy)]
pub(crate) struct Budget<'a> {
    pub(crate) key: &'a Key,
    pub(crate) rule: RuleId,
    pub(crate) terms: &'a Terms,
}

pub(crate) struct Budgets {
    table: Table<Entry>,
    /// Stays false on a server that has refused nobody, whose requests then skip some look-ups.
    has_refusals: AtomicBool,
    /// False on `memory://`, which is never away.
    needs_notes: bool,
    /// It starts at random, so that no two servers name a hold alike.
    next_hold: AtomicU64,
    pub(crate) lines: Lines,
}

#[derive(Default)]
struct Entry {
    refusals: Option<Box<Refusals>>,
    pace: Pace,
    reserved: Option<Box<Reserved>>,
    /// What the caller's tier and `quota_with` last gave, for a `peek` that has no request to ask.
    own_numbers: Option<Box<Quota>>,
    note: Note,
    /// How much the note says, and the tick at which it says nothing any more.
    weight: u32,
    fades: u64,
}

impl Worth for Entry {
    fn heap_bytes(&self) -> usize {
        self.refusals.as_ref().map_or(0, |_| size_of::<Refusals>())
            + self.own_numbers.as_ref().map_or(0, |_| size_of::<Quota>())
            + self.reserved.as_ref().map_or(0, |_| size_of::<Reserved>() + 2 * size_of::<Hold>())
    }

    fn worth(&self, now: u64) -> u64 {
        if self.reserved.as_ref().is_some_and(|reserved| reserved.is_in_use(now)) {
            return u64::MAX;
        }
        let of_note = if now < self.fades { self.weight.max(self.own_numbers.is_some().into()).into() } else { 0 };
        self.refusals.as_ref().map_or(0, |refusals| refusals.worth(now)).max(of_note)
    }
}

impl Entry {
    fn weigh(&mut self, terms: &Terms, now: u64) {
        (self.weight, self.fades) = (self.note.weight(terms, now) as u32, now + terms.period.longest());
    }
}

impl Budgets {
    pub(crate) fn new(needs_notes: bool) -> Self {
        Self {
            table: Table::new(),
            has_refusals: AtomicBool::new(false),
            needs_notes,
            next_hold: (RandomState::new().hash_one(0) >> 13).into(),
            lines: Lines::default(),
        }
    }

    pub(crate) fn has_refusals(&self) -> bool {
        self.has_refusals.load(Relaxed)
    }

    pub(crate) fn note_own_numbers(&self, budget: Budget<'_>, numbers: Quota, now: u64) {
        self.table.update(budget.key, now, |entry| {
            **entry.own_numbers.get_or_insert_default() = numbers;
            entry.fades = now + budget.terms.period.longest();
        });
    }

    pub(crate) fn own_numbers(&self, key: &Key) -> Option<Quota> {
        self.table.visit(key, |entry| entry.own_numbers.as_deref().copied())
    }

    /// More is spent than the store has agreed to, so only it can decide the next request.
    pub(crate) fn overdrawn(&self, key: &Key) {
        self.table.visit(key, |entry| {
            entry.reserved.iter_mut().for_each(|reserved| reserved.drop_holds());
            entry.refusals.as_mut().map(|refusals| refusals.stop_repeating())
        });
    }

    /// A charge is given back, `units` of it to the store or a hold. That may end a wait, but never a ban.
    pub(crate) fn refunded(&self, key: &Key, units: u64) {
        self.table.visit(key, |entry| {
            entry.note.refund(units);
            entry.reserved.iter_mut().for_each(|reserved| reserved.refund(units));
            entry.refusals.as_mut().map(|refusals| refusals.end_wait_unless_banned())
        });
        self.lines.freed(key);
    }
}

impl Notes for Budgets {
    fn heard(&self, Check { key, terms, op }: &Check, outcome: &mut Outcome, is_spent: bool, now: u64) {
        let asked = match *op {
            Op::WriteBack { units, .. } | Op::Settle { extra: units @ 1.., .. } if terms.period.is_quota() => units,
            op => match op.charge() {
                Some(cost) => cost,
                None => return,
            },
        };
        if terms.algorithm == Algorithm::Concurrency || !self.needs_notes && !terms.can_reserve() {
            return;
        }
        let spent = if is_spent { asked } else { 0 };
        self.table.update(key, now, |entry| {
            entry.reserved.iter_mut().for_each(|reserved| reserved.heard(outcome, spent, now));
            entry.note.heard(terms, outcome, spent, now);
            entry.weigh(terms, now);
        });
    }

    fn reserved(&self, key: &Key, hold: Arc<Hold>, outcome: &Outcome, now: u64) {
        self.table.update(key, now, |entry| entry.add_hold(hold, outcome, now));
    }

    fn next_hold(&self, key: &Key, terms: &Terms, now: u64) -> Option<Wanted> {
        self.table.visit(key, |entry| self.want(entry, terms, now))
    }

    fn share(&self, key: &Key, terms: &Terms, outage: Outage, now: u64) -> Terms {
        let noted = self.table.visit(key, |entry| {
            // It is in use, so it must outlast the outage.
            entry.fades = entry.fades.max(now + terms.period.longest());
            Some(entry.note.share(terms, outage, now))
        });
        noted.unwrap_or_else(|| Note::None.share(terms, outage, now))
    }

    fn most_refused(&self, count: usize, clock: &Clock, name: &dyn Fn(RuleId) -> String) -> Vec<Refused> {
        self.list_refused(count, clock, name)
    }

    fn forget(&self, key: &Key) {
        self.table.visit(key, |entry| {
            entry.note = Note::None;
            entry.reserved.iter_mut().for_each(|reserved| reserved.drop_holds());
            entry.refusals.as_mut().map(|refusals| refusals.end_wait())
        });
        self.lines.freed(key);
    }
}
