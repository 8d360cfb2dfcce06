//! Everything that the limiter says to a client.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, SystemTime};

use actix_web::body::BoxBody;
use actix_web::http::StatusCode;
use actix_web::http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use ratelimit_core::adapter::Throttle;

use crate::limiter::Shared;
use crate::options::{Headers, Messages};
use crate::{Algorithm, Period, RateLimiter, Reason, Refusal, Status};

pub(crate) type OnRefusal = dyn Fn(&Refusal, Option<&HttpRequest>) -> HttpResponse + Send + Sync;

static LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
static REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
static RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");
static IETF_POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
static IETF_STATUS: HeaderName = HeaderName::from_static("ratelimit");

/// Rounded up, so that a client who waits this long has waited enough.
pub(crate) fn seconds(length: Duration) -> u64 {
    length.as_secs() + u64::from(length.subsec_nanos() > 0)
}

pub(crate) fn epoch_seconds(time: SystemTime) -> u64 {
    seconds(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}

/// With one allocation, where `HeaderValue::from` makes two.
fn number(value: u64) -> HeaderValue {
    HeaderValue::from_str(itoa::Buffer::new().format(value)).unwrap_or_else(|_| value.into())
}

/// Adds the budget's headers, unless a decision further in has already.
pub(crate) fn describe(headers: &mut HeaderMap, style: Headers, status: impl FnOnce() -> Option<Status>) {
    let classic = matches!(style, Headers::XRateLimit | Headers::Both) && !headers.contains_key(&LIMIT);
    let ietf = matches!(style, Headers::Ietf | Headers::Both) && !headers.contains_key(&IETF_STATUS);
    let Some(status) = (classic || ietf).then(status).flatten() else { return };
    if classic {
        headers.insert(LIMIT.clone(), number(status.limit()));
        headers.insert(REMAINING.clone(), number(status.remaining()));
        headers.insert(RESET.clone(), number(epoch_seconds(status.reset())));
    }
    if ietf {
        let (name, remaining, reset) = (policy_name(&status), status.remaining(), seconds(status.reset_after()));
        let unit = match (status.algorithm(), status.period()) {
            (Algorithm::Concurrency, _) => ";qu=\"concurrent-requests\"".into(),
            // `w` is whole seconds, and optional.
            (_, Period::Every(window)) if window.subsec_nanos() == 0 => format!(";w={}", window.as_secs()),
            _ => String::new(),
        };
        let policy = format!("\"{name}\";q={}{unit}", status.calls());
        // Draft 12 renamed `r` and `t` to `a` and `w`. Clients ignore the pair that they do not know.
        let state = format!("\"{name}\";r={remaining};t={reset};a={remaining};w={reset}");
        for (header, value) in [(&IETF_POLICY, policy), (&IETF_STATUS, state)] {
            HeaderValue::try_from(value).into_iter().for_each(|value| drop(headers.insert(header.clone(), value)));
        }
    }
}

/// The rule's name as a structured field's string can hold it.
fn policy_name(status: &Status) -> impl fmt::Display {
    const UNQUOTABLE: &AsciiSet = &CONTROLS.add(b'"').add(b'\\').add(b'%');
    utf8_percent_encode(status.name().unwrap_or("default"), UNQUOTABLE)
}

pub(crate) fn refuse(shared: &Shared, refusal: &Refusal, request: Option<&HttpRequest>) -> HttpResponse {
    let options = &shared.core.settings().options;
    let mut response = match &shared.on_refusal {
        Some(hook) => hook(refusal, request),
        None => problem(refusal, request, &options.messages),
    };
    let headers = response.headers_mut();
    describe(headers, options.headers, || refusal.status().cloned());
    if !headers.contains_key(CACHE_CONTROL) {
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }
    if let Some(wait) = refusal.retry_after().filter(|_| !headers.contains_key(RETRY_AFTER)) {
        headers.insert(RETRY_AFTER, number(seconds(wait)));
    }
    response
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

fn problem(refusal: &Refusal, request: Option<&HttpRequest>, messages: &Messages) -> HttpResponse {
    let is_user = !refusal.is_guest() || request.and_then(crate::identity::known_claims).is_some();
    let exceeded = Problem {
        r#type: "https://iana.org/assignments/http-problem-types#quota-exceeded",
        title: "Too Many Requests",
        status: 429,
        detail: if is_user { &messages.user } else { &messages.guest },
        violated_policies: refusal.status().map(|status| [policy_name(status).to_string()]),
    };
    let problem = match refusal.reason() {
        Reason::Unavailable => Problem {
            r#type: "https://iana.org/assignments/http-problem-types#temporary-reduced-capacity",
            detail: "The service has reduced its capacity for now. Please try again shortly.",
            ..exceeded
        },
        Reason::TooCostly => Problem { detail: "This request costs more than the whole allowance.", ..exceeded },
        _ => exceeded,
    };
    let mut body = Vec::with_capacity(256);
    let _ = serde_json::to_writer(&mut body, &problem);
    let mut response = HttpResponse::with_body(StatusCode::TOO_MANY_REQUESTS, BoxBody::new(body));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
    response
}

/// Throttled for each kind of problem, so that a flood of one does not hide another.
pub(crate) fn log_mistake(problem: &dyn fmt::Display) {
    const MAX_KINDS: usize = 64;
    static LOGS: Mutex<BTreeMap<String, Throttle>> = Mutex::new(BTreeMap::new());

    let problem = problem.to_string().replace(char::is_control, " ");
    let kind: String = problem.chars().filter(|c| !c.is_ascii_digit()).take(256).collect();
    let mut logs = LOGS.lock();
    let kind = if logs.len() < MAX_KINDS || logs.contains_key(&kind) { kind } else { String::new() };
    if let Some(unlogged) = logs.entry(kind).or_default().pass() {
        tracing::error!(target: "ratelimit", unlogged, "{problem}");
    }
}

/// The app's own mistake: the cause goes to its log, and the client gets a bare 500.
pub(crate) fn mistake(problem: &dyn fmt::Display) -> HttpResponse {
    log_mistake(problem);
    HttpResponse::InternalServerError().finish()
}

/// Why [`check`](RateLimiter::check) gave no permit. As a response it is the 429, or a 500 if the
/// call itself was wrong.
#[derive(Debug)]
pub struct CheckError {
    limiter: RateLimiter,
    cause: ratelimit_core::CheckError,
}

impl CheckError {
    pub(crate) fn new(limiter: &RateLimiter, cause: ratelimit_core::CheckError) -> Self {
        Self { limiter: limiter.clone(), cause }
    }

    /// The refusal, unless the call itself was wrong, as with a name that no rule has.
    pub fn refusal(&self) -> Option<&Refusal> {
        match &self.cause {
            ratelimit_core::CheckError::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }
}

impl fmt::Display for CheckError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl std::error::Error for CheckError {}

impl ResponseError for CheckError {
    fn status_code(&self) -> StatusCode {
        self.refusal().map_or(StatusCode::INTERNAL_SERVER_ERROR, |_| StatusCode::TOO_MANY_REQUESTS)
    }

    fn error_response(&self) -> HttpResponse {
        self.refusal().map_or_else(|| mistake(self), |refusal| refuse(&self.limiter.0, refusal, None))
    }
}
