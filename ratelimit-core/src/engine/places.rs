//! The `Concurrency` places that this server holds.
//!
//! The store keeps one count and one lease for each server. A charge raises the count. Everything else, be it a
//! release, a renewal or a repair, is a report of the whole count, so the next report makes up for a lost one.

use std::time::{Duration, Instant};

use hashbrown::HashMap;

use crate::caller::key::Key;
use crate::store::check::{Check, Op, Outcome, Receipt, Terms, Verdict};
use crate::store::job::Answer;

/// The wait before reports that did not arrive are sent again.
const RETRY: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Places {
    budgets: HashMap<Key, Held>,
    /// The budgets whose count has changed since their last report.
    changed: Vec<Key>,
    /// The budgets whose last report did not arrive, and when to try them again.
    missed: Vec<Key>,
    retry_at: Option<Instant>,
    /// No renewal is due before this tick.
    next_due: u64,
}

struct Held {
    terms: Terms,
    /// For requests that are running.
    places: u64,
    /// For charges that the store has yet to answer.
    asked: u64,
    /// Of the latest charge that the store is known to have admitted.
    heard: Receipt,
    /// At the store's last answer: the places that this server held, and those that were free.
    last_word: Option<(u64, u64)>,
    has_changed: bool,
    reports_under_way: u32,
    /// The tick at which its lease needs renewing.
    due: u64,
    /// After this tick, the store has no lease left that a report would have to end.
    lease_end: u64,
}

impl Held {
    /// The store has, or may have, started or renewed the lease.
    fn note_lease(&mut self, now: u64) {
        self.lease_end = now + self.terms.period.longest();
    }

    fn is_idle(&self) -> bool {
        self.places + self.asked == 0 && self.reports_under_way == 0 && !self.has_changed
    }

    fn report(&mut self, key: &Key, now: u64) -> Check {
        self.has_changed = false;
        self.reports_under_way += 1;
        self.due = now + self.terms.period.longest() / 3;
        let op = Op::Places { held: self.places, asked: self.asked, heard: self.heard };
        Check { key: key.clone(), terms: self.terms, op }
    }
}

impl Places {
    fn entry(&mut self, check: &Check, now: u64) -> &mut Held {
        let held = self.budgets.entry(check.key.clone()).or_insert_with(|| Held {
            terms: check.terms,
            places: 0,
            asked: 0,
            heard: Receipt::default(),
            last_word: None,
            has_changed: false,
            reports_under_way: 0,
            due: now + check.terms.period.longest() / 3,
            lease_end: 0,
        });
        self.next_due = self.next_due.min(held.due);
        held
    }

    /// A charge is about to be sent.
    pub(super) fn ask(&mut self, check: &Check, now: u64) {
        self.entry(check, now).asked += check.places();
    }

    /// The store has answered a charge in time.
    pub(super) fn answered(&mut self, check: &Check, outcome: &Outcome, is_taken: bool, now: u64) {
        let (held, taken) = (self.entry(check, now), if is_taken { check.places() } else { 0 });
        held.asked -= check.places();
        held.places += taken;
        held.heard = outcome.receipt().filter(|_| is_taken).unwrap_or(held.heard);
        held.last_word = Some((held.places, outcome.room.max(0).unsigned_abs().saturating_sub(taken)));
        if is_taken {
            held.note_lease(now);
        } else if held.is_idle() && now >= held.lease_end && outcome.verdict != Verdict::Exceeded {
            // Another rule refused the request. Only a full budget is worth remembering, for its share.
            self.budgets.remove(&check.key);
        }
    }

    /// No request will hold what the store may have given for this charge.
    pub(super) fn unanswered(&mut self, check: &Check, answer: &Answer, now: u64) {
        if let Some(held) = self.budgets.get_mut(&check.key) {
            held.asked -= check.places();
            if !matches!(answer, Answer::NotRun) {
                held.note_lease(now);
            }
        }
        self.mark_changed(&check.key);
    }

    /// This server's part of a budget while the store is away: what it held, and its part of what was free.
    pub(super) fn share(&self, check: &Check, servers: u64) -> Terms {
        let last_word = self.budgets.get(&check.key).and_then(|held| held.last_word);
        let (own, free) = last_word.unwrap_or((0, check.terms.calls));
        let calls = check.terms.calls.min(own + free.div_ceil(servers));
        Terms { calls, burst: calls, ..check.terms }
    }

    /// A request was admitted without the store, and holds its places until it releases them.
    pub(super) fn hold(&mut self, check: &Check, now: u64) {
        self.entry(check, now).places += check.places();
    }

    pub(super) fn release(&mut self, key: &Key, places: u64) {
        if let Some(held) = self.budgets.get_mut(key) {
            held.places = held.places.saturating_sub(places);
        }
        self.mark_changed(key);
    }

