//! What a request was charged: as the handler sees it, and as the limiter follows it to its end.

use std::future::{Ready, ready};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::error::InternalError;
use actix_web::web::Bytes;
use actix_web::{FromRequest, HttpMessage, HttpRequest, HttpResponse, dev};
use ratelimit_core::adapter::RuleId;
use smallvec::SmallVec;

use crate::limiter::Shared;
use crate::options::Headers;
use crate::{Status, response};

type Charge = ratelimit_core::Permit;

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
    charges: SmallVec<[Arc<Charge>; 1]>,
    /// Whether any rule on the way has a cost, also one that was skipped.
    is_priced: bool,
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
        self.charges.iter().find_map(|charge| charge.status_of(rule))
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

/// In the request's extensions: what has been charged so far.
#[derive(Default)]
pub(crate) struct Ledger {
    /// Each with its limiter's address, since an app may have two.
    rules: SmallVec<[(usize, RuleId); 2]>,
    /// Weak, so that a charge ends with its response, however long the request is kept.
    charges: SmallVec<[Weak<Charge>; 2]>,
    is_priced: bool,
}

impl Ledger {
    pub(crate) fn has(request: &HttpRequest, shared: &Shared, rule: RuleId) -> bool {
        let rule = (std::ptr::from_ref(shared).addr(), rule);
        request.extensions().get::<Self>().is_some_and(|ledger| ledger.rules.contains(&rule))
    }

    pub(crate) fn add_rule(request: &HttpRequest, shared: &Shared, rule: RuleId) {
        let rule = (std::ptr::from_ref(shared).addr(), rule);
        request.extensions_mut().get_or_insert_with(Self::default).rules.push(rule);
    }

    pub(crate) fn mark_priced(request: &HttpRequest) {
        request.extensions_mut().get_or_insert_with(Self::default).is_priced = true;
    }

    fn permit(request: &HttpRequest) -> Option<Permit> {
        request.extensions().get::<Self>().map(|ledger| Permit {
            charges: ledger.charges.iter().filter_map(Weak::upgrade).collect(),
            is_priced: ledger.is_priced,
        })
    }
}

/// One decision's part in a request. However the request ends, dropping this frees its slots.
pub(crate) struct Visit {
    charge: Arc<Charge>,
    headers: Headers,
}

impl Visit {
    pub(crate) fn begin(request: &HttpRequest, charge: Arc<Charge>, headers: Headers) -> Self {
        request.extensions_mut().get_or_insert_with(Ledger::default).charges.push(Arc::downgrade(&charge));
        Self { charge, headers }
    }

    /// Applies `count`, adds the headers, and holds any slots until the body ends.
    pub(crate) fn end(self, request: &HttpRequest, response: HttpResponse) -> HttpResponse {
        self.charge.conclude(response.status().as_u16());
        let response = self.describe(request, response);
        if !self.charge.holds_slots() {
            return response;
        }
        response.map_body(|_, body| Holding { body, visit: Some(self) }).map_into_boxed_body()
    }

    /// The same for an error that has yet to become a response.
    pub(crate) fn fail(self, error: &mut actix_web::Error) {
        let (charge, headers) = (Arc::clone(&self.charge), self.headers);
        // Only the response tells the status: an error's `status_code` need not agree with it.
        error.add_response_mapper(move |mut response| {
            charge.conclude(response.status().as_u16());
            response::describe(response.headers_mut(), headers, || charge.status());
            response
        });
    }

    /// The innermost decision writes the headers, since it alone knows of all the others.
    pub(crate) fn describe(&self, request: &HttpRequest, mut response: HttpResponse) -> HttpResponse {
        response::describe(response.headers_mut(), self.headers, || Ledger::permit(request)?.status());
        response
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.charge.release();
    }
}

/// A body, passed through unbuffered, that keeps a visit going.
struct Holding {
    body: BoxBody,
    visit: Option<Visit>,
}

impl MessageBody for Holding {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Bytes, Self::Error>>> {
        let chunk = Pin::new(&mut self.body).poll_next(context);
        if matches!(chunk, Poll::Ready(None | Some(Err(_)))) {
            self.visit = None;
        }
        chunk
    }
}
