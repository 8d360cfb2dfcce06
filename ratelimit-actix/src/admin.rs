//! The operator's endpoints.

use std::net::IpAddr;

use actix_web::body::BoxBody;
use actix_web::dev::{HttpServiceFactory, ServiceRequest};
use actix_web::http::StatusCode;
use actix_web::http::header::CACHE_CONTROL;
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{self, Data, Json, Query};
use actix_web::{HttpRequest, HttpResponse};
use serde::Deserialize;
use serde_json::json;

use crate::hook::Hook;
use crate::response::{epoch_seconds, mistake, seconds};
use crate::{Caller, Error, Quota, RateLimiter, Scope};

const MAX_LISTED: usize = 1000;

/// A handler that serves [`RateLimiter::health`] as JSON.
///
/// It answers 200 also while degraded: the app still serves then, and must not be taken out of rotation.
///
/// ```
/// # use actix_web::{App, web};
/// App::new().route("/health", web::get().to(ratelimit_actix::health));
/// ```
pub async fn health(request: HttpRequest) -> HttpResponse {
    match RateLimiter::of(&request) {
        Some(limiter) => reply(StatusCode::OK, limiter.health()),
        None => mistake(&"the health handler has no limiter; add `.app_data(limiter.clone())` to the App"),
    }
}

impl RateLimiter {
    /// The operator's endpoints under `path`, for the requests that `authorize` passes. Others get a 403.
    ///
    /// | Request | Answer |
    /// |---|---|
    /// | `GET /rules` | [`rules`](Self::rules) |
    /// | `GET /refused?limit=50` | [`most_refused`](Self::most_refused) |
    /// | `GET /health` | [`health`](Self::health) |
    /// | `POST /peek`, with a body such as `{"rule": "search", "user": "alice"}` | [`peek`](Self::peek) |
    /// | `POST /reset`, with the same | [`reset`](Self::reset) |
    pub fn admin<F>(&self, path: &str, authorize: F) -> impl HttpServiceFactory + use<F>
    where
        F: AsyncFn(&HttpRequest) -> actix_web::Result<bool> + Send + Sync + 'static,
    {
        let authorize = Hook::new(authorize);
        let guard = from_fn(move |request: ServiceRequest, next: Next<BoxBody>| {
            let authorize = authorize.clone();
            async move {
                match authorize.run(request.request()).await {
                    Ok(true) => next.call(request).await,
                    Ok(false) => {
                        Ok(request.into_response(reply(StatusCode::FORBIDDEN, json!({ "error": "forbidden" }))))
                    }
                    Err(error) => Ok(request.error_response(error)),
                }
            }
        });
        web::scope(path)
            .app_data(self.clone())
            .app_data(Data::new(self.clone()))
            .app_data(web::JsonConfig::default().limit(16 << 10))
            .wrap(guard)
            .route("/rules", web::get().to(async |limiter: Data<Self>| reply(StatusCode::OK, limiter.rules())))
            .route("/refused", web::get().to(refused))
            .route("/health", web::get().to(health))
            .route("/peek", web::post().to(peek))
            .route("/reset", web::post().to(reset))
    }
}

fn reply(status: StatusCode, body: impl serde::Serialize) -> HttpResponse {
    HttpResponse::build(status).insert_header((CACHE_CONTROL, "no-store")).json(body)
}

