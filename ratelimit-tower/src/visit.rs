//! What the limiter keeps in a request's extensions.

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::request::Parts;
use parking_lot::Mutex;
use ratelimit_core::adapter::RequestState;

use crate::RateLimiter;

/// One request's way through the layers.
#[derive(Clone)]
pub(crate) struct Visit {
    /// The limiter of the nearest layer, which `claims` asks.
    pub(crate) limiter: RateLimiter,
    pub(crate) peer: Peer,
    /// Shared, because extractors are given copies of the extensions.
    pub(crate) state: Arc<Mutex<RequestState>>,
}

/// Where the other end of the connection is learnt from.
#[derive(Clone, Copy)]
pub(crate) enum Peer {
    ConnectInfo,
    /// A `peer_with` hook has answered.
    Told(Option<IpAddr>),
}

impl Visit {
    /// Notes that the request has reached `limiter`. What layers further out have found stays.
    pub(crate) fn enter<'a>(request: &'a mut Parts, limiter: &RateLimiter) -> &'a mut Self {
        let first = || Self { limiter: limiter.clone(), peer: Peer::ConnectInfo, state: Arc::default() };
        let visit = request.extensions.get_or_insert_with(first);
        visit.limiter = limiter.clone();
        visit
    }

    pub(crate) fn of(request: &Parts) -> Option<&Self> {
        request.extensions.get()
    }
}
