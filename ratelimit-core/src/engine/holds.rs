//! Reservations on the engine's side: it ends each hold, reports its use, and lets requests wait for others' holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::backlog::Debt;
use super::dispatch::{Dispatcher, Purpose, Waiting};
use super::tab::Tab;
use crate::caller::key::Key;
use crate::rule::Algorithm;
use crate::store::check::{Check, Checks, HoldId, Op, Outcome, Outcomes, Receipt, Terms, Verdict};

/// The longest life of a hold.
pub(crate) const LONGEST_LIFE: Duration = Duration::from_secs(1);
/// A question that other servers' holds are in the way of is asked again after this long, and then twice as long.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(80);

/// Units that the store has set aside for this server. Workers admit requests from it, and the engine reports it.
#[derive(Debug)]
pub(crate) struct Hold {
    id: HoldId,
    key: Key,
    pub(crate) terms: Terms,
    pub(crate) units: u64,
    /// Counts what has been used.
    pub(crate) tab: Arc<Tab>,
    /// In ticks. The life counts from when it was asked for, so that it ends here no later than in the store.
    asked: u64,
    pub(crate) ends: u64,
    last_used: AtomicU64,
    /// On the store's clock.
    granted: u64,
}

impl Hold {
    /// Takes `cost`, if the hold is alive and has that much left.
    pub(crate) fn take(&self, cost: u64, now: u64) -> bool {
        if !(self.asked..self.ends).contains(&now) {
            return false;
        }
        // Noted first, so that a report which has the units has their time too.
        self.last_used.fetch_max(now, SeqCst);
        self.tab.add(cost, self.units)
    }

    /// Closes the hold to further use. `rounding` covers what two clocks in whole milliseconds can hide.
    pub(super) fn report(&self, rounding: u64) -> Check {
        let used = self.tab.send();
        let since_asked =
            (self.last_used.load(SeqCst) + rounding).min(self.ends.saturating_sub(1)).saturating_sub(self.asked);
        let op = Op::Report { hold: self.id, used, used_at: self.granted + since_asked };
        Check { key: self.key.clone(), terms: self.terms, op }
    }
}

#[derive(Default)]
pub(super) struct Holds {
    /// Each with its end in real time, so that a test clock that stands still does not keep others waiting.
    live: hashbrown::HashMap<Key, Vec<(Arc<Hold>, Instant)>>,
    /// No hold ends before either of these.
    next_end: Option<(u64, Instant)>,
    /// Questions that wait for other servers' holds, each with the time to ask again.
    blocked: Vec<(Instant, Checks, Waiting)>,
}

impl Holds {
    pub(super) fn needs_turn_within(&self, length: Duration) -> bool {
        !self.blocked.is_empty() || self.next_end.is_some_and(|(_, time)| time < Instant::now() + length)
    }

    fn note_end(&mut self, tick: u64, time: Instant) {
        self.next_end = Some(self.next_end.map_or((tick, time), |next| (next.0.min(tick), next.1.min(time))));
    }
}

impl Dispatcher {
    /// Takes in the hold that the store has granted with this check, if any. `asked` is `None` for a late answer.
    pub(super) fn accept_hold(&mut self, check: &Check, outcome: &Outcome, asked: Option<u64>) {
        let (Op::Reserve { hold: id, mut life, .. }, units @ 1..) = (check.op, outcome.reserved) else { return };
        if check.terms.algorithm == Algorithm::FixedWindow {
            life = life.min(outcome.reset.saturating_sub(outcome.now));
        }
        let (asked, life) = asked.map_or((self.now, 0), |asked| (asked, life.saturating_sub(self.rounding())));
        let (key, ends) = (check.key.clone(), asked + life);
        let (tab, last_used) = (Tab::open(0), asked.into());
        let hold =
            Arc::new(Hold { id, key, terms: check.terms, units, tab, asked, ends, last_used, granted: outcome.now });
        self.notes.reserved(&check.key, Arc::clone(&hold), outcome, self.now);

        let real_end = Instant::now() + Duration::from_millis(ends.saturating_sub(self.now).min(life));
        self.holds.note_end(ends, real_end);
        self.holds.live.entry(check.key.clone()).or_default().push((hold, real_end));
    }

