//! Ends a decision's part in a request, which may last as long as the response's body.

use std::pin::Pin;
use std::task::{Context, Poll};

use actix_web::HttpResponse;
use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::web::Bytes;
use ratelimit_core::adapter::{Admitted, Framework};

use crate::Actix;

/// Applies `count`, adds the headers, and holds any `Concurrency` places until the body ends.
pub(crate) fn finish(admitted: Admitted, mut response: HttpResponse) -> HttpResponse {
    conclude(&admitted, &mut response);
    if !admitted.holds_places() {
        return response;
    }
    response.map_body(|_, body| Holding { body, admitted: Some(admitted) }).map_into_boxed_body()
}

pub(crate) fn conclude(admitted: &Admitted, response: &mut HttpResponse) {
    admitted.finish(response.status().as_u16(), |header, value| Actix::add_header(response, header, value));
}

/// A body, passed through unbuffered, that frees its request's places when it ends or is dropped.
struct Holding {
    body: BoxBody,
    admitted: Option<Admitted>,
}

impl MessageBody for Holding {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Bytes, Self::Error>>> {
        let chunk = Pin::new(&mut self.body).poll_next(context);
        if matches!(chunk, Poll::Ready(None | Some(Err(_)))) {
            self.admitted = None;
        }
        chunk
    }
}
