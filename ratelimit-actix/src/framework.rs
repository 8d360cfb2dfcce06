//! Shows core an actix-web request, and makes responses for it.

use std::net::IpAddr;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};

use actix_web::body::BoxBody;
use actix_web::http::StatusCode;
use actix_web::http::header::{HeaderName, HeaderValue};
use actix_web::{Error, HttpMessage, HttpRequest, HttpResponse, Result};
use ratelimit_core::Claims;
use ratelimit_core::adapter::{Accepts, Framework, Header, Reply, RequestState};

/// actix-web, as the type parameter of core's generic types.
#[derive(Debug, Clone, Copy)]
pub enum Actix {}

type Running<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + 'a>>;

impl Framework for Actix {
    type Request = HttpRequest;
    type Response = HttpResponse;
    type Error = Error;
    type Hook<T: 'static> = Arc<dyn for<'a> Fn(&'a HttpRequest) -> Running<'a, T> + Send + Sync>;

    fn peer(request: &HttpRequest) -> Option<IpAddr> {
        request.peer_addr().map(|peer| peer.ip())
    }

    fn header<'a>(request: &'a HttpRequest, name: &str) -> impl DoubleEndedIterator<Item = &'a [u8]> {
        request.headers().get_all(name).map(HeaderValue::as_bytes)
    }

    fn path(request: &HttpRequest) -> &str {
        request.path()
    }

    fn route(request: &HttpRequest) -> Option<String> {
        request.match_pattern()
    }

    fn claims(request: &HttpRequest) -> Option<Claims> {
        request.extensions().get().cloned()
    }

    fn state<T>(request: &HttpRequest, visit: impl FnOnce(&mut RequestState) -> T) -> T {
        visit(request.extensions_mut().get_or_insert_with(RequestState::default))
    }

    fn run<T: 'static>(hook: &Self::Hook<T>, request: &HttpRequest) -> impl Future<Output = Result<T>> {
        hook(request)
    }

    fn response(reply: Reply) -> HttpResponse {
        let status = StatusCode::from_u16(reply.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = HttpResponse::with_body(status, BoxBody::new(reply.body));
        for (header, value) in reply.headers {
            response.headers_mut().insert(name(*header), HeaderValue::from_static(value));
        }
        response
    }

    fn error_response(error: Error) -> HttpResponse {
        HttpResponse::from_error(error)
    }

    fn add_header(response: &mut HttpResponse, header: Header, value: &str) {
        let (headers, name) = (response.headers_mut(), name(header));
        if !headers.contains_key(&name)
            && let Ok(value) = HeaderValue::from_str(value)
        {
            headers.insert(name, value);
        }
    }
}

fn name(header: Header) -> HeaderName {
    static NAMES: LazyLock<Vec<HeaderName>> =
        LazyLock::new(|| Header::NAMES.iter().copied().map(HeaderName::from_static).collect());
    NAMES[header as usize].clone()
}

impl<H, T: 'static> Accepts<H, T> for Actix
where
    H: AsyncFn(&HttpRequest) -> Result<T> + Send + Sync + 'static,
{
    fn hook(function: H) -> Self::Hook<T> {
        let function = Arc::new(function);
        Arc::new(move |request| {
            let function = Arc::clone(&function);
            Box::pin(async move { function(request).await })
        })
    }
}
