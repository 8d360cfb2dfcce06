//! The handle that an app keeps in its state.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use ratelimit_core::adapter::{Framework, Reply};

use crate::visit::Visit;
use crate::{Caller, Claims, Permit, RateLimiterBuilder, RateLimiterOptions, Refusal, Rejection, Tower, Usage};

/// Decides requests. Build one before the server starts; clones are cheap, and share everything.
///
/// It derefs to core's limiter, which has `peek`, `reset`, `reload` and the rest.
#[derive(Debug, Clone)]
pub struct RateLimiter(ratelimit_core::RateLimiter<Tower>);

impl RateLimiter {
    /// Begins to describe a limiter.
    pub fn builder(options: RateLimiterOptions) -> RateLimiterBuilder {
        RateLimiterBuilder::new(options, Self)
    }

    /// A limiter that admits everything under any name, with no thread and no store. For tests.
    pub fn disabled() -> Self {
        Self(ratelimit_core::RateLimiter::switched_off())
    }

    /// Spends `cost` from the caller's budget under the named rule. In a handler, `?` gives the 429.
    ///
    /// There is no request here, so the rule's hooks do not run. To apply its `count`, call [`Permit::conclude`].
    ///
    /// ```
    /// # use axum::{extract::State, response::Result};
    /// # use ratelimit_tower::RateLimiter;
    /// async fn send_code(State(limiter): State<RateLimiter>, phone: String) -> Result<&'static str> {
    ///     limiter.check("sms", &phone, 1).await?;
    ///     Ok("sent")
    /// }
    /// ```
    ///
    /// # Errors
    /// If the caller is refused, or no rule has the name.
    pub async fn check(&self, name: &str, caller: impl Into<Caller<'_>>, cost: u64) -> Result<Permit, CheckError> {
        self.0.check(name, caller, cost).await.map_err(|cause| self.explain(cause))
    }

    /// Makes up to 16 charges as one decision: all of them, or none. Each is a rule's name, a caller and a cost.
    ///
    /// # Errors
    /// As for [`check`](Self::check).
    pub fn check_all<'a, 'b, C: Into<Caller<'b>>, I: IntoIterator<Item = (&'a str, C, u64)>>(
        &self,
        charges: I,
    ) -> impl Future<Output = Result<Permit, CheckError>> + use<'_, C, I> {
        // The list is read before the future starts, so the future is `Send` whatever the list is made of.
        let decision = self.0.check_all(charges);
        async { decision.await.map_err(|cause| self.explain(cause)) }
    }

    /// Like [`check`](Self::check), but waits up to `max_wait` for the budget, in the order of arrival.
    ///
    /// # Errors
    /// As for `check`. A refusal comes as soon as it is known that the wait is too short.
    pub async fn acquire(
        &self,
        name: &str,
        caller: impl Into<Caller<'_>>,
        cost: u64,
        max_wait: Duration,
    ) -> Result<Permit, CheckError> {
        self.0.acquire(name, caller, cost, max_wait).await.map_err(|cause| self.explain(cause))
    }

    /// `peek` for the caller of this request, with the rule's hooks and the caller's tier. It spends nothing.
    ///
    /// # Errors
    /// A hook's own error; a 503 if the store does not answer; or a 500 if no rule has the name.
    pub async fn usage(&self, name: &str, request: &Parts) -> Result<Usage, Response> {
        // The rule's hooks may call `claims`, also on a route that has no layer.
        let mut request = request.clone();
        Visit::enter(&mut request, self);
        self.0.usage(name, &request).await
    }

    fn explain(&self, cause: ratelimit_core::CheckError) -> CheckError {
        CheckError { limiter: self.clone(), cause }
    }
}

impl Deref for RateLimiter {
    type Target = ratelimit_core::RateLimiter<Tower>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// The claims of the request's caller, as the nearest layer's limiter finds them, or `None` for a guest. For hooks
/// and handlers. They are worked out once a request.
///
/// # Errors
/// The `identify` hook's error, or a 500 if the request has passed through no layer.
pub async fn claims(request: &Parts) -> Result<Option<Claims>, Response> {
    let Some(visit) = Visit::of(request) else {
        let problem = "`claims` was called on a route that has no limiter; add `.layer(limiter.layer(name))`";
        return Err(Tower::response(Reply::mistake(&problem)));
    };
    visit.limiter.0.claims(request).await.map_err(Rejection::into_response)
}

/// Why [`check`](RateLimiter::check) gave no permit. As a response it is the 429, or a 500 if the
/// call itself was wrong.
#[derive(Debug)]
pub struct CheckError {
    limiter: RateLimiter,
    cause: ratelimit_core::CheckError,
}

impl CheckError {
    /// The refusal, unless the call itself was wrong, as with a name that no rule has.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.cause.refusal()
    }
}

impl fmt::Display for CheckError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl std::error::Error for CheckError {}

impl IntoResponse for CheckError {
    fn into_response(self) -> Response {
        self.limiter.response_to(&self.cause)
    }
}
