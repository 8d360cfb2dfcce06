//! An app under test, called in process.

use std::rc::Rc;

use actix_web::dev::ServiceResponse;
use actix_web::test::{self, TestRequest};
use actix_web::{App, HttpRequest, HttpResponse, web};
use futures_util::future::LocalBoxFuture;
use ratelimit_actix::{Claims, RateLimiter, RateLimiterBuilder, TestClock};

use crate::harness::{configured, logs};

#[derive(Clone)]
pub struct Client(Rc<dyn Fn(TestRequest) -> LocalBoxFuture<'static, HttpResponse>>);

impl Client {
    pub async fn new(limiter: &RateLimiter, routes: impl FnOnce(&mut web::ServiceConfig)) -> Self {
        let app = Rc::new(test::init_service(App::new().app_data(limiter.clone()).configure(routes)).await);
        Self(Rc::new(move |request| {
            let app = Rc::clone(&app);
            Box::pin(async move {
                let result = test::try_call_service(&*app, request.to_request()).await;
                result.map_or_else(|error| error.error_response(), |response: ServiceResponse| response.into_parts().1)
            })
        }))
    }

    pub async fn send(&self, request: TestRequest) -> HttpResponse {
        (self.0)(request).await
    }

    pub async fn status(&self, request: TestRequest) -> u16 {
        self.send(request).await.status().as_u16()
    }

    /// The statuses of `N` requests, one after another.
    pub async fn statuses<const N: usize>(&self, request: impl Fn() -> TestRequest) -> [u16; N] {
        let mut statuses = [0; N];
        for status in &mut statuses {
            *status = self.status(request()).await;
        }
        statuses
    }
}

/// On `memory://`, with time standing still and users named by `X-User`.
pub fn builder(section: serde_json::Value) -> RateLimiterBuilder {
    logs::capture();
    RateLimiter::builder(configured("memory://", section)).clock(TestClock::new()).identify(by_header)
}

pub async fn plain() -> RateLimiter {
    builder(serde_json::json!({})).build().await.unwrap()
}

pub async fn by_header(request: &HttpRequest) -> actix_web::Result<Option<Claims>> {
    let claims = request.headers().get("x-user").map(|user| match serde_json::from_slice(user.as_bytes()) {
        Ok(object @ serde_json::Value::Object(_)) => object.into(),
        _ => Claims::new().with("sub", String::from_utf8_lossy(user.as_bytes())),
    });
    Ok(claims)
}

pub fn get(path: &str) -> TestRequest {
    TestRequest::get().uri(path).peer_addr(([203, 0, 113, 1], 40_000).into())
}

pub fn as_user(user: &str, path: &str) -> TestRequest {
    get(path).insert_header(("x-user", user))
}

pub fn header<'a>(response: &'a HttpResponse, name: &str) -> Option<&'a str> {
    response.headers().get(name).map(|value| value.to_str().unwrap())
}

/// The status, the limit and what remains.
pub fn budget(response: &HttpResponse) -> (u16, u64, u64) {
    let number = |name| header(response, name).unwrap_or_else(|| panic!("no {name}: {response:?}")).parse().unwrap();
    (response.status().as_u16(), number("x-ratelimit-limit"), number("x-ratelimit-remaining"))
}

pub async fn text(response: HttpResponse) -> String {
    String::from_utf8(actix_web::body::to_bytes(response.into_body()).await.unwrap().into()).unwrap()
}

pub async fn body(response: HttpResponse) -> serde_json::Value {
    serde_json::from_str(&text(response).await).unwrap()
}

pub async fn ok() -> &'static str {
    "ok"
}

/// Runs a real server on loopback until the test's runtime ends, and returns its port.
pub fn serve(limiter: &RateLimiter, routes: fn(&mut web::ServiceConfig)) -> u16 {
    let limiter = limiter.clone();
    let server = actix_web::HttpServer::new(move || App::new().app_data(limiter.clone()).configure(routes));
    let server = server.workers(2).disable_signals().bind(("127.0.0.1", 0)).unwrap();
    let port = server.addrs()[0].port();
    actix_web::rt::spawn(server.run());
    port
}

/// For blocking calls to a server that runs on this test's runtime.
pub async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    actix_web::rt::task::spawn_blocking(work).await.unwrap()
}
