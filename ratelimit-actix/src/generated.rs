//! What the attribute's code calls. None of it is for users, and it changes with any release.

use std::time::Duration;

pub use actix_web::web::Payload;
pub use actix_web::{HttpRequest, HttpResponse};
pub use inventory::submit;
pub use ratelimit_macros::__rate_limited;

pub use crate::handler::{Site, handle};
#[cfg(feature = "utoipa")]
pub use crate::openapi::{Operation, Undocumented, operation};
use crate::{Anchor, Limit, Period, Quota, Statuses};

/// Without utoipa there is nothing to know about an operation.
#[cfg(not(feature = "utoipa"))]
pub type Operation = ();

/// Without utoipa there is nothing to know about an operation.
#[cfg(not(feature = "utoipa"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __operation {
    ($path:ident) => {
        || ()
    };
}

/// One attribute, and whether it has a `name`.
pub type Declaration = (Limit, bool);

#[diagnostic::on_unimplemented(
    message = "this hook must be an `async fn(&HttpRequest) -> actix_web::Result<{T}>`",
    label = "its signature is different"
)]
pub trait IsHook<'a, T>: Send + Sync + 'static {
    fn run(&self, request: &'a HttpRequest) -> impl Future<Output = actix_web::Result<T>>;
}

#[diagnostic::do_not_recommend]
impl<'a, T, F, Answer> IsHook<'a, T> for F
where
    F: Fn(&'a HttpRequest) -> Answer + Send + Sync + 'static,
    Answer: Future<Output = actix_web::Result<T>> + 'a,
{
    fn run(&self, request: &'a HttpRequest) -> impl Future<Output = actix_web::Result<T>> {
        self(request)
    }
}

// One function for each hook, whose bound gives a wrong one a single clear error.

pub fn key_with(limit: Limit, hook: impl for<'a> IsHook<'a, Option<String>>) -> Limit {
    limit.key_with(async move |request| hook.run(request).await)
}

pub fn quota_with(limit: Limit, hook: impl for<'a> IsHook<'a, Option<Quota>>) -> Limit {
    limit.quota_with(async move |request| hook.run(request).await)
}

pub fn cost_with(limit: Limit, hook: impl for<'a> IsHook<'a, u64>) -> Limit {
    limit.cost_with(async move |request| hook.run(request).await)
}

pub fn skip_if(limit: Limit, hook: impl for<'a> IsHook<'a, bool>) -> Limit {
    limit.skip_if(async move |request| hook.run(request).await)
}

#[diagnostic::on_unimplemented(message = "expected an integer constant", label = "this is a `{Self}`")]
pub trait Integer {}

macro_rules! integers {
    ($($type:ty),+) => { $(#[diagnostic::do_not_recommend] impl Integer for $type {})+ };
}
integers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

pub const fn integer<T: Integer>(value: T) -> T {
    value
}

/// What does not fit becomes a value that every range check rejects.
pub const fn amount(value: i128) -> u64 {
    if value < 0 || value > u64::MAX as i128 { u64::MAX } else { value as u64 }
}

pub const fn seconds(seconds: u64) -> Period {
    Period::Every(Duration::from_secs(seconds))
}

#[track_caller]
const fn must<T: Copy>(result: Result<T, &str>) -> T {
    match result {
        Ok(value) => value,
        Err(problem) => panic!("{}", problem),
    }
}

#[track_caller]
pub const fn period(text: &str) -> Period {
    must(Period::parse(text))
}

#[track_caller]
pub const fn ban(period: Period) -> Duration {
    match period {
        Period::Every(length) => length,
        _ => panic!("`ban` needs a fixed length, such as \"30d\""),
    }
}

#[track_caller]
pub const fn wait(period: Period) -> Duration {
    match period {
        Period::Every(length) => length,
        _ => panic!("`wait` needs a fixed length, such as \"2s\""),
    }
}

#[track_caller]
pub const fn anchor(text: &str) -> Anchor {
    must(Anchor::parse(text))
}

#[track_caller]
pub const fn status(set: Statuses, status: &str) -> Statuses {
    must(set.with(status))
}