    /// The store's count is not ours, or may not be.
    pub(super) fn mark_changed(&mut self, key: &Key) {
        if let Some(held) = self.budgets.get_mut(key).filter(|held| !held.has_changed) {
            held.has_changed = true;
            self.changed.push(key.clone());
        }
    }

    /// Decides a check while the store is away.
    pub(super) fn judge_alone(&self, check: &Check, epoch_now: u64) -> Outcome {
        let (cost, terms) = (check.op.cost(), check.terms);
        let room = terms.calls as i64 - self.budgets.get(&check.key).map_or(0, |held| held.places) as i64;
        let (verdict, wait) = match cost {
            _ if cost > terms.calls => (Verdict::TooCostly, 0),
            _ if cost as i64 > room => (Verdict::Exceeded, terms.period.longest().min(1000)),
            _ => (Verdict::Admitted(Receipt::default()), terms.period.longest()),
        };
        Outcome {
            verdict,
            room,
            reset: epoch_now + wait,
            more_at: epoch_now + wait.min(1000),
            reserved: 0,
            now: epoch_now,
        }
    }

    /// The report that must go ahead of a check of this budget, so that the check finds released places free.
    pub(super) fn report_before(&mut self, key: &Key, now: u64) -> Option<Check> {
        self.budgets.get_mut(key).filter(|held| held.has_changed).map(|held| held.report(key, now))
    }

    pub(super) fn changed_reports(&mut self, now: u64) -> Vec<Check> {
        if self.retry_at.take_if(|time| Instant::now() >= *time).is_some() {
            std::mem::take(&mut self.missed).iter().for_each(|key| self.mark_changed(key));
        }
        std::mem::take(&mut self.changed).iter().filter_map(|key| self.report_before(key, now)).collect()
    }

    /// The reports that renew leases.
    pub(super) fn renewals(&mut self, now: u64) -> Vec<Check> {
        if now < self.next_due {
            return Vec::new();
        }
        // Those that are nearly due go along, so that this scan is rare however many budgets there are.
        let is_due = |held: &Held| held.due <= now + held.terms.period.longest() / 6;
        let due = self.budgets.iter_mut().filter(|(_, held)| is_due(held));
        let reports = due.map(|(key, held)| held.report(key, now)).collect();
        self.next_due = self.budgets.values().map(|held| held.due).min().unwrap_or(u64::MAX);
        reports
    }

    pub(super) fn reported(&mut self, report: &Check, answer: &Answer, now: u64) {
        let Some(held) = self.budgets.get_mut(&report.key) else { return };
        let has_arrived = matches!(answer, Answer::Ran(_));
        if matches!(report.op, Op::Places { held: 1.., .. }) && !matches!(answer, Answer::NotRun) {
            held.note_lease(now);
        }
        if let (true, Op::Places { held: reported, .. }, Some((own, free))) =
            (has_arrived, report.op, &mut held.last_word)
        {
            // Released places are anyone's to take.
            (*own, *free) = (reported.min(*own), *free + own.saturating_sub(reported));
        }
        held.reports_under_way -= 1;
        if held.is_idle() && (has_arrived || now >= held.lease_end) {
            self.budgets.remove(&report.key);
        } else if !has_arrived {
            self.missed.push(report.key.clone());
            self.retry_at.get_or_insert_with(|| Instant::now() + RETRY);
        }
    }

    /// At shutdown, when no request is left.
    pub(super) fn release_all(&mut self) {
        for key in Vec::from_iter(self.budgets.keys().cloned()) {
            self.release(&key, u64::MAX);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rule::{Algorithm, Period};

    #[test]
    fn a_caller_who_has_left_is_kept_only_while_the_store_may_hold_their_place() {
        let (algorithm, period) = (Algorithm::Concurrency, Period::Every(Duration::from_secs(60)));
        let terms = Terms { algorithm, period, calls: 5, burst: 5, ..Terms::NONE };
        let check = Check { key: Key::own("rl", "ada", "cc"), terms, op: Op::Charge { cost: 1, is_refundable: false } };
        for (answer, kept) in [(Answer::NotRun, 0), (Answer::MayHaveRun, 1)] {
            let mut places = Places::default();
            places.ask(&check, 0);
            places.unanswered(&check, &answer, 0);
            places.hold(&check, 0);
            places.release(&check.key, 1);
            for report in places.changed_reports(10) {
                places.reported(&report, &Answer::NotRun, 10);
            }
            assert_eq!(places.budgets.len(), kept);
        }

        // Another rule refuses the request.
        let mut places = Places::default();
        places.ask(&check, 0);
        places.answered(&check, &places.judge_alone(&check, 0), false, 0);
        assert!(places.budgets.is_empty());
    }
}
