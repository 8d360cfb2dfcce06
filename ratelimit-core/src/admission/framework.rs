//! What core needs to know of a web framework.

use std::convert::Infallible;
use std::net::IpAddr;

use super::request::RequestState;
use super::response::{Header, Reply};
use crate::caller::Claims;
use crate::caller::client_ip::HeaderLines;

/// A web framework, as core sees it. Core decides what to ask of a request, in which order, and what a hook's
/// error means; an adapter only answers.
pub trait Framework: Sized + 'static {
    /// What hooks are given.
    type Request;
    /// What a refusal becomes, and what `on_refusal` gives.
    type Response;
    /// What a hook can fail with.
    type Error;
    /// An app's hook that gives a `T`, boxed as the framework's futures require. See [`Accepts`].
    type Hook<T: 'static>: Clone + Send + Sync;

    /// The other end of the connection. `None` on a Unix socket.
    fn peer(request: &Self::Request) -> Option<IpAddr>;

    /// The lines of the header with this lower-case name, in order.
    fn header<'a>(request: &'a Self::Request, name: &str) -> impl DoubleEndedIterator<Item = &'a [u8]>;

    /// The whole path, still percent-encoded, without the query.
    fn path(request: &Self::Request) -> &str;

    /// The pattern of the route that matches, such as `/items/{id}`, if that is known.
    fn route(request: &Self::Request) -> Option<String>;

    /// The claims that the app's own middleware has put on the request.
    fn claims(request: &Self::Request) -> Option<Claims>;

    /// Lends out the request's state, which starts as the default and lives as long as the request.
    fn state<T>(request: &Self::Request, visit: impl FnOnce(&mut RequestState) -> T) -> T;

    /// Runs a hook.
    fn run<T: 'static>(hook: &Self::Hook<T>, request: &Self::Request) -> impl Future<Output = Result<T, Self::Error>>;

    /// One of the limiter's own responses.
    fn response(reply: Reply) -> Self::Response;

    /// The response that a hook's error stands for.
    fn error_response(error: Self::Error) -> Self::Response;

    /// Adds a header, unless the response has one of that name. The value is visible ASCII.
    fn add_header(response: &mut Self::Response, header: Header, value: &str);
}

/// A framework takes functions of type `H` as hooks that give a `T`.
pub trait Accepts<H, T: 'static>: Framework {
    /// Boxes the function.
    fn hook(function: H) -> Self::Hook<T>;
}

/// Shows a request's headers to the code that finds the client's address.
pub(super) struct HeadersOf<'a, F: Framework>(pub(super) &'a F::Request);

impl<F: Framework> HeaderLines for HeadersOf<'_, F> {
    fn lines(&self, name: &str) -> impl DoubleEndedIterator<Item = &[u8]> {
        F::header(self.0, name)
    }
}

/// The [`Framework`] of a program that only calls `check`, and so has no requests.
#[derive(Debug, Clone, Copy)]
pub enum NoFramework {}

impl Framework for NoFramework {
    type Request = Infallible;
    type Response = ();
    type Error = Infallible;
    type Hook<T: 'static> = Infallible;

    fn peer(_: &Infallible) -> Option<IpAddr> {
        None
    }

    fn header<'a>(_: &'a Infallible, _: &str) -> impl DoubleEndedIterator<Item = &'a [u8]> {
        std::iter::empty()
    }

    fn path(request: &Infallible) -> &str {
        match *request {}
    }

    fn route(_: &Infallible) -> Option<String> {
        None
    }

    fn claims(_: &Infallible) -> Option<Claims> {
        None
    }

    fn state<T>(request: &Infallible, _: impl FnOnce(&mut RequestState) -> T) -> T {
        match *request {}
    }

    async fn run<T: 'static>(hook: &Infallible, _: &Infallible) -> Result<T, Infallible> {
        match *hook {}
    }

    fn response(_: Reply) {}

    fn error_response(_: Infallible) {}

    fn add_header((): &mut (), _: Header, _: &str) {}
}