fn answer(result: Result<serde_json::Value, Error>) -> HttpResponse {
    let (status, error) = match result {
        Ok(body) => return reply(StatusCode::OK, body),
        Err(error @ Error::UnknownRule { .. }) => (StatusCode::NOT_FOUND, error),
        Err(error @ Error::Store(_)) => (StatusCode::SERVICE_UNAVAILABLE, error),
        Err(error) => (StatusCode::BAD_REQUEST, error),
    };
    reply(status, json!({ "error": error.to_string() }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Page {
    limit: Option<usize>,
}

async fn refused(limiter: Data<RateLimiter>, page: actix_web::Result<Query<Page>>) -> HttpResponse {
    answer(match page.map(|page| page.limit.unwrap_or(50)) {
        Ok(limit @ ..=MAX_LISTED) => {
            Ok(json!({ "counted_by": "this instance", "callers": limiter.most_refused(limit) }))
        }
        _ => Err(Error::Caller(format!("the only parameter is `limit`, from 0 to {MAX_LISTED}"))),
    })
}

/// Whom to peek at or reset. It is a body because a key is a secret, and URLs are logged.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Target {
    rule: String,
    caller: Option<String>,
    user: Option<Text>,
    name: Option<String>,
    key: Option<Text>,
    ip: Option<IpAddr>,
    path: Option<String>,
    tier: Option<String>,
    quota: Option<Quota>,
}

/// An id, which people write as a number if it looks like one.
#[derive(Deserialize)]
#[serde(try_from = "serde_json::Value")]
struct Text(String);

impl TryFrom<serde_json::Value> for Text {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        match value {
            serde_json::Value::String(text) => Ok(Self(text)),
            serde_json::Value::Number(number) if !number.is_f64() => Ok(Self(number.to_string())),
            _ => Err("expected a string, or a whole number that fits in 64 bits"),
        }
    }
}

impl Target {
    fn of(body: actix_web::Result<Json<Self>>) -> Result<Self, Error> {
        body.map(Json::into_inner).map_err(|error| Error::Caller(format!("expected an application/json body: {error}")))
    }

    fn caller(&self) -> Result<Caller<'_>, Error> {
        let named = [
            self.caller.as_deref().map(Caller::listed),
            self.user.as_ref().map(|user| Caller::user(&user.0)),
            self.name.as_deref().map(Caller::named),
            self.key.as_ref().map(|key| Caller::key(&key.0)),
            self.ip.map(Caller::ip),
        ];
        let mut named = named.into_iter().flatten();
        let (Some(mut caller), None) = (named.next(), named.next()) else {
            return Err(Error::Caller("give one of `user`, `name`, `key`, `ip` or `caller`".into()));
        };
        caller = self.path.as_ref().map_or(caller, |path| caller.path(path));
        caller = self.tier.as_ref().map_or(caller, |tier| caller.tier(tier));
        Ok(self.quota.map_or(caller, |quota| caller.quota(quota)))
    }

    /// The wrong kind of caller would show a full budget, or under `Global` erase everyone's.
    fn check_kind(&self, limiter: &RateLimiter) -> Result<(), Error> {
        let settings = limiter.0.core.settings();
        let scope = settings.policy(settings.id(&self.rule)?).info.scope.value;
        let (fits, expected) = match scope {
            Scope::Global => (self.caller.as_deref() == Some("global"), "\"caller\": \"global\""),
            Scope::PerUser => (self.key.is_none(), "`user`, `name`, `ip` or `caller`"),
            _ => (self.user.is_none() && self.name.is_none(), "`ip`, `key` or `caller`"),
        };
        fits.then_some(()).ok_or_else(|| Error::Caller(format!("this rule's scope is {scope}, so give {expected}")))
    }

    async fn usage(&self, limiter: &RateLimiter) -> Result<serde_json::Value, Error> {
        self.check_kind(limiter)?;
        let usage = limiter.peek(&self.rule, self.caller()?).await?;
        Ok(json!({
            "rule": self.rule,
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
}

async fn peek(limiter: Data<RateLimiter>, body: actix_web::Result<Json<Target>>) -> HttpResponse {
    answer(async { Target::of(body)?.usage(&limiter).await }.await)
}

/// Answers with what it erased, so that a mistyped caller shows as one who had spent nothing.
async fn reset(limiter: Data<RateLimiter>, body: actix_web::Result<Json<Target>>) -> HttpResponse {
    let erase = async {
        let target = Target::of(body)?;
        let before = target.usage(&limiter).await?;
        limiter.reset(&target.rule, target.caller()?).await?;
        let (rule, caller) = (target.rule.as_str(), before["caller"].as_str());
        tracing::info!(target: "ratelimit", rule, caller, "an operator reset this caller");
        Ok(json!({ "before": before }))
    };
    answer(erase.await)
}
