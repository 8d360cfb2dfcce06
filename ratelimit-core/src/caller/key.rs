//! Builds every key. `docs/key-format.md` is the specification, and stored quotas depend on it.

use std::fmt::Write;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use crate::caller::Who;
use crate::clock::millis;
use crate::{Caller, Error, Period, RateLimiterOptions, RuleInfo, Scope};

/// What is escaped in callers' text: everything that separates the parts of a key, and more.
const IN_CALLER: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-').remove(b'@');
/// A rule's name keeps its colons, since a key is read from both ends towards it.
const IN_RULE: &AsciiSet = &IN_CALLER.remove(b':');
/// Escaped text longer than this is replaced by its hash.
const LONGEST_TEXT: usize = 64;
const HASH_LENGTH: usize = 32;
const LONGEST_CALLER: usize = "user::".len() + 2 * LONGEST_TEXT;

pub(crate) const SLOTS: usize = 16384;

/// The key of one caller's state under one rule.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    /// Shared with the engine, so that it is freed on the thread that made it.
    text: Arc<str>,
    /// The caller, between the braces.
    tag: (u16, u16),
    /// Where the algorithm begins. The key of a ban is the same up to here.
    stem: u16,
}

impl Key {
    /// A key of the limiter's own, such as `rl:{meta}:warm-up`.
    pub(crate) fn own(prefix: &str, tag: &str, name: &str) -> Self {
        let (start, end) = (prefix.len() + 2, prefix.len() + 2 + tag.len());
        Self {
            text: format!("{prefix}:{{{tag}}}:{name}").into(),
            tag: (start as u16, end as u16),
            stem: end as u16 + 2,
        }
    }

    /// A budget's key, from its text.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let position = |at: usize| u16::try_from(at).ok();
        let tag = (position(text.find('{')? + 1)?, position(text.find('}')?)?);
        // It ends with the algorithm and the period.
        let stem = position(text.rmatch_indices(':').nth(1)?.0 + 1)?;
        (tag.0 < tag.1 && tag.1 < stem).then(|| Self { text: text.into(), tag, stem })
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn ban(&self) -> String {
        [&self.text[..self.stem.into()], "ban"].concat()
    }

    /// Where the units that servers have reserved are kept.
    pub(crate) fn holds(&self) -> String {
        [&self.text, ":holds"].concat()
    }

    /// Where `Concurrency` keeps each server's places.
    pub(crate) fn places(&self) -> String {
        [&self.text, ":places"].concat()
    }

    /// The caller. Keys with one tag are on one shard, however the store is sharded.
    pub(crate) fn tag(&self) -> &str {
        &self.text[self.tag.0.into()..self.tag.1.into()]
    }

    /// The hash of the path, under `per_path`.
    pub(crate) fn path(&self) -> Option<&str> {
        let rule_and_path = &self.text[self.tag.1.into()..usize::from(self.stem) - 1];
        rule_and_path.split_once('/').map(|(_, path)| path)
    }

    /// The Redis Cluster slot.
    pub(crate) fn slot(&self) -> usize {
        usize::from(crc16::State::<crc16::XMODEM>::calculate(self.tag().as_bytes())) % SLOTS
    }

    /// The caller, as [`Caller::listed`] takes it. Already escaped, so safe in any log.
    pub(crate) fn caller(&self) -> String {
        match self.path() {
            Some(path) => format!("{}~{path}", self.tag()),
            None => self.tag().to_owned(),
        }
    }
}

/// The parts of a rule's keys that are the same for every caller.
pub(crate) struct KeyPattern {
    opening: String,
    claim: String,
    rule: String,
    ending: String,
    scope: Scope,
    per_path: bool,
    ipv6_prefix: u8,
}

impl KeyPattern {
    pub(crate) fn new(info: &RuleInfo, options: &RateLimiterOptions) -> Self {
        let (mut claim, mut rule) = (String::new(), String::new());
        push_text(&mut claim, &info.claim.value, IN_CALLER);
        push_text(&mut rule, &info.name, IN_RULE);
        let code = info.algorithm.value.code();
        Self {
            opening: format!("{}:{{", options.key_prefix),
            claim,
            rule,
            ending: match info.period.value {
                Period::Every(length) => format!("{code}:{}", millis(length)),
                Period::Month => format!("{code}:month"),
            },
            scope: info.scope.value,
            per_path: info.per_path.value,
            ipv6_prefix: options.ipv6_prefix,
        }
    }

