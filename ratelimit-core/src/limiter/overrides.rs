//! The limiter's methods that block a caller, or replace their numbers, on every server.

use std::cmp::Reverse;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::fleet::{as_seconds, end_as_seconds};
use super::{RateLimiter, naming};
use crate::admission::framework::Framework;
use crate::caller::{Caller, Who};
use crate::clock::from_epoch;
use crate::error::Error;
use crate::rule::period::DAY;
use crate::rule::{Period, Quota, Rule};
use crate::store::fleet::entry::{Details, Entry, Name, OverrideKind};
use crate::store::fleet::overrides::Edit;

const LONGEST_NOTE: usize = 200;
const LONGEST_LIFE: Duration = Duration::from_millis(366 * DAY);

/// The terms of a [`block`](RateLimiter::block). A `Duration` converts into one.
///
/// ```
/// # use std::time::Duration;
/// # use ratelimit_core::Block;
/// let block = Block::lasting(Duration::from_secs(3600)).rule("search").note("scraping");
/// ```
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Block<'a> {
    lasts: Duration,
    rule: Option<&'a str>,
    note: Option<&'a str>,
}

impl<'a> Block<'a> {
    /// A block under every rule, for up to 366 days.
    pub const fn lasting(lasts: Duration) -> Self {
        Self { lasts, rule: None, note: None }
    }

    /// Confines it to one rule.
    pub const fn rule(self, rule: &'a str) -> Self {
        Self { rule: Some(rule), ..self }
    }

    /// Up to 200 bytes for other operators. No client sees them.
    pub const fn note(self, note: &'a str) -> Self {
        Self { note: Some(note), ..self }
    }
}

impl From<Duration> for Block<'_> {
    fn from(lasts: Duration) -> Self {
        Self::lasting(lasts)
    }
}

/// The terms of an [override](RateLimiter::set_override). A [`Quota`] converts into one.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Override<'a> {
    quota: Quota,
    lasts: Option<Duration>,
    note: Option<&'a str>,
}

impl<'a> Override<'a> {
    /// These numbers, until the caller is [restored](RateLimiter::restore).
    pub const fn new(quota: Quota) -> Self {
        Self { quota, lasts: None, note: None }
    }

    /// Ends it after this time, of up to 366 days.
    pub const fn lasting(self, lasts: Duration) -> Self {
        Self { lasts: Some(lasts), ..self }
    }

    /// Up to 200 bytes for other operators. No client sees them.
    pub const fn note(self, note: &'a str) -> Self {
        Self { note: Some(note), ..self }
    }
}

impl From<Quota> for Override<'_> {
    fn from(quota: Quota) -> Self {
        Self::new(quota)
    }
}

/// A block or an override. Times are serialized as epoch seconds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OverrideEntry {
    /// Which of the two it is.
    pub kind: OverrideKind,
    /// The caller, as [`Caller::listed`] takes it.
    pub caller: String,
    /// `None` for a block under every rule.
    pub rule: Option<String>,
    /// An override's numbers.
    pub quota: Option<Quota>,
    /// When it ends, if it does.
    #[serde(serialize_with = "end_as_seconds")]
    pub until: Option<SystemTime>,
    /// When it was made.
    #[serde(serialize_with = "as_seconds")]
    pub created: SystemTime,
    /// What the operator wrote.
    pub note: Option<String>,
}

impl OverrideEntry {
    fn of(entry: &Entry) -> Self {
        Self {
            kind: entry.name.kind,
            caller: entry.name.caller(),
            rule: entry.name.rule.as_deref().map(str::to_owned),
            quota: entry.details.quota,
            until: (entry.until != u64::MAX).then(|| from_epoch(entry.until)),
            created: from_epoch(entry.created),
            note: entry.details.note.as_deref().map(str::to_owned),
        }
    }
}

/// Some of the blocks and overrides in force, newest first.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OverridePage {
    /// How many there are, on all pages.
    pub total: usize,
    /// Those on this page.
    pub entries: Vec<OverrideEntry>,
    /// What to give as `after` for the next page, if there is one.
    pub next: Option<u64>,
}

impl<F: Framework> RateLimiter<F> {
    /// Has every server refuse the caller, within a second. It replaces their block under the same rule.
    ///
    /// An address, or a range such as `"192.0.2.0/24"`, is refused wherever any limit applies; a user or a key,
    /// wherever a rule counts by it.
    ///
    /// # Errors
    /// If the caller or the terms are invalid, 100,000 entries are in force, or the store does not answer.
    pub async fn block(
        &self,
        caller: impl Into<Caller<'_>>,
        block: impl Into<Block<'_>>,
    ) -> Result<OverrideEntry, Error> {
        let Block { lasts, rule, note } = block.into();
        let name = naming::of_block(&self.settings(), rule, caller.into())?;
        self.store_entry(name, None, Some(lasts), note, "blocked").await
    }

    /// Lifts the block that was made with this caller and this rule, and tells whether there was one.
    ///
    /// # Errors
    /// If the caller is invalid, or the store does not answer.
    pub async fn unblock(&self, caller: impl Into<Caller<'_>>, rule: Option<&str>) -> Result<bool, Error> {
        let caller = caller.into();
        let listed = self.listed_name(OverrideKind::Block, rule, caller);
        let name = listed.map_or_else(|| naming::of_block(&self.settings(), rule, caller), Ok)?;
        self.remove_entry(name, "unblocked").await
    }

