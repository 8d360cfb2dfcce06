//! The wire format of the fleet's script, which keeps what belongs to no budget. `lua/src/fleet/` is the other side.

use std::time::Duration;

use super::ServerId;
use crate::caller::key::Key;
use crate::clock::Clock;
use crate::error::Error;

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

/// Something that one server did, and that the others must hear of.
#[derive(Clone)]
pub(crate) enum Change {
    /// An operator reset this budget.
    Reset(Key),
}

impl Change {
    fn write(&self) -> Vec<u8> {
        let Self::Reset(key) = self;
        [b"r", key.as_str().as_bytes()].concat()
    }

    /// `None` for a kind that only a later release knows.
    fn read(bytes: &[u8]) -> Option<Self> {
        Key::parse(str::from_utf8(bytes.strip_prefix(b"r")?).ok()?).map(Self::Reset)
    }
}

pub(crate) struct Heartbeat<'a> {
    pub(crate) server: ServerId,
    /// Zero takes the server off the list.
    pub(crate) lease: Duration,
    /// The number of the last change that the server has heard of.
    pub(crate) seen: Option<u64>,
    pub(crate) changes: &'a [Change],
    /// The time, for a store that has no clock of its own.
    pub(crate) now: Option<u64>,
}

impl Heartbeat<'_> {
    pub(crate) fn call(&self, key_prefix: &str) -> FleetCall {
        let seen = self.seen.map_or(-1.0, |seen| seen as f64);
        let own = doubles([self.server.0 as f64, self.lease.as_millis() as f64, seen]);
        let mut arguments = vec![b"heartbeat".into(), doubles([self.now.unwrap_or(0) as f64]), own];
        arguments.extend(self.changes.iter().map(Change::write));
        FleetCall { keys: ["servers", "changes"].map(|name| Key::own(key_prefix, "meta", name)).into(), arguments }
    }
}

/// The answer to a heartbeat.
pub(crate) struct News {
    pub(crate) servers: u64,
    /// Whether the list still had this server.
    pub(crate) was_listed: bool,
    pub(crate) last_change: u64,
    pub(crate) changes: Vec<Change>,
}

impl News {
    pub(crate) fn read(reply: &[u8]) -> Result<Self, Error> {
        let malformed = || Error::Store("the reply to a heartbeat is malformed".into());
        let (head, mut rest) = reply.split_first_chunk::<24>().ok_or_else(malformed)?;
        let number = |index: usize| f64::from_le_bytes(head.as_chunks().0[index]) as u64;
        let mut changes = Vec::new();
        while let Some((length, after)) = rest.split_first_chunk() {
            let (change, after) = after.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(malformed)?;
            changes.extend(Change::read(change));
            rest = after;
        }
        changes.reverse();
        Ok(Self { servers: number(0), was_listed: number(1) == 1, last_change: number(2), changes })
    }
}

impl Key {
    fn parse(text: &str) -> Option<Self> {
        let (prefix, rest) = text.split_once(":{")?;
        rest.split_once("}:").map(|(tag, name)| Self::own(prefix, tag, name))
    }
}
