//! The operator's page and endpoints.

use actix_web::dev::HttpServiceFactory;
use actix_web::http::header::CONTENT_TYPE;
use actix_web::{HttpRequest, HttpResponse, web};
use ratelimit_core::adapter::{Accepts, AdminRequest, Framework, Reply};

use crate::{Actix, RateLimiter};

/// A handler that serves the limiter's `health` as JSON.
///
/// It answers 200 also while degraded: the app still serves then, and must not be taken out of rotation.
///
/// ```
/// # use actix_web::{App, web};
/// App::new().route("/health", web::get().to(ratelimit_actix::health));
/// ```
pub async fn health(request: HttpRequest) -> HttpResponse {
    match RateLimiter::of(&request, "the health handler is mounted") {
        Ok(limiter) => Actix::response(Reply::json(200, &limiter.health())),
        Err(response) => response,
    }
}

impl RateLimiter {
    /// The operator's page and endpoints under `path`.
    ///
    /// The page is at `path` itself. It holds no data, so it is served to anyone. The endpoints answer the requests
    /// that `authorize` passes, and others get a 403.
    ///
    /// | Request | Answer |
    /// |---|---|
    /// | `GET /rules` | each rule's effective values |
    /// | `GET /health` | the state of the store |
    /// | `GET /refused?limit=50` | the callers that all servers have refused most |
    /// | `GET /traffic` | each rule's counts by minute for the last hour, and the servers that are alive |
    /// | `GET /overrides?limit=50` | the blocks and overrides in force, a page at a time |
    /// | `POST /peek`, with a body such as `{"rule": "search", "user": "alice"}` | the caller's budget |
    /// | `POST /reset`, with the same | what was erased |
    /// | `POST /block`, with a body such as `{"ip": "192.0.2.0/24", "for": "1h"}` | the block |
    /// | `POST /unblock`, with the same caller | whether there was one |
    /// | `POST /override`, with a rule, a caller and `"quota": {"calls": 9}` | the override |
    /// | `POST /restore`, with the rule and the caller | whether there was one |
    pub fn admin<F>(&self, path: &str, authorize: F) -> impl HttpServiceFactory + use<F>
    where
        F: AsyncFn(&HttpRequest) -> actix_web::Result<bool> + Send + Sync + 'static,
    {
        let (limiter, authorize) = (self.clone(), Actix::hook(authorize));
        let answer = move |request: HttpRequest, payload: web::Payload| {
            let (limiter, authorize) = (limiter.clone(), authorize.clone());
            async move {
                let (method, path) = (request.method().as_str(), request.match_info().unprocessed());
                if let Some(page) = AdminRequest::page(method, path) {
                    return Ok(Actix::response(page));
                }
                if !authorize(&request).await? {
                    return Ok(Actix::response(AdminRequest::forbidden()));
                }
                let body = payload.to_bytes_limited(AdminRequest::MAX_BODY).await.ok().transpose()?;
                let request = AdminRequest {
                    method,
                    path,
                    query: request.query_string(),
                    content_type: request.headers().get(CONTENT_TYPE).map_or(&[], |value| value.as_bytes()),
                    body: body.as_deref(),
                };
                actix_web::Result::<_>::Ok(Actix::response(limiter.answer_admin(request).await))
            }
        };
        web::scope(path).app_data(self.clone()).default_service(web::to(answer))
    }
}