    /// Holds the caller to these numbers under the named rule, on every server within a second.
    ///
    /// They outrank `quota_with`, tiers and the rule, which still give what they omit. What was spent is kept.
    ///
    /// # Errors
    /// As for [`block`](Self::block).
    pub async fn set_override(
        &self,
        rule: &str,
        caller: impl Into<Caller<'_>>,
        terms: impl Into<Override<'_>>,
    ) -> Result<OverrideEntry, Error> {
        let (settings, Override { quota, lasts, note }) = (self.settings(), terms.into());
        let resolved = settings.named(rule)?;
        if quota.calls.is_none() {
            return Err(Error::rule(rule, "an override needs `calls`"));
        }
        if let Some(flaw) = quota.flaw(Rule { burst: None, ..resolved.info.fields() }) {
            return Err(Error::rule(rule, format!("in the override, {}", flaw.message)));
        }
        let name = naming::of_override(resolved, caller.into())?;
        self.store_entry(name, Some(quota), lasts, note, "overrode the numbers of").await
    }

    /// Removes the caller's override under the named rule, and tells whether there was one.
    ///
    /// # Errors
    /// If the caller is invalid, or the store does not answer.
    pub async fn restore(&self, rule: &str, caller: impl Into<Caller<'_>>) -> Result<bool, Error> {
        let caller = caller.into();
        let listed = self.listed_name(OverrideKind::Override, Some(rule), caller);
        let name = listed.map_or_else(|| naming::of_override(self.settings().named(rule)?, caller), Ok)?;
        self.remove_entry(name, "restored the numbers of").await
    }

    /// Up to `limit` of the blocks and overrides in force. In an outage, they are those that this server last heard of.
    pub async fn overrides(&self, limit: usize, after: Option<u64>) -> OverridePage {
        let engine = &self.shared().engine;
        engine.refresh_now().await;
        let (buckets, now) = (Vec::from_iter(engine.overrides().buckets()), engine.overrides().now());
        let mut live: Vec<_> =
            buckets.iter().flat_map(|bucket| &bucket.entries).filter(|entry| now < entry.until).collect();
        let total = live.len();
        live.retain(|entry| after.is_none_or(|after| entry.number < after));
        let has_more = live.len() > limit;
        if has_more {
            live.select_nth_unstable_by_key(limit, |entry| Reverse(entry.number));
            live.truncate(limit);
        }
        live.sort_unstable_by_key(|entry| Reverse(entry.number));
        let next = live.last().filter(|_| has_more).map(|entry| entry.number);
        OverridePage { total, entries: live.into_iter().map(|entry| OverrideEntry::of(entry)).collect(), next }
    }

    /// The name of the entry in force that is listed so. It can be removed even if its rule has since changed or gone.
    fn listed_name(&self, kind: OverrideKind, rule: Option<&str>, caller: Caller<'_>) -> Option<Name> {
        let Who::Listed(caller) = caller.who else { return None };
        let (name, overrides) = (Name::new(kind, caller, rule)?, self.shared().engine.overrides());
        let mut is_in_force = false;
        overrides.visit(&name.subject, overrides.now(), |entry| is_in_force |= entry.name == name);
        is_in_force.then_some(name)
    }

    async fn store_entry(
        &self,
        name: Name,
        quota: Option<Quota>,
        lasts: Option<Duration>,
        note: Option<&str>,
        deed: &str,
    ) -> Result<OverrideEntry, Error> {
        if lasts.is_some_and(|lasts| !(Duration::from_millis(1)..=LONGEST_LIFE).contains(&lasts)) {
            return Err(Error::Caller("a block or an override lasts (`for`) from 1ms to 366 days".into()));
        }
        if note.is_some_and(|note| note.len() > LONGEST_NOTE) {
            return Err(Error::Caller(format!("a `note` has at most {LONGEST_NOTE} bytes")));
        }
        let edit = Edit::Store { details: Details { quota, note: note.map(Box::from) }, lasts };
        let entry = self.shared().engine.edit_override(&name, &edit).await?.and_then(|edited| edited.entry);
        let entry = entry.ok_or_else(|| Error::Store("it has not kept the entry".into()))?;
        tracing::info!(
            target: "ratelimit",
            rule = name.rule.as_deref(),
            caller = name.caller(),
            quota = quota.and_then(|quota| serde_json::to_string(&quota).ok()).map(tracing::field::display),
            lasts = lasts.map(|lasts| tracing::field::display(Period::Every(lasts))),
            note = note.map(tracing::field::debug),
            "an operator {deed} this caller"
        );
        Ok(OverrideEntry::of(&entry))
    }

    async fn remove_entry(&self, name: Name, deed: &str) -> Result<bool, Error> {
        let is_removed = self.shared().engine.edit_override(&name, &Edit::Remove).await?.is_some();
        if is_removed {
            let (rule, caller) = (name.rule.as_deref(), name.caller());
            tracing::info!(target: "ratelimit", rule, caller, "an operator {deed} this caller");
        }
        Ok(is_removed)
    }
}
