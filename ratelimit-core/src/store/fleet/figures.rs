//! What servers report of their traffic and of the callers that they refuse, and how it is read back.

use serde::{Deserialize, Serialize};

use super::{FleetCall, Meta, Reader, doubles, malformed, push_integer};
use crate::error::Error;
use crate::rule::Quota;
use crate::store::ServerId;
use crate::telemetry::tally::Counts;

const FORMAT: u8 = 0xF1;
pub(crate) const REPORTERS: &str = "reporters";

/// The name of the key of a minute, which is counted from the epoch.
pub(crate) fn traffic_key(minute: u64) -> String {
    format!("traffic:{minute}")
}

pub(crate) fn refused_key(server: ServerId) -> String {
    format!("refused:{:012x}", server.0)
}

/// A caller that one server has refused lately.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Refused {
    pub(crate) rule: String,
    pub(crate) caller: String,
    /// The numbers that the caller was held to.
    pub(crate) quota: Quota,
    /// What the caller's tier and `quota_with` last gave, under a rule that has either.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) own: Option<Quota>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) shadow: bool,
    pub(crate) refusals: u64,
    /// The time of the latest, in epoch milliseconds.
    pub(crate) last: u64,
}

/// What a server has counted in one minute, and not reported before.
pub(crate) struct Report {
    /// The store takes each of a server's numbers once, so a report can be sent again.
    pub(crate) number: u64,
    pub(crate) minute: u64,
    pub(crate) rules: Vec<(String, Counts)>,
    /// Replaces the server's list.
    pub(crate) refused: Option<Vec<Refused>>,
}

impl Report {
    pub(crate) fn call(&self, server: ServerId, meta: &Meta) -> FleetCall {
        let mut rules = Vec::new();
        for (name, counts) in &self.rules {
            push_integer(&mut rules, name.len() as u64, 2);
            counts.0.iter().for_each(|count| push_integer(&mut rules, *count, 6));
            rules.extend(name.bytes());
        }
        let refused = self.refused.as_deref().map(write_refused);
        let arguments = [doubles([server.0 as f64, self.number as f64]), rules].into_iter().chain(refused);
        meta.call("report", &[REPORTERS, &traffic_key(self.minute), &refused_key(server)], arguments)
    }
}

/// Leaves out the last rows of a list with long names, which would hold Redis for too long.
fn write_refused(rows: &[Refused]) -> Vec<u8> {
    const MAX_BYTES: usize = 128 << 10;
    let list = serde_json::to_vec(rows).unwrap_or_default();
    if list.len() > MAX_BYTES { write_refused(&rows[..rows.len() * MAX_BYTES / list.len()]) } else { list }
}

/// The values of some keys, from the first on. One that is absent is empty.
pub(crate) struct Values<'a> {
    /// The store's time.
    pub(crate) now: u64,
    pub(crate) values: Vec<&'a [u8]>,
}

impl<'a> Values<'a> {
    pub(crate) fn call(keys: &[String], meta: &Meta) -> FleetCall {
        meta.call("read", keys, [])
    }

    pub(crate) fn read(reply: &'a [u8]) -> Result<Self, Error> {
        let mut reader = Reader(reply);
        let (now, values) = (reader.double(), Vec::from_iter(reader.all(Reader::measured)));
        now.filter(|_| !values.is_empty()).map(|now| Self { now, values }).ok_or_else(malformed)
    }
}

fn after_format(stored: &[u8]) -> Reader<'_> {
    Reader(stored.strip_prefix(&[FORMAT]).unwrap_or_default())
}

pub(crate) fn read_reporters(stored: &[u8]) -> impl Iterator<Item = ServerId> {
    after_format(stored).all(|reader| Reader(reader.bytes(18)?).integer(6).map(ServerId))
}

pub(crate) fn read_traffic(stored: &[u8]) -> impl Iterator<Item = (&str, Counts)> {
    after_format(stored).all(|reader| {
        let length = reader.integer(2)?;
        let counts = Counts([reader.integer(6)?, reader.integer(6)?, reader.integer(6)?, reader.integer(6)?]);
        Some((reader.text(length)?, counts))
    })
}

pub(crate) fn read_refused(stored: &[u8]) -> Vec<Refused> {
    serde_json::from_slice(stored).unwrap_or_default()
}
