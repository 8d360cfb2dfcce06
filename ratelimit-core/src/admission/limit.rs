//! A rule as code declares it, with its hooks.

use std::any::TypeId;
use std::time::Duration;

use super::framework::{Accepts, Framework};
use crate::rule::{Algorithm, Anchor, Declaration, OnError, Period, Quota, Rule, Scope, Statuses};

/// A named rule, declared on the builder. Fields that it omits come from the config.
///
/// ```
/// # use std::time::Duration;
/// # use ratelimit_core::Limit;
/// let api = Limit::named("api").calls(600).period(Duration::from_secs(60));
/// ```
pub struct Limit<F: Framework> {
    pub(crate) declaration: Declaration,
    pub(crate) hooks: Hooks<F>,
}

/// The app's own functions, which tell the limiter about a request.
pub(crate) struct Hooks<F: Framework> {
    pub(crate) key_with: Option<F::Hook<Option<String>>>,
    pub(crate) quota_with: Option<F::Hook<Option<Quota>>>,
    pub(crate) cost_with: Option<F::Hook<u64>>,
    pub(crate) skip_if: Option<F::Hook<bool>>,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $field:ident: $type:ty,)+) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $field(self, $field: $type) -> Self {
            self.with(Rule::new().$field($field))
        }
    )+};
}

impl<F: Framework> Limit<F> {
    /// A rule with this name, and every field left to the config.
    pub fn named(name: impl Into<String>) -> Self {
        Self { declaration: Declaration { name: name.into(), ..Declaration::default() }, hooks: Hooks::default() }
    }

    /// Sets each field that `fields` has.
    #[must_use]
    pub fn with(mut self, fields: Rule) -> Self {
        self.declaration.fields = fields.or(self.declaration.fields);
        self.declaration.states_cost |= fields.cost.is_some();
        self
    }

    setters! {
        /// How the rule decides.
        algorithm: Algorithm,
        /// The budget for each period, from 1 to 10^12.
        calls: u64,
        /// The bucket's size, for `TokenBucket` and `Hybrid`.
        burst: u64,
        /// Who shares a budget.
        scope: Scope,
        /// The units that one request spends. It also declares that the rule's charges may be settled.
        cost: u64,
        /// How long a caller who exceeds the rule stays refused.
        ban: Duration,
        /// How long a request may wait for its budget, instead of being refused.
        wait: Duration,
        /// What happens when Redis does not answer.
        on_error: OnError,
    }

    /// The span of time that `calls` are allowed in: a `Duration`, or `Period::Month`.
    #[must_use]
    pub fn period(self, period: impl Into<Period>) -> Self {
        self.with(Rule::new().period(period.into()))
    }

    /// Where windows start: a `SystemTime`, an RFC 3339 time, or `"first"`. Implies `FixedWindow`.
    #[must_use]
    pub fn anchor(mut self, anchor: impl TryInto<Anchor, Error: std::fmt::Display>) -> Self {
        match anchor.try_into() {
            Ok(anchor) => self.declaration.fields.anchor = Some(anchor),
            Err(problem) => self.declaration.mistake = Some(format!("`anchor`: {problem}")),
        }
        self
    }

    /// The claim that identifies the user. Implies `PerUser`.
    #[must_use]
    pub fn claim(mut self, claim: impl Into<String>) -> Self {
        self.declaration.claim = Some(claim.into());
        self
    }

    /// Gives each concrete path a budget of its own.
    #[must_use]
    pub fn per_path(self) -> Self {
        self.with(Rule::new().per_path(true))
    }

    /// The statuses that stay charged, such as `[401, 403]` or `["2xx", "4xx"]`.
    #[must_use]
    pub fn count(self, statuses: impl IntoIterator<Item: ToString>) -> Self {
        let count = statuses.into_iter().try_fold(Statuses::NONE, |set, status| set.with(&status.to_string()));
        // The empty set is invalid, so `build` reports a bad status with the rule's name.
        self.with(Rule::new().count(count.unwrap_or(Statuses::NONE)))
    }

    /// Counts and reports, but never refuses.
    #[must_use]
    pub fn shadow(self) -> Self {
        self.with(Rule::new().shadow(true))
    }

    /// Gives the caller's key, such as a tenant or a verified API key. `None` is a guest. Implies `PerKey`.
    #[must_use]
    pub fn key_with<H>(mut self, hook: H) -> Self
    where
        H: AsyncFn(&F::Request) -> Result<Option<String>, F::Error> + 'static,
        F: Accepts<H, Option<String>>,
    {
        self.declaration.key_with = Some(TypeId::of::<H>());
        self.hooks.key_with = Some(F::hook(hook));
        self
    }

    /// Gives this caller's own numbers.
    #[must_use]
    pub fn quota_with<H>(mut self, hook: H) -> Self
    where
        H: AsyncFn(&F::Request) -> Result<Option<Quota>, F::Error> + 'static,
        F: Accepts<H, Option<Quota>>,
    {
        self.declaration.quota_with = Some(TypeId::of::<H>());
        self.hooks.quota_with = Some(F::hook(hook));
        self
    }

    /// Gives the units that this request spends.
    #[must_use]
    pub fn cost_with<H>(mut self, hook: H) -> Self
    where
        H: AsyncFn(&F::Request) -> Result<u64, F::Error>,
        F: Accepts<H, u64>,
    {
        (self.declaration.has_cost_with, self.declaration.states_cost) = (true, true);
        self.hooks.cost_with = Some(F::hook(hook));
        self
    }

    /// Tells whether this request is exempt from the rule.
    #[must_use]
    pub fn skip_if<H>(mut self, hook: H) -> Self
    where
        H: AsyncFn(&F::Request) -> Result<bool, F::Error>,
        F: Accepts<H, bool>,
    {
        self.hooks.skip_if = Some(F::hook(hook));
        self
    }

    /// For an adapter: gives the rule a name that was made up for the source position `at`. No client sees it.
    #[must_use]
    pub fn generated_name(mut self, name: String, at: &str) -> Self {
        (self.declaration.name, self.declaration.generated_at) = (name, Some(at.to_owned()));
        self
    }

    /// The rule's name.
    pub fn name(&self) -> &str {
        &self.declaration.name
    }
}

impl<F: Framework> Hooks<F> {
    /// These hooks, with the two that belong to the name, and not to one use of it, filled in from `other`.
    pub(crate) fn or_shared(&self, other: &Self) -> Self {
        Self {
            key_with: self.key_with.as_ref().or(other.key_with.as_ref()).cloned(),
            quota_with: self.quota_with.as_ref().or(other.quota_with.as_ref()).cloned(),
            cost_with: self.cost_with.clone(),
            skip_if: self.skip_if.clone(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.key_with.is_none() && self.quota_with.is_none() && self.cost_with.is_none() && self.skip_if.is_none()
    }
}

impl<F: Framework> Default for Hooks<F> {
    fn default() -> Self {
        Self { key_with: None, quota_with: None, cost_with: None, skip_if: None }
    }
}

impl<F: Framework> Clone for Hooks<F> {
    fn clone(&self) -> Self {
        self.or_shared(self)
    }
}

impl<F: Framework> Clone for Limit<F> {
    fn clone(&self) -> Self {
        Self { declaration: self.declaration.clone(), hooks: self.hooks.clone() }
    }
}

impl<F: Framework> std::fmt::Debug for Limit<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.declaration.fmt(f)
    }
}
