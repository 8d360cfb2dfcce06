//! Admits a busy caller from units that the store has set aside, and decides when to ask for more.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::{Budget, Budgets, Entry};
use crate::clock::millis;
use crate::engine::holds::{Hold, LONGEST_LIFE, Wanted};
use crate::engine::tab::Tab;
use crate::rule::Algorithm;
use crate::store::check::{HoldId, Outcome, Terms};

/// A caller is busy from this many requests in one life on.
const BUSY: u32 = 8;

/// How a request is to be charged.
pub(crate) enum Source {
    /// It has been taken from a hold.
    InHand(Outcome, Arc<Tab>),
    Store,
    /// By the store, which is asked for a hold as well.
    StoreWithHold(Wanted),
}

/// How fast a budget is being spent through this server, counted in spans of one life. Times are ticks.
#[derive(Default)]
pub(super) struct Pace {
    since: u64,
    requests: u32,
    units: u64,
    /// In the span before this one.
    earlier_units: u64,
    /// No hold is asked for before then: one is being asked for, or the store has just said no.
    quiet_until: u64,
}

/// A budget that has holds, or has had some lately.
pub(super) struct Reserved {
    holds: SmallVec<[Arc<Hold>; 2]>,
    /// The store's last answer, and the tick at which it came. Its room is kept up to date with this server's use.
    last: Outcome,
    heard: u64,
}

fn life(terms: &Terms) -> u64 {
    millis(LONGEST_LIFE).min(terms.period.longest() / 10)
}

impl Pace {
    fn count(&mut self, cost: u64, life: u64, now: u64) {
        if !(self.since..self.since + life).contains(&now) {
            let is_next_span = (self.since..self.since + 2 * life).contains(&now) && self.requests >= BUSY;
            *self = Self { since: now, earlier_units: if is_next_span { self.units } else { 0 }, ..Self::default() };
        }
        self.requests = self.requests.saturating_add(1);
        self.units = self.units.saturating_add(cost);
    }

    /// Twice what is used in a life, if the caller is busy and this is the time to ask.
    fn wanted_units(&self, now: u64) -> Option<u64> {
        let is_busy = self.requests >= BUSY || self.earlier_units > 0;
        (is_busy && now >= self.quiet_until).then(|| self.units.max(self.earlier_units).saturating_mul(2))
    }
}

impl Reserved {
    pub(super) fn is_in_use(&self, now: u64) -> bool {
        self.holds.iter().any(|hold| now < hold.ends)
    }

    /// What has been admitted from holds, and what the store does not count yet.
    fn unreported(&self) -> i64 {
        self.holds.iter().map(|hold| hold.tab.units() as i64).sum()
    }

    /// Corrects the store's answer for what it has not been told, and keeps it for the requests to come.
    pub(super) fn heard(&mut self, outcome: &mut Outcome, spent: u64, now: u64) {
        self.holds.retain(|hold| now < hold.ends || hold.tab.units() > 0);
        outcome.room -= self.unreported();
        self.last.room = outcome.room - spent as i64;
        if spent > 0 || outcome.reserved > 0 {
            (self.last, self.heard) = (Outcome { room: self.last.room, ..*outcome }, now);
        }
    }

    pub(super) fn drop_holds(&mut self) {
        self.holds.clear();
    }

    pub(super) fn refund(&mut self, units: u64) {
        self.last.room += units as i64;
    }

    /// Whether the newest hold has ended or is nearly used up. The engine renews one that is merely getting old.
    fn is_running_out(&self, now: u64) -> bool {
        self.holds.last().is_none_or(|hold| now >= hold.ends || hold.tab.units() > hold.units / 4 * 3)
    }

    fn take(&mut self, terms: &Terms, cost: u64, now: u64) -> Option<(Outcome, Arc<Tab>)> {
        let hold = self.holds.iter().find(|hold| hold.terms == *terms && hold.take(cost, now))?;
        let (last, elapsed) = (self.last, now.saturating_sub(self.heard));
        self.last.room -= cost as i64;
        let reset = match terms.algorithm {
            Algorithm::FixedWindow | Algorithm::SlidingWindow => last.reset,
            Algorithm::TokenBucket => last.reset + elapsed,
            _ => last.reset.max(last.now + terms.period.longest()) + elapsed,
        };
        Some((Outcome { now: last.now + elapsed, reset, reserved: 0, ..last }, Arc::clone(&hold.tab)))
    }
}

impl Entry {
    pub(super) fn add_hold(&mut self, hold: Arc<Hold>, outcome: &Outcome, now: u64) {
        let first = || Box::new(Reserved { holds: SmallVec::new(), last: *outcome, heard: now });
        self.reserved.get_or_insert_with(first).holds.push(hold);
        self.pace.quiet_until = 0;
    }

    fn take(&mut self, terms: &Terms, cost: u64, now: u64) -> Option<(Outcome, Arc<Tab>)> {
        let taken = self.reserved.as_mut()?.take(terms, cost, now)?;
        self.note.spend(terms, cost, now);
        Some(taken)
    }
}

impl Budgets {
    /// Counts a request towards its caller being busy, and takes its cost from a hold if it can.
    pub(crate) fn source(&self, budget: Budget<'_>, cost: u64, now: u64) -> Source {
        self.table.update(budget.key, now, |entry| {
            entry.pace.count(cost, life(budget.terms), now);
            // One request goes to the store for the next hold, while the others go on with this one.
            if entry.reserved.as_ref().is_none_or(|held| held.is_running_out(now))
                && let Some(wanted) = self.want(entry, budget.terms, now)
            {
                return Source::StoreWithHold(wanted);
            }
            entry.take(budget.terms, cost, now).map_or(Source::Store, |(outcome, tab)| Source::InHand(outcome, tab))
        })
    }

    /// The hold to ask for now, if the caller is busy and none is being asked for.
    pub(super) fn want(&self, entry: &mut Entry, terms: &Terms, now: u64) -> Option<Wanted> {
        let (units, life) = (entry.pace.wanted_units(now).filter(|units| *units > 0)?, life(terms));
        entry.pace.quiet_until = now + life / 4;
        Some(Wanted { hold: HoldId(self.next_hold.fetch_add(1, Relaxed)), units: units.min(terms.burst), life })
    }

    /// Takes what `settle` adds to a charge from a hold, if one has that much.
    pub(crate) fn take_extra(&self, budget: Budget<'_>, extra: u64, now: u64) -> Option<Arc<Tab>> {
        self.table.visit(budget.key, |entry| entry.take(budget.terms, extra, now)).map(|(_, tab)| tab)
    }
}
