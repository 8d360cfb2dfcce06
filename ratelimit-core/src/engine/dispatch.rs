//! One turn of the engine: it takes the store's answers, makes jobs of new tasks, and sends those together.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use tokio::sync::oneshot;

use super::Link;
use super::backlog::{Backlog, Debt};
use super::deadlines::Deadlines;
use super::fallback::{Fate, Tabs, Unanswered};
use super::heartbeat::Fleet;
use super::holds::Holds;
use super::notes::Notes;
use super::places::Places;
use super::tab::Tab;
use super::task::{Question, Reply, Task};
use crate::rule::{Algorithm, OnError};
use crate::store::check::{Check, Checks, Op};
use crate::store::job::{Answer, Job, JobId};
use crate::store::{Context, Memory, Store};

/// How often the figures in `health` are brought up to date.
const FIGURES_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Dispatcher {
    context: Rc<Context>,
    link: Link,
    /// `None` after a panic, until it is open again.
    pub(super) store: Option<Rc<dyn Store>>,
    pub(super) local: Rc<Memory>,
    pub(super) notes: Arc<dyn Notes>,
    pub(super) fleet: Rc<Fleet>,
    pub(super) places: Places,
    pub(super) holds: Holds,

    /// The time of this turn, in ticks.
    pub(super) now: u64,
    deadlines: Deadlines,
    /// The jobs that the store has yet to answer.
    pub(super) pending: HashMap<JobId, (Rc<Job>, Purpose)>,
    last_job: JobId,
    /// The jobs of this turn, which go to the store together at its end.
    outgoing: Vec<Rc<Job>>,
    /// The questions of this turn that `on_error` has to decide.
    pub(super) unanswered: Vec<Unanswered>,

    /// The tick at which the present outage began, if there is one.
    pub(super) away_since: Option<u64>,
    pub(super) backlog: Backlog,
    /// How many of the backlog's jobs are under way, and the earliest time for the next.
    pub(super) write_backs: usize,
    pub(super) next_write_back: Instant,
    next_figures: Instant,
}

/// What a job's answer is needed for.
pub(super) enum Purpose {
    Question(Waiting),
    /// A question that `on_error` decided at its deadline, at this time since the epoch.
    Overdue {
        tabs: Tabs,
        spent_at: u64,
    },
    /// A correction, or the report of a hold. It joins the backlog if the store misses it.
    Report(Debt),
    Overdraft {
        tab: Arc<Tab>,
        local_tab: Option<Arc<Tab>>,
    },
    /// The next hold of a busy budget, asked for at this tick.
    NextHold(u64),
    WriteBack(Debt),
    PlacesReport,
}

/// A request that waits for the store's answer.
pub(super) struct Waiting {
    pub(super) reply: oneshot::Sender<Reply>,
    pub(super) on_error: OnError,
    /// The tick at which it was last sent.
    pub(super) asked: u64,
    /// How long it has waited for other servers' holds.
    pub(super) blocked_for: Duration,
}

