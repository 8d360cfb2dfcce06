//! The handle that an app registers.

use std::net::IpAddr;
use std::sync::{Arc, Once};

use actix_web::{HttpRequest, web};
use arc_swap::ArcSwapOption;

use crate::hook::Hook;
use crate::jwt::Verifier;
use crate::preflight::Answerers;
use crate::registry::Registry;
use crate::response::OnRefusal;
use crate::{
    Caller, CheckError, Claims, Error, Health, Permit, RateLimiterBuilder, RateLimiterOptions, RefusedCaller, RuleInfo,
    Usage,
};

/// Decides requests. Build one before the server starts, and give each `App` a clone with `app_data`,
/// as it is or in a `web::Data`.
#[derive(Clone)]
pub struct RateLimiter(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) core: ratelimit_core::RateLimiter,
    pub(crate) registry: Registry,
    pub(crate) identify: Option<Hook<Option<Claims>>>,
    pub(crate) on_refusal: Option<Box<OnRefusal>>,
    pub(crate) jwt: ArcSwapOption<Verifier>,
    pub(crate) preflights: Answerers,
    pub(crate) untrusted_proxy_warning: Once,
}

impl Shared {
    pub(crate) fn bare(core: ratelimit_core::RateLimiter) -> Self {
        Self {
            core,
            registry: Registry::default(),
            identify: None,
            on_refusal: None,
            jwt: ArcSwapOption::empty(),
            preflights: Answerers::default(),
            untrusted_proxy_warning: Once::new(),
        }
    }
}

impl RateLimiter {
    /// A limiter for the program's attributes. Short for `builder(options).build()`.
    ///
    /// # Errors
    /// As for [`build`](RateLimiterBuilder::build).
    pub async fn new(options: RateLimiterOptions) -> Result<Self, Error> {
        Self::builder(options).build().await
    }

    /// Begins to describe a limiter.
    pub fn builder(options: RateLimiterOptions) -> RateLimiterBuilder {
        RateLimiterBuilder::new(options)
    }

    /// A limiter that admits everything under any name, with no thread and no store. For tests.
    pub fn disabled() -> Self {
        Self(Arc::new(Shared::bare(ratelimit_core::RateLimiter::disabled())))
    }

    pub(crate) fn of(request: &HttpRequest) -> Option<&Self> {
        request.app_data().or_else(|| request.app_data::<web::Data<Self>>().map(|data| data.get_ref()))
    }

    /// Spends `cost` from the caller's budget under the named rule. In a handler, `?` gives the 429.
    ///
    /// There is no request here, so the rule's hooks do not run. To apply its `count`, call
    /// [`Permit::conclude`].
    ///
    /// ```
    /// # use actix_web::{Result, web};
    /// # use ratelimit_actix::RateLimiter;
    /// async fn send_code(limiter: web::Data<RateLimiter>, phone: web::Json<String>) -> Result<&'static str> {
    ///     limiter.check("sms", &*phone, 1).await?;
    ///     Ok("sent")
    /// }
    /// ```
    ///
    /// # Errors
    /// If the caller is refused, no rule has the name, or the cost is above 10^12.
    pub async fn check(&self, name: &str, caller: impl Into<Caller<'_>>, cost: u64) -> Result<Permit, CheckError> {
        match self.0.core.check(name, caller, cost).await {
            Ok(permit) => Ok(Permit::inline(permit)),
            Err(error) => Err(CheckError::new(self, error)),
        }
    }

    /// The client's address, as `PerIp` sees it. `None` on a Unix socket with no trusted header.
    pub fn client_ip(&self, request: &HttpRequest) -> Option<IpAddr> {
        crate::client_ip::resolve(request, &self.0.core.settings().options, &self.0.untrusted_proxy_warning).address()
    }

    /// Reads the caller's budget from the store, and spends nothing.
    ///
    /// # Errors
    /// If no rule has the name, or the store does not answer.
    pub async fn peek(&self, name: &str, caller: impl Into<Caller<'_>>) -> Result<Usage, Error> {
        self.0.core.peek(name, caller).await
    }

    /// Gives the caller a full budget and lifts their ban. Other instances follow within `remember_refusals`.
    ///
    /// # Errors
    /// If no rule has the name, or the store does not answer.
    pub async fn reset(&self, name: &str, caller: impl Into<Caller<'_>>) -> Result<(), Error> {
        self.0.core.reset(name, caller).await
    }

    /// Puts new options in force. What callers have spent is kept, and remembered refusals are dropped.
    ///
    /// # Errors
    /// If the options are invalid, or change one that needs a restart. Nothing changes then.
    pub async fn reload(&self, options: RateLimiterOptions) -> Result<(), Error> {
        let jwt = Verifier::for_options(&options)?;
        self.0.core.reload(options).await?;
        self.0.jwt.store(jwt);
        Ok(())
    }

    /// Every rule, with its effective values and where each came from.
    pub fn rules(&self) -> Vec<RuleInfo> {
        self.0.core.rules()
    }

    /// Up to `count` of the callers that this instance has refused most in the last ten minutes.
    pub fn most_refused(&self, count: usize) -> Vec<RefusedCaller> {
        self.0.core.most_refused(count)
    }

    /// The state of the store, as this instance last saw it. [`health`](crate::health) serves it.
    pub fn health(&self) -> Health {
        self.0.core.health()
    }
}

impl std::fmt::Debug for RateLimiter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.core.fmt(f)
    }
}
