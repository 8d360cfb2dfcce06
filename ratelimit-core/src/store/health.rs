//! What the engine knows about the store, for the operator.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;

/// The store, as this instance sees it.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Health {
    /// Whether limits are enforced at all.
    pub enabled: bool,
    /// Whether `on_error` is deciding for any callers.
    pub degraded: bool,
    /// How many servers share the store, as far as this one knows, and at least `min_instances`.
    pub instances: u64,
    /// The units that were admitted under quotas during an outage, and that wait to be written back.
    pub unwritten_usage: u64,
    /// Each Redis primary, or the one `memory://`.
    pub nodes: Vec<NodeHealth>,
    /// Signs that callers are not told apart as intended, each with its fix.
    pub warnings: Vec<String>,
}

/// Whether requests go to a node.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum NodeState {
    /// Its last call succeeded.
    #[default]
    Up,
    /// Its last call failed, but requests still try it.
    Failing,
    /// Its breaker is open, and only probes go to it.
    Down,
}

/// One Redis primary.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct NodeHealth {
    /// Its address, with no credentials.
    pub address: String,
    /// Whether requests go to it.
    pub state: NodeState,
    /// The round trip of its last successful call.
    #[serde(rename = "latency_ms", serialize_with = "as_millis")]
    pub latency: Option<Duration>,
    /// The cause of its last failure. It stays after a recovery.
    pub last_error: Option<String>,
    /// A server setting that can weaken limits.
    pub warning: Option<String>,
}

fn as_millis<S: serde::Serializer>(latency: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    latency.map(|latency| latency.as_micros() as f64 / 1000.0).serialize(serializer)
}

/// Written by the engine's thread, read by any.
#[derive(Default)]
pub(crate) struct NodeStates(Mutex<BTreeMap<String, NodeHealth>>);

impl NodeStates {
    pub(crate) fn add(&self, address: &str) {
        let health = NodeHealth { address: address.to_owned(), ..NodeHealth::default() };
        self.0.lock().entry(address.to_owned()).or_insert(health);
    }

    pub(crate) fn remove(&self, address: &str) {
        self.0.lock().remove(address);
    }

    pub(crate) fn update(&self, address: &str, change: impl FnOnce(&mut NodeHealth)) {
        self.0.lock().get_mut(address).map(change);
    }

    pub(crate) fn fail_all(&self, cause: &str) {
        for node in self.0.lock().values_mut() {
            (node.state, node.last_error) = (NodeState::Down, Some(cause.to_owned()));
        }
    }

    pub(crate) fn is_degraded(&self) -> bool {
        self.0.lock().values().any(|node| node.state != NodeState::Up)
    }

    pub(crate) fn read(&self) -> Vec<NodeHealth> {
        self.0.lock().values().cloned().collect()
    }
}
