//! How an operator names a caller.

use std::net::IpAddr;
use std::time::Duration;

use serde::Deserialize;

use crate::caller::Caller;
use crate::error::Error;
use crate::rule::period::parse_duration;
use crate::rule::{Quota, Scope};

/// Whom a request is about, and on what terms. It is a body because a key is a secret, and URLs are logged.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Target {
    pub(super) rule: Option<String>,
    caller: Option<String>,
    user: Option<Text>,
    name: Option<String>,
    key: Option<Text>,
    ip: Option<Addresses>,
    path: Option<String>,
    tier: Option<String>,
    pub(super) quota: Option<Quota>,
    #[serde(rename = "for")]
    lasts: Option<Text>,
    pub(super) note: Option<String>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
enum Addresses {
    One(IpAddr),
    /// As a caller is listed.
    Range(String),
}

impl TryFrom<String> for Addresses {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let range = || text.trim().parse::<ipnet::IpNet>().map(|range| Self::Range(format!("ip:{range}")));
        text.trim().parse().map(Self::One).or_else(|_| range()).map_err(|_| "`ip` is not an IP address or a CIDR range")
    }
}

/// An id, which people write as a number if it looks like one.
#[derive(Deserialize)]
#[serde(try_from = "serde_json::Value")]
struct Text(String);

impl TryFrom<serde_json::Value> for Text {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        match value {
            serde_json::Value::String(text) => Ok(Self(text)),
            serde_json::Value::Number(number) if !number.is_f64() => Ok(Self(number.to_string())),
            _ => Err("expected a string, or a whole number that fits in 64 bits"),
        }
    }
}

impl Target {
    /// A field that the route would ignore is a mistake.
    pub(super) fn takes_only(&self, taken: &[&str]) -> Result<(), Error> {
        let fields = [
            ("tier", self.tier.is_some()),
            ("quota", self.quota.is_some()),
            ("for", self.lasts.is_some()),
            ("note", self.note.is_some()),
        ];
        match fields.into_iter().find(|(name, is_given)| *is_given && !taken.contains(name)) {
            Some((name, _)) => Err(Error::Caller(format!("this request takes no `{name}`"))),
            None => Ok(()),
        }
    }

    pub(super) fn rule(&self) -> Result<&str, Error> {
        self.rule.as_deref().ok_or_else(|| Error::Caller("give a `rule`".into()))
    }

    pub(super) fn lasts(&self) -> Result<Option<Duration>, Error> {
        let parse = |text: &Text| parse_duration(&text.0).map_err(|problem| Error::Caller(format!("`for`: {problem}")));
        self.lasts.as_ref().map(parse).transpose()
    }

    /// Whether the caller is given as the limiter lists it, or by address. A block takes those under any rule.
    pub(super) fn is_listed_or_address(&self) -> bool {
        self.caller.is_some() || self.ip.is_some()
    }

    pub(super) fn caller(&self) -> Result<Caller<'_>, Error> {
        if matches!(self.ip, Some(Addresses::Range(_))) {
            return Err(Error::Caller("only a block takes a range; give one IP address".into()));
        }
        self.caller_or_range()
    }

    pub(super) fn caller_or_range(&self) -> Result<Caller<'_>, Error> {
        let named = [
            self.caller.as_deref().map(Caller::listed),
            self.user.as_ref().map(|user| Caller::user(&user.0)),
            self.name.as_deref().map(Caller::named),
            self.key.as_ref().map(|key| Caller::key(&key.0)),
            self.ip.as_ref().map(|addresses| match addresses {
                Addresses::One(address) => Caller::ip(*address),
                Addresses::Range(range) => Caller::listed(range),
            }),
        ];
        let mut named = named.into_iter().flatten();
        let (Some(mut caller), None) = (named.next(), named.next()) else {
            return Err(Error::Caller("give one of `user`, `name`, `key`, `ip` or `caller`".into()));
        };
        caller = self.path.as_ref().map_or(caller, |path| caller.path(path));
        caller = self.tier.as_ref().map_or(caller, |tier| caller.tier(tier));
        Ok(self.quota.map_or(caller, |quota| caller.quota(quota)))
    }

    /// The wrong kind of caller would show a full budget, or under `Global` erase everyone's.
    pub(super) fn check_kind(&self, scope: Scope) -> Result<(), Error> {
        let (fits, expected) = match scope {
            Scope::Global => {
                (self.caller.as_deref().and_then(|id| id.split('~').next()) == Some("global"), "\"caller\": \"global\"")
            }
            Scope::PerUser => (self.key.is_none(), "`user`, `name`, `ip` or `caller`"),
            _ => (self.user.is_none() && self.name.is_none(), "`ip`, `key` or `caller`"),
        };
        fits.then_some(()).ok_or_else(|| Error::Caller(format!("this rule's scope is {scope}, so give {expected}")))
    }
}
