//! What the attribute's code calls. None of it is for users, and it changes with any release.

use std::time::Duration;

pub use actix_web::web::Payload;
pub use actix_web::{HttpRequest, HttpResponse};
pub use inventory::submit;
pub use ratelimit_macros::__rate_limited;

pub use crate::handler::handle;
use crate::hook::{Hook, Hooks, Running};
#[cfg(feature = "utoipa")]
pub use crate::openapi::{Operation, Undocumented, operation};
pub use crate::registry::Site;
use crate::{Limit, Period, Rule, Statuses};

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

/// One attribute.
pub struct Declaration {
    pub(crate) is_named: bool,
    pub(crate) limit: Limit,
}

#[diagnostic::on_unimplemented(
    message = "this hook must be an `async fn(&HttpRequest) -> actix_web::Result<{T}>`",
    label = "its signature is different"
)]
pub trait IsHook<'a, T>: Send + Sync + 'static {
    fn run(&self, request: &'a HttpRequest) -> Running<'a, T>;
}

#[diagnostic::do_not_recommend]
impl<'a, T, F, Answer> IsHook<'a, T> for F
where
    F: Fn(&'a HttpRequest) -> Answer + Send + Sync + 'static,
    Answer: Future<Output = actix_web::Result<T>> + 'a,
{
    fn run(&self, request: &'a HttpRequest) -> Running<'a, T> {
        Box::pin(self(request))
    }
}

/// What each hook gives, by its field's name, so that an error can spell out the type.
#[expect(non_camel_case_types)]
pub mod gives {
    pub type key_with = Option<String>;
    pub type quota_with = Option<crate::Quota>;
    pub type cost_with = u64;
    pub type skip_if = bool;
}

pub fn hook<T, F: for<'a> IsHook<'a, T>>(hook: F) -> Hook<T> {
    Hook::of::<F>(move |request| hook.run(request))
}

impl Declaration {
    pub fn new(name: Option<&str>, rule: Rule) -> Self {
        let mut limit = Limit::named(name.unwrap_or_default());
        limit.core.rule = rule;
        Self { is_named: name.is_some(), limit }
    }

    pub fn claim(self, claim: &str) -> Self {
        Self { limit: self.limit.claim(claim), ..self }
    }

    pub fn hooks(mut self, set: fn(&mut Hooks)) -> Self {
        set(&mut self.limit.hooks);
        self
    }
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
pub const fn status(set: Statuses, status: &str) -> Statuses {
    must(set.with(status))
}
