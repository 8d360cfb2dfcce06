//! Whether a node gets requests, and what logs, metrics and `health` say about that.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use super::fault::Fault;
use crate::store::health::{NodeHealth, NodeState, NodeStates};
use crate::telemetry::{self, Throttle};

/// After this many failures in a row, requests stop waiting for the node.
const FAILURES_TO_OPEN: u32 = 3;

pub(super) struct Breaker {
    pub(super) name: String,
    states: Arc<NodeStates>,
    failures: Cell<u32>,
    /// Until this time on the timer, further late calls belong to the stall that was last counted.
    stall_counted_until: Cell<Duration>,
    has_logged_lasting_fault: Cell<bool>,
    latency: Cell<Option<Duration>>,
    is_muted: Cell<bool>,
    log: Throttle,
    /// Rung at each failure.
    pub(super) has_failed: Notify,
}

impl Breaker {
    pub(super) fn new(name: String, states: Arc<NodeStates>) -> Self {
        states.add(&name);
        telemetry::breaker(&name, false);
        let (failures, stall_counted_until, has_logged_lasting_fault, latency, is_muted, log, has_failed) =
            Default::default();
        Self {
            name,
            states,
            failures,
            stall_counted_until,
            has_logged_lasting_fault,
            latency,
            is_muted,
            log,
            has_failed,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.failures.get() >= FAILURES_TO_OPEN
    }

    pub(super) fn is_well(&self) -> bool {
        self.failures.get() == 0
    }

    /// A call was answered in time. That ends a run of failures, but only a probe closes an open breaker.
    pub(super) fn succeeded(&self, latency: Duration) {
        self.latency.set(Some(latency));
        if !self.is_well() && !self.is_open() {
            self.close(Some(latency));
        }
    }

    pub(super) fn close(&self, latency: Option<Duration>) {
        if self.is_open() && !self.is_muted.get() {
            tracing::info!(target: "ratelimit", node = self.name, "Redis is back, and decides again");
        }
        self.failures.set(0);
        self.has_logged_lasting_fault.set(false);
        self.latency.set(latency);
        self.publish();
    }

    /// A call has had no answer within `timeout`. A stall counts once for each `timeout` that it lasts, however many
    /// calls it holds up.
    pub(super) fn timed_out(&self, now: Duration, timeout: Duration) {
        if now >= self.stall_counted_until.get() && !self.is_open() {
            self.stall_counted_until.set(now + timeout);
            self.failed(&Fault::timeout(timeout));
        }
    }

    pub(super) fn failed(&self, fault: &Fault) {
        self.count(1, fault);
    }

    pub(super) fn open(&self, fault: &Fault) {
        self.count(FAILURES_TO_OPEN, fault);
    }

    fn count(&self, failures: u32, fault: &Fault) {
        if self.is_muted.get() {
            return;
        }
        let (was_open, node) = (self.is_open(), self.name.as_str());
        self.failures.set(self.failures.get().saturating_add(failures));
        let is_newly_lasting =
            self.is_open() && matches!(fault, Fault::Lasting(_)) && !self.has_logged_lasting_fault.replace(true);
        if is_newly_lasting {
            tracing::error!(target: "ratelimit", node, cause = %fault, "Redis is down until a setting is changed");
        } else if self.is_open() && !was_open {
            tracing::error!(target: "ratelimit", node, cause = %fault, "Redis is down; `on_error` decides");
        } else if self.failures.get() == 1 && self.log.pass().is_some() {
            tracing::warn!(target: "ratelimit", node, cause = %fault, "a call to Redis failed");
        }
        self.update(|health| health.last_error = Some(fault.to_string()));
        self.publish();
        self.has_failed.notify_one();
    }

    /// Writes the state to `health` and to the gauge. Between changes it is called on a timer: that spares each batch
    /// a lock, and reaches a recorder that the app installs late.
    pub(super) fn publish(&self) {
        if self.is_muted.get() {
            return;
        }
        let state = match self.failures.get() {
            0 => NodeState::Up,
            FAILURES_TO_OPEN.. => NodeState::Down,
            _ => NodeState::Failing,
        };
        telemetry::breaker(&self.name, self.is_open());
        self.update(|health| (health.state, health.latency) = (state, self.latency.get()));
    }

    pub(super) fn warn(&self, warning: String) {
        self.update(|health| {
            if health.warning.as_ref() != Some(&warning) {
                tracing::warn!(target: "ratelimit", node = self.name, "{warning}");
                health.warning = Some(warning);
            }
        });
    }

    /// Says nothing from now on.
    pub(super) fn mute(&self) {
        self.is_muted.set(true);
    }

    /// Takes the node out of `health`.
    pub(super) fn remove(&self) {
        self.mute();
        self.states.remove(&self.name);
        telemetry::breaker(&self.name, false);
    }

    fn update(&self, change: impl FnOnce(&mut NodeHealth)) {
        self.states.update(&self.name, change);
    }
}
