//! How an operator names a caller.

use std::net::IpAddr;

use serde::Deserialize;

use crate::caller::Caller;
use crate::error::Error;
use crate::rule::{Quota, Scope};

/// Whom to peek at or reset. It is a body because a key is a secret, and URLs are logged.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Target {
    pub(super) rule: String,
    caller: Option<String>,
    user: Option<Text>,
    name: Option<String>,
    key: Option<Text>,
    ip: Option<IpAddr>,
    path: Option<String>,
    tier: Option<String>,
    quota: Option<Quota>,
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
    pub(super) fn caller(&self) -> Result<Caller<'_>, Error> {
        let named = [
            self.caller.as_deref().map(Caller::listed),
            self.user.as_ref().map(|user| Caller::user(&user.0)),
            self.name.as_deref().map(Caller::named),
            self.key.as_ref().map(|key| Caller::key(&key.0)),
            self.ip.map(Caller::ip),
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
            Scope::Global => (self.caller.as_deref() == Some("global"), "\"caller\": \"global\""),
            Scope::PerUser => (self.key.is_none(), "`user`, `name`, `ip` or `caller`"),
            _ => (self.user.is_none() && self.name.is_none(), "`ip`, `key` or `caller`"),
        };
        fits.then_some(()).ok_or_else(|| Error::Caller(format!("this rule's scope is {scope}, so give {expected}")))
    }
}
