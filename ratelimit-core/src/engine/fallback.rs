//! What `on_error` says to the questions that the store has not answered.

use std::sync::Arc;

use smallvec::SmallVec;
use tokio::sync::oneshot;

use super::dispatch::{Dispatcher, Purpose, Waiting};
use super::notes::Outage;
use super::tab::{Correction, Tab};
use super::task::{Alone, Reply, Ruling, is_refused};
use crate::rule::{Algorithm, OnError};
use crate::store::check::{Check, Checks, Op, Outcome, Outcomes, Terms};
use crate::store::job::{Answer, Job, JobId};

/// A tab for each check of a question, or `None` where it spends nothing that the store could refund.
pub(super) type Tabs = SmallVec<[Option<Arc<Tab>>; 1]>;

pub(super) struct Unanswered {
    pub(super) checks: Checks,
    pub(super) on_error: OnError,
    pub(super) reply: oneshot::Sender<Reply>,
    pub(super) fate: Fate,
}

/// What became of the question's job.
#[derive(Clone, Copy)]
pub(super) enum Fate {
    NotRun,
    /// Its charges are taken to stand.
    MayHaveRun,
    /// The store may still answer.
    Overdue(JobId),
}

impl Unanswered {
    pub(super) fn of(job: &Job, Waiting { reply, on_error, .. }: Waiting, fate: Fate) -> Self {
        // A slow move of a cluster slot is no outage, and must not hand out shares.
        let on_error = if job.is_moving.get() && on_error == OnError::Local { OnError::Closed } else { on_error };
        Self { checks: job.checks.clone(), on_error, reply, fate }
    }
}

fn counts_places(check: &Check) -> bool {
    check.terms.algorithm == Algorithm::Concurrency
}

impl Dispatcher {
    pub(super) fn decide_alone(&mut self, mut questions: Vec<Unanswered>) {
        for question in Vec::from_iter(questions.extract_if(.., |question| question.on_error != OnError::Local)) {
            self.reply_alone(question, None);
        }
        for question in Vec::from_iter(questions.extract_if(.., |question| question.checks.iter().any(counts_places))) {
            let shares: Checks = question.checks.iter().map(|check| self.share_of(check)).collect();
            let outcomes = self.judge_with_places(&shares);
            self.reply_alone(question, outcomes.map(|outcomes| (&shares, outcomes)));
        }
        // All the rest go through the local store together.
        let share = |question: &Unanswered| question.checks.iter().map(|check| self.share_of(check)).collect();
        let shares: Vec<Checks> = questions.iter().map(share).collect();
        let answers = self.local.stand_in(&Vec::from_iter(shares.iter().map(|checks| &checks[..])));
        for ((question, shares), answer) in questions.into_iter().zip(&shares).zip(answers) {
            self.reply_alone(question, answer.outcomes().map(|outcomes| (shares, outcomes)));
        }
    }

    /// Runs a correction on the local store.
    pub(super) fn run_locally(&mut self, check: &Check) -> Option<Outcome> {
        let share = self.share_of(check);
        self.local.stand_in(&[&[share]]).pop()?.outcomes()?.pop()
    }

    /// Charges the local store an overdraft, less what has been refunded of it.
    pub(super) fn overdraw_locally(&mut self, check: &Check, tab: &Tab) {
        let with = |op| Check { op, ..check.clone() };
        let receipt = self.run_locally(&with(Op::overdraw(tab.send()))).and_then(|outcome| outcome.receipt());
        if let Some(refund) = receipt.and_then(|receipt| tab.charged(receipt, false)) {
            self.run_locally(&with(refund));
        }
    }

