//! The layer around plain tower services, its hooks, and how it learns the peer.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::connect_info::MockConnectInfo;
use axum::http::request::Parts;
use axum::http::{Request, Response, StatusCode};
use axum::response::IntoResponse;
use axum::{Router, routing::get};
use futures_util::FutureExt;
use ratelimit_tower::{Algorithm, Caller, Limit, Permit, RateLimiter, Scope};
use tower::limit::ConcurrencyLimit;
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::harness::example::{self, Example, send};
use crate::harness::{eventually, logs, options};

async fn limiter(limit: Limit) -> RateLimiter {
    RateLimiter::builder(options("memory://")).limit(limit).build().await.unwrap()
}

fn global(calls: u64) -> Limit {
    Limit::named("api").scope(Scope::Global).calls(calls).period(crate::harness::secs(3600))
}

async fn ok<B>(_: Request<B>) -> Result<Response<String>, Infallible> {
    Ok(Response::new("ok".into()))
}

#[tokio::test]
async fn a_plain_service_is_called_only_once_it_is_ready() {
    // ConcurrencyLimit panics if the clone that is called is not the one that was polled.
    let limiter = limiter(global(2)).await;
    let mut first = limiter.layer("api").layer(ConcurrencyLimit::new(service_fn(ok), 1));
    let mut second = first.clone();

    let running = first.ready().await.unwrap().call(Request::new(()));
    assert!(second.ready().now_or_never().is_none());
    assert_eq!(running.await.unwrap().status(), 200);
    for status in [200, 429, 429] {
        assert_eq!(second.ready().await.unwrap().call(Request::new(())).await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn a_services_error_passes_through_and_stays_charged() {
    let limiter = limiter(global(1).count([401])).await;
    let failing = service_fn(async |_: Request<()>| Err::<Response<Body>, _>("broken"));
    let service = limiter.layer("api").layer(failing);
    assert_eq!(service.clone().oneshot(Request::new(())).await.unwrap_err(), "broken");
    assert_eq!(service.oneshot(Request::new(())).await.unwrap().status(), 429);
}

#[tokio::test]
async fn a_place_is_free_when_the_body_ends_though_the_permit_is_kept() {
    let limiter = limiter(global(1).algorithm(Algorithm::Concurrency)).await;
    let service = limiter.layer("api").layer(service_fn(async |request: Request<()>| {
        let permit = request.extensions().get::<Permit>().unwrap().clone();
        Response::builder().extension(permit).body(String::from("ok"))
    }));
    let status = async || service.clone().oneshot(Request::new(())).await.unwrap().status();

    let (_with_permit, body) = service.clone().oneshot(Request::new(())).await.unwrap().into_parts();
    assert_eq!(status().await, 429);
    assert_eq!(to_bytes(body, 10).await.unwrap(), "ok");
    eventually("the place is free", async || status().await == 200).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn hooks_are_async_fns_or_closures_that_borrow_what_they_capture() {
    async fn cost(request: &Parts) -> ratelimit_tower::Result<u64> {
        Ok(request.uri.query().and_then(|query| query.parse().ok()).ok_or(StatusCode::BAD_REQUEST)?)
    }
    let tenants = Arc::new(tokio::sync::Mutex::new(String::from("acme")));
    let limit = Limit::named("api")
        .calls(5)
        .period(crate::harness::secs(3600))
        .cost_with(cost)
        .key_with(async move |_: &Parts| Ok(Some(tenants.lock().await.clone())))
        .skip_if(async |request: &Parts| -> ratelimit_tower::Result<bool> { Ok(request.uri.path() == "/ping") });
    let limiter = RateLimiter::builder(options("memory://"))
        .limit(limit)
        .on_refusal(|_, request| (StatusCode::IM_A_TEAPOT, request.unwrap().uri.to_string()).into_response());
    let limiter = tokio::spawn(limiter.build()).await.unwrap().unwrap();

    let service = limiter.layer("api").peer_with(|_| None).layer(service_fn(ok));
    for (uri, status) in [("/?5", 200), ("/?1", 418), ("/ping", 200), ("/?many", 400)] {
        let response = tokio::spawn(service.clone().oneshot(Request::get(uri).body(()).unwrap()));
        assert_eq!(response.await.unwrap().unwrap().status(), status, "{uri}");
    }
    assert_eq!(limiter.peek("api", "acme").await.unwrap().spent, 5);
}

#[tokio::test]
async fn the_peer_comes_from_a_hook_or_connect_info_and_its_lack_is_logged() {
    logs::capture();
    let limiter = limiter(global(9).scope(Scope::PerIp)).await;
    let (told, mocked) = (IpAddr::from([192, 0, 2, 1]), SocketAddr::from(([192, 0, 2, 2], 80)));
    let routes = || Router::new().route("/", get(async || "ok"));
    let has_logged = || !logs::with(&["no peer address", "into_make_service_with_connect_info"]).is_empty();

    for (app, caller, is_logged) in [
        (routes().layer(limiter.layer("api").peer_with(move |_| Some(told))), Caller::ip(told), false),
        (routes().layer(limiter.layer("api")).layer(MockConnectInfo(mocked)), Caller::ip(mocked.ip()), false),
        (routes().layer(limiter.layer("api")), Caller::unknown(), true),
    ] {
        assert_eq!(app.oneshot(Request::new(Body::empty())).await.unwrap().status(), 200);
        assert_eq!(limiter.peek("api", caller).await.unwrap().spent, 1);
        assert_eq!(has_logged(), is_logged);
    }
}

#[tokio::test]
async fn a_disabled_limiter_admits_under_any_name_and_still_gives_a_permit() {
    let handler = async |_: axum::Extension<Permit>| "ok";
    let app = Router::new().route("/", get(handler)).layer(RateLimiter::disabled().layer("anything"));
    assert_eq!(app.oneshot(Request::new(Body::empty())).await.unwrap().status(), 200);
}

#[tokio::test]
async fn claims_with_no_layer_is_a_500_that_names_the_fix() {
    logs::capture();
    let (request, ()) = Request::new(()).into_parts();
    assert_eq!(ratelimit_tower::claims(&request).await.unwrap_err().status(), 500);
    assert_eq!(logs::with(&["`claims` was called", "limiter.layer"]).len(), 1);
}

#[test]
fn the_example_limits_its_routes() {
    let server = Example::start(&mut example::command("axum"));
    for (line, headers, admitted) in [("GET /", &[][..], 5), ("GET /tenants/report", &["X-Tenant: acme"], 2)] {
        let statuses: Vec<_> = (0..=admitted).map(|_| send(server.port, line, headers, "").status).collect();
        assert_eq!(statuses, [vec![200; admitted], vec![429]].concat(), "{line}");
    }
    assert_eq!(send(server.port, "GET /tenants/report", &[], "").status, 400);
    assert_eq!([0; 2].map(|_| send(server.port, "POST /code", &[], "555").status), [200, 429]);
}
