//! What a token says, once its signature is known to be good.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;

use crate::caller::claims::{Claim, Claims, Object};
use crate::config::JwtOptions;

/// What is nested deeper is left out, since each level takes room on the stack.
const MAX_DEPTH: usize = 16;

#[derive(Clone)]
pub(super) struct Payload {
    pub(super) claims: Claims,
    /// `nbf`, in seconds since the epoch.
    not_before: f64,
    /// `exp`, likewise.
    expires: f64,
}

impl Payload {
    /// Does not check the signature.
    pub(super) fn read(token: &str) -> Option<Self> {
        let members: BTreeMap<String, Box<RawValue>> = jsonwebtoken::dangerous::insecure_decode_claims(token).ok()?;
        let time = |name, when_absent| members.get(name).map_or(Some(when_absent), |time| time.get().parse().ok());
        let (not_before, expires) = (time("nbf", 0.0)?, time("exp", f64::INFINITY)?);
        Some(Self { claims: Claims(Arc::new(object(members, 1))), not_before, expires })
    }

    pub(super) fn is_meant_for(&self, options: &JwtOptions) -> bool {
        let names_one = |claim, allowed: &[String]| {
            allowed.is_empty() || self.claims.all(claim).any(|value| allowed.iter().any(|one| one == value))
        };
        names_one("iss", &options.issuer) && (options.audience == ["*"] || names_one("aud", &options.audience))
    }

    /// `now` is in milliseconds since the epoch.
    pub(super) fn is_valid_at(&self, now: u64, leeway: Duration) -> bool {
        let (now, leeway) = (now as f64 / 1000.0, leeway.as_secs_f64());
        (self.not_before - leeway..self.expires + leeway).contains(&now)
    }
}

fn object(members: BTreeMap<String, Box<RawValue>>, depth: usize) -> Object {
    members.into_iter().map(|(name, value)| (name, claim(&value, depth))).collect()
}

/// Works on the JSON's own text, so that a number keeps its digits: two long ids could round to one.
fn claim(value: &RawValue, depth: usize) -> Claim {
    let json = value.get();
    let list = |items: Vec<&RawValue>| Claim::List(items.into_iter().map(|item| claim(item, depth + 1)).collect());
    let claim = match json.bytes().next() {
        Some(b'{' | b'[') if depth >= MAX_DEPTH => None,
        Some(b'{') => serde_json::from_str(json).ok().map(|members| Claim::Object(object(members, depth + 1))),
        Some(b'[') => serde_json::from_str(json).ok().map(list),
        Some(b'"') => serde_json::from_str(json).ok().map(Claim::Text),
        _ => (json != "null").then(|| Claim::Text(json.to_owned())),
    };
    claim.unwrap_or(Claim::Text(String::new()))
}
