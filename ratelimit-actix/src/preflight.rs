//! Tells a CORS preflight, which is free, from a request in disguise.
//!
//! Any client can send a preflight's headers, and a route with no method guard then runs its handler.
//! Only the answer shows which it was, so each route is judged by how it has answered.

use std::collections::HashMap;

use actix_web::body::{BodySize, MessageBody};
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_REQUEST_METHOD, AUTHORIZATION, CONTENT_LENGTH, COOKIE, ORIGIN, TRANSFER_ENCODING,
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
    /// `None` for the one that is sent to find out.
    expected: Option<Answerer>,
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
        looks_right.then(|| {
            // The router's own spelling of the path, which `request.match_pattern()` does not use.
            let pattern = request.resource_map().match_pattern(request.match_info().as_str());
            let mut known = answerers.0.lock();
            let expected = known.get(&pattern).copied();
            // The worst is assumed meanwhile, since more may come at once, and this one may never finish.
            known.entry(pattern.clone()).or_insert(Answerer::Handler);
            Self { answerers, pattern, expected }
        })
    }

    pub(crate) fn is_free(&self) -> bool {
        self.expected != Some(Answerer::Handler)
    }

    /// Whether it was served like any other request. `None` is an error from middleware further in.
    pub(crate) fn was_served(self, response: Option<&ServiceResponse>) -> bool {
        let mut known = self.answerers.0.lock();
        if response.is_some_and(found_no_route) {
            if self.expected.is_none() {
                known.remove(&self.pattern);
            }
            return false;
        }
        let is_served = !response.is_some_and(grants_access);
        // CORS middleware answers a stranger with 400, which must not make everyone's preflights cost.
        if response.is_none_or(|response| response.status() != StatusCode::BAD_REQUEST) {
            known.insert(self.pattern, if is_served { Answerer::Handler } else { Answerer::Cors });
        }
        is_served
    }
}

fn found_no_route(response: &ServiceResponse) -> bool {
    let is_unmatched = !response.request().match_info().unprocessed().is_empty();
    response.status() == StatusCode::METHOD_NOT_ALLOWED || response.status() == StatusCode::NOT_FOUND && is_unmatched
}

fn grants_access(response: &ServiceResponse) -> bool {
    let has = |name| response.headers().contains_key(name);
    response.status().is_success()
        && has(ACCESS_CONTROL_ALLOW_ORIGIN)
        && (has(ACCESS_CONTROL_ALLOW_METHODS) || has(ACCESS_CONTROL_ALLOW_HEADERS))
        && matches!(response.response().body().size(), BodySize::None | BodySize::Sized(0))
}
