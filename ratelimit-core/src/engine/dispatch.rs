//! One turn of the engine: new tasks become jobs for the store, and its answers go to whoever needs them.

use std::rc::Rc;
use std::sync::Arc;

use hashbrown::HashMap;
use tokio::sync::oneshot;

use super::deadlines::Deadlines;
use super::fallback::Unanswered;
use super::places::Places;
use super::tab::Tab;
use super::task::{Question, Reply, Ruling, Task, is_refused};
use crate::config::RateLimiterOptions;
use crate::rule::{Algorithm, OnError};
use crate::store::check::{Check, Checks, Op, Outcome, Outcomes, Receipt};
use crate::store::job::{Answer, Job, JobId};
use crate::store::{Context, Memory, Store};

pub(super) struct Dispatcher {
    context: Rc<Context>,
    /// `None` after a panic, until it is open again.
    store: Option<Rc<dyn Store>>,
    pub(super) local: Rc<Memory>,
    pub(super) places: Places,
    deadlines: Deadlines,
    /// The jobs that the store has yet to answer.
    pending: HashMap<JobId, (Rc<Job>, Purpose)>,
    last_job: JobId,
    /// The jobs of this turn, which go to the store together at its end.
    outgoing: Vec<Rc<Job>>,
    /// The questions of this turn that `on_error` has to decide.
    unanswered: Vec<Unanswered>,
    /// The time of this turn, in ticks.
    pub(super) now: u64,
}

/// What a job's answer is needed for.
enum Purpose {
    /// A request waits for it.
    Question {
        reply: oneshot::Sender<Reply>,
        on_error: OnError,
    },
    /// A question that `on_error` decided at its deadline.
    Overdue,
    Correction,
    Overdraft {
        tab: Arc<Tab>,
        on_error: OnError,
    },
    PlacesReport,
}

impl Dispatcher {
    pub(super) fn new(options: &RateLimiterOptions, context: Rc<Context>, local: Rc<Memory>) -> Self {
        Self {
            context,
            store: None,
            local,
            places: Places::default(),
            deadlines: Deadlines::new(options.timeout),
            pending: HashMap::new(),
            last_job: JobId(0),
            outgoing: Vec::new(),
            unanswered: Vec::new(),
            now: 0,
        }
    }

    /// Whatever the old store had not answered, it never will.
    pub(super) fn set_store(&mut self, store: Option<Rc<dyn Store>>) {
        self.store = store;
        self.outgoing.clear();
        self.pending.values().for_each(|(job, _)| self.context.answers.give(job, Answer::MayHaveRun));
    }

    pub(super) fn epoch_now(&self) -> u64 {
        self.context.clock.now()
    }

    /// Whether the next turn must come soon.
    pub(super) fn is_hurried(&self) -> bool {
        !self.deadlines.is_empty()
    }

    pub(super) fn turn(&mut self, tasks: impl Iterator<Item = Task>) {
        self.now = self.context.clock.ticks();
        self.deadlines.begin_turn();
        for (job, answer) in self.context.answers.take() {
            self.receive(job, answer);
        }
        self.give_up_on_overdue();

        // Renewals go first, since a test clock may have jumped past a lease.
        let renewals = self.places.due_reports(self.now);
        self.report_places(renewals);
        tasks.for_each(|task| self.begin(task));
        let unanswered = std::mem::take(&mut self.unanswered);
        self.decide_alone(unanswered);
        let changes = self.places.changed_reports(self.now);
        self.report_places(changes);
        self.send_outgoing();
    }

    /// Sends what is left, and waits for as long as the store keeps answering.
    pub(super) async fn finish(&mut self) {
        self.places.release_all();
        loop {
            self.turn(std::iter::empty());
            let next_answer = tokio::time::timeout(self.deadlines.timeout(), self.context.answers.arrived());
            if self.pending.is_empty() || next_answer.await.is_err() {
                return;
            }
        }
    }

    fn begin(&mut self, task: Task) {
        match task {
            Task::Ask(question, reply) => self.ask(question, reply),
            Task::Correct(check) => _ = self.send([check].into(), Purpose::Correction),
            Task::CorrectLocally(check) => drop(self.local.stand_in(&[&[check]])),
            Task::Overdraw { key, terms, tab, on_error } => {
                let op = Op::Settle { receipt: Receipt::default(), refund: 0, extra: tab.send(), confirmed: 0 };
                self.send([Check { key, terms, op }].into(), Purpose::Overdraft { tab, on_error });
            }
            Task::Release { key, places } => self.places.release(&key, places),
        }
    }

