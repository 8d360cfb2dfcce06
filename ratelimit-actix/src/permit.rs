//! What a request was charged, as its handler sees it.

use std::future::{Ready, ready};
use std::sync::Arc;

use actix_web::error::InternalError;
use actix_web::{FromRequest, HttpRequest, dev};
use smallvec::SmallVec;

use crate::visit::Ledger;
use crate::{Status, response};

pub(crate) type Charge = ratelimit_core::Permit;

/// Proof that a request was admitted, by every attribute and middleware on its way. Also what
/// [`check`](crate::RateLimiter::check) gives.
///
/// It is an extractor, and can be moved into a stream or a task.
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
pub struct Permit {
    pub(crate) charges: SmallVec<[Arc<Charge>; 1]>,
    /// Whether any rule on the way has a cost, also one that was skipped.
    pub(crate) is_priced: bool,
}

impl Permit {
    pub(crate) fn inline(charge: Charge) -> Self {
        Self { charges: SmallVec::from_buf([Arc::new(charge)]), is_priced: true }
    }

    /// The budget of the rule that binds. `None` if no rule was enforced.
    pub fn status(&self) -> Option<Status> {
        Status::binding(self.charges.iter().filter_map(|charge| charge.status()))
    }

    /// The budget under the rule of this name, if it was charged.
    pub fn status_of(&self, rule: &str) -> Option<Status> {
        self.charges.iter().rev().find_map(|charge| charge.status_of(rule))
    }

    /// What remains under the rule that binds.
    pub fn remaining(&self) -> Option<u64> {
        self.status().map(|status| status.remaining())
    }

    /// Replaces the estimated cost with the real one. Less is refunded, and more may overdraw the budget.
    ///
    /// It applies to the rules that have a `cost` or a `cost_with`, or to all if none has, and never to
    /// `Concurrency`. It returns at once, so it can be called from `Drop`. Only the first call counts.
    pub fn settle(&self, actual: u64) {
        self.charges.iter().for_each(|charge| charge.settle_where(self.is_priced, actual));
    }

    /// Like [`settle`](Self::settle), for the rule of this name alone.
    pub fn settle_rule(&self, rule: &str, actual: u64) {
        self.charges.iter().for_each(|charge| charge.settle_rule(rule, actual));
    }

    /// Applies each rule's `count`: refunds the charge unless `status` is one that counts.
    /// The attribute and the middleware do this themselves.
    pub fn conclude(&self, status: actix_web::http::StatusCode) {
        self.charges.iter().for_each(|charge| charge.conclude(status.as_u16()));
    }
}

impl FromRequest for Permit {
    type Error = actix_web::Error;
    type Future = Ready<actix_web::Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut dev::Payload) -> Self::Future {
        let permit =
            Ledger::permit(request).inspect(|permit| permit.charges.iter().for_each(|charge| charge.expect_settling()));
        ready(permit.ok_or_else(|| {
            let problem =
                "a handler extracts a `Permit`, but nothing limits it; add #[rate_limit] or `limiter.middleware`";
            InternalError::from_response(problem, response::mistake(&problem)).into()
        }))
    }
}
