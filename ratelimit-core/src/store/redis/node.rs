//! One Redis primary: its connection, its queue and its breaker.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use deadpool_redis::{Connection, Pool};
use redis::aio::MultiplexedConnection;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::batch::Waiting;
use super::fault::Fault;
use crate::config::Address;
use crate::store::health::{NodeState, NodeStates};
use crate::store::job::Job;
use crate::store::script::batch_length;
use crate::telemetry;
use crate::telemetry::Throttle;

/// This many connections in a row must fail before requests stop waiting on the node.
const FAILURES_TO_OPEN: u32 = 3;
/// After this long unused, a connection is checked before it carries a charge. A charge sent on one
/// that the server had closed could not be sent again.
const STALE: Duration = Duration::from_millis(500);
const MAX_WAITING: usize = 65_536;
const MAX_IN_FLIGHT: usize = 4;
/// Checks gather while a call is in flight, which makes batches large. If even the quickest calls take
/// this long, the wait is for the network, and the next batch is better sent alongside.
const DISTANT: Duration = Duration::from_micros(500);

/// Counts the connections that a node has had, so that a failure is blamed on its own only.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Epoch(u64);

pub(super) struct Node {
    pub(super) address: Address,
    name: String,
    pool: Pool,
    held: Mutex<Option<Connection>>,
    epoch: Cell<Epoch>,
    last_used: Cell<Instant>,
    /// The shortest recent round trip.
    distance: Cell<Duration>,
    queue: RefCell<VecDeque<Waiting>>,
    in_flight: Cell<usize>,
    failures: Cell<u32>,
    states: Arc<NodeStates>,
    log: Throttle,
}

impl Node {
    pub(super) fn new(address: Address, pool: Pool, states: Arc<NodeStates>) -> Self {
        let name = address.to_string();
        states.add(&name);
        telemetry::breaker(&name, false);
        Self {
            address,
            name,
            pool,
            held: Mutex::new(None),
            epoch: Cell::new(Epoch(0)),
            last_used: Cell::new(Instant::now()),
            distance: Cell::new(Duration::MAX),
            queue: RefCell::default(),
            in_flight: Cell::new(0),
            failures: Cell::new(0),
            states,
            log: Throttle::new(),
        }
    }

    pub(super) fn epoch(&self) -> Epoch {
        self.epoch.get()
    }

    /// The held connection. Only after a pause does it go through the pool, which pings it.
    pub(super) async fn connection(&self) -> Result<MultiplexedConnection, Fault> {
        let mut held = self.held.lock().await;
        if self.last_used.replace(Instant::now()).elapsed() >= STALE {
            *held = None;
        }
        let connection = match held.take() {
            Some(connection) => connection,
            None => self.pool.get().await?,
        };
        Ok(MultiplexedConnection::clone(held.insert(connection)))
    }

    pub(super) fn idle_for(&self) -> Duration {
        self.last_used.get().elapsed()
    }

    /// Gives the job back if the node is down or its queue is full.
    pub(super) fn enqueue(&self, waiting: Waiting) -> Option<Rc<Job>> {
        let mut queue = self.queue.borrow_mut();
        if self.is_down() || queue.len() >= MAX_WAITING {
            return Some(waiting.job);
        }
        queue.push_back(waiting);
        None
    }

    /// The jobs that can no longer be sent in time, or at all.
    pub(super) fn take_hopeless(&self) -> Vec<Rc<Job>> {
        let mut queue = self.queue.borrow_mut();
        let count = queue.iter().take_while(|waiting| self.is_down() || waiting.job.is_overdue.get()).count();
        queue.drain(..count).map(|waiting| waiting.job).collect()
    }

    /// The next batch, if one should be sent now. [`landed`](Self::landed) must follow.
    pub(super) fn take_batch(&self) -> Option<Vec<Waiting>> {
        let mut queue = self.queue.borrow_mut();
        let length = batch_length(queue.iter().map(|waiting| &waiting.job.checks[..]));
        let is_due = match self.in_flight.get() {
            0 => true,
            MAX_IN_FLIGHT.. => false,
            _ => length < queue.len() || self.distance.get() >= DISTANT,
        };
        (is_due && !queue.is_empty()).then(|| {
            self.in_flight.set(self.in_flight.get() + 1);
            queue.drain(..length.max(1)).collect()
        })
    }

    pub(super) fn landed(&self) {
        self.in_flight.set(self.in_flight.get() - 1);
    }

    pub(super) fn is_busy(&self) -> bool {
        self.in_flight.get() > 0
    }

    pub(super) fn is_down(&self) -> bool {
        self.failures.get() >= FAILURES_TO_OPEN
    }

    pub(super) fn is_well(&self) -> bool {
        self.failures.get() == 0
    }

    pub(super) fn succeeded(&self, checks: usize, latency: Duration) {
        if self.is_down() {
            tracing::info!(target: "ratelimit", node = self.name, "Redis is back, and decides again");
            telemetry::breaker(&self.name, false);
        }
        self.failures.set(0);
        self.distance.set(latency.min(self.distance.get().saturating_add(latency / 1024)));
        self.states.update(&self.name, |health| (health.state, health.latency) = (NodeState::Up, Some(latency)));
        if checks > 0 {
            telemetry::batch(&self.name, checks, latency);
        }
    }

    /// Counts a failure of the connection of that epoch, once however many calls it took down.
    pub(super) fn failed(&self, epoch: Epoch, fault: &Fault) {
        if epoch == self.epoch.get() {
            self.count_failures(1, fault);
        }
    }

    pub(super) fn went_down(&self, fault: &Fault) {
        self.count_failures(FAILURES_TO_OPEN, fault);
    }

    fn count_failures(&self, count: u32, fault: &Fault) {
        self.epoch.set(Epoch(self.epoch.get().0 + 1));
        // A timeout or a READONLY leaves the connection looking sound, and a new one may reach a new
        // primary behind the same name. If the lock is taken, a new one is already being opened.
        if let Some(connection) = self.held.try_lock().ok().and_then(|mut held| held.take()) {
            drop(Connection::take(connection));
        }

        let was_down = self.is_down();
        self.failures.set(self.failures.get().saturating_add(count));
        if self.is_down() && !was_down {
            tracing::error!(target: "ratelimit", node = self.name, cause = %fault, "Redis is down; `on_error` decides");
            telemetry::breaker(&self.name, true);
        } else if self.failures.get() == 1 && self.log.pass().is_some() {
            tracing::warn!(target: "ratelimit", node = self.name, cause = %fault, "a call to Redis failed");
        }
        let state = if self.is_down() { NodeState::Down } else { NodeState::Failing };
        self.states.update(&self.name, |health| (health.state, health.last_error) = (state, Some(fault.to_string())));
    }

    pub(super) fn warn(&self, warning: String) {
        self.states.update(&self.name, |health| {
            if health.warning.as_ref() != Some(&warning) {
                tracing::warn!(target: "ratelimit", node = self.name, "{warning}");
                health.warning = Some(warning);
            }
        });
    }
}