    fn ask(&mut self, Question { checks, on_error, is_late }: Question, reply: oneshot::Sender<Reply>) {
        if is_late {
            return self.unanswered.push(Unanswered { checks, on_error, reply });
        }
        for check in checks.iter().filter(|check| check.terms.algorithm == Algorithm::Concurrency) {
            let report = self.places.report_before(&check.key, self.now);
            self.report_places(report);
        }
        checks.iter().filter(|check| check.places() > 0).for_each(|check| self.places.ask(check, self.now));
        let job = self.send(checks, Purpose::Question { reply, on_error });
        self.deadlines.add(job);
    }

    fn report_places(&mut self, reports: impl IntoIterator<Item = Check>) {
        reports.into_iter().for_each(|report| _ = self.send([report].into(), Purpose::PlacesReport));
    }

    fn send(&mut self, checks: Checks, purpose: Purpose) -> JobId {
        self.last_job.0 += 1;
        let job = Rc::new(Job::new(self.last_job, checks));
        self.outgoing.push(Rc::clone(&job));
        self.pending.insert(self.last_job, (job, purpose));
        self.last_job
    }

    fn send_outgoing(&mut self) {
        let jobs = std::mem::take(&mut self.outgoing);
        match &self.store {
            _ if jobs.is_empty() => {}
            Some(store) => store.send(jobs),
            None => jobs.iter().for_each(|job| self.context.answers.give(job, Answer::NotRun)),
        }
    }

    fn give_up_on_overdue(&mut self) {
        while let Some(id) = self.deadlines.pop_overdue(|id| self.pending.contains_key(&id)) {
            let Some((job, purpose)) = self.pending.get_mut(&id) else { continue };
            job.is_overdue.set(true);
            if let Purpose::Question { reply, on_error } = std::mem::replace(purpose, Purpose::Overdue) {
                self.unanswered.push(Unanswered::of(job, on_error, reply));
            }
        }
    }

    fn receive(&mut self, id: JobId, answer: Answer) {
        let Some((job, purpose)) = self.pending.remove(&id) else { return };
        match (purpose, answer) {
            (Purpose::Question { reply, .. }, Answer::Ran(outcomes)) => {
                self.count_places(&job.checks, &outcomes);
                let _ = reply.send(Reply::Ruled(outcomes.into_iter().map(Ruling::Store).collect()));
            }
            (Purpose::Question { reply, on_error }, answer) => {
                self.forget_places(&job.checks);
                match answer {
                    Answer::Scattered => drop(reply.send(Reply::Scattered)),
                    _ => self.unanswered.push(Unanswered::of(&job, on_error, reply)),
                }
            }
            (Purpose::Overdue, _) => self.forget_places(&job.checks),
            (Purpose::Correction, _) => {}
            (Purpose::Overdraft { tab, on_error }, answer) => self.overdrawn(&job.checks[0], &tab, on_error, &answer),
            (Purpose::PlacesReport, answer) => {
                self.places.reported(&job.checks[0], matches!(answer, Answer::Ran(_)), self.now);
            }
        }
    }

    /// Counts the places that the store gave to a request.
    fn count_places(&mut self, checks: &[Check], outcomes: &Outcomes) {
        for (check, outcome) in checks.iter().zip(outcomes).filter(|(check, _)| check.places() > 0) {
            let taken = outcome.receipt().filter(|_| !is_refused(checks, outcomes));
            self.places.answered(check, taken);
            if taken.is_some() {
                self.places.hold(check, self.now);
            }
        }
    }

    /// No request holds what the store may have given, so the next report corrects its count.
    fn forget_places(&mut self, checks: &[Check]) {
        for check in checks.iter().filter(|check| check.places() > 0) {
            self.places.answered(check, None);
            self.places.mark_changed(&check.key);
        }
    }

    fn overdrawn(&mut self, check: &Check, tab: &Tab, on_error: OnError, answer: &Answer) {
        let Answer::Ran(outcomes) = answer else {
            if on_error == OnError::Local {
                self.local.stand_in(&[std::slice::from_ref(check)]);
            }
            return tab.close();
        };
        let Some(receipt) = outcomes.first().and_then(Outcome::receipt) else { return tab.close() };
        if let refund @ 1.. = tab.charged(receipt) {
            let op = Op::Settle { receipt, refund, extra: 0, confirmed: 0 };
            self.send([Check { op, ..check.clone() }].into(), Purpose::Correction);
        }
    }
}
