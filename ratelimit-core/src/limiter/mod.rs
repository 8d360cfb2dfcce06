//! The handle that apps hold, and its builder.

mod budget;
pub(crate) mod builder;
pub(crate) mod fleet;
mod naming;
pub(crate) mod overrides;
mod requests;
pub(crate) mod rules;

use std::sync::Arc;

use self::builder::Builder;
use self::rules::Routes;
use crate::admission::Shared;
use crate::admission::admit::Gate;
use crate::admission::framework::{Framework, NoFramework};
use crate::admission::settings::{Catalog, Settings};
use crate::clock::Clock;
use crate::config::RateLimiterOptions;
use crate::error::Error;
use crate::rule::RuleInfo;
use crate::store::health::Health;

/// Decides requests. Clones are cheap and share everything; the last one to go sends what is still queued.
pub struct RateLimiter<F: Framework = NoFramework>(Arc<Parts<F>>);

struct Parts<F: Framework> {
    gate: Gate<F>,
    routes: Routes<F>,
}

impl RateLimiter {
    /// Begins to describe a limiter.
    pub fn builder(options: RateLimiterOptions) -> Builder<NoFramework> {
        Builder::new(options, std::convert::identity)
    }

    /// A limiter that admits everything under any name, with no thread and no store. For tests.
    pub fn disabled() -> Self {
        Self::switched_off()
    }
}

impl<F: Framework> RateLimiter<F> {
    /// For an adapter: what its `disabled` wraps.
    pub fn switched_off() -> Self {
        let mut options = RateLimiterOptions::memory();
        options.enabled = false;
        let settings =
            Settings { options, catalog: Arc::new(Catalog::new(Clock::system())), rules: Vec::new(), tokens: None };
        let shared = Shared::new(settings, Clock::system(), None);
        Self::assemble(Gate { shared: Arc::new(shared), identify: None, on_refusal: None }, Routes::default())
    }

    fn assemble(gate: Gate<F>, routes: Routes<F>) -> Self {
        Self(Arc::new(Parts { gate, routes }))
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.gate.shared
    }

    pub(crate) fn settings(&self) -> Arc<Settings> {
        self.shared().settings.load_full()
    }

    /// Puts new options in force, all at once. What callers have spent is kept.
    ///
    /// # Errors
    /// If the options are invalid, or change one that needs a restart. Nothing changes then.
    pub async fn reload(&self, options: RateLimiterOptions) -> Result<(), Error> {
        reload(self.shared(), options).await
    }

    /// The options in force.
    pub fn options(&self) -> RateLimiterOptions {
        self.settings().options.clone()
    }

    /// Every rule, with its effective values and where each came from.
    pub fn rules(&self) -> Vec<RuleInfo> {
        let mut rules: Vec<_> = self.settings().rules.iter().map(|rule| rule.info.clone()).collect();
        rules.sort_by(|a, b| a.name.cmp(&b.name));
        rules
    }

    /// One rule's effective values.
    ///
    /// # Errors
    /// If no rule has the name.
    pub fn rule(&self, name: &str) -> Result<RuleInfo, Error> {
        Ok(self.settings().named(name)?.info.clone())
    }

    /// The state of the store, as this instance last saw it. It does not wait for Redis.
    pub fn health(&self) -> Health {
        let (shared, settings) = (self.shared(), self.settings());
        let of_tokens = settings.tokens.as_ref().and_then(|tokens| tokens.warning());
        let warnings = shared.proxy_watch.warning().into_iter().chain(of_tokens).collect();
        Health { warnings, ..shared.engine.health(settings.options.enabled) }
    }
}

async fn reload(shared: &Shared, options: RateLimiterOptions) -> Result<(), Error> {
    let current = shared.settings.load_full();
    if let Some(option) = current.options.needs_restart(&options) {
        return Err(Error::NeedsRestart(option));
    }
    let settings = Settings::new(options, Arc::clone(&current.catalog), Some(&current)).await?;
    start_if_enabled(shared, &settings.options).await?;
    shared.settings.store(Arc::new(settings));
    Ok(())
}

async fn start_if_enabled(shared: &Shared, options: &RateLimiterOptions) -> Result<(), Error> {
    if options.enabled {
        return shared.engine.start(options).await;
    }
    tracing::warn!(target: "ratelimit", "`enabled` is false: nothing is rate limited");
    Ok(())
}

impl<F: Framework> Clone for RateLimiter<F> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<F: Framework> std::fmt::Debug for RateLimiter<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RateLimiter").field("store", &self.settings().options.store).finish_non_exhaustive()
    }
}