impl Dispatcher {
    pub(super) fn new(
        timeout: Duration,
        link: Link,
        context: Rc<Context>,
        local: Rc<Memory>,
        fleet: Rc<Fleet>,
    ) -> Self {
        Self {
            context,
            notes: Arc::clone(&link.notes),
            link,
            store: None,
            local,
            fleet,
            places: Places::default(),
            holds: Holds::default(),
            now: 0,
            deadlines: Deadlines::new(timeout),
            pending: HashMap::new(),
            last_job: JobId(0),
            outgoing: Vec::new(),
            unanswered: Vec::new(),
            away_since: None,
            backlog: Backlog::default(),
            write_backs: 0,
            next_write_back: Instant::now(),
            next_figures: Instant::now(),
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

    pub(super) fn timeout(&self) -> Duration {
        self.deadlines.timeout()
    }

    /// How many milliseconds this process's clock and the store's can hide between them, by counting only whole ones.
    pub(super) fn rounding(&self) -> u64 {
        if self.context.clock.test_time().is_some() { 0 } else { 2 }
    }

    pub(super) fn needs_turn_within(&self, length: Duration) -> bool {
        !self.deadlines.is_empty() || self.holds.needs_turn_within(length)
    }

    pub(super) fn turn(&mut self, tasks: impl Iterator<Item = Task>) {
        self.now = self.context.clock.ticks();
        self.deadlines.begin_turn();
        for (job, answer) in self.context.answers.take() {
            self.receive(job, answer);
        }
        self.give_up_on_overdue();
        if self.away_since.is_some() && self.unanswered.is_empty() && !self.link.states.is_degraded() {
            self.away_since = None;
        }

        // These go ahead of new questions, since a test clock may have jumped past a hold's end or a lease's.
        self.renew_and_end_holds();
        let renewals = self.places.renewals(self.now);
        self.report_places(renewals);
        self.ask_blocked_again();
        tasks.for_each(|task| self.begin(task));
        if !self.unanswered.is_empty() {
            let unanswered = std::mem::take(&mut self.unanswered);
            self.decide_alone(unanswered);
        }
        let changes = self.places.changed_reports(self.now);
        self.report_places(changes);
        self.write_back_some();
        self.send_outgoing();
        self.publish_figures();
    }

    /// Sends what is left, and waits for as long as the store keeps answering.
    pub(super) async fn finish(&mut self) {
        self.places.release_all();
        loop {
            self.end_all_holds();
            self.turn(std::iter::empty());
            let next_answer = tokio::time::timeout(self.timeout(), self.context.answers.arrived());
            let is_done = if self.pending.is_empty() { self.holds.is_empty() } else { next_answer.await.is_err() };
            if is_done {
                break;
            }
        }
        if let units @ 1.. = self.backlog.units() {
            tracing::error!(target: "ratelimit", units, "Redis is away at shutdown, so this usage is not written back");
        }
        if let Some(store) = &self.store {
            let _ = tokio::time::timeout(self.timeout(), self.fleet.leave(&**store)).await;
        }
    }

    fn begin(&mut self, task: Task) {
        match task {
            Task::Ask(Question { checks, on_error, is_late: true }, reply) => {
                self.unanswered.push(Unanswered { checks, on_error, reply, fate: Fate::NotRun });
            }
            Task::Ask(Question { checks, on_error, .. }, reply) => {
                self.ask(checks, Waiting { reply, on_error, asked: self.now, blocked_for: Duration::ZERO });
            }
            Task::Correct(check) => self.correct(check),
            Task::CorrectLocally(check) => drop(self.run_locally(&check)),
            Task::Overdraw { key, terms, tab, local_tab } => {
                self.end_holds(&key);
                self.send(Check { key, terms, op: Op::overdraw(tab.send()) }, Purpose::Overdraft { tab, local_tab });
            }
            Task::Release { key, places } => self.places.release(&key, places),
            Task::WasReset(key) => self.fleet.announce_reset(key),
        }
    }

    pub(super) fn ask(&mut self, checks: Checks, waiting: Waiting) {
        self.fleet.note_traffic();
        // What this server knows of a budget goes ahead of its next check.
        for check in &checks {
            self.write_back(&check.key);
            if matches!(check.op, Op::Peek { .. } | Op::Reset) {
                self.end_holds(&check.key);
            }
            if check.terms.algorithm == Algorithm::Concurrency {
                let report = self.places.report_before(&check.key, self.now);
                self.report_places(report);
            }
        }
        checks.iter().filter(|check| check.places() > 0).for_each(|check| self.places.ask(check, self.now));
        let job = self.send_all(checks, Purpose::Question(Waiting { asked: self.now, ..waiting }));
        self.deadlines.add(job);
    }

    fn report_places(&mut self, reports: impl IntoIterator<Item = Check>) {
        reports.into_iter().for_each(|report| self.send(report, Purpose::PlacesReport));
    }

    pub(super) fn send(&mut self, check: Check, purpose: Purpose) {
        self.send_all([check].into(), purpose);
    }

    fn send_all(&mut self, checks: Checks, purpose: Purpose) -> JobId {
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
            let overdue = Purpose::Overdue { tabs: Tabs::new(), spent_at: 0 };
            if let Purpose::Question(waiting) = std::mem::replace(purpose, overdue) {
                self.unanswered.push(Unanswered::of(job, waiting, Fate::Overdue(id)));
            }
        }
    }

    fn publish_figures(&mut self) {
        if self.backlog.is_empty() {
            self.link.figures.unwritten_usage.store(0, Relaxed);
        } else if Instant::now() >= self.next_figures {
            self.link.figures.unwritten_usage.store(self.backlog.units(), Relaxed);
            self.next_figures = Instant::now() + FIGURES_INTERVAL;
        }
    }
}
