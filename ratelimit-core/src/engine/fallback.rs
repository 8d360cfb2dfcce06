//! What `on_error` says to the questions that the store has not answered.

use tokio::sync::oneshot;

use super::dispatch::Dispatcher;
use super::task::{Reply, Ruling, is_refused};
use crate::rule::{Algorithm, OnError};
use crate::store::check::{Check, Checks, Op, Outcome, Outcomes};
use crate::store::job::{Answer, Job};

pub(super) struct Unanswered {
    pub(super) checks: Checks,
    pub(super) on_error: OnError,
    pub(super) reply: oneshot::Sender<Reply>,
}

impl Unanswered {
    pub(super) fn of(job: &Job, on_error: OnError, reply: oneshot::Sender<Reply>) -> Self {
        // A slow move of a cluster slot is no outage, and must not hand out local budgets.
        let on_error = if job.is_moving.get() && on_error == OnError::Local { OnError::Closed } else { on_error };
        Self { checks: job.checks.clone(), on_error, reply }
    }
}

fn counts_places(check: &Check) -> bool {
    check.terms.algorithm == Algorithm::Concurrency
}

impl Dispatcher {
    pub(super) fn decide_alone(&mut self, mut questions: Vec<Unanswered>) {
        // Dropping a question tells its request that nobody has ruled.
        questions.retain(|question| question.on_error == OnError::Local);

        let has_places = |question: &mut Unanswered| question.checks.iter().any(counts_places);
        for question in Vec::from_iter(questions.extract_if(.., has_places)) {
            let outcomes = self.judge_with_places(&question.checks);
            Self::reply_alone(question, outcomes);
        }
        let answers = self.local.stand_in(&Vec::from_iter(questions.iter().map(|question| &question.checks[..])));
        for (question, answer) in questions.into_iter().zip(answers) {
            Self::reply_alone(question, answer.outcomes());
        }
    }

    fn reply_alone(question: Unanswered, outcomes: Option<Outcomes>) {
        if let Some(outcomes) = outcomes {
            let _ = question.reply.send(Reply::Ruled(outcomes.into_iter().map(Ruling::Local).collect()));
        }
    }

    /// The engine counts places itself, and the local store judges the rest. All are charged, or none.
    fn judge_with_places(&mut self, checks: &[Check]) -> Option<Outcomes> {
        let (places, mut others): (Vec<_>, Vec<_>) = checks.iter().cloned().partition(counts_places);
        let (now, epoch_now) = (self.now, self.epoch_now());
        let of_places: Vec<Outcome> =
            places.iter().map(|check| self.places.judge_alone(check, now, epoch_now)).collect();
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
