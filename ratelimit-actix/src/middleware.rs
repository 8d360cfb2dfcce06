//! Limits an app, a scope, a resource or a route.

use std::future::{Ready, ready};
use std::pin::Pin;
use std::rc::Rc;

use actix_web::body::MessageBody;
use actix_web::dev::{Payload, Service, ServiceRequest, ServiceResponse, Transform, forward_ready};

use crate::preflight::Preflight;
use crate::registry::Use;
use crate::{Error, RateLimiter, enforce, response};

/// What [`RateLimiter::middleware`] gives, for `wrap`.
#[derive(Clone)]
pub struct RateLimitMiddleware {
    limiter: RateLimiter,
    rule: Result<Use, Error>,
}

impl RateLimiter {
    /// Applies the named rule to everything that it wraps. CORS preflights are free.
    ///
    /// If no rule has the name, the cause is logged and every request is answered with a 500.
    ///
    /// ```
    /// # use actix_web::{App, web};
    /// # use ratelimit_actix::{Limit, RateLimiter, RateLimiterOptions};
    /// # #[actix_web::main] async fn main() -> Result<(), ratelimit_actix::Error> {
    /// let limiter = RateLimiter::builder(RateLimiterOptions::memory())
    ///     .limit(Limit::named("api").calls(600))
    ///     .build()
    ///     .await?;
    /// let app = App::new().service(web::scope("/api").wrap(limiter.middleware("api")));
    /// # Ok(()) }
    /// ```
    pub fn middleware(&self, name: &str) -> RateLimitMiddleware {
        let settings = self.0.core.settings();
        let rule = self.0.registry.named(name, &settings);
        if let Some(error) = rule.as_ref().err().filter(|_| settings.options.enabled) {
            response::log_mistake(error);
        }
        RateLimitMiddleware { limiter: self.clone(), rule }
    }
}

impl<S, B> Transform<S, ServiceRequest> for RateLimitMiddleware
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = actix_web::Error> + 'static,
    B: MessageBody + 'static,
{
    type Response = ServiceResponse;
    type Error = actix_web::Error;
    type Transform = Limited<S>;
    type InitError = ();
    type Future = Ready<Result<Limited<S>, ()>>;

    fn new_transform(&self, service: S) -> Self::Future {
        ready(Ok(Limited { service: Rc::new(service), middleware: Rc::new(self.clone()) }))
    }
}

pub struct Limited<S> {
    service: Rc<S>,
    middleware: Rc<RateLimitMiddleware>,
}

impl<S, B> Service<ServiceRequest> for Limited<S>
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = actix_web::Error> + 'static,
    B: MessageBody + 'static,
{
    type Response = ServiceResponse;
    type Error = actix_web::Error;
    type Future = Pin<Box<dyn Future<Output = actix_web::Result<ServiceResponse>>>>;

    forward_ready!(service);

    fn call(&self, mut request: ServiceRequest) -> Self::Future {
        let (service, middleware) = (Rc::clone(&self.service), Rc::clone(&self.middleware));
        Box::pin(async move {
            let RateLimiter(shared) = &middleware.limiter;
            let uses = match &middleware.rule {
                Ok(rule) => std::slice::from_ref(rule),
                Err(_) if !shared.core.settings().options.enabled => &[],
                Err(error) => return Ok(request.into_response(response::mistake(error))),
            };
            let preflight = Preflight::of(&request, &shared.preflights);
            let is_free = preflight.as_ref().is_some_and(Preflight::is_free);
            if is_free {
                // HTTP/2 can carry a body that no header announces.
                request.set_payload(Payload::None);
            }
            // A refusal is a response and not an error, so that middleware further out, such as CORS, sees it.
            let visit = match enforce::admit(shared, if is_free { &[] } else { uses }, request.request()).await {
                Ok(visit) => visit,
                Err(response) => return Ok(request.into_response(response)),
            };
            let result = service.call(request).await.map(ServiceResponse::map_into_boxed_body);
            let is_owed = preflight.is_some_and(|preflight| preflight.was_served(result.as_ref().ok())) && is_free;
            match result {
                Ok(response) => {
                    let (request, response) = response.into_parts();
                    let visit =
                        if is_owed { Box::pin(enforce::admit(shared, uses, &request)).await } else { Ok(visit) };
                    let response = visit.map_or_else(|refusal| refusal, |visit| visit.end(&request, response));
                    Ok(ServiceResponse::new(request, response))
                }
                Err(mut error) => {
                    visit.fail(&mut error);
                    Err(error)
                }
            }
        })
    }
}

impl std::fmt::Debug for RateLimitMiddleware {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RateLimitMiddleware").finish_non_exhaustive()
    }
}
