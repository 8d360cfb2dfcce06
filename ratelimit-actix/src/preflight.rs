//! Tells a CORS preflight, which is free, from a request in disguise.
//!
//! Any client can send a preflight's headers, and a route with no method guard then runs its handler.
//! Only the answer shows which it was, so each route is judged by how it has answered.

use std::collections::HashMap;

use actix_web::body::{BodySize, MessageBody};
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_REQUEST_METHOD, AUTHORIZATION, CONTENT_LENGTH, COOKIE, ORIGIN,
    TRANSFER_ENCODING,
};
use actix_web::http::{Method, StatusCode};
use parking_lot::Mutex;

/// Who answers preflights, by route pattern. `None` stands for all paths that have no pattern.
#[derive(Default)]
pub(crate) struct Answerers(Mutex<HashMap<Option<String>, Answerer>>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Answerer {
    Cors,
    Handler,
}

/// A request that looks like a preflight.
pub(crate) struct Preflight<'a> {
    answerers: &'a Answerers,
    pattern: Option<String>,
}

impl<'a> Preflight<'a> {
    /// A browser's preflight has no body and no credentials.
    pub(crate) fn of(request: &ServiceRequest, answerers: &'a Answerers) -> Option<Self> {
        let headers = request.headers();
        let looks_right = request.method() == Method::OPTIONS
            && headers.contains_key(ORIGIN)
            && headers.get(ACCESS_CONTROL_REQUEST_METHOD).is_some_and(|m| Method::from_bytes(m.as_bytes()).is_ok())
            && headers.get(CONTENT_LENGTH).is_none_or(|length| length == "0")
            && ![TRANSFER_ENCODING, AUTHORIZATION, COOKIE].iter().any(|name| headers.contains_key(name));
        looks_right.then(|| Self { answerers, pattern: request.match_pattern() })
    }

    pub(crate) fn is_free(&self) -> bool {
        self.answerers.0.lock().get(&self.pattern) != Some(&Answerer::Handler)
    }

    /// Whether it was served like any other request. `None` is an error from middleware further in.
    pub(crate) fn was_served(self, response: Option<&ServiceResponse>) -> bool {
        if response.is_some_and(found_no_route) {
            return false;
        }
        let mut answerers = self.answerers.0.lock();
        if response.is_some_and(allows_origin) {
            // This stands, or anyone could make a route's preflights cost by sending one that CORS rejects.
            answerers.insert(self.pattern, Answerer::Cors);
            return false;
        }
        answerers.entry(self.pattern).or_insert(Answerer::Handler);
        true
    }
}

fn found_no_route(response: &ServiceResponse) -> bool {
    let is_unmatched = !response.request().match_info().unprocessed().is_empty();
    response.status() == StatusCode::METHOD_NOT_ALLOWED || response.status() == StatusCode::NOT_FOUND && is_unmatched
}

fn allows_origin(response: &ServiceResponse) -> bool {
    response.status().is_success()
        && response.headers().contains_key(ACCESS_CONTROL_ALLOW_ORIGIN)
        && matches!(response.response().body().size(), BodySize::None | BodySize::Sized(0))
}
