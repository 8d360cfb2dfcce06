//! The operator's endpoints.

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
    /// The operator's endpoints under `path`, for the requests that `authorize` passes. Others get a 403.
    ///
    /// | Request | Answer |
    /// |---|---|
    /// | `GET /rules` | `rules` |
    /// | `GET /refused?limit=50` | `most_refused` |
    /// | `GET /health` | `health` |
    /// | `POST /peek`, with a body such as `{"rule": "search", "user": "alice"}` | `peek` |
    /// | `POST /reset`, with the same | `reset` |
    pub fn admin<F>(&self, path: &str, authorize: F) -> impl HttpServiceFactory + use<F>
    where
        F: AsyncFn(&HttpRequest) -> actix_web::Result<bool> + Send + Sync + 'static,
    {
        let (limiter, authorize) = (self.clone(), Actix::hook(authorize));
        let answer = move |request: HttpRequest, payload: web::Payload| {
            let (limiter, authorize) = (limiter.clone(), authorize.clone());
            async move {
                if !authorize(&request).await? {
                    return Ok(Actix::response(AdminRequest::forbidden()));
                }
                let body = payload.to_bytes_limited(AdminRequest::MAX_BODY).await.ok().transpose()?;
                let request = AdminRequest {
                    method: request.method().as_str(),
                    path: request.match_info().unprocessed(),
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
