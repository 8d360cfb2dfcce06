//! A named rule, as code declares it.

use std::any::TypeId;

use crate::Rule;

/// A rule declared on the builder. Fields that it omits come from the config.
///
/// ```
/// # use std::time::Duration;
/// # use ratelimit_core::Limit;
/// let api = Limit::named("api").calls(600).period(Duration::from_secs(60));
/// ```
#[derive(Debug, Clone)]
pub struct Limit {
    #[doc(hidden)]
    pub name: String,
    #[doc(hidden)]
    pub rule: Rule,
    #[doc(hidden)]
    pub claim: Option<String>,
    #[doc(hidden)]
    pub binding: Binding,
}

/// What a web framework's crate knows about a declaration, and validation needs.
#[derive(Debug, Clone, Default)]
pub struct Binding {
    /// The source position that the name was generated for, if the user gave none.
    pub generated_at: Option<String>,
    /// Identifies the `key_with` hook.
    pub key_with: Option<TypeId>,
    /// Identifies the `quota_with` hook.
    pub quota_with: Option<TypeId>,
    /// Whether there is a `cost_with` hook.
    pub has_cost_with: bool,
}

/// The setters that every `Limit` has. `$path` leads from `self` to core's `Limit`.
#[doc(hidden)]
#[macro_export]
macro_rules! limit_setters {
    ($($path:tt)*) => {
        /// How the rule decides.
        #[must_use]
        pub fn algorithm(mut self, algorithm: $crate::Algorithm) -> Self {
            self$($path)*.rule.algorithm = Some(algorithm);
            self
        }

        /// The budget for each period, from 1 to 10^12.
        #[must_use]
        pub fn calls(mut self, calls: u64) -> Self {
            self$($path)*.rule.calls = Some(calls);
            self
        }

        /// The bucket's size, for `TokenBucket` and `Hybrid`.
        #[must_use]
        pub fn burst(mut self, burst: u64) -> Self {
            self$($path)*.rule.burst = Some(burst);
            self
        }

        /// Who shares a budget.
        #[must_use]
        pub fn scope(mut self, scope: $crate::Scope) -> Self {
            self$($path)*.rule.scope = Some(scope);
            self
        }

        /// How long a caller who exceeds the rule stays refused.
        #[must_use]
        pub fn ban(mut self, ban: ::std::time::Duration) -> Self {
            self$($path)*.rule.ban = Some(ban);
            self
        }

        /// What happens when Redis does not answer.
        #[must_use]
        pub fn on_error(mut self, on_error: $crate::OnError) -> Self {
            self$($path)*.rule.on_error = Some(on_error);
            self
        }

        /// The span of time that `calls` are allowed in: a `Duration`, or `Period::Month`.
        #[must_use]
        pub fn period(mut self, period: impl Into<$crate::Period>) -> Self {
            self$($path)*.rule.period = Some(period.into());
            self
        }

        /// The claim that identifies the user. Implies `PerUser`.
        #[must_use]
        pub fn claim(mut self, claim: impl Into<String>) -> Self {
            self$($path)*.claim = Some(claim.into());
            self
        }

        /// Gives each concrete path a budget of its own.
        #[must_use]
        pub fn per_path(mut self) -> Self {
            self$($path)*.rule.per_path = Some(true);
            self
        }

        /// The statuses that stay charged, such as `[401, 403]` or `["2xx", "4xx"]`.
        #[must_use]
        pub fn count(mut self, statuses: impl IntoIterator<Item: ToString>) -> Self {
            let none = $crate::Statuses::NONE;
            let count = statuses.into_iter().try_fold(none, |set, status| set.with(&status.to_string()));
            // The empty set is invalid, so `build` reports a bad status with the rule's name.
            self$($path)*.rule.count = Some(count.unwrap_or(none));
            self
        }

        /// Counts and reports, but never refuses.
        #[must_use]
        pub fn shadow(mut self) -> Self {
            self$($path)*.rule.shadow = Some(true);
            self
        }
    };
}

impl Limit {
    /// A rule with this name, and every field left to the config.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), rule: Rule::new(), claim: None, binding: Binding::default() }
    }

    limit_setters!();

    /// The first field in which two declarations of one name differ. Cost is each use's own.
    pub(crate) fn difference(&self, other: &Self) -> Option<&'static str> {
        let costless = |limit: &Self| limit.implied_rule().cost(0);
        costless(self)
            .difference(&costless(other))
            .or((self.claim != other.claim).then_some("claim"))
            .or((self.binding.key_with != other.binding.key_with).then_some("key_with"))
            .or((self.binding.quota_with != other.binding.quota_with).then_some("quota_with"))
    }

    /// The rule, with the scope that its claim or its key hook implies.
    pub(crate) fn implied_rule(&self) -> Rule {
        let by_claim = self.claim.as_ref().map(|_| crate::Scope::PerUser);
        let by_key = self.binding.key_with.map(|_| crate::Scope::PerKey);
        Rule { scope: self.rule.scope.or(by_claim).or(by_key), ..self.rule }
    }

    /// Whether this only refers to a name, and leaves defining it to others.
    pub(crate) fn is_reference(&self) -> bool {
        self.difference(&Self::named("")).is_none()
    }
}
