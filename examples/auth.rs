//! Three ways to tell the limiter who is calling. Each scope gives a user two requests a minute.
//!
//!     curl -i -H 'Authorization: Bearer token-of-alice' localhost:8080/httpauth/me
//!     curl -c jar -X POST localhost:8080/identity/login/alice && curl -i -b jar localhost:8080/identity/me
//!     curl -i -H 'X-Account-Key: key-of-7' localhost:8080/extractor/me

use std::future::{Ready, ready};

use actix_identity::{Identity, IdentityMiddleware};
use actix_session::SessionMiddleware;
use actix_session::storage::CookieSessionStore;
use actix_web::cookie::Key;
use actix_web::dev::{Payload, ServiceRequest};
use actix_web::error::ErrorUnauthorized;
use actix_web::{App, Error, FromRequest, HttpMessage, HttpRequest, HttpServer, Result, web};
use actix_web_httpauth::extractors::bearer::BearerAuth;
use actix_web_httpauth::middleware::HttpAuthentication;
use ratelimit_actix::{Claims, RateLimiter, RateLimiterOptions, rate_limit};

#[rate_limit(calls = 2, period = "1m", scope = PerUser)]
async fn me() -> &'static str {
    "ok\n"
}

/// actix-web-httpauth: the validator puts `Claims` in the request's extensions.
async fn validate(request: ServiceRequest, bearer: BearerAuth) -> Result<ServiceRequest, (Error, ServiceRequest)> {
    let Some(user) = bearer.token().strip_prefix("token-of-") else {
        return Err((ErrorUnauthorized("unknown token"), request));
    };
    request.extensions_mut().insert(Claims::new().with("sub", user));
    Ok(request)
}

/// actix-identity: an `identify` hook reads the session. `Identity` panics outside its middleware, so a
/// limiter with this hook must serve only routes inside it.
async fn from_session(request: &HttpRequest) -> Result<Option<Claims>> {
    let id = Identity::extract(request).await.ok().and_then(|identity| identity.id().ok());
    Ok(id.map(|id| Claims::new().with("sub", id)))
}

async fn log_in(request: HttpRequest, user: web::Path<String>) -> Result<&'static str> {
    Identity::login(&request.extensions(), user.into_inner())?;
    Ok("logged in\n")
}

/// The app's own extractor: an `identify` hook runs it.
struct Account(u32);

impl FromRequest for Account {
    type Error = Error;
    type Future = Ready<Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let key = request.headers().get("x-account-key").and_then(|key| key.to_str().ok());
        let id = key.and_then(|key| key.strip_prefix("key-of-")?.parse().ok());
        ready(id.map(Self).ok_or_else(|| ErrorUnauthorized("unknown key")))
    }
}

async fn from_extractor(request: &HttpRequest) -> Result<Option<Claims>> {
    Ok(Account::extract(request).await.ok().map(|Account(id)| Claims::new().with("sub", id)))
}

#[actix_web::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A real app has one way to authenticate, and so one limiter.
    let plain = RateLimiter::new(RateLimiterOptions::memory()).await?;
    let by_session = RateLimiter::builder(RateLimiterOptions::memory()).identify(from_session).build().await?;
    let by_extractor = RateLimiter::builder(RateLimiterOptions::memory()).identify(from_extractor).build().await?;

    let key = Key::generate();
    let app = move || {
        let scope =
            |path, limiter: &RateLimiter| web::scope(path).app_data(limiter.clone()).route("/me", web::get().to(me));
        let sessions = SessionMiddleware::builder(CookieSessionStore::default(), key.clone()).cookie_secure(false);
        let identity = scope("/identity", &by_session).route("/login/{user}", web::post().to(log_in));
        App::new()
            .service(scope("/httpauth", &plain).wrap(HttpAuthentication::bearer(validate)))
            .service(identity.wrap(IdentityMiddleware::default()).wrap(sessions.build()))
            .service(scope("/extractor", &by_extractor))
    };
    let server =
        HttpServer::new(app).bind(("127.0.0.1", std::env::var("PORT").map_or(Ok(8080), |port| port.parse())?))?;
    println!("Listening on http://{}", server.addrs()[0]);
    Ok(server.run().await?)
}
