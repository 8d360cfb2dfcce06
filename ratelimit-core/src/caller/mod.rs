//! Who is counted: a caller, how one is told from a request, and the keys that are made from them.

mod claims;
pub(crate) mod client_ip;
pub(crate) mod key;
pub(crate) mod path;
mod proxy_watch;
#[cfg_attr(not(feature = "jwt"), path = "no_tokens.rs")]
pub(crate) mod tokens;

use std::net::IpAddr;

pub use self::claims::Claims;
use crate::rule::Quota;

/// A caller, for `check`, `peek` and `reset`.
///
/// Plain text converts into one, and means what the rule's scope suggests: the claim's value under
/// `PerUser`, an address under `PerIp` if it is one, and otherwise a key, which is stored hashed.
/// A `Global` rule has one budget, whoever is named.
///
/// ```
/// # use ratelimit_core::Caller;
/// let caller = Caller::user("alice").tier("pro");
/// ```
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub(crate) who: Who<'a>,
    pub(crate) path: Option<&'a [u8]>,
    pub(crate) tier: Option<&'a str>,
    pub(crate) quota: Option<Quota>,
}

#[derive(Clone, Copy)]
pub(crate) enum Who<'a> {
    Text(&'a str),
    Address(IpAddr),
    Unknown,
    User(&'a str),
    Named(&'a str),
    Authenticated,
    Key(&'a str),
    Global,
    Listed(&'a str),
}

impl<'a> Caller<'a> {
    const fn new(who: Who<'a>) -> Self {
        Self { who, path: None, tier: None, quota: None }
    }

    /// A client address, under `PerIp` or as a guest.
    pub const fn ip(address: IpAddr) -> Self {
        Self::new(Who::Address(address))
    }

    /// All callers with no address.
    pub const fn unknown() -> Self {
        Self::new(Who::Unknown)
    }

    /// The user whose value for the rule's claim this is.
    pub const fn user(value: &'a str) -> Self {
        Self::new(Who::User(value))
    }

    /// The user who lacks the rule's claim, and has this `name` claim.
    pub const fn named(name: &'a str) -> Self {
        Self::new(Who::Named(name))
    }

    /// All authenticated callers with neither claim.
    pub const fn authenticated() -> Self {
        Self::new(Who::Authenticated)
    }

    /// What a `key_with` hook gave.
    pub const fn key(key: &'a str) -> Self {
        Self::new(Who::Key(key))
    }

    /// Everyone, under a `Global` rule.
    pub const fn global() -> Self {
        Self::new(Who::Global)
    }

    /// A caller as logs and [`most_refused`](crate::RateLimiter::most_refused) spell it.
    pub const fn listed(id: &'a str) -> Self {
        Self::new(Who::Listed(id))
    }

    /// The decoded path, spelled as its route spells it, which a `per_path` rule needs and others ignore.
    #[must_use]
    pub fn path(mut self, path: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.path = Some(path.as_ref());
        self
    }

    /// The caller's tier. One that the rule does not list gets the rule's own numbers.
    #[must_use]
    pub const fn tier(mut self, tier: &'a str) -> Self {
        self.tier = Some(tier);
        self
    }

    /// The caller's own numbers, which outrank the tier's and the rule's.
    #[must_use]
    pub const fn quota(mut self, quota: Quota) -> Self {
        self.quota = Some(quota);
        self
    }
}

impl<'a> From<&'a str> for Caller<'a> {
    fn from(text: &'a str) -> Self {
        Self::new(Who::Text(text))
    }
}

impl<'a> From<&'a String> for Caller<'a> {
    fn from(text: &'a String) -> Self {
        text.as_str().into()
    }
}

impl From<IpAddr> for Caller<'_> {
    fn from(address: IpAddr) -> Self {
        Self::ip(address)
    }
}

// A key is often a secret.
impl std::fmt::Debug for Caller<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Caller").finish_non_exhaustive()
    }
}
