//! Shows core a request's parts, and makes responses for it.

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;

use axum::extract::connect_info::MockConnectInfo;
use axum::extract::{ConnectInfo, MatchedPath, OriginalUri};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::Response;
use ratelimit_core::Claims;
use ratelimit_core::adapter::{Framework, Header, Reply, RequestState, log_mistake};

use crate::visit::{Peer, Visit};
use crate::{Rejection, Result, hook};

/// tower and axum, as the type parameter of core's generic types.
#[derive(Debug, Clone, Copy)]
pub enum Tower {}

impl Framework for Tower {
    type Request = Parts;
    type Response = Response;
    type Error = Rejection;
    type Hook<T: 'static> = hook::Boxed<T>;

    fn peer(request: &Parts) -> Option<IpAddr> {
        match Visit::of(request).map(|visit| visit.peer) {
            Some(Peer::Told(peer)) => peer,
            Some(Peer::ConnectInfo) | None => connected_peer(request),
        }
    }

    fn header<'a>(request: &'a Parts, name: &str) -> impl DoubleEndedIterator<Item = &'a [u8]> {
        request.headers.get_all(name).into_iter().map(HeaderValue::as_bytes)
    }

    fn path(request: &Parts) -> &str {
        // `nest` strips its prefix from `uri`.
        request.extensions.get().map_or(&request.uri, |OriginalUri(whole)| whole).path()
    }

    fn route(request: &Parts) -> Option<String> {
        request.extensions.get::<MatchedPath>().map(|pattern| pattern.as_str().to_owned())
    }

    fn claims(request: &Parts) -> Option<Claims> {
        request.extensions.get().cloned()
    }

    fn state<T>(request: &Parts, visit: impl FnOnce(&mut RequestState) -> T) -> T {
        match Visit::of(request) {
            Some(Visit { state, .. }) => visit(&mut state.lock()),
            None => visit(&mut RequestState::default()),
        }
    }

    fn run<T: 'static>(hook: &Self::Hook<T>, request: &Parts) -> impl Future<Output = Result<T>> {
        hook(request)
    }

    fn response(reply: Reply) -> Response {
        let mut response = Response::new(reply.body.into());
        *response.status_mut() = StatusCode::from_u16(reply.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        for (header, value) in reply.headers {
            response.headers_mut().insert(name(*header), HeaderValue::from_static(value));
        }
        response
    }

    fn error_response(error: Rejection) -> Response {
        error.into_response()
    }

    fn add_header(response: &mut Response, header: Header, value: &str) {
        if let Ok(value) = HeaderValue::from_str(value) {
            response.headers_mut().entry(name(header)).or_insert(value);
        }
    }
}

/// The address that axum's own `ConnectInfo` extractor would give.
fn connected_peer(request: &Parts) -> Option<IpAddr> {
    let real = request.extensions.get::<ConnectInfo<SocketAddr>>().map(|info| info.0);
    let peer = real.or_else(|| request.extensions.get::<MockConnectInfo<SocketAddr>>().map(|info| info.0));
    if peer.is_none() {
        log_mistake(
            &"a request has no peer address, so all such callers share one budget; serve the router with \
              `app.into_make_service_with_connect_info::<SocketAddr>()`, or give the layer a `peer_with` hook, \
              which on a Unix socket is `|_| None`",
        );
    }
    peer.map(|peer| peer.ip())
}

fn name(header: Header) -> HeaderName {
    static NAMES: LazyLock<Vec<HeaderName>> =
        LazyLock::new(|| Header::NAMES.iter().copied().map(HeaderName::from_static).collect());
    NAMES[header as usize].clone()
}
