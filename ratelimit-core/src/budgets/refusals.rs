//! Remembers whom the store has refused: to answer a flood without asking it again, to keep them
//! refused through an outage, and to tell the operator. It only ever refuses.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;

use super::{Budget, Budgets};
use crate::caller::key::Key;
use crate::clock::Clock;
use crate::engine::notes::LATELY;
use crate::rule::{Quota, RuleId};
use crate::store::check::{Outcome, Terms, Verdict};
use crate::store::fleet::figures::Refused;

/// A caller who has been refused lately.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct RefusedCaller {
    /// The rule's name.
    pub rule: String,
    /// The caller, as [`Caller::listed`](crate::Caller::listed) takes it.
    pub caller: String,
    /// The numbers that the caller was held to.
    pub quota: Quota,
    /// Whether the rule is in shadow, so that these requests went through.
    pub shadow: bool,
    /// Refusals since the caller last went ten minutes without one.
    pub refusals: u64,
    /// Seconds since the latest.
    pub seconds_ago: u64,
}

impl RefusedCaller {
    /// `now` is in epoch milliseconds.
    pub(crate) fn of(Refused { rule, caller, quota, shadow, refusals, last, .. }: Refused, now: u64) -> Self {
        Self { rule, caller, quota, shadow, refusals, seconds_ago: now.saturating_sub(last) / 1000 }
    }
}

/// What tells one request of a budget from another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Request {
    pub(crate) cost: u64,
    /// The fingerprint of the charges that it was decided with.
    pub(crate) stack: u64,
}

pub(crate) enum Known {
    /// This very request was refused moments ago, so the store need not be asked.
    JustRefused(Outcome),
    /// The store decides; but if it cannot, this refusal still holds.
    Refused(Outcome),
    Nothing,
}

/// One budget's refusals. Times are this process's ticks.
pub(super) struct Refusals {
    rule: RuleId,
    terms: Terms,
    count: u64,
    last: u64,
    wait: Option<Wait>,
}

/// A refusal by the store, whose wait may not have ended.
struct Wait {
    request: Request,
    terms: Terms,
    outcome: Outcome,
    heard: u64,
    /// Until then, the same request is refused without asking the store.
    repeat_until: u64,
}

impl Wait {
    /// The refusal as it would be given `now`, unless its wait has ended.
    fn at(&self, now: u64) -> Option<Outcome> {
        // Another thread may have heard it after this one read the clock.
        let outcome = Outcome { now: self.outcome.now + now.saturating_sub(self.heard), ..self.outcome };
        (outcome.now < outcome.reset || outcome.verdict == Verdict::TooCostly).then_some(outcome)
    }

    /// Whether a request of this cost, under these terms, is refused for the same reason.
    fn covers(&self, terms: &Terms, cost: u64) -> bool {
        let is_no_looser = terms.calls <= self.terms.calls && terms.burst <= self.terms.burst;
        match self.outcome.verdict {
            _ if terms.shadow => false,
            Verdict::Banned => terms.ban > 0,
            Verdict::TooCostly => cost > terms.burst,
            _ => is_no_looser && (cost >= self.request.cost || cost as i64 > self.outcome.room),
        }
    }
}

impl Refusals {
    /// A ban says most, then a wait by its length, and last a place in the listing by its count.
    pub(super) fn worth(&self, now: u64) -> u64 {
        match self.wait.as_ref().and_then(|wait| wait.at(now)) {
            Some(Outcome { verdict: Verdict::Banned, reset, now, .. }) => (2 << 48) + reset - now,
            Some(Outcome { verdict: Verdict::Exceeded, reset, now, .. }) => (1 << 48) + reset - now,
            _ if now < self.last + LATELY => self.count,
            _ => 0,
        }
    }

    pub(super) fn end_wait(&mut self) {
        self.wait = None;
    }

    /// The wait has grown, so the next request has to ask the store for it.
    pub(super) fn stop_repeating(&mut self) {
        self.wait.iter_mut().for_each(|wait| wait.repeat_until = 0);
    }

    pub(super) fn end_wait_unless_banned(&mut self) {
        self.wait.take_if(|wait| wait.outcome.verdict != Verdict::Banned);
    }

