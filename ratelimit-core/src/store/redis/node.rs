//! One Redis primary: its connection, its queue and its breaker.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;

use super::Router;
use super::breaker::Breaker;
use super::connection::Connection;
use super::fault::Fault;
use super::pacing::Pacing;
use super::redirect::Returned;
use crate::config::Address;
use crate::store::job::Job;

/// A job on its way to Redis.
pub(super) struct Queued {
    pub(super) job: Rc<Job>,
    /// Worked out when the job is queued. It is 0 on a store that has no shards.
    pub(super) slot: u16,
    pub(super) delivery: Delivery,
    /// Its server answered `NOSCRIPT`.
    pub(super) needs_source: bool,
    pub(super) redirections: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    /// In one run of the script with other jobs.
    Together,
    /// In a run of its own, because its slot is moving and its keys may not be where others' are.
    Alone,
    /// Alone and after `ASKING`, to the node that is taking its slot over.
    Asking,
}

impl Queued {
    pub(super) fn new(job: Rc<Job>) -> Self {
        Self { job, slot: 0, delivery: Delivery::Together, needs_source: false, redirections: 0 }
    }
}

pub(super) struct Node {
    pub(super) address: Address,
    pub(super) breaker: Breaker,
    pub(super) pacing: Pacing,
    pub(super) queue: RefCell<VecDeque<Queued>>,
    /// Jobs that the server handed back. To keep the order, nothing is sent until the batches behind them are back too.
    pub(super) returned: RefCell<Vec<Returned>>,
    /// How the first attempt to connect ended, which is what start-up reports.
    pub(super) first_attempt: OnceCell<Result<(), Fault>>,
    /// Wakes the watchdog when there is something to time.
    pub(super) has_work: Notify,
    /// The only connection that carries jobs, so that they run in order. It has passed a probe.
    connection: RefCell<Option<Rc<Connection>>>,
    /// When the connection was last set or taken away, on the timer.
    connection_changed_at: Cell<Duration>,
    is_retired: Cell<bool>,
}

impl Node {
    pub(super) fn new(address: Address, router: &Router) -> Self {
        Self {
            breaker: Breaker::new(address.to_string(), router.context.states.clone()),
            address,
            pacing: Pacing::new(router.timeout),
            queue: RefCell::default(),
            returned: RefCell::default(),
            first_attempt: OnceCell::new(),
            has_work: Notify::new(),
            connection: RefCell::default(),
            connection_changed_at: Cell::new(router.timer.now()),
            is_retired: Cell::new(false),
        }
    }

    /// The connection, if it is open.
    pub(super) fn connection(&self) -> Option<Rc<Connection>> {
        self.connection.borrow().clone().filter(|connection| connection.is_open())
    }

    /// Gives back the one before.
    pub(super) fn set_connection(&self, connection: Option<Connection>, now: Duration) -> Option<Rc<Connection>> {
        self.connection_changed_at.set(now);
        self.connection.replace(connection.map(Rc::new))
    }

    pub(super) fn is_working(&self) -> bool {
        self.breaker.is_well() && self.connection().is_some()
    }

    /// Since when a call has waited for its reply, or jobs have been left with no connection. On the timer.
    pub(super) fn waiting_since(&self) -> Option<Duration> {
        match &*self.connection.borrow() {
            Some(connection) => connection.waiting_since(),
            None if self.queue.borrow().is_empty() => None,
            None => Some(self.connection_changed_at.get()),
        }
    }

    /// Records a call that was answered without an error, in time or not.
    pub(super) fn answered(&self, sent_at: Duration, now: Duration, timeout: Duration) {
        let latency = now - sent_at;
        self.pacing.measured(latency);
        if latency <= timeout { self.breaker.succeeded(latency) } else { self.breaker.timed_out(now, timeout) }
    }

    /// It gets no more jobs. Its tasks end once its calls are answered or given up.
    pub(super) fn retire(&self) {
        self.is_retired.set(true);
        self.breaker.mute();
        self.breaker.has_failed.notify_one();
        self.has_work.notify_one();
    }

    pub(super) fn is_retired(&self) -> bool {
        self.is_retired.get()
    }
}
