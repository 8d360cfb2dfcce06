//! One caller's own numbers.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Anchor, Flaw, Rule};

/// One caller's numbers, from a tier or a `quota_with` hook. What is absent comes from the rule.
///
/// ```
/// # use ratelimit_core::Quota;
/// # let subscribed_at = std::time::SystemTime::now();
/// let monthly = Quota::new(1000).anchor(subscribed_at);
/// let not_included = Quota::new(0);
/// let enterprise = Quota::UNLIMITED;
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Quota {
    /// Replaces the rule's `calls`. Zero refuses every request, and `u64::MAX` none.
    #[serde(serialize_with = "write_calls", deserialize_with = "read_calls")]
    pub calls: Option<u64>,
    /// Replaces the rule's `burst`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub burst: Option<u64>,
    /// Replaces the rule's `anchor`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub anchor: Option<Anchor>,
}

impl Quota {
    /// Never refuses and sends no budget headers, but still counts, so that usage can be read.
    pub const UNLIMITED: Self = Self::new(u64::MAX);

    /// A quota of `calls` each period. Zero means that the caller's plan does not include the route.
    pub const fn new(calls: u64) -> Self {
        Self { calls: Some(calls), burst: None, anchor: None }
    }

    /// Sets the bucket's size too.
    #[must_use]
    pub const fn burst(mut self, burst: u64) -> Self {
        self.burst = Some(burst);
        self
    }

    /// Starts this caller's `FixedWindow`s at a `SystemTime`, such as when they subscribed.
    #[must_use]
    pub fn anchor(mut self, anchor: impl Into<Anchor>) -> Self {
        self.anchor = Some(anchor.into());
        self
    }

    /// Reads `calls` as a tier spells it.
    pub(crate) fn parse_calls(text: &str) -> Result<u64, &'static str> {
        match text.parse() {
            _ if text.eq_ignore_ascii_case("unlimited") => Ok(u64::MAX),
            Ok(calls) => Ok(calls),
            Err(_) => Err("expected a whole number, in digits alone, or \"unlimited\""),
        }
    }

    /// What is wrong with these numbers in the place of the rule's.
    pub(crate) fn flaw(self, rule: Rule) -> Option<Flaw> {
        let anchor = self.anchor.or(rule.anchor);
        match self.calls {
            // There is no budget for `burst` to be measured against.
            Some(0 | u64::MAX) => Rule { anchor, ..rule }.flaw(),
            calls => Rule { calls: calls.or(rule.calls), burst: self.burst.or(rule.burst), anchor, ..rule }.flaw(),
        }
    }
}

fn write_calls<S: Serializer>(calls: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
    match calls {
        Some(u64::MAX) => serializer.serialize_str("unlimited"),
        calls => calls.serialize(serializer),
    }
}

fn read_calls<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "`calls` must be a whole number, or \"unlimited\"")]
    enum Calls {
        Number(u64),
        Text(String),
    }
    let read = |calls| match calls {
        Calls::Number(calls) => Ok(calls),
        Calls::Text(text) => Quota::parse_calls(&text).map_err(serde::de::Error::custom),
    };
    Option::deserialize(deserializer)?.map(read).transpose()
}
