//! The wire format of the fleet's script, which keeps what belongs to no budget. `lua/src/fleet/` is the other side.

use crate::caller::key::Key;
use crate::clock::Clock;

/// One run of the fleet's script. All its keys are under `{meta}`.
pub(crate) struct FleetCall {
    pub(super) keys: Vec<Key>,
    pub(super) arguments: Vec<Vec<u8>>,
}

fn doubles<const N: usize>(numbers: [f64; N]) -> Vec<u8> {
    numbers.map(f64::to_le_bytes).concat()
}

/// Reads or sets the warm-up marker.
pub(crate) struct WarmUp;

impl WarmUp {
    pub(crate) fn call(marker: &Key, clock: &Clock) -> FleetCall {
        let now = doubles([clock.test_time().unwrap_or(0) as f64]);
        FleetCall { keys: vec![marker.clone()], arguments: vec![b"warm_up".into(), now] }
    }

    /// When the store first saw the key prefix.
    pub(crate) fn since(reply: &[u8]) -> Option<u64> {
        Some(f64::from_le_bytes(reply.try_into().ok()?) as u64)
    }
}
