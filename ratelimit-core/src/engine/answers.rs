//! Hands each of the store's answers to whoever needs it, however late it comes.

use std::sync::Arc;

use super::dispatch::{Dispatcher, Purpose, Waiting};
use super::fallback::{Fate, Tabs, Unanswered};
use super::tab::Tab;
use super::task::{Reply, Ruling, is_refused};
use crate::store::check::{Check, Outcomes};
use crate::store::job::{Answer, JobId};

impl Dispatcher {
    pub(super) fn receive(&mut self, id: JobId, mut answer: Answer) {
        let Some((job, purpose)) = self.pending.remove(&id) else { return };
        let (checks, first) = (&job.checks[..], &job.checks[0]);
        if let Answer::Ran(outcomes) = &mut answer {
            let asked = match purpose {
                Purpose::Question(Waiting { asked, .. }) | Purpose::NextHold(asked) => Some(asked),
                _ => None,
            };
            self.note(checks, outcomes, asked);
        }
        match (purpose, answer) {
            (Purpose::Question(waiting), Answer::Ran(mut outcomes)) => {
                self.count_places(checks, &outcomes);
                if let Some(waiting) = self.wait_for_holds(&job.checks, &mut outcomes, waiting) {
                    let _ = waiting.reply.send(Reply::Ruled(outcomes.into_iter().map(Ruling::Store).collect()));
                }
            }
            (Purpose::Question(waiting), answer) => {
                self.forget_places(checks, &answer);
                match answer {
                    Answer::Scattered => drop(waiting.reply.send(Reply::Scattered)),
                    Answer::NotRun => self.unanswered.push(Unanswered::of(&job, waiting, Fate::NotRun)),
                    _ => self.unanswered.push(Unanswered::of(&job, waiting, Fate::MayHaveRun)),
                }
            }
            (Purpose::Overdue { tabs, spent_at }, answer) => {
                self.forget_places(checks, &answer);
                self.reconcile(checks, tabs, spent_at, &answer);
            }
            (Purpose::Report(debt), answer) => self.reported(first, debt, answer),
            (Purpose::Overdraft { tab, local_tab }, answer) => self.overdrawn(first, tab, local_tab, answer),
            (Purpose::NextHold(_), _) => {}
            (Purpose::WriteBack(debt), answer) => {
                self.write_backs -= 1;
                self.reported(first, debt, answer);
            }
            (Purpose::PlacesReport, answer) => self.places.reported(first, &answer, self.now),
        }
    }

    /// Takes in any holds, and notes what a share would be cut from, should the store go away.
    fn note(&mut self, checks: &[Check], outcomes: &mut Outcomes, asked: Option<u64>) {
        let is_admitted = !is_refused(checks, outcomes.iter());
        for (check, outcome) in checks.iter().zip(outcomes) {
            let is_spent = is_admitted && outcome.receipt().is_some();
            self.accept_hold(check, outcome, asked);
            self.notes.heard(check, outcome, is_spent, self.now);
        }
    }

    /// Counts the places that the store gave to a request.
    fn count_places(&mut self, checks: &[Check], outcomes: &Outcomes) {
        for (check, outcome) in checks.iter().zip(outcomes).filter(|(check, _)| check.places() > 0) {
            let is_taken = outcome.receipt().is_some() && !is_refused(checks, outcomes);
            self.places.answered(check, outcome, is_taken, self.now);
        }
    }

    /// No request holds what the store may have given, so the next report corrects its count.
    fn forget_places(&mut self, checks: &[Check], answer: &Answer) {
        for check in checks.iter().filter(|check| check.places() > 0) {
            self.places.unanswered(check, answer, self.now);
        }
    }

    /// A question has been answered after `on_error` decided it. A charge that the store made stands, and gets the
    /// request's refunds. One that it did not make is owed like any other use in an outage.
    fn reconcile(&mut self, checks: &[Check], tabs: Tabs, spent_at: u64, answer: &Answer) {
        for (index, (check, tab)) in checks.iter().zip(tabs).enumerate() {
            let Some(tab) = tab else { continue };
            match answer {
                Answer::Ran(outcomes) if !is_refused(checks, outcomes) => {
                    self.tab_charged(check, &tab, &outcomes[index])
                }
                Answer::MayHaveRun => tab.close(),
                _ => self.owe(&check.key, check.terms, tab, spent_at),
            }
        }
    }

    fn overdrawn(&mut self, check: &Check, tab: Arc<Tab>, local_tab: Option<Arc<Tab>>, answer: Answer) {
        if let Answer::Ran(outcomes) = answer {
            return self.tab_charged(check, &tab, &outcomes[0]);
        }
        if let Some(local_tab) = local_tab {
            self.overdraw_locally(check, &local_tab);
        }
        match answer {
            Answer::NotRun => self.owe(&check.key, check.terms, tab, self.epoch_now()),
            _ => tab.close(),
        }
    }
}