    /// The check as this server runs it alone: against its share of the budget.
    pub(super) fn share_of(&mut self, check: &Check) -> Check {
        let outage = Outage { since: *self.away_since.get_or_insert(self.now), servers: self.fleet.servers() };
        let mut terms = match check.terms.algorithm {
            Algorithm::Concurrency => self.places.share(check, outage.servers),
            _ => self.notes.share(&check.key, &check.terms, outage, self.now),
        };
        if terms != check.terms {
            // Running out of a share is not the caller's fault.
            terms = Terms { ban: 0, cold_debt: 0, ..terms };
        }
        // Only the store grants holds.
        let op =
            if let Op::Reserve { cost, .. } = check.op { Op::Charge { cost, is_refundable: false } } else { check.op };
        Check { key: check.key.clone(), terms, op }
    }

    /// `judged` has the shares that the question was run against, and their outcomes.
    fn reply_alone(&mut self, question: Unanswered, judged: Option<(&Checks, Outcomes)>) {
        let Unanswered { checks, on_error, reply, fate } = question;
        let is_admitted = match &judged {
            Some((shares, outcomes)) => !is_refused(shares, outcomes),
            None => on_error == OnError::Open,
        };
        let tabs: Tabs = checks.iter().map(|check| self.open_tab(check, fate, is_admitted)).collect();
        let ruling = |(index, check): (usize, &Check)| {
            Ruling::Alone(Alone {
                outcome: judged.as_ref().map(|(_, outcomes)| outcomes[index]),
                is_share: judged.as_ref().is_some_and(|(shares, _)| shares[index].terms != check.terms),
                tab: tabs[index].clone().filter(|_| is_admitted),
            })
        };
        let _ = reply.send(Reply::Ruled(checks.iter().enumerate().map(ruling).collect()));

        let spent_at = self.epoch_now();
        if let Fate::Overdue(job) = fate
            && let Some((_, purpose)) = self.pending.get_mut(&job)
        {
            *purpose = Purpose::Overdue { tabs, spent_at };
        }
    }

    /// Follows a charge that the store has missed, or may yet make.
    fn open_tab(&mut self, check: &Check, fate: Fate, is_admitted: bool) -> Option<Arc<Tab>> {
        let cost = check.op.charge().filter(|cost| (1..=check.terms.burst).contains(cost) && !counts_places(check))?;
        match fate {
            Fate::NotRun if is_admitted && check.terms.period.is_quota() => {
                let tab = Tab::open(cost);
                self.owe(&check.key, check.terms, Arc::clone(&tab), self.epoch_now());
                Some(tab)
            }
            Fate::NotRun | Fate::MayHaveRun => None,
            Fate::Overdue(_) => {
                let tab = Tab::open(cost);
                tab.send();
                if !is_admitted {
                    tab.correct(Correction { refund: cost, confirmed: cost });
                }
                Some(tab)
            }
        }
    }

    /// The engine counts places itself, and the local store judges the rest. All are charged, or none.
    fn judge_with_places(&mut self, checks: &[Check]) -> Option<Outcomes> {
        let (places, mut others): (Vec<_>, Vec<_>) = checks.iter().cloned().partition(counts_places);
        let (now, epoch_now) = (self.now, self.epoch_now());
        let of_places: Vec<Outcome> = places.iter().map(|check| self.places.judge_alone(check, epoch_now)).collect();
        if is_refused(&places, &of_places) {
            others.iter_mut().for_each(|check| check.op = Op::Judge { cost: check.op.cost() });
        }
        let of_others = match others.is_empty() {
            true => Outcomes::new(),
            false => self.local.stand_in(&[&others]).pop().and_then(Answer::outcomes)?,
        };
        if !is_refused(&places, &of_places) && !is_refused(&others, &of_others) {
            for (check, _) in places.iter().zip(&of_places).filter(|(_, outcome)| outcome.receipt().is_some()) {
                self.places.hold(check, now);
                self.places.mark_changed(&check.key);
            }
        }
        let (mut of_places, mut of_others) = (of_places.into_iter(), of_others.into_iter());
        checks.iter().map(|check| if counts_places(check) { of_places.next() } else { of_others.next() }).collect()
    }
}