    fn count(&mut self, terms: &Terms, now: u64) {
        self.count = if now < self.last + LATELY { self.count + 1 } else { 1 };
        (self.terms, self.last) = (*terms, now);
    }
}

impl Budgets {
    fn with_refusals<T>(&self, key: &Key, visit: impl FnOnce(&mut Refusals) -> Option<T>) -> Option<T> {
        self.has_refusals().then(|| self.table.visit(key, |entry| visit(entry.refusals.as_mut()?)))?
    }

    pub(crate) fn recall(&self, budget: Budget<'_>, request: Request, now: u64) -> Known {
        let known = self.with_refusals(budget.key, |refusals| {
            let wait = refusals.wait.as_ref().filter(|wait| wait.covers(budget.terms, request.cost))?;
            let outcome = wait.at(now)?;
            // Any other request would be refused too, but with a wait that only the store knows.
            if now >= wait.repeat_until || wait.request != request || wait.terms != *budget.terms {
                return Some(Known::Refused(outcome));
            }
            refusals.count(budget.terms, now);
            Some(Known::JustRefused(outcome))
        });
        known.unwrap_or(Known::Nothing)
    }

    /// Whether the store's last word was a refusal that covers this cost, and whose wait has not ended.
    pub(crate) fn is_refused(&self, budget: Budget<'_>, cost: u64, now: u64) -> bool {
        let wait = |refusals: &mut Refusals| refusals.wait.as_ref().filter(|w| w.covers(budget.terms, cost))?.at(now);
        self.with_refusals(budget.key, wait).is_some()
    }

    fn record(&self, budget: Budget<'_>, now: u64, visit: impl FnOnce(&mut Refusals)) {
        self.table.update(budget.key, now, |entry| {
            let first =
                || Box::new(Refusals { rule: budget.rule, terms: *budget.terms, count: 0, last: now, wait: None });
            let refusals = entry.refusals.get_or_insert_with(first);
            refusals.count(budget.terms, now);
            visit(refusals);
        });
        if !self.has_refusals() {
            self.has_refusals.store(true, Relaxed);
        }
    }

    /// Counts a refusal that binds no later request: it was in shadow, or not the store's.
    pub(crate) fn count_refusal(&self, budget: Budget<'_>, now: u64) {
        self.record(budget, now, |_| {});
    }

    /// Counts a refusal by the store, and remembers it.
    pub(crate) fn refused(&self, budget: Budget<'_>, request: Request, outcome: Outcome, repeat_until: u64, now: u64) {
        self.record(budget, now, |refusals| {
            // The refusal of a lesser cost covers more, so it stays until its wait ends.
            let covers_more = |old: &Wait| {
                let is_as_strict = outcome.verdict != Verdict::Banned && old.terms == *budget.terms;
                is_as_strict && old.request.cost < request.cost && old.at(now).is_some()
            };
            if !refusals.wait.as_ref().is_some_and(covers_more) {
                refusals.wait = Some(Wait { request, terms: *budget.terms, outcome, heard: now, repeat_until });
            }
        });
    }

    /// The store has admitted the caller, so any wait is over.
    pub(crate) fn admitted(&self, budget: Budget<'_>) {
        self.with_refusals(budget.key, |refusals| refusals.wait.take());
    }

    pub(super) fn list_refused(&self, count: usize, clock: &Clock, name: &dyn Fn(RuleId) -> String) -> Vec<Refused> {
        let (now, epoch_now, mut recent) = (clock.ticks(), clock.now(), Vec::new());
        self.table.for_each(|key, entry| {
            if let Some(refusals) = entry.refusals.as_ref().filter(|refusals| now < refusals.last + LATELY) {
                recent.push((refusals.count, refusals.last, refusals.rule, refusals.terms, key.clone()));
            }
        });
        recent.sort_unstable_by_key(|(refusals, last, ..)| Reverse((*refusals, *last)));
        let describe = |(refusals, last, rule, Terms { calls, burst, shadow, .. }, key): (_, u64, _, _, Key)| Refused {
            rule: name(rule),
            caller: key.caller(),
            quota: if burst == calls { Quota::new(calls) } else { Quota::new(calls).burst(burst) },
            own: self.own_numbers(&key),
            shadow,
            refusals,
            last: epoch_now.saturating_sub(now.saturating_sub(last)),
        };
        recent.into_iter().take(count).map(describe).collect()
    }
}
