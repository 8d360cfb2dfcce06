//! One block or override, as it is stored.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use super::Reader;
use crate::rule::{MAX_AMOUNT, Quota};

/// Entries are spread over this many buckets, so that a change rewrites and sends only a few of them.
pub(crate) const BUCKETS: usize = 1024;

/// Whom an entry is about.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject<'a> {
    /// Every request from these addresses, however it is counted. Only blocks have it.
    Network(IpNet),
    /// A caller, as keys spell it.
    Caller(Cow<'a, str>),
}

impl Subject<'_> {
    pub(crate) fn bucket(&self) -> usize {
        let mut checksum = crc16::State::<crc16::XMODEM>::new();
        match self {
            Self::Caller(caller) => checksum.update(caller.as_bytes()),
            Self::Network(IpNet::V4(network)) => checksum.update(&network.addr().octets()),
            Self::Network(IpNet::V6(network)) => checksum.update(&network.addr().octets()),
        }
        usize::from(checksum.get()) % BUCKETS
    }
}

/// Reads an address or a CIDR range.
pub(crate) fn parse_network(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network(IpNet::V4(network)) if network.prefix_len() == 32 => write!(f, "ip:{}", network.addr()),
            Self::Network(network) => write!(f, "ip:{network}"),
            Self::Caller(caller) => f.write_str(caller),
        }
    }
}

/// What an entry does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OverrideKind {
    /// It refuses the caller.
    Block,
    /// It replaces the caller's numbers.
    Override,
}

/// What tells an entry from all others. A new entry replaces the one of the same name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Name {
    pub(crate) kind: OverrideKind,
    pub(crate) subject: Subject<'static>,
    /// The hash of one path, for an override under a `per_path` rule.
    pub(crate) path: Option<Box<str>>,
    /// `None` is every rule.
    pub(crate) rule: Option<Box<str>>,
}

impl Name {
    /// `caller` is what [`caller`](Self::caller) gives.
    pub(crate) fn new(kind: OverrideKind, caller: &str, rule: Option<&str>) -> Option<Self> {
        let (caller, path) = caller.split_once('~').map_or((caller, None), |(caller, path)| (caller, Some(path)));
        let subject = match caller.strip_prefix("ip:") {
            Some(network) if kind == OverrideKind::Block => Subject::Network(parse_network(network)?),
            _ => Subject::Caller(caller.to_owned().into()),
        };
        Some(Self { kind, subject, path: path.map(Box::from), rule: rule.map(Box::from) })
    }

    /// The caller, as [`Caller::listed`](crate::Caller::listed) takes it.
    pub(crate) fn caller(&self) -> String {
        self.path.as_ref().map_or_else(|| self.subject.to_string(), |path| format!("{}~{path}", self.subject))
    }

    pub(super) fn write(&self) -> Vec<u8> {
        let kind = if self.kind == OverrideKind::Block { 'b' } else { 'o' };
        format!("{kind}{} {}", self.caller(), self.rule.as_deref().unwrap_or_default()).into()
    }

    fn read(text: &str) -> Option<Self> {
        let (kind, rest) = match text.split_at_checked(1)? {
            ("b", rest) => (OverrideKind::Block, rest),
            ("o", rest) => (OverrideKind::Override, rest),
            _ => return None,
        };
        let (caller, rule) = rest.split_once(' ')?;
        Self::new(kind, caller, Some(rule).filter(|rule| !rule.is_empty()))
    }
}

/// What an entry holds besides its name and its times.
#[derive(Debug, Clone)]
pub(crate) struct Details {
    /// Only an override has one.
    pub(crate) quota: Option<Quota>,
    pub(crate) note: Option<Box<str>>,
}

impl Details {
    pub(super) fn write(&self) -> Vec<u8> {
        let quota = self.quota.and_then(|quota| serde_json::to_string(&quota).ok()).unwrap_or_default();
        format!("{quota}\n{}", self.note.as_deref().unwrap_or_default()).into()
    }

    fn read(text: &str) -> Option<Self> {
        let (quota, note) = text.split_once('\n')?;
        let is_in_range = |quota: &Quota| quota.calls.is_some_and(|calls| calls <= MAX_AMOUNT || calls == u64::MAX);
        let quota = if quota.is_empty() { None } else { Some(serde_json::from_str(quota).ok().filter(is_in_range)?) };
        Some(Self { quota, note: (!note.is_empty()).then(|| note.into()) })
    }
}

/// Times are epoch milliseconds.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) name: Name,
    pub(crate) details: Details,
    /// Higher in each entry than in all that were written before it.
    pub(crate) number: u64,
    pub(crate) created: u64,
    /// `u64::MAX` if it has no end.
    pub(crate) until: u64,
}

impl Entry {
    /// A bucket's entries, without those that make no sense to this release.
    pub(super) fn read_all(bucket: &[u8]) -> Vec<Self> {
        let next = |reader: &mut Reader<'_>| {
            let (name_length, details_length) = (reader.integer(2)?, reader.integer(2)?);
            let (until, created, number) = (reader.integer(6)?, reader.integer(6)?, reader.integer(6)?);
            let (name, details) = (reader.text(name_length)?, reader.text(details_length)?);
            let until = if until == 0 { u64::MAX } else { until };
            let both = Name::read(name).zip(Details::read(details));
            Some(both.map(|(name, details)| Self { name, details, number, created, until }))
        };
        Reader(bucket).all(next).flatten().collect()
    }
}
