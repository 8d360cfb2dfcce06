//! Reservations on the engine's side: it renews, ends and reports holds, and lets requests wait for others' holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::backlog::Debt;
use super::dispatch::{Dispatcher, Purpose, Waiting};
use super::tab::Tab;
use crate::caller::key::Key;
use crate::clock::millis;
use crate::rule::Algorithm;
use crate::store::check::{Check, Checks, HoldId, Op, Outcome, Outcomes, Receipt, Terms, Verdict};

/// The longest life of a hold.
pub(crate) const LONGEST_LIFE: Duration = Duration::from_secs(1);
/// A question that other servers' holds are in the way of is asked again after this long, and then twice as long.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(80);

/// A hold to ask for.
#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    pub(crate) hold: HoldId,
    pub(crate) units: u64,
    pub(crate) life: u64,
}

impl Wanted {
    /// Asks for it along with a charge of `cost`.
    pub(crate) fn op(self, cost: u64, timeout: Duration) -> Op {
        let Self { hold, units, life } = self;
        Op::Reserve { cost, hold, units, life, patience: millis(timeout) }
    }
}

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
    fn life(&self) -> u64 {
        self.ends - self.asked
    }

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

struct Live {
    hold: Arc<Hold>,
    /// Its end in real time, so that a test clock that stands still does not keep others waiting.
    real_end: Instant,
    /// Whether the next hold is to be asked for before this one ends.
    is_to_be_renewed: bool,
}

impl Live {
    /// When it next needs a turn, in ticks and in real time.
    fn due(&self) -> (u64, Instant) {
        let lead = if self.is_to_be_renewed { self.hold.life() / 8 } else { 0 };
        (self.hold.ends - lead, self.real_end - Duration::from_millis(lead))
    }

    /// Those that are nearly due go along, so that they share a trip, and scans are rare however many there are.
    fn is_due(&self, now: u64, real_now: Instant) -> bool {
        let (margin, (tick, time)) = (self.hold.life() / if self.is_to_be_renewed { 10 } else { 50 }, self.due());
        tick <= now + margin || time <= real_now + Duration::from_millis(margin)
    }
}

#[derive(Default)]
pub(super) struct Holds {
    live: hashbrown::HashMap<Key, Vec<Live>>,
    /// No hold is due before either of these.
    next_due: Option<(u64, Instant)>,
    /// Questions that wait for other servers' holds, each with the time to ask again.
    blocked: Vec<(Instant, Checks, Waiting)>,
}

impl Holds {
    pub(super) fn needs_turn_within(&self, length: Duration) -> bool {
        !self.blocked.is_empty() || self.next_due.is_some_and(|(_, time)| time < Instant::now() + length)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.live.is_empty()
    }

    fn note_due(&mut self, (tick, time): (u64, Instant)) {
        self.next_due = Some(self.next_due.map_or((tick, time), |next| (next.0.min(tick), next.1.min(time))));
    }
}

impl Dispatcher {
    /// Takes in the hold that the store has granted with this check, if any. `asked` is `None` for a late answer.
    pub(super) fn accept_hold(&mut self, check: &Check, outcome: &Outcome, asked: Option<u64>) {
        let (Op::Reserve { hold: id, life, .. }, units @ 1..) = (check.op, outcome.reserved) else { return };
        let window_left = outcome.reset.saturating_sub(outcome.now);
        let ends_with_window = check.terms.algorithm == Algorithm::FixedWindow && window_left <= life;
        let life = if ends_with_window { window_left } else { life };
        let (asked, life) = asked.map_or((self.now, 0), |asked| (asked, life.saturating_sub(self.rounding())));
        let (key, ends) = (check.key.clone(), asked + life);
        let (tab, last_used) = (Tab::open(0), asked.into());
        let hold =
            Arc::new(Hold { id, key, terms: check.terms, units, tab, asked, ends, last_used, granted: outcome.now });
        self.notes.reserved(&check.key, Arc::clone(&hold), outcome, self.now);

        let real_end = Instant::now() + Duration::from_millis(ends.saturating_sub(self.now).min(life));
        let newest = Live { hold, real_end, is_to_be_renewed: !ends_with_window };
        self.holds.note_due(newest.due());
        let holds = self.holds.live.entry(check.key.clone()).or_default();
        holds.iter_mut().for_each(|older| older.is_to_be_renewed = false);
        holds.push(newest);
    }

    pub(super) fn renew_and_end_holds(&mut self) {
        let Some((next_tick, next_time)) = self.holds.next_due else { return };
        let (now, real_now) = (self.now, Instant::now());
        if now < next_tick && real_now < next_time {
            return;
        }
        let mut all = std::mem::take(&mut self.holds.live);
        self.holds.next_due = None;
        all.retain(|_, holds| {
            holds.retain_mut(|live| {
                if live.is_due(now, real_now) && std::mem::take(&mut live.is_to_be_renewed) {
                    self.renew(&live.hold);
                }
                let has_ended = live.is_due(now, real_now);
                if has_ended {
                    self.report_hold(Arc::clone(&live.hold))
                } else {
                    self.holds.note_due(live.due())
                }
                !has_ended
            });
            !holds.is_empty()
        });
        self.holds.live = all;
    }

    /// Asks for the hold that follows, if this one was still in use in the second half of its life.
    fn renew(&mut self, hold: &Hold) {
        let is_in_use = hold.last_used.load(SeqCst) > hold.asked + hold.life() / 2 && self.now < hold.ends;
        if is_in_use && let Some(wanted) = self.notes.next_hold(&hold.key, &hold.terms, self.now) {
            let check = Check { key: hold.key.clone(), terms: hold.terms, op: wanted.op(0, self.timeout()) };
            self.send(check, Purpose::NextHold(self.now));
        }
    }

    /// Ends this server's holds on a budget now.
    pub(super) fn end_holds(&mut self, key: &Key) -> bool {
        let holds = self.holds.live.remove(key);
        holds.map(|holds| holds.into_iter().for_each(|live| self.report_hold(live.hold))).is_some()
    }

    pub(super) fn end_all_holds(&mut self) {
        let all = std::mem::take(&mut self.holds.live).into_values().flatten();
        all.for_each(|live| self.report_hold(live.hold));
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
