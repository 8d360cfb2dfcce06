//! A heartbeat, and the news that it brings back.

use std::time::Duration;

use super::{FleetCall, Meta, Reader, doubles, malformed, overrides};
use crate::caller::key::Key;
use crate::error::Error;
use crate::store::ServerId;

pub(crate) const SERVERS: &str = "servers";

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
}

impl Heartbeat<'_> {
    pub(crate) fn call(&self, meta: &Meta) -> FleetCall {
        let seen = self.seen.map_or(-1.0, |seen| seen as f64);
        let own = doubles([self.server.0 as f64, self.lease.as_millis() as f64, seen]);
        let arguments = [own].into_iter().chain(self.changes.iter().map(Change::write));
        meta.call("heartbeat", &[SERVERS, "changes", overrides::VERSION], arguments)
    }
}

/// The answer to a heartbeat.
pub(crate) struct News {
    pub(crate) servers: u64,
    /// Whether the list still had this server.
    pub(crate) was_listed: bool,
    pub(crate) last_change: u64,
    pub(crate) overrides_version: u64,
    /// The store's time.
    pub(crate) now: u64,
    pub(crate) changes: Vec<Change>,
}

impl News {
    pub(crate) fn read(reply: &[u8]) -> Result<Self, Error> {
        let mut reader = Reader(reply);
        let mut number = || reader.double().ok_or_else(malformed);
        let (servers, was_listed, last_change) = (number()?, number()? == 1, number()?);
        let (overrides_version, now) = (number()?, number()?);
        let mut changes: Vec<_> = reader.all(Reader::measured).filter_map(Change::read).collect();
        changes.reverse();
        Ok(Self { servers, was_listed, last_change, overrides_version, now, changes })
    }
}

/// Each server in the stored list, and the end of its lease.
pub(crate) fn read_servers(stored: &[u8]) -> impl Iterator<Item = (ServerId, u64)> {
    const HEADER_SIZE: usize = 7;
    Reader(stored.get(HEADER_SIZE..).unwrap_or_default()).all(|row| Some((ServerId(row.integer(6)?), row.integer(6)?)))
}
