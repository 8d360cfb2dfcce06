//! A rule declared on the builder.

use actix_web::{HttpRequest, Result};

use crate::hook::{Hook, Hooks};
use crate::{Error, Quota};

/// A rule for [`middleware`](crate::RateLimiter::middleware) and [`check`](crate::RateLimiter::check),
/// with the fields of the [attribute](crate::rate_limit). What it omits comes from the config.
///
/// ```
/// # use std::time::Duration;
/// # use ratelimit_actix::Limit;
/// let api = Limit::named("api")
///     .calls(600)
///     .period(Duration::from_secs(60))
///     .skip_if(async |request| Ok(request.path() == "/api/ping"));
/// ```
#[derive(Clone)]
pub struct Limit {
    pub(crate) core: ratelimit_core::Limit,
    pub(crate) hooks: Hooks,
}

macro_rules! hooks {
    ($($(#[$doc:meta])* $field:ident: $type:ty,)+) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $field(mut self, hook: impl AsyncFn(&HttpRequest) -> Result<$type> + Send + Sync + 'static) -> Self {
            self.hooks.$field = Some(Hook::new(hook));
            self
        }
    )+};
}

impl Limit {
    /// A rule with this name, and every field left to the config.
    pub fn named(name: impl Into<String>) -> Self {
        Self { core: ratelimit_core::Limit::named(name), hooks: Hooks::default() }
    }

    ratelimit_core::limit_setters!(.core);

    /// The units that one request through the middleware spends.
    #[must_use]
    pub fn cost(mut self, cost: u64) -> Self {
        self.core.rule.cost = Some(cost);
        self
    }

    hooks! {
        /// Gives the caller's key, such as a tenant or a verified API key. `None` is a guest. Implies `PerKey`.
        key_with: Option<String>,
        /// Gives the units that this request spends.
        cost_with: u64,
        /// Gives this caller's `calls` and `burst`.
        quota_with: Option<Quota>,
        /// Tells whether this request is exempt from the rule.
        skip_if: bool,
    }

    /// The declaration as core validates it.
    pub(crate) fn to_core(&self) -> Result<ratelimit_core::Limit, Error> {
        let mut core = self.core.clone();
        core.binding.key_with = self.hooks.key_with.as_ref().map(|hook| hook.identity);
        core.binding.quota_with = self.hooks.quota_with.as_ref().map(|hook| hook.identity);
        core.binding.has_cost_with = self.hooks.cost_with.is_some();
        if core.binding.has_cost_with && core.rule.cost.is_some() {
            return Err(Error::Rule {
                rule: core.name,
                problem: "`cost` and `cost_with` both set the cost; keep one".into(),
            });
        }
        Ok(core)
    }
}

impl std::fmt::Debug for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.core.fmt(f)
    }
}
