//! The calls that write and read blocks and overrides.

use std::time::Duration;

use super::entry::{BUCKETS, Details, Entry, Name};
use super::{FleetCall, Meta, Reader, doubles, malformed, push_integer};
use crate::clock::{Clock, millis};
use crate::error::Error;

pub(super) const VERSION: &str = "overrides-version";
const KEYS: [&str; 2] = ["overrides", VERSION];

/// One bucket, as the store has it now.
pub(crate) struct StoredBucket {
    pub(crate) index: usize,
    pub(crate) version: u64,
    pub(crate) entries: Vec<Entry>,
}

impl StoredBucket {
    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        let index = usize::try_from(reader.double()?).ok().filter(|index| *index < BUCKETS)?;
        Some(Self { index, version: reader.double()?, entries: Entry::read_all(reader.measured()?) })
    }
}

pub(crate) enum Edit {
    /// `lasts` is `None` for an entry with no end.
    Store {
        details: Details,
        lasts: Option<Duration>,
    },
    Remove,
}

/// An edit that the store has made.
pub(crate) struct Edited {
    /// The bucket's versions.
    pub(crate) before: u64,
    pub(crate) after: u64,
    /// `None` after a removal.
    pub(crate) entry: Option<Entry>,
}

impl Edit {
    pub(crate) fn call(&self, name: &Name, meta: &Meta, clock: &Clock) -> FleetCall {
        let (details, lasts) = match self {
            Self::Store { details, lasts } => (Some(details.write()), lasts.map_or(0, millis)),
            Self::Remove => (None, 0),
        };
        let numbers = doubles([name.subject.bucket() as f64, clock.test_time().unwrap_or(0) as f64, lasts as f64]);
        meta.call("write_override", &KEYS, [numbers, name.write()].into_iter().chain(details))
    }

    /// `None` if there was nothing to remove.
    pub(crate) fn read(reply: &[u8]) -> Result<Option<Edited>, Error> {
        let full = |limit: &str| Err(Error::Caller(format!("{limit}, which is the most; remove some first")));
        let mut reader = Reader(reply);
        match reader.double() {
            Some(0) => Ok(None),
            Some(1) => {
                let (before, after) = reader.double().zip(reader.double()).ok_or_else(malformed)?;
                Ok(Some(Edited { before, after, entry: Entry::read_all(reader.0).pop() }))
            }
            Some(2) => full("100,000 blocks and overrides are in force"),
            Some(3) => full("1,000 blocks and overrides are stored under this caller's hash"),
            _ => Err(malformed()),
        }
    }
}

/// Some of the buckets that differ from a server's copy.
pub(crate) struct Piece {
    pub(crate) version: u64,
    /// The bucket that the next piece starts from, if there is one.
    pub(crate) next: Option<usize>,
    pub(crate) buckets: Vec<StoredBucket>,
}

impl Piece {
    pub(crate) fn call(from: usize, known_versions: &[u64], meta: &Meta) -> FleetCall {
        let mut known = Vec::with_capacity(6 * BUCKETS);
        known_versions.iter().for_each(|version| push_integer(&mut known, *version, 6));
        meta.call("read_overrides", &KEYS, [doubles([from as f64]), known])
    }

    pub(crate) fn read(reply: &[u8]) -> Result<Self, Error> {
        let mut reader = Reader(reply);
        let (version, next) = reader.double().zip(reader.double()).ok_or_else(malformed)?;
        let next = Some(next as usize).filter(|next| *next < BUCKETS);
        Ok(Self { version, next, buckets: reader.all(StoredBucket::read).collect() })
    }
}
