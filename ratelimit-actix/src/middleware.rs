//! Limits an app, a scope, a resource or a route.

use std::future::{Ready, ready};
use std::pin::Pin;
use std::rc::Rc;

use actix_web::body::MessageBody;
use actix_web::dev::{Extensions, Service, ServiceRequest, ServiceResponse, Transform, forward_ready};
use ratelimit_core::adapter::{RuleNames, Rules};

use crate::{Actix, RateLimiter, body};

/// What [`RateLimiter::middleware`] gives, for `wrap`.
#[derive(Debug, Clone)]
pub struct RateLimitMiddleware {
    limiter: RateLimiter,
    rules: Rules<Actix>,
}

impl RateLimiter {
    /// Applies the named rule, or a list of them as one decision, to every request that reaches it.
    ///
    /// Wrap `Cors` outside it, so that preflights are answered first. If no rule has a name, the cause is logged and every request is answered with a 500.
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
    pub fn middleware(&self, names: impl RuleNames) -> RateLimitMiddleware {
        RateLimitMiddleware { limiter: self.clone(), rules: self.rules_named(names) }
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
        let mut data = Extensions::new();
        data.insert(Wrapping(self.limiter.clone()));
        ready(Ok(Limited { service: Rc::new(service), middleware: Rc::new(self.clone()), data: Rc::new(data) }))
    }
}

pub struct Limited<S> {
    service: Rc<S>,
    middleware: Rc<RateLimitMiddleware>,
    data: Rc<Extensions>,
}

/// The limiter of the nearest middleware, which `claims` uses in an app that has none in its `app_data`.
pub(crate) struct Wrapping(pub(crate) RateLimiter);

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
        request.add_data_container(Rc::clone(&self.data));
        let (service, middleware) = (Rc::clone(&self.service), Rc::clone(&self.middleware));
        Box::pin(async move {
            let admitted = match middleware.limiter.admit(&middleware.rules, request.request()).await {
                Ok(admitted) => admitted,
                // A refusal is a response and not an error, so that middleware further out, such as CORS, sees it.
                Err(response) => return Ok(request.into_response(response)),
            };
            match service.call(request).await {
                Ok(response) => {
                    let (request, response) = response.map_into_boxed_body().into_parts();
                    Ok(ServiceResponse::new(request, body::finish(admitted, response)))
                }
                Err(mut error) => {
                    // Only the response tells the status: an error's `status_code` need not agree with it.
                    error.add_response_mapper(move |mut response| {
                        body::conclude(&admitted, &mut response);
                        response
                    });
                    Err(error)
                }
            }
        })
    }
}
