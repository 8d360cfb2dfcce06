//! What a limited handler declares, and what it runs.

use actix_web::{FromRequest, Handler, HttpRequest, HttpResponse, Responder, web};
use ratelimit_core::adapter::{Admitted, HandlerId, Rules};

use crate::__private::Operation;
use crate::{Error, Limit, RateLimiter, body};

/// A limited handler. The attribute makes one static of this type, which holds no limiter's state.
pub struct Site {
    /// The module path and the function's name.
    pub path: &'static str,
    /// The file and the line.
    pub position: &'static str,
    /// Its attributes, from the top, each with whether it has a `name`.
    pub limits: fn() -> Vec<(Limit, bool)>,
    /// What utoipa knows of it.
    pub operation: fn() -> Operation,
}

inventory::collect!(&'static Site);

impl Site {
    /// Every handler that is linked in, in an order that makes start-up errors repeatable.
    pub(crate) fn all() -> Vec<&'static Self> {
        let mut sites: Vec<_> = inventory::iter::<&Self>.into_iter().copied().collect();
        sites.sort_by_key(|site| (site.path, site.position));
        sites
    }

    pub(crate) fn id(&'static self) -> HandlerId {
        HandlerId(std::ptr::from_ref(self).addr())
    }

    /// Its rules, the unnamed ones named by their position among themselves.
    pub(crate) fn named_limits(&self) -> Vec<Limit> {
        let mut unnamed = 0;
        let name = |(limit, is_named): (Limit, bool)| {
            if is_named {
                return limit;
            }
            unnamed += 1;
            let name = if unnamed == 1 { self.path.into() } else { format!("{}#{unnamed}", self.path) };
            limit.generated_name(name, self.position)
        };
        (self.limits)().into_iter().map(name).collect()
    }

    /// Apart from `handle`, so that it is compiled once and not for each handler.
    async fn admit(&'static self, request: &HttpRequest) -> Result<Admitted, HttpResponse> {
        let limiter = RateLimiter::of(request, format_args!("{} is rate limited", self.path))?;
        if let Some(rules) = limiter.handler_rules(self.id()) {
            return limiter.admit(rules, request).await;
        }
        let problem = "start-up did not see this handler, as happens in a library that is loaded later; \
                       limit it with `limiter.middleware` instead";
        let rules = Rules::mistaken(Error::Rule { rule: self.path.into(), problem: problem.into() });
        Box::pin(limiter.admit(&rules, request)).await
    }
}

/// Checks first and extracts afterwards, so a refused body is never parsed and a malformed one counts.
pub async fn handle<F, Args>(
    site: &'static Site,
    handler: F,
    request: HttpRequest,
    payload: web::Payload,
) -> HttpResponse
where
    F: Handler<Args>,
    F::Output: Responder,
    Args: FromRequest,
{
    let admitted = match site.admit(&request).await {
        Ok(admitted) => admitted,
        Err(response) => return response,
    };
    let mut payload = payload.into_inner();
    let response = match Args::from_request(&request, &mut payload).await {
        Ok(arguments) => handler.call(arguments).await.respond_to(&request).map_into_boxed_body(),
        Err(error) => HttpResponse::from_error(error),
    };
    body::finish(admitted, response)
}
