//! The operator's endpoints.

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::BoxError;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{Request, StatusCode};
use axum::response::Response;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use ratelimit_core::adapter::{Accepts, AdminRequest, Framework, Reply};
use tower_service::Service;

use crate::visit::Visit;
use crate::{Hook, RateLimiter, Rejection, Result, Tower, hook};

/// A handler that serves the limiter's `health` as JSON.
///
/// It answers 200 also while degraded: the app still serves then, and must not be taken out of rotation.
///
/// ```
/// # use axum::{Router, routing::get};
/// # let limiter = ratelimit_tower::RateLimiter::disabled();
/// let app: Router = Router::new().route("/health", get(ratelimit_tower::health).with_state(limiter));
/// ```
pub async fn health(State(limiter): State<RateLimiter>) -> Response {
    Tower::response(Reply::json(200, &limiter.health()))
}

/// What [`RateLimiter::admin`] gives.
#[derive(Clone)]
pub struct AdminService {
    limiter: RateLimiter,
    authorize: hook::Boxed<bool>,
}

impl RateLimiter {
    /// The operator's page and endpoints, for the requests that `authorize` passes. Others get a 403.
    ///
    /// It expects paths such as `/rules`, so mount it with `nest_service`, which strips the prefix.
    ///
    /// ```
    /// # use axum::Router;
    /// # let limiter = ratelimit_tower::RateLimiter::disabled();
    /// let admin = limiter.admin(async |request| {
    ///     let claims = ratelimit_tower::claims(request).await?;
    ///     Ok(claims.is_some_and(|claims| claims.get("role") == Some("operator")))
    /// });
    /// let app: Router = Router::new().nest_service("/admin/limits", admin);
    /// ```
    pub fn admin<H>(&self, authorize: H) -> AdminService
    where
        H: AsyncFn(&Parts) -> Result<bool> + for<'a> Hook<'a, bool>,
    {
        AdminService { limiter: self.clone(), authorize: Tower::hook(authorize) }
    }
}

impl AdminService {
    async fn answer(&self, request: Request<Body>) -> Result<Reply> {
        let (mut request, payload) = request.into_parts();
        // The page holds no data, and a browser that opens it has no credentials to send yet.
        if let Some(page) = AdminRequest::page(request.method.as_str(), request.uri.path()) {
            return Ok(page);
        }
        Visit::enter(&mut request, &self.limiter);
        if !(self.authorize)(&request).await? {
            return Ok(AdminRequest::forbidden());
        }
        let body = match Limited::new(payload, AdminRequest::MAX_BODY).collect().await {
            Ok(body) => Some(body.to_bytes()),
            Err(error) if error.is::<LengthLimitError>() => None,
            Err(_) => return Err(StatusCode::BAD_REQUEST.into()),
        };
        let request = AdminRequest {
            method: request.method.as_str(),
            path: request.uri.path(),
            query: request.uri.query().unwrap_or_default(),
            content_type: request.headers.get(CONTENT_TYPE).map_or(&[], |value| value.as_bytes()),
            body: body.as_deref(),
        };
        Ok(self.limiter.answer_admin(request).await)
    }
}

impl<B> Service<Request<B>> for AdminService
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (admin, request) = (self.clone(), request.map(Body::new));
        Box::pin(async move { Ok(admin.answer(request).await.map_or_else(Rejection::into_response, Tower::response)) })
    }
}

impl fmt::Debug for AdminService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AdminService").field("limiter", &self.limiter).finish_non_exhaustive()
    }
}
