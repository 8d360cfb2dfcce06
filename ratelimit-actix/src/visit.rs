//! Follows a request's charges to its end.

use crate::limiter::Shared;
use crate::options::Headers;
use crate::permit::Charge;
use crate::{Permit, response};
use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::web::Bytes;
use actix_web::{HttpMessage, HttpRequest, HttpResponse};
use ratelimit_core::adapter::RuleId;
use smallvec::SmallVec;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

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

    pub(crate) fn permit(request: &HttpRequest) -> Option<Permit> {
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
