//! Shows the limiter a logged request as a web framework shows a live one, so that both take the same path.

use std::convert::Infallible;
use std::net::IpAddr;

use ratelimit_core::Claims;
use ratelimit_core::adapter::{Framework, Header, Reply, RequestState};

pub enum Logged {}

/// What a request gets in place of the app's response.
pub enum Stopped {
    Refused,
    /// The limiter did not decide, so no report would be true.
    Undecided,
}

impl Framework for Logged {
    type Request = crate::line::Request;
    type Response = Stopped;
    type Error = Infallible;
    type Hook<T: 'static> = Infallible;

    fn peer(request: &Self::Request) -> Option<IpAddr> {
        Some(request.address)
    }

    fn header<'a>(_: &'a Self::Request, _: &str) -> impl DoubleEndedIterator<Item = &'a [u8]> {
        std::iter::empty()
    }

    fn path(request: &Self::Request) -> &str {
        &request.path
    }

    fn route(_: &Self::Request) -> Option<String> {
        None
    }

    fn claims(_: &Self::Request) -> Option<Claims> {
        None
    }

    /// No state is kept, so that each rule meets the request as if it were the only one.
    fn state<T>(_: &Self::Request, visit: impl FnOnce(&mut RequestState) -> T) -> T {
        visit(&mut RequestState::default())
    }

    async fn run<T: 'static>(hook: &Infallible, _: &Self::Request) -> Result<T, Infallible> {
        match *hook {}
    }

    fn response(_: Reply) -> Stopped {
        Stopped::Undecided
    }

    fn error_response(error: Infallible) -> Stopped {
        match error {}
    }

    fn add_header(_: &mut Stopped, _: Header, _: &str) {}
}
