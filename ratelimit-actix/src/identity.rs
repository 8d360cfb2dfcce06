//! Turns a request into the caller that a rule counts.

use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use actix_web::http::header::AUTHORIZATION;
use actix_web::{HttpMessage, HttpRequest, Result};

use crate::limiter::Shared;
use crate::{Caller, Claims};

/// Claims that the limiter found itself. They are kept apart from the app's own `Claims`.
struct Found(Claims);

/// The claims that the request is already known to have.
pub(crate) fn known_claims(request: &HttpRequest) -> Option<Claims> {
    let extensions = request.extensions();
    extensions.get::<Claims>().or_else(|| extensions.get::<Found>().map(|found| &found.0)).cloned()
}

/// From the app's middleware, else its `identify` hook, else a bearer token. `None` is a guest.
pub(crate) async fn claims(shared: &Shared, request: &HttpRequest) -> Result<Option<Claims>> {
    if let Some(claims) = known_claims(request) {
        return Ok(Some(claims));
    }
    let identified = match &shared.identify {
        Some(hook) => hook.run(request).await?,
        None => None,
    };
    let claims = identified.or_else(|| shared.jwt.load().as_ref()?.verify(bearer_token(request)?, shared.core.now()));
    if let Some(claims) = &claims {
        request.extensions_mut().insert(Found(claims.clone()));
    }
    Ok(claims)
}

fn bearer_token(request: &HttpRequest) -> Option<&str> {
    let (scheme, token) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub(crate) fn guest(address: Option<IpAddr>) -> Caller<'static> {
    address.map_or(Caller::unknown(), Caller::ip)
}

pub(crate) fn user<'a>(claims: &'a Claims, claim: &str) -> Caller<'a> {
    let by_name = || claims.get("name").map(Caller::named);
    claims.get(claim).map(Caller::user).or_else(by_name).unwrap_or(Caller::authenticated())
}

/// Notices a `PerUser` rule that is shown credentials but is never given claims.
#[derive(Default)]
pub(crate) struct ClaimWatch {
    is_over: AtomicBool,
}

impl ClaimWatch {
    pub(crate) fn observe(&self, rule: &str, request: &HttpRequest, has_claims: bool) {
        let is_telling = || has_claims || request.headers().contains_key(AUTHORIZATION);
        if !self.is_over.load(Relaxed) && is_telling() && !self.is_over.swap(true, Relaxed) && !has_claims {
            tracing::warn!(
                target: "ratelimit",
                rule,
                "this PerUser rule sees credentials but has never been given claims, so users count as guests, by \
                 address; put `Claims` in the request's extensions before the limiter runs, use `builder.identify`, \
                 or check the keys under `[rate_limiter.jwt]`"
            );
        }
    }
}
