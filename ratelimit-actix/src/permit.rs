//! Core's permit, as an extractor.

use std::future::{Ready, ready};
use std::ops::Deref;

use actix_web::http::StatusCode;
use actix_web::{FromRequest, HttpRequest, dev};
use ratelimit_core::adapter::{Framework, Reply};

use crate::Actix;
use crate::limiter::as_error;

/// Proof that a request was admitted, by every attribute and middleware on its way. Also what
/// [`check`](crate::RateLimiter::check) gives.
///
/// It is an extractor, can be moved into a stream or a task, and derefs to core's permit.
///
/// ```
/// # use ratelimit_actix::{Permit, rate_limit};
/// #[rate_limit(name = "tokens", calls = 1_000_000, period = "month", cost = 500)]
/// async fn complete(permit: Permit) -> String {
///     let answer = String::from("forty-two");
///     permit.settle(answer.len() as u64);
///     answer
/// }
/// ```
#[derive(Debug, Clone)]
pub struct Permit(pub(crate) ratelimit_core::Permit);

impl Permit {
    /// Applies each rule's `count`: unless `status` is one that counts, refunds the charge and whatever was settled.
    /// The attribute and the middleware do this themselves.
    pub fn conclude(&self, status: StatusCode) {
        self.0.conclude(status.as_u16());
    }
}

impl Deref for Permit {
    type Target = ratelimit_core::Permit;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl FromRequest for Permit {
    type Error = actix_web::Error;
    type Future = Ready<actix_web::Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut dev::Payload) -> Self::Future {
        let problem = "a handler extracts a `Permit`, but nothing limits it; add #[rate_limit] or `limiter.middleware`";
        let permit = Actix::state(request, |state| state.permit()).map(Self);
        ready(permit.ok_or_else(|| as_error(problem, Actix::response(Reply::mistake(&problem)))))
    }
}
