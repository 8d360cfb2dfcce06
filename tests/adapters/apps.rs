//! One app, written on actix-web and on axum, and served on loopback until it is dropped.

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, stream};
use ratelimit_core::{Algorithm, Claims, Quota, RateLimiterOptions, TestClock};
use tokio::sync::oneshot;

use crate::harness::secs;

pub struct Server {
    pub port: u16,
    _stop: oneshot::Sender<()>,
}

/// Both apps have the same time, so that their headers can be compared.
fn clock() -> TestClock {
    TestClock::at(SystemTime::UNIX_EPOCH + secs(1_800_000_000))
}

/// The builder with the app's rules and hooks. `$text` reads a header, and `$rejection` is a 401.
macro_rules! rules {
    ($adapter:ident, $options:expr, $text:path, $rejection:expr) => {{
        use $adapter::{Limit, RateLimiter};
        let two = |name: &str| Limit::named(name).algorithm(Algorithm::SlidingLog).calls(2);
        RateLimiter::builder($options)
            .clock(clock())
            .identify(async |request| {
                let plan = $text(request, "plan").unwrap_or_default();
                Ok($text(request, "user").map(|user| Claims::new().with("sub", user).with("plan", plan)))
            })
            .limit(two("ip"))
            .limit(two("hundred").calls(100))
            .limit(two("one").calls(1))
            .limit(two("path").per_path())
            .limit(two("failures").count([401]))
            .limit(two("metered").calls(100).cost(10))
            .limit(two("places").algorithm(Algorithm::Concurrency).calls(1))
            .limit(two("user").claim("sub").quota_with(async |request| {
                let claims = $adapter::claims(request).await?;
                Ok(claims.filter(|claims| claims.get("plan") == Some("pro")).map(|_| Quota::new(3)))
            }))
            .limit(
                two("hooks")
                    .calls(10)
                    .skip_if(async |request| Ok($text(request, "skip").is_some()))
                    .cost_with(async |request| Ok($text(request, "cost").map_or(1, |cost| cost.parse().unwrap())))
                    .key_with(async |request| match $text(request, "key") {
                        Some(key) if key == "bad" => Err($rejection),
                        key => Ok(key),
                    }),
            )
    }};
}

/// A body that goes on until the client leaves.
fn endless() -> impl futures_util::Stream<Item = Result<axum::body::Bytes, Infallible>> {
    stream::repeat(()).then(async |()| {
        tokio::time::sleep(Duration::from_millis(5)).await;
        Ok("more".into())
    })
}

fn serve(run: impl AsyncFnOnce(TcpListener) + Send + 'static) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let (port, (stop, stopped)) = (listener.local_addr().unwrap().port(), oneshot::channel());
    std::thread::spawn(move || {
        actix_web::rt::System::new().block_on(async {
            tokio::select! {
                () = run(listener) => {}
                _ = stopped => actix_web::rt::System::current().stop(),
            }
        });
    });
    Server { port, _stop: stop }
}

pub fn on_actix(options: RateLimiterOptions) -> Server {
    use actix_web::error::ErrorUnauthorized;
    use actix_web::web::{self, Data, get};
    use actix_web::{App, HttpRequest, HttpResponse, HttpServer, Result};
    use ratelimit_actix::{Permit, RateLimiter};

    fn text(request: &HttpRequest, name: &str) -> Option<String> {
        Some(request.headers().get(name)?.to_str().ok()?.to_owned())
    }
    async fn ok() -> &'static str {
        "ok"
    }
    async fn login(request: HttpRequest) -> HttpResponse {
        if text(&request, "password").is_some() { HttpResponse::Ok() } else { HttpResponse::Unauthorized() }.finish()
    }
    async fn settle(permit: Permit) -> String {
        permit.settle(3);
        format!("{:?}", permit.remaining())
    }
    async fn who(request: HttpRequest) -> Result<String> {
        Ok(format!("{:?}", ratelimit_actix::claims(&request).await?.as_ref().and_then(|claims| claims.get("sub"))))
    }
    async fn check(limiter: Data<RateLimiter>, how: web::Path<String>) -> Result<&'static str> {
        match how.as_str() {
            "all" => limiter.check_all([("hundred", "a", 1), ("one", "a", 1)]).await?,
            "acquire" => limiter.acquire("one", "a", 1, secs(1)).await?,
            rule => limiter.check(rule, "a", 1).await?,
        };
        Ok("ok")
    }
    async fn usage(limiter: Data<RateLimiter>, request: HttpRequest) -> Result<String> {
        let usage = limiter.usage("user", &request).await?;
        Ok(format!("{} of {}", usage.spent, usage.status.limit()))
    }

    serve(async |listener| {
        let limiter = rules!(ratelimit_actix, options, text, ErrorUnauthorized("bad key")).build().await.unwrap();
        let app = move || {
            let limited = |path, names: &[&str]| web::resource(path).wrap(limiter.middleware(names));
            let nested = web::scope("/nest")
                .service(limited("/items/{id}", &["path"]).to(ok))
                .service(limited("/folders/{id}/", &["path"]).to(ok))
                .service(limited("/files/{rest:.*}", &["path"]).to(ok));
            let own_header = async || HttpResponse::Ok().insert_header(("x-ratelimit-limit", "mine")).finish();
            App::new()
                .app_data(Data::new(limiter.clone()))
                .service(limited("/ip", &["ip"]).to(ok))
                .service(limited("/stack", &["hundred", "one"]).to(ok))
                .service(limited("/twice", &["ip"]).wrap(limiter.middleware(["hundred", "ip"])).to(ok))
                .service(limited("/hundred", &["hundred"]).to(ok))
                .service(limited("/user", &["user"]).to(who))
                .service(limited("/hooks", &["hooks"]).to(ok))
                .service(limited("/login", &["failures"]).to(login))
                .service(limited("/settle", &["metered"]).to(settle))
                .service(limited("/own-header", &["ip"]).to(own_header))
                .service(limited("/misnamed", &["nothing"]).to(ok))
                .service(limited("/place", &["places"]).to(ok))
                .service(limited("/stream", &["places"]).to(async || HttpResponse::Ok().streaming(endless())))
                .service(nested)
                .route("/check/{how}", get().to(check))
                .route("/usage", get().to(usage))
                .route("/health", get().to(ratelimit_actix::health))
                .service(limiter.admin("/admin", async |request| Ok(text(request, "operator").is_some())))
        };
        HttpServer::new(app).workers(1).disable_signals().listen(listener).unwrap().run().await.unwrap();
    })
}