    /// The caller's key, and whether the caller is anonymous.
    pub(crate) fn key(&self, caller: &Caller<'_>) -> Result<(Key, bool), Error> {
        let (who, listed_path) = match caller.who {
            Who::Listed(id) => listed(id)?,
            who => (who, None),
        };
        let mut text = String::with_capacity(self.opening.len() + 48 + self.rule.len() + self.ending.len());
        text.push_str(&self.opening);
        let is_guest = self.push_caller(&mut text, if self.scope == Scope::Global { Who::Global } else { who });
        let tag = (self.opening.len() as u16, text.len() as u16);
        text.push_str("}:");
        text.push_str(&self.rule);
        if self.per_path {
            text.push('/');
            match (listed_path, caller.path) {
                (Some(hash), _) => text.push_str(hash),
                (None, Some(path)) => push_hash(&mut text, path),
                (None, None) => {
                    return Err(Error::Caller("this rule is `per_path`, so the caller needs a path".into()));
                }
            }
        }
        text.push(':');
        let stem = text.len() as u16;
        text.push_str(&self.ending);
        Ok((Key { text: text.into(), tag, stem }, is_guest))
    }

    fn push_caller(&self, key: &mut String, who: Who<'_>) -> bool {
        match who {
            Who::Text(text) => {
                let address = text.parse().ok().filter(|_| self.scope == Scope::PerIp);
                let other = if self.scope == Scope::PerUser { Who::User(text) } else { Who::Key(text) };
                return self.push_caller(key, address.map_or(other, Who::Address));
            }
            Who::Address(address) => match address_group(address, self.ipv6_prefix) {
                // `Display` would take longer than all the rest of the key.
                IpAddr::V4(address) => {
                    for (separator, octet) in ["ip:", ".", ".", "."].into_iter().zip(address.octets()) {
                        key.extend([separator, itoa::Buffer::new().format(octet)]);
                    }
                }
                IpAddr::V6(network) => _ = write!(key, "ip:{network}/{}", self.ipv6_prefix),
            },
            Who::User(value) => {
                key.extend(["user:", &self.claim, ":"]);
                push_text(key, value, IN_CALLER);
            }
            Who::Named(name) => {
                key.push_str("name:");
                push_text(key, name, IN_CALLER);
            }
            Who::Key(secret) => {
                key.push_str("key:");
                push_hash(key, secret.as_bytes());
            }
            Who::Unknown => key.push_str("unknown"),
            Who::Authenticated => key.push_str("authenticated"),
            Who::Global => key.push_str("global"),
            Who::Listed(tag) => key.push_str(tag),
        }
        matches!(who, Who::Address(_) | Who::Unknown | Who::Global)
    }
}

/// Splits what [`Key::caller`] wrote into the caller and the path's hash.
fn listed(id: &str) -> Result<(Who<'_>, Option<&str>), Error> {
    let (tag, path) = id.split_once('~').map_or((id, None), |(tag, path)| (tag, Some(path)));
    let is_known = matches!(tag, "unknown" | "authenticated" | "global")
        || matches!(tag.split_once(':'), Some(("ip" | "user" | "name" | "key", _)));
    let is_escaped = tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-@:%#/".contains(&byte));
    let is_hash = |path: &str| path.len() == HASH_LENGTH && path.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_known && is_escaped && tag.len() <= LONGEST_CALLER && path.is_none_or(is_hash) {
        return Ok((Who::Listed(tag), path));
    }
    Err(Error::Caller("expected a caller as the limiter lists it, such as `user:sub:alice` or `ip:192.0.2.1`".into()))
}

fn push_text(key: &mut String, text: &str, escaped: &'static AsciiSet) {
    let start = key.len();
    if text.len() <= LONGEST_TEXT {
        key.extend(utf8_percent_encode(text, escaped));
        if key.len() - start <= LONGEST_TEXT {
            return;
        }
    }
    key.truncate(start);
    key.push('#');
    push_hash(key, text.as_bytes());
}

/// The first 128 bits of SHA-256, in hex.
fn push_hash(key: &mut String, bytes: &[u8]) {
    let digest: [u8; 32] = Sha256::digest(bytes).into();
    let head = digest.iter().take(HASH_LENGTH / 2).fold(0u128, |head, byte| head << 8 | u128::from(*byte));
    let _ = write!(key, "{head:032x}");
}

/// The address that stands for a client: IPv4 as it is, also from inside IPv6, else the IPv6 network.
///
/// Masking a translated address would put all the strangers behind one translator on one budget.
fn address_group(address: IpAddr, ipv6_prefix: u8) -> IpAddr {
    let IpAddr::V6(address) = address else { return address };
    let v4 = |high: u16, low: u16| Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into();
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low] // mapped
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low] // NAT64
        | [0x2002, high, low, ..] => v4(high, low), // 6to4
        [0x2001, 0, .., high, low] => v4(!high, !low), // Teredo
        _ => Ipv6Addr::from_bits(address.to_bits() & !u128::MAX.unbounded_shr(ipv6_prefix.into())).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_is_that_of_the_tag_alone() {
        // The cluster specification's check value is 0x31C3, and `CLUSTER KEYSLOT foo` is 12182.
        assert_eq!(Key::own("prefix", "123456789", "name").slot(), 0x31C3);
        assert_eq!(Key::own("rl", "foo", "name").slot(), 12182);
    }

    #[test]
    fn the_longest_caller_can_be_listed() {
        assert!(listed(&format!("user:{0}:{0}", "x".repeat(LONGEST_TEXT))).is_ok());
    }
}
