//! Ends a decision's part in a request, which may last as long as the response's body.

use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::{Body, Bytes};
use axum::response::Response;
use http_body::{Frame, SizeHint};
use ratelimit_core::adapter::{Admitted, Framework};

use crate::Tower;

/// Applies `count`, adds the headers, and holds any `Concurrency` places until the body ends.
pub(crate) fn finish(admitted: Admitted, mut response: Response) -> Response {
    admitted.finish(response.status().as_u16(), |header, value| Tower::add_header(&mut response, header, value));
    if !admitted.holds_places() {
        return response;
    }
    response.map(|body| Body::new(Holding { body, admitted: Some(admitted) }))
}

/// A body, passed through unbuffered, that frees its request's places when it ends or is dropped.
struct Holding {
    body: Body,
    admitted: Option<Admitted>,
}

impl http_body::Body for Holding {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(context);
        if matches!(frame, Poll::Ready(None | Some(Err(_)))) || self.body.is_end_stream() {
            self.admitted = None;
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
