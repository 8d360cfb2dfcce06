//! Limits a router, a route or any other service.

use std::fmt;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::BoxError;
use axum::body::{Body, Bytes};
use axum::http::request::Parts;
use axum::http::{Request, Response};
use ratelimit_core::adapter::{Admitted, RuleNames, Rules};
use tower_layer::Layer;
use tower_service::Service;

use crate::visit::{Peer, Visit};
use crate::{RateLimiter, Tower, body};

type PeerHook = dyn Fn(&Parts) -> Option<IpAddr> + Send + Sync;

/// What [`RateLimiter::layer`] gives.
#[derive(Clone)]
pub struct RateLimitLayer {
    limiter: RateLimiter,
    rules: Rules<Tower>,
    peer_with: Option<Arc<PeerHook>>,
}

impl RateLimiter {
    /// Applies the named rule, or a list of them as one decision, to every request that reaches it.
    ///
    /// An admitted request has its [`Permit`](crate::Permit) in its extensions. Put `CorsLayer` outside this one, so
    /// that preflights are answered first. If no rule has a name, the cause is logged and every request is answered
    /// with a 500.
    ///
    /// ```
    /// # use axum::{Extension, Router, routing::post};
    /// # use ratelimit_tower::{Limit, Permit, RateLimiter, RateLimiterOptions};
    /// async fn complete(Extension(permit): Extension<Permit>) -> String {
    ///     let answer = String::from("forty-two");
    ///     permit.settle(answer.len() as u64);
    ///     answer
    /// }
    ///
    /// # #[tokio::main] async fn main() -> Result<(), ratelimit_tower::Error> {
    /// let limiter = RateLimiter::builder(RateLimiterOptions::memory())
    ///     .limit(Limit::named("tokens").calls(100_000).cost(500))
    ///     .build()
    ///     .await?;
    /// let app: Router = Router::new().route("/complete", post(complete)).route_layer(limiter.layer("tokens"));
    /// # Ok(()) }
    /// ```
    pub fn layer(&self, names: impl RuleNames) -> RateLimitLayer {
        RateLimitLayer { limiter: self.clone(), rules: self.rules_named(names), peer_with: None }
    }
}

impl RateLimitLayer {
    /// Tells the other end of the connection, in place of axum's `ConnectInfo<SocketAddr>`. `None` is a Unix socket.
    ///
    /// Layers further in use the same answer. For clients behind a proxy, set `trusted_proxies` instead.
    #[must_use]
    pub fn peer_with(mut self, hook: impl Fn(&Parts) -> Option<IpAddr> + Send + Sync + 'static) -> Self {
        self.peer_with = Some(Arc::new(hook));
        self
    }

    /// Apart from `call`, so that it is compiled once and not for each service.
    async fn admit(&self, request: &mut Parts) -> Result<Admitted, Response<Body>> {
        let told = self.peer_with.as_ref().map(|hook| Peer::Told(hook(request)));
        let visit = Visit::enter(request, &self.limiter);
        visit.peer = told.unwrap_or(visit.peer);

        let admitted = self.limiter.admit(&self.rules, request).await?;
        request.extensions.insert(admitted.permit().clone());
        Ok(admitted)
    }
}

impl<S> Layer<S> for RateLimitLayer {
    type Service = RateLimitService<S>;

    fn layer(&self, inner: S) -> RateLimitService<S> {
        RateLimitService { inner, layer: Arc::new(self.clone()) }
    }
}

/// A service inside a [`RateLimitLayer`]. A refusal is a response, and its errors are the inner service's own.
#[derive(Debug, Clone)]
pub struct RateLimitService<S> {
    inner: S,
    layer: Arc<RateLimitLayer>,
}

impl<S, In, Out> Service<Request<In>> for RateLimitService<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send> + Clone + Send + 'static,
    In: Send + 'static,
    Out: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, S::Error>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        // The request takes the service that was polled, since a clone of it need not be ready.
        let unpolled = self.inner.clone();
        let (mut ready, layer) = (std::mem::replace(&mut self.inner, unpolled), Arc::clone(&self.layer));
        Box::pin(async move {
            let (mut parts, payload) = request.into_parts();
            let admitted = match layer.admit(&mut parts).await {
                Ok(admitted) => admitted,
                Err(response) => return Ok(response),
            };
            // An error has no status for `count` to judge, so its charge stands.
            let response = ready.call(Request::from_parts(parts, payload)).await?;
            Ok(body::finish(admitted, response.map(Body::new)))
        })
    }
}

impl fmt::Debug for RateLimitLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimitLayer").field("limiter", &self.limiter).finish_non_exhaustive()
    }
}
