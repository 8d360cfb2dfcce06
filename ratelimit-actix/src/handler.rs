//! What a limited handler runs.

use actix_web::{FromRequest, Handler, HttpRequest, HttpResponse, Responder, web};

use crate::registry::Site;
use crate::visit::Visit;
use crate::{RateLimiter, enforce, response};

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
    let visit = match admit(site, &request).await {
        Ok(visit) => visit,
        Err(response) => return response,
    };
    let mut payload = payload.into_inner();
    let response = match Args::from_request(&request, &mut payload).await {
        Ok(arguments) => handler.call(arguments).await.respond_to(&request).map_into_boxed_body(),
        Err(error) => HttpResponse::from_error(error),
    };
    visit.end(&request, response)
}

/// Apart from `handle`, so that it is compiled once and not for each handler.
async fn admit(site: &'static Site, request: &HttpRequest) -> Result<Visit, HttpResponse> {
    let Some(RateLimiter(shared)) = RateLimiter::of(request) else {
        let fix = "add `.app_data(limiter.clone())` to the App; in a test, `RateLimiter::disabled()` will do";
        return Err(response::mistake(&format_args!(
            "{} is rate limited, but the app has no limiter; {fix}",
            site.path
        )));
    };
    let late;
    let uses = match shared.registry.site(site) {
        Some(uses) => &uses[..],
        None if !shared.core.settings().options.enabled => &[][..],
        None => {
            late = shared.registry.late_site(site, &shared.core).map_err(|error| response::mistake(&error))?;
            &late[..]
        }
    };
    enforce::admit(shared, uses, request).await
}
