//! The operator's API, as plain requests and replies. An adapter authorizes a request, and passes it on.

mod page;
mod target;

use serde_json::{Value, json};

use self::target::Target;
use crate::admission::framework::Framework;
use crate::admission::response::{Reply, epoch_seconds, seconds};
use crate::error::Error;
use crate::limiter::RateLimiter;

const MAX_LISTED: usize = 1000;

/// A request to the admin scope.
#[derive(Debug, Clone, Copy)]
pub struct AdminRequest<'a> {
    /// Such as `GET`.
    pub method: &'a str,
    /// What follows the scope's own path, such as `/rules`.
    pub path: &'a str,
    /// Without the `?`.
    pub query: &'a str,
    /// The `Content-Type` header, or nothing.
    pub content_type: &'a [u8],
    /// `None` if it is longer than [`MAX_BODY`](Self::MAX_BODY).
    pub body: Option<&'a [u8]>,
}

impl AdminRequest<'_> {
    /// The most of a body that an adapter has to read.
    pub const MAX_BODY: usize = 16 << 10;

    /// The reply to a request that the app's hook does not pass.
    pub fn forbidden() -> Reply {
        Reply::json(403, &json!({ "error": "forbidden" }))
    }

    /// The type must be JSON, which a form on another site cannot send.
    fn json<T: serde::de::DeserializeOwned>(&self) -> Result<T, Error> {
        let media_type = self.content_type.split(|byte| *byte == b';').next().unwrap_or_default();
        let parsed = match self.body {
            _ if !media_type.trim_ascii().eq_ignore_ascii_case(b"application/json") => {
                Err("it has another type".into())
            }
            None => Err(format!("it is larger than allowed, {} bytes", Self::MAX_BODY)),
            Some(body) => serde_json::from_slice(body).map_err(|error| error.to_string()),
        };
        parsed.map_err(|problem| Error::Caller(format!("expected an application/json body: {problem}")))
    }

    fn limit(&self) -> Result<usize, Error> {
        let limit = if self.query.is_empty() { Some("50") } else { self.query.strip_prefix("limit=") };
        let limit = limit.and_then(|limit| limit.parse().ok()).filter(|limit| *limit <= MAX_LISTED);
        limit.ok_or_else(|| Error::Caller(format!("the only parameter is `limit`, from 0 to {MAX_LISTED}")))
    }
}

impl<F: Framework> RateLimiter<F> {
    /// For an adapter: answers a request to the admin scope, which the app's hook has passed.
    pub async fn answer_admin(&self, request: AdminRequest<'_>) -> Reply {
        let answer = match (request.method, request.path) {
            ("GET", "/rules") => Ok(json!(self.rules())),
            ("GET", "/health") => Ok(json!(self.health())),
            ("GET", "/refused") => self.admin_refused(request),
            ("POST", "/peek") => async { self.admin_peek(&request.json()?).await }.await,
            ("POST", "/reset") => async { self.admin_reset(&request.json()?).await }.await,
            _ => return Reply::json(404, &json!({ "error": "the admin scope has no such method and path" })),
        };
        let (status, error) = match answer {
            Ok(body) => return Reply::json(200, &body),
            Err(error @ Error::UnknownRule { .. }) => (404, error),
            Err(error @ Error::Store(_)) => (503, error),
            Err(error) => (400, error),
        };
        Reply::json(status, &json!({ "error": error.to_string() }))
    }

    fn admin_refused(&self, request: AdminRequest<'_>) -> Result<Value, Error> {
        Ok(json!({ "counted_by": "this instance", "callers": self.most_refused(request.limit()?) }))
    }

    async fn admin_peek(&self, target: &Target) -> Result<Value, Error> {
        target.check_kind(self.rule(&target.rule)?.scope.value)?;
        let usage = self.peek(&target.rule, target.caller()?).await?;
        Ok(json!({
            "rule": target.rule,
            "caller": usage.caller,
            "counted_by": "the store",
            "limit": usage.status.limit(),
            "spent": usage.spent,
            "remaining": usage.status.remaining(),
            "reset": epoch_seconds(usage.status.reset()),
            "refused": usage.refusal.as_ref().map(|refusal| refusal.reason()),
            "retry_after": usage.refusal.and_then(|refusal| refusal.retry_after()).map(seconds),
        }))
    }

    /// Answers with what it erased, so that a mistyped caller shows as one who had spent nothing.
    async fn admin_reset(&self, target: &Target) -> Result<Value, Error> {
        let before = self.admin_peek(target).await?;
        self.reset(&target.rule, target.caller()?).await?;
        let (rule, caller) = (target.rule.as_str(), before["caller"].as_str());
        tracing::info!(target: "ratelimit", rule, caller, "an operator reset this caller");
        Ok(json!({ "before": before }))
    }
}
