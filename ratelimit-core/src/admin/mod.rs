//! The operator's API, as plain requests and replies. An adapter authorizes a request, and passes it on.

mod overrides;
mod page;
mod target;

use serde_json::{Value, json};

use self::target::Target;
use crate::admission::framework::Framework;
use crate::admission::response::{Reply, epoch_seconds, seconds};
use crate::admission::status::{Numbers, Reason};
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

    /// The query's `limit`, and its `after` where the route has pages.
    fn paging(&self, has_pages: bool) -> Result<(usize, Option<u64>), Error> {
        let (mut limit, mut after) = (50, None);
        let mistake = || {
            let also = if has_pages { ", and `after`, which is a page's `next`" } else { "" };
            Error::Caller(format!("the query takes only `limit`, from 0 to {MAX_LISTED}{also}"))
        };
        for parameter in self.query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("limit", text)) => limit = text.parse().ok().filter(|n| *n <= MAX_LISTED).ok_or_else(mistake)?,
                Some(("after", text)) if has_pages => after = Some(text.parse().map_err(|_| mistake())?),
                _ => return Err(mistake()),
            }
        }
        Ok((limit, after))
    }
}

impl<F: Framework> RateLimiter<F> {
    /// For an adapter: answers a request to the admin scope, which the app's hook has passed.
    pub async fn answer_admin(&self, request: AdminRequest<'_>) -> Reply {
        let answer = match (request.method, request.path) {
            ("GET", "/rules") => Ok(json!(self.rules())),
            ("GET", "/health") => Ok(json!(self.health())),
            ("GET", "/refused") => self.admin_refused(request).await,
            ("GET", "/traffic") => Ok(json!(self.traffic().await)),
            ("GET", "/overrides") => self.admin_overrides(request).await,
            ("POST", "/peek") => async { self.admin_peek(&request.json()?).await }.await,
            ("POST", "/reset") => async { self.admin_reset(&request.json()?).await }.await,
            ("POST", "/block") => async { self.admin_block(&request.json()?).await }.await,
            ("POST", "/unblock") => async { self.admin_unblock(&request.json()?).await }.await,
            ("POST", "/override") => async { self.admin_override(&request.json()?).await }.await,
            ("POST", "/restore") => async { self.admin_restore(&request.json()?).await }.await,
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

    async fn admin_refused(&self, request: AdminRequest<'_>) -> Result<Value, Error> {
        let (limit, _) = request.paging(false)?;
        Ok(json!(self.fleet_most_refused(limit).await))
    }

    async fn admin_peek(&self, target: &Target) -> Result<Value, Error> {
        target.takes_only(&["tier", "quota"])?;
        let rule = target.rule()?;
        target.check_kind(self.rule(rule)?.scope.value)?;
        let usage = self.peek(rule, target.caller()?).await?;
        let is_known = usage.numbers != Numbers::Unknown;
        let amount =
            |amount: u64| is_known.then(|| if amount == u64::MAX { json!("unlimited") } else { json!(amount) });
        let refusal =
            usage.refusal.filter(|refusal| is_known || matches!(refusal.reason(), Reason::Blocked | Reason::Banned));
        let mut answer = json!({
            "rule": rule,
            "caller": usage.caller,
            "counted_by": "the store",
            "numbers": usage.numbers,
            "limit": amount(usage.status.limit()),
            "spent": usage.spent,
            "remaining": amount(usage.status.remaining()),
            "reset": epoch_seconds(usage.status.reset()),
            "refused": refusal.as_ref().map(|refusal| refusal.reason()),
            "retry_after": refusal.and_then(|refusal| refusal.retry_after()).map(seconds),
        });
        if !is_known {
            answer["note"] =
                "this caller's limit comes from their plan, and is not known here; give `tier` or `quota`".into();
        }
        Ok(answer)
    }

    /// Answers with what it erased, so that a mistyped caller shows as one who had spent nothing.
    async fn admin_reset(&self, target: &Target) -> Result<Value, Error> {
        let (before, rule) = (self.admin_peek(target).await?, target.rule()?);
        self.reset(rule, target.caller()?).await?;
        tracing::info!(target: "ratelimit", rule, caller = before["caller"].as_str(), "an operator reset this caller");
        Ok(json!({ "before": before }))
    }
}
