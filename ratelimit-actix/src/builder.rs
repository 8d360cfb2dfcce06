//! Describes a limiter, and starts it.

use std::sync::Arc;

use actix_web::{HttpRequest, HttpResponse};
use arc_swap::ArcSwapOption;

use crate::hook::Hook;
use crate::jwt::Verifier;
use crate::limiter::Shared;
use crate::registry::{Registry, Site};
use crate::response::OnRefusal;
use crate::{Claims, Error, Limit, RateLimiter, RateLimiterOptions, Refusal, TestClock};

/// Declares rules and hooks, and starts a [`RateLimiter`].
#[must_use]
pub struct RateLimiterBuilder {
    options: RateLimiterOptions,
    limits: Vec<Limit>,
    clock: Option<TestClock>,
    identify: Option<Hook<Option<Claims>>>,
    on_refusal: Option<Box<OnRefusal>>,
    #[cfg(feature = "config")]
    watched: Option<std::path::PathBuf>,
}

impl RateLimiterBuilder {
    pub(crate) fn new(options: RateLimiterOptions) -> Self {
        Self {
            options,
            limits: Vec::new(),
            clock: None,
            identify: None,
            on_refusal: None,
            #[cfg(feature = "config")]
            watched: None,
        }
    }

    /// Declares a rule, for the middleware, for `check`, or for attributes to refer to by `name`.
    pub fn limit(mut self, limit: Limit) -> Self {
        self.limits.push(limit);
        self
    }

    /// Tells who is calling, by the app's own extractor, session or look-up. `None` is a guest.
    ///
    /// It runs only when a rule needs claims and the request's extensions hold none.
    pub fn identify(
        mut self,
        hook: impl AsyncFn(&HttpRequest) -> actix_web::Result<Option<Claims>> + Send + Sync + 'static,
    ) -> Self {
        self.identify = Some(Hook::new(hook));
        self
    }

    /// Replaces the response to a refusal. The request is `None` for [`check`](RateLimiter::check).
    ///
    /// `Retry-After`, `Cache-Control` and the budget's headers are added unless the hook sets them.
    pub fn on_refusal(
        mut self,
        hook: impl Fn(&Refusal, Option<&HttpRequest>) -> HttpResponse + Send + Sync + 'static,
    ) -> Self {
        self.on_refusal = Some(Box::new(hook));
        self
    }

    /// Puts time under a test's control.
    pub fn clock(mut self, clock: TestClock) -> Self {
        self.clock = Some(clock);
        self
    }

    /// [Reloads](RateLimiter::reload) from this file, and the environment, whenever the file changes.
    ///
    /// The file may be edited, replaced by a rename, or swapped behind a symlink. One that is invalid
    /// is logged and ignored. It is followed by a task on the runtime that calls `build`.
    #[cfg(feature = "config")]
    pub fn watch(mut self, path: impl Into<std::path::PathBuf>) -> Self {
        self.watched = Some(path.into());
        self
    }

    /// Validates every rule in the program, connects, and loads the script.
    ///
    /// # Errors
    /// If an option or a rule is invalid, or Redis rejects a setting such as the password.
    /// A Redis that cannot be reached is no error.
    pub async fn build(self) -> Result<RateLimiter, Error> {
        // Read before connecting, which can take a second, so that an edit made meanwhile is seen as one.
        #[cfg(feature = "config")]
        let contents = self.watched.as_deref().map(crate::watch::read).transpose()?;
        let jwt = Verifier::for_options(&self.options)?;
        let sites: Vec<_> = Site::all().into_iter().map(|site| (site, site.named_limits())).collect();

        let mut core = ratelimit_core::RateLimiter::builder(self.options);
        for limit in sites.iter().flat_map(|(_, limits)| limits).chain(&self.limits) {
            core = core.limit(limit.to_core()?);
        }
        if let Some(clock) = self.clock {
            core = core.clock(clock);
        }
        let core = core.build().await?;

        let limiter = RateLimiter(Arc::new(Shared {
            registry: Registry::new(&core.settings(), &self.limits, &sites)?,
            identify: self.identify,
            on_refusal: self.on_refusal,
            jwt: ArcSwapOption::new(jwt),
            ..Shared::bare(core)
        }));
        #[cfg(feature = "config")]
        if let Some((path, contents)) = self.watched.zip(contents) {
            crate::watch::follow(path, contents, &limiter);
        }
        Ok(limiter)
    }
}

impl std::fmt::Debug for RateLimiterBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RateLimiterBuilder")
            .field("options", &self.options)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