pub fn on_axum(options: RateLimiterOptions) -> Server {
    use axum::extract::{Path, State};
    use axum::http::StatusCode;
    use axum::http::request::Parts;
    use axum::response::Result;
    use axum::routing::get;
    use axum::{Extension, Router};
    use ratelimit_tower::{Permit, RateLimiter};

    fn text(request: &Parts, name: &str) -> Option<String> {
        Some(request.headers.get(name)?.to_str().ok()?.to_owned())
    }
    async fn ok() -> &'static str {
        "ok"
    }
    async fn login(request: Parts) -> StatusCode {
        if text(&request, "password").is_some() { StatusCode::OK } else { StatusCode::UNAUTHORIZED }
    }
    async fn settle(Extension(permit): Extension<Permit>) -> String {
        permit.settle(3);
        format!("{:?}", permit.remaining())
    }
    async fn who(request: Parts) -> Result<String> {
        Ok(format!("{:?}", ratelimit_tower::claims(&request).await?.as_ref().and_then(|claims| claims.get("sub"))))
    }
    async fn check(State(limiter): State<RateLimiter>, Path(how): Path<String>) -> Result<&'static str> {
        match how.as_str() {
            "all" => limiter.check_all([("hundred", "a", 1), ("one", "a", 1)]).await?,
            "acquire" => limiter.acquire("one", "a", 1, secs(1)).await?,
            rule => limiter.check(rule, "a", 1).await?,
        };
        Ok("ok")
    }
    async fn usage(State(limiter): State<RateLimiter>, request: Parts) -> Result<String> {
        let usage = limiter.usage("user", &request).await?;
        Ok(format!("{} of {}", usage.spent, usage.status.limit()))
    }

    serve(async |listener| {
        let limiter =
            rules!(ratelimit_tower, options, text, (StatusCode::UNAUTHORIZED, "bad key").into()).build().await.unwrap();
        let nested = Router::new()
            .route("/items/{id}", get(ok))
            .route("/folders/{id}/", get(ok))
            .route("/files/{*rest}", get(ok))
            .route_layer(limiter.layer("path"));
        let app = Router::new()
            .route("/ip", get(ok))
            .layer(limiter.layer("ip"))
            .route("/stack", get(ok).layer(limiter.layer(["hundred", "one"])))
            .route("/twice", get(ok).route_layer(limiter.layer("ip")).layer(limiter.layer(["hundred", "ip"])))
            .route("/hundred", get(ok).layer(limiter.layer("hundred")))
            .route("/user", get(who).layer(limiter.layer("user")))
            .route("/hooks", get(ok).layer(limiter.layer("hooks")))
            .route("/login", get(login).layer(limiter.layer("failures")))
            .route("/settle", get(settle).layer(limiter.layer("metered")))
            .route("/own-header", get(async || [("x-ratelimit-limit", "mine")]).layer(limiter.layer("ip")))
            .route("/misnamed", get(ok).layer(limiter.layer("nothing")))
            .route("/place", get(ok).layer(limiter.layer("places")))
            .route("/stream", get(async || axum::body::Body::from_stream(endless())).layer(limiter.layer("places")))
            .nest("/nest", nested)
            .route("/check/{how}", get(check))
            .route("/usage", get(usage))
            .route("/health", get(ratelimit_tower::health))
            .nest_service("/admin", limiter.admin(async |request| Ok(text(request, "operator").is_some())))
            .with_state(limiter);
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await.unwrap();
    })
}
