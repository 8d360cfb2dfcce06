//! The wire format of the fleet's script, which keeps what belongs to no budget. `lua/src/fleet/` is the other side,
//! and `docs/fleet-format.md` specifies what is stored.

pub(crate) mod entry;
pub(crate) mod figures;
pub(crate) mod heartbeat;
pub(crate) mod overrides;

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

/// Where a fleet's keys are.
#[derive(Clone)]
pub(crate) struct Meta {
    pub(crate) key_prefix: String,
    /// The clock of a store that has none of its own. On Redis, servers come and go in real time even in a test.
    pub(crate) clock: Option<Clock>,
}

impl Meta {
    pub(crate) fn key(&self, name: &str) -> Key {
        Key::own(&self.key_prefix, "meta", name)
    }

    fn call(
        &self,
        operation: &str,
        keys: &[impl AsRef<str>],
        arguments: impl IntoIterator<Item = Vec<u8>>,
    ) -> FleetCall {
        let now = doubles([self.clock.as_ref().map_or(0, Clock::now) as f64]);
        FleetCall {
            keys: keys.iter().map(|name| self.key(name.as_ref())).collect(),
            arguments: [operation.into(), now].into_iter().chain(arguments).collect(),
        }
    }
}

/// Takes a reply or a stored value apart, from the front.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(length).ok()?)
    }

    fn integer(&mut self, width: u64) -> Option<u64> {
        Some(self.bytes(width)?.iter().rfold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    fn double(&mut self) -> Option<u64> {
        self.integer(8).map(|bits| f64::from_bits(bits) as u64)
    }

    fn text(&mut self, length: u64) -> Option<&'a str> {
        str::from_utf8(self.bytes(length)?).ok()
    }

    /// Bytes that follow their length.
    fn measured(&mut self) -> Option<&'a [u8]> {
        self.integer(4).and_then(|length| self.bytes(length))
    }

    /// Items, up to the end or to the first that is cut short.
    fn all<T>(mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> impl Iterator<Item = T> {
        std::iter::from_fn(move || item(&mut self))
    }
}

fn push_integer(bytes: &mut Vec<u8>, number: u64, width: usize) {
    bytes.extend(&number.to_le_bytes()[..width]);
}

fn malformed() -> Error {
    Error::Store("a reply of the fleet's script is malformed".into())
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
