//! What the attribute's code calls. None of it is for users, and it changes with any release.

use std::time::Duration;

pub use actix_web::web::Payload;
pub use actix_web::{HttpRequest, HttpResponse};
pub use inventory::submit;
pub use ratelimit_macros::__rate_limited;

pub use crate::handler::{Site, handle};
#[cfg(feature = "utoipa")]
pub use crate::openapi::{Operation, Undocumented, operation};
use crate::{Anchor, Period, Statuses};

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
pub type Declaration = (crate::Limit, bool);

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

/// Defines a function for each hook, whose bound gives a wrong one a single clear error.
macro_rules! hooks {
    ($($field:ident: $type:ty),+) => {$(
        pub fn $field(limit: crate::Limit, hook: impl for<'a> IsHook<'a, $type>) -> crate::Limit {
            limit.$field(async move |request| hook.run(request).await)
        }
    )+};
}
hooks!(key_with: Option<String>, quota_with: Option<crate::Quota>, cost_with: u64, skip_if: bool);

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
