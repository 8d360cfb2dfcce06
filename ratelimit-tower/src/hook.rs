//! The app's own async functions, and what they can fail with.

use std::pin::Pin;
use std::sync::Arc;

use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use ratelimit_core::adapter::Accepts;

use crate::Tower;

/// What a hook returns.
pub type Result<T, E = Rejection> = std::result::Result<T, E>;

/// A hook's error: the response that ends the request. `?` and `into` make one of anything that is `IntoResponse`.
///
/// ```
/// # use axum::http::{StatusCode, request::Parts};
/// async fn tenant(request: &Parts) -> ratelimit_tower::Result<Option<String>> {
///     let host = request.headers.get("host").ok_or(StatusCode::BAD_REQUEST)?;
///     Ok(host.to_str().ok().map(str::to_owned))
/// }
/// ```
// The lock is never taken. It makes a response `Sync`, so that a decision can hold one while it runs other hooks.
#[derive(Debug)]
pub struct Rejection(Box<Mutex<Response>>);

impl Rejection {
    /// The response.
    pub fn into_response(self) -> Response {
        self.0.into_inner()
    }
}

impl<R: IntoResponse> From<R> for Rejection {
    fn from(response: R) -> Self {
        Self(Box::new(Mutex::new(response.into_response())))
    }
}

/// An `async fn(&Parts) -> Result<T>`, or such a closure, whose future is `Send`.
///
/// Like an axum handler it is cloned for each call, so keep what a closure captures in an `Arc`.
#[diagnostic::on_unimplemented(
    message = "this hook must be an `async fn(&Parts) -> ratelimit_tower::Result<{T}>`",
    note = "its future must be `Send`, and what a closure captures must be `Clone`, `Send` and `Sync`"
)]
pub trait Hook<'a, T>: Clone + Send + Sync + 'static {
    /// Calls it.
    fn run(self, request: &'a Parts) -> Running<'a, T>;
}

// `AsyncFn` has no way to ask for a `Send` future. `FnOnce` has, and every async closure is one.
impl<'a, T, F, Answer> Hook<'a, T> for F
where
    F: FnOnce(&'a Parts) -> Answer + Clone + Send + Sync + 'static,
    Answer: Future<Output = Result<T>> + Send + 'a,
{
    fn run(self, request: &'a Parts) -> Running<'a, T> {
        Box::pin(self(request))
    }
}

pub(crate) type Running<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;
pub(crate) type Boxed<T> = Arc<dyn for<'a> Fn(&'a Parts) -> Running<'a, T> + Send + Sync>;

impl<H: for<'a> Hook<'a, T>, T: 'static> Accepts<H, T> for Tower {
    fn hook(function: H) -> Boxed<T> {
        Arc::new(move |request| function.clone().run(request))
    }
}
