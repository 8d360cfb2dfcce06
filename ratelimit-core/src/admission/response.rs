//! Everything that the limiter says to a client: the budget's headers, and the body of a refusal.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::admit::Gate;
use super::framework::Framework;
use super::status::{Reason, Refusal, Status};
use crate::config::{Headers, RateLimiterOptions, ResetHeader};
use crate::rule::{Algorithm, Period};
use crate::telemetry::log_mistake;

macro_rules! headers {
    ($($variant:ident = $name:literal,)+) => {
        /// A header that the limiter sends.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Header { $(#[doc = concat!("`", $name, "`")] $variant,)+ }

        impl Header {
            /// The name of each, in lower case. `header as usize` is its index, so that an adapter can
            /// make its own names once.
            pub const NAMES: &[&str] = &[$($name),+];
        }
    };
}

headers! {
    Limit = "x-ratelimit-limit",
    Remaining = "x-ratelimit-remaining",
    Reset = "x-ratelimit-reset",
    IetfPolicy = "ratelimit-policy",
    IetfStatus = "ratelimit",
    RetryAfter = "retry-after",
    CacheControl = "cache-control",
    ContentType = "content-type",
    ContentSecurityPolicy = "content-security-policy",
    ContentTypeOptions = "x-content-type-options",
}

/// A whole response of the limiter's own, for an adapter to send.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Reply {
    /// The status code.
    pub status: u16,
    /// The headers, with values in visible ASCII.
    pub headers: &'static [(Header, &'static str)],
    /// The body.
    pub body: Vec<u8>,
}

impl Reply {
    /// The app's own mistake: the cause goes to its log, and the client gets a bare 500.
    pub fn mistake(problem: &dyn Display) -> Self {
        log_mistake(problem);
        Self { status: 500, headers: &[], body: Vec::new() }
    }

    /// JSON that no cache may keep.
    pub fn json(status: u16, body: &impl serde::Serialize) -> Self {
        let headers = &[(Header::ContentType, "application/json"), (Header::CacheControl, "no-store")];
        Self { status, headers, body: serde_json::to_vec(body).unwrap_or_default() }
    }
}

/// Rounded up, so that a client who waits this long has waited enough.
pub(crate) fn seconds(length: Duration) -> u64 {
    length.as_secs() + u64::from(length.subsec_nanos() > 0)
}

pub(crate) fn epoch_seconds(time: SystemTime) -> u64 {
    seconds(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}

/// The options that say how a budget is described.
#[derive(Clone, Copy)]
pub(super) struct HeaderStyle {
    headers: Headers,
    reset: ResetHeader,
}

impl HeaderStyle {
    pub(super) fn of(options: &RateLimiterOptions) -> Self {
        Self { headers: options.headers, reset: options.reset_header }
    }

    pub(super) fn describe(self, status: &Status, mut add: impl FnMut(Header, &str)) {
        if matches!(self.headers, Headers::XRateLimit | Headers::Both) {
            let mut digits = itoa::Buffer::new();
            add(Header::Limit, digits.format(status.limit()));
            add(Header::Remaining, digits.format(status.remaining()));
            let reset = match self.reset {
                ResetHeader::Epoch => epoch_seconds(status.reset()),
                ResetHeader::Seconds => seconds(status.reset_after()),
            };
            add(Header::Reset, digits.format(reset));
        }
        if matches!(self.headers, Headers::Ietf | Headers::Both) {
            let (name, remaining, reset) = (policy_name(status), status.remaining(), seconds(status.more_after()));
            let unit = match (status.algorithm(), status.period()) {
                (Algorithm::Concurrency, _) => ";qu=\"concurrent-requests\"".into(),
                // `w` is whole seconds, and optional.
                (_, Period::Every(window)) if window.subsec_nanos() == 0 => format!(";w={}", window.as_secs()),
                _ => String::new(),
            };
            add(Header::IetfPolicy, &format!("\"{name}\";q={}{unit}", status.calls()));
            // Draft 12 renamed `r` and `t` to `a` and `w`. Clients ignore the pair that they do not know.
            add(Header::IetfStatus, &format!("\"{name}\";r={remaining};t={reset};a={remaining};w={reset}"));
        }
    }
}

/// The rule's name as a structured field's string can hold it.
fn policy_name(status: &Status) -> impl Display {
    const UNQUOTABLE: &AsciiSet = &CONTROLS.add(b'"').add(b'\\').add(b'%');
    utf8_percent_encode(status.name().unwrap_or("default"), UNQUOTABLE)
}

impl<F: Framework> Gate<F> {
    /// The app's response to a refusal, or else ours, with the headers that it lacks.
    pub(crate) fn refuse(&self, refusal: &Refusal, request: Option<&F::Request>) -> F::Response {
        let options = &self.shared.settings.load().options;
        let mut response = match &self.on_refusal {
            Some(hook) => hook(refusal, request),
            None => {
                let is_user = !refusal.is_guest() || request.and_then(|request| self.known_claims(request)?).is_some();
                F::response(problem(refusal, if is_user { &options.messages.user } else { &options.messages.guest }))
            }
        };
        let mut add = |header, value: &str| F::add_header(&mut response, header, value);
        add(Header::CacheControl, "no-store");
        if let Some(wait) = refusal.retry_after() {
            add(Header::RetryAfter, itoa::Buffer::new().format(seconds(wait)));
        }
        if let Some(status) = refusal.status() {
            HeaderStyle::of(options).describe(status, add);
        }
        response
    }
}

/// An RFC 9457 problem, of a type from the IETF RateLimit draft.
#[derive(serde::Serialize)]
struct Problem<'a> {
    r#type: &'a str,
    title: &'a str,
    status: u16,
    detail: &'a str,
    #[serde(rename = "violated-policies", skip_serializing_if = "Option::is_none")]
    violated_policies: Option<[String; 1]>,
}

fn problem(refusal: &Refusal, message: &str) -> Reply {
    const EXCEEDED: &str = "https://iana.org/assignments/http-problem-types#quota-exceeded";
    const REDUCED: &str = "https://iana.org/assignments/http-problem-types#temporary-reduced-capacity";

    let (r#type, detail) = match refusal.reason() {
        Reason::Unavailable => (REDUCED, "The service has reduced its capacity for now. Please try again shortly."),
        Reason::TooCostly => (EXCEEDED, "This request costs more than the whole allowance."),
        Reason::NotIncluded => (EXCEEDED, "Your plan does not include this request."),
        _ => (EXCEEDED, message),
    };
    let violated_policies = refusal.status().map(|status| [policy_name(status).to_string()]);
    let problem = Problem { r#type, title: "Too Many Requests", status: 429, detail, violated_policies };
    let mut body = Vec::with_capacity(256);
    let _ = serde_json::to_writer(&mut body, &problem);
    Reply { status: 429, headers: &[(Header::ContentType, "application/problem+json")], body }
}