    pub(super) fn end_due_holds(&mut self) {
        let Some((next_tick, next_time)) = self.holds.next_end else { return };
        let (now, real_now) = (self.now, Instant::now());
        if now < next_tick && real_now < next_time {
            return;
        }
        // Those that are about to end go along, so that this scan is rare however many there are.
        let is_due = |(hold, end): &mut (Arc<Hold>, Instant)| {
            let margin = (hold.ends - hold.asked) / 50;
            hold.ends <= now + margin || *end <= real_now + Duration::from_millis(margin)
        };
        let (mut live, mut due) = (std::mem::take(&mut self.holds.live), Vec::new());
        self.holds.next_end = None;
        live.retain(|_, holds| {
            due.extend(holds.extract_if(.., is_due));
            holds.iter().for_each(|(hold, end)| self.holds.note_end(hold.ends, *end));
            !holds.is_empty()
        });
        self.holds.live = live;
        due.into_iter().for_each(|(hold, _)| self.report_hold(hold));
    }

    /// Ends this server's holds on a budget now.
    pub(super) fn end_holds(&mut self, key: &Key) -> bool {
        let holds = self.holds.live.remove(key);
        holds.map(|holds| holds.into_iter().for_each(|(hold, _)| self.report_hold(hold))).is_some()
    }

    pub(super) fn end_all_holds(&mut self) {
        let all = std::mem::take(&mut self.holds.live).into_values().flatten();
        all.for_each(|(hold, _)| self.report_hold(hold));
    }

    fn report_hold(&mut self, hold: Arc<Hold>) {
        self.send(hold.report(self.rounding()), Purpose::Report(Debt::Hold(hold)));
    }

    /// Keeps a question that only holds are in the way of, to ask it again. Otherwise gives it back, to be answered.
    pub(super) fn wait_for_holds(
        &mut self,
        checks: &Checks,
        outcomes: &mut Outcomes,
        mut waiting: Waiting,
    ) -> Option<Waiting> {
        let is_reserved = |outcome: &Outcome| outcome.verdict == Verdict::Reserved;
        if !outcomes.iter().any(is_reserved) {
            return Some(waiting);
        }
        let enforced = || checks.iter().zip(outcomes.iter()).filter(|(check, _)| !check.terms.shadow);
        let is_refused_anyway = enforced().any(|(_, outcome)| outcome.receipt().is_none() && !is_reserved(outcome));
        let is_blocked = enforced().any(|(check, outcome)| is_reserved(outcome) && check.op.charge().is_some());
        if is_refused_anyway || !is_blocked {
            for (check, outcome) in checks.iter().zip(outcomes).filter(|(_, outcome)| is_reserved(outcome)) {
                // Holds alone refuse nothing. But a charge in shadow was not made, and must not pass for one that was.
                let fits = check.op.cost() as i64 <= outcome.room && (is_refused_anyway || check.op.charge().is_none());
                outcome.verdict = if fits { Verdict::Admitted(Receipt::default()) } else { Verdict::Exceeded };
            }
            return Some(waiting);
        }
        // By then every hold has lapsed, unless a test clock stands still.
        if waiting.blocked_for > 2 * LONGEST_LIFE + self.timeout() {
            return Some(waiting);
        }
        let had_own = checks.iter().filter(|check| self.end_holds(&check.key)).count() > 0;
        let pause = if had_own { Duration::ZERO } else { waiting.blocked_for.clamp(FIRST_PAUSE, LONGEST_PAUSE) };
        waiting.blocked_for += pause;
        self.holds.blocked.push((Instant::now() + pause, checks.clone(), waiting));
        None
    }

    pub(super) fn ask_blocked_again(&mut self) {
        if self.holds.blocked.is_empty() {
            return;
        }
        let now = Instant::now();
        for (_, checks, waiting) in Vec::from_iter(self.holds.blocked.extract_if(.., |(time, ..)| *time <= now)) {
            if !waiting.reply.is_closed() {
                self.ask(checks, waiting);
            }
        }
    }
}
