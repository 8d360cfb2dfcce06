//! Describes a limiter, and starts it.

use std::sync::Arc;

use super::RateLimiter;
use super::rules::{HandlerId, Routes};
use crate::admission::Shared;
use crate::admission::admit::{Gate, OnRefusal};
use crate::admission::framework::{Accepts, Framework};
use crate::admission::limit::Limit;
use crate::admission::settings::{Catalog, Settings};
use crate::admission::status::Refusal;
use crate::caller::Claims;
use crate::clock::{Clock, TestClock};
use crate::config::{Credentials, RateLimiterOptions};
use crate::error::Error;
use crate::store::CredentialsHook;

/// Declares rules and hooks, and starts a limiter. `L` is the handle that `build` gives.
#[must_use]
pub struct Builder<F: Framework, L = RateLimiter<F>> {
    options: RateLimiterOptions,
    handlers: Vec<(HandlerId, Vec<Limit<F>>)>,
    limits: Vec<Limit<F>>,
    clock: Clock,
    identify: Option<F::Hook<Option<Claims>>>,
    on_refusal: Option<Box<OnRefusal<F>>>,
    credentials: Option<CredentialsHook>,
    #[cfg(feature = "config")]
    watched: Option<std::path::PathBuf>,
    wrap: fn(RateLimiter<F>) -> L,
}

impl<F: Framework, L> Builder<F, L> {
    /// For an adapter: a builder whose limiter goes through `wrap`.
    pub fn new(options: RateLimiterOptions, wrap: fn(RateLimiter<F>) -> L) -> Self {
        Self {
            options,
            handlers: Vec::new(),
            limits: Vec::new(),
            clock: Clock::system(),
            identify: None,
            on_refusal: None,
            credentials: None,
            #[cfg(feature = "config")]
            watched: None,
            wrap,
        }
    }

    /// For an adapter: declares one handler's rules, which [`RateLimiter::handler_rules`] then finds.
    pub fn handler(mut self, id: HandlerId, limits: Vec<Limit<F>>) -> Self {
        self.handlers.push((id, limits));
        self
    }

    /// Declares a rule, for middleware, for `check`, or for attributes to refer to by `name`.
    pub fn limit(mut self, limit: Limit<F>) -> Self {
        self.limits.push(limit);
        self
    }

    /// Tells who is calling, by the app's own extractor, session or look-up. `None` is a guest.
    ///
    /// It runs at most once a request, and only when claims are needed and the request's extensions hold none.
    pub fn identify<H>(mut self, hook: H) -> Self
    where
        H: AsyncFn(&F::Request) -> Result<Option<Claims>, F::Error>,
        F: Accepts<H, Option<Claims>>,
    {
        self.identify = Some(F::hook(hook));
        self
    }

    /// Replaces the response to a refusal. The request is `None` for [`check`](RateLimiter::check).
    ///
    /// `Retry-After`, `Cache-Control` and the budget's headers are added unless the hook sets them.
    pub fn on_refusal(
        mut self,
        hook: impl Fn(&Refusal, Option<&F::Request>) -> F::Response + Send + Sync + 'static,
    ) -> Self {
        self.on_refusal = Some(Box::new(hook));
        self
    }

    /// Gives the Redis login each time that a connection is opened, in place of the one in `store`. It is for
    /// tokens that expire. The hook runs on the limiter's own thread, so it must not block.
    pub fn credentials<E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        mut self,
        hook: impl AsyncFn() -> Result<Credentials, E> + Send + Sync + 'static,
    ) -> Self {
        let hook = Arc::new(hook);
        self.credentials = Some(Arc::new(move || {
            let hook = Arc::clone(&hook);
            Box::pin(async move { hook().await.map_err(Into::into) })
        }));
        self
    }

    /// Puts time under a test's control.
    pub fn clock(mut self, clock: TestClock) -> Self {
        self.clock = Clock::Test(clock);
        self
    }

    /// [Reloads](RateLimiter::reload) whenever this file changes. Its changes are laid over the builder's options.
    ///
    /// The file may be edited, replaced by a rename, or swapped behind a symlink. One that is invalid
    /// is logged and ignored. It is followed by a task on the runtime that calls `build`.
    #[cfg(feature = "config")]
    pub fn watch(mut self, path: impl Into<std::path::PathBuf>) -> Self {
        self.watched = Some(path.into());
        self
    }

    /// Validates every rule, connects, and loads the script.
    ///
    /// # Errors
    /// If an option or a rule is invalid, or Redis rejects a setting such as the password.
    /// A Redis that cannot be reached is no error.
    pub async fn build(self) -> Result<L, Error> {
        // Read before connecting, which can take a while, so that an edit made meanwhile is seen as one.
        #[cfg(feature = "config")]
        let watch =
            self.watched.map(|path| crate::config::watch::Watch::new(path, self.options.clone())).transpose()?;

        let mut catalog = Catalog::new(self.clock.clone());
        let routes = Routes::declare(&mut catalog, self.handlers, self.limits)?;
        let settings = Settings::new(self.options, Arc::new(catalog), None).await?;
        routes.validate_handlers(&settings)?;

        let shared = Shared::new(settings, self.clock, self.credentials);
        let gate = Gate { shared: Arc::new(shared), identify: self.identify, on_refusal: self.on_refusal };
        let limiter = RateLimiter::assemble(gate, routes);
        super::start_if_enabled(limiter.shared(), &limiter.settings().options).await?;
        #[cfg(feature = "config")]
        if let Some(watch) = watch {
            tokio::spawn(follow(watch, Arc::downgrade(limiter.shared())));
        }
        Ok((self.wrap)(limiter))
    }
}

/// Reloads at each change of the file, for as long as the limiter lives.
#[cfg(feature = "config")]
async fn follow(mut watch: crate::config::watch::Watch, limiter: std::sync::Weak<Shared>) {
    loop {
        let is_dropped = async {
            while limiter.strong_count() > 0 {
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            }
        };
        let options = tokio::select! {
            options = watch.changed() => options,
            () = is_dropped => return,
        };
        let Some(shared) = limiter.upgrade() else { return };
        match async { super::reload(&shared, options?).await }.await {
            Ok(()) => {
                watch.accept();
                tracing::info!(target: "ratelimit", path = %watch.path().display(), "reloaded the options");
            }
            Err(error) => tracing::error!(target: "ratelimit", "the config file changed, but is ignored: {error}"),
        }
    }
}

impl<F: Framework, L> std::fmt::Debug for Builder<F, L> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Builder").field("options", &self.options).field("limits", &self.limits).finish_non_exhaustive()
    }
}
