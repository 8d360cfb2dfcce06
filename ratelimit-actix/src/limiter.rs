//! The handle that an app registers.

use std::fmt;
use std::ops::Deref;

use actix_web::error::InternalError;
use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse, ResponseError, web};
use ratelimit_core::adapter::{Framework, Reply};

use crate::handler::Site;
use crate::middleware::Wrapping;
use crate::{Actix, Caller, Claims, Error, Permit, RateLimiterBuilder, RateLimiterOptions, Refusal, Usage};

/// Decides requests. Build one before the server starts, and give each `App` a clone with `app_data`,
/// as it is or in a `web::Data`.
///
/// It derefs to core's limiter, which has `peek`, `reset`, `reload` and the rest.
#[derive(Debug, Clone)]
pub struct RateLimiter(ratelimit_core::RateLimiter<Actix>);

impl RateLimiter {
    /// A limiter for the program's attributes. Short for `builder(options).build()`.
    ///
    /// # Errors
    /// As for [`build`](RateLimiterBuilder::build).
    pub async fn new(options: RateLimiterOptions) -> Result<Self, Error> {
        Self::builder(options).build().await
    }

    /// Begins to describe a limiter. It has the rules of every `#[rate_limit]` in the program.
    pub fn builder(options: RateLimiterOptions) -> RateLimiterBuilder {
        let builder = RateLimiterBuilder::new(options, Self);
        Site::all().into_iter().fold(builder, |builder, site| builder.handler(site.id(), site.named_limits()))
    }

    /// A limiter that admits everything under any name, with no thread and no store. For tests.
    pub fn disabled() -> Self {
        Self(ratelimit_core::RateLimiter::switched_off())
    }

    fn in_app(request: &HttpRequest) -> Option<&Self> {
        request.app_data().or_else(|| request.app_data::<web::Data<Self>>().map(|data| data.get_ref()))
    }

    /// The app's limiter, or the 500 for an app that has none. `need` says who needs it.
    pub(crate) fn of(request: &HttpRequest, need: impl fmt::Display) -> Result<&Self, HttpResponse> {
        Self::in_app(request).ok_or_else(|| {
            let fix = "add `.app_data(limiter.clone())` to the App; in a test, `RateLimiter::disabled()` will do";
            Actix::response(Reply::mistake(&format_args!("{need}, but the app has no limiter; {fix}")))
        })
    }

    /// Spends `cost` from the caller's budget under the named rule. In a handler, `?` gives the 429.
    ///
    /// There is no request here, so the rule's hooks do not run. To apply its `count`, call [`Permit::conclude`].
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
    /// If the caller is refused, or no rule has the name.
    pub async fn check(&self, name: &str, caller: impl Into<Caller<'_>>, cost: u64) -> Result<Permit, CheckError> {
        self.wrap(self.0.check(name, caller, cost).await)
    }

    /// Makes up to 16 charges as one decision: all of them, or none. Each is a rule's name, a caller and a cost.
    ///
    /// # Errors
    /// As for [`check`](Self::check).
    pub async fn check_all<'a, 'b>(
        &self,
        charges: impl IntoIterator<Item = (&'a str, impl Into<Caller<'b>>, u64)>,
    ) -> Result<Permit, CheckError> {
        self.wrap(self.0.check_all(charges).await)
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
        max_wait: std::time::Duration,
    ) -> Result<Permit, CheckError> {
        self.wrap(self.0.acquire(name, caller, cost, max_wait).await)
    }

    /// `peek` for the caller of this request, with the rule's hooks and the caller's tier. It spends nothing.
    ///
    /// # Errors
    /// A hook's own error; a 503 if the store does not answer; or a 500 if no rule has the name.
    pub async fn usage(&self, name: &str, request: &HttpRequest) -> actix_web::Result<Usage> {
        self.0.usage(name, request).await.map_err(|response| as_error("no usage could be read", response))
    }

    fn wrap(&self, result: Result<ratelimit_core::Permit, ratelimit_core::CheckError>) -> Result<Permit, CheckError> {
        result.map(Permit).map_err(|cause| CheckError { limiter: self.clone(), cause })
    }
}

impl Deref for RateLimiter {
    type Target = ratelimit_core::RateLimiter<Actix>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// The claims of the request's caller, as the limiter found them, or `None` for a guest. For hooks and handlers.
///
/// They are worked out once a request.
///
/// # Errors
/// The `identify` hook's error, or a 500 if the app has no limiter.
pub async fn claims(request: &HttpRequest) -> actix_web::Result<Option<Claims>> {
    let need = "`claims` was called";
    let limiter = match request.app_data() {
        Some(Wrapping(limiter)) if RateLimiter::in_app(request).is_none() => limiter,
        _ => RateLimiter::of(request, need).map_err(|response| as_error(need, response))?,
    };
    limiter.claims(request).await
}

pub(crate) fn as_error(cause: &'static str, response: HttpResponse) -> actix_web::Error {
    InternalError::from_response(cause, response).into()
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

impl ResponseError for CheckError {
    fn status_code(&self) -> StatusCode {
        self.refusal().map_or(StatusCode::INTERNAL_SERVER_ERROR, |_| StatusCode::TOO_MANY_REQUESTS)
    }

    fn error_response(&self) -> HttpResponse {
        self.limiter.response_to(&self.cause)
    }
}
