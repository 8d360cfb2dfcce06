//! An app on loopback, with the admin scope mounted behind each kind of hook.

use std::sync::mpsc;

use actix_web::dev::ServerHandle;
use actix_web::error::ErrorUnauthorized;
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use ratelimit_actix::{Claims, Limit, RateLimiter, Scope};
use serde_json::Value;

use crate::harness::example::send;
use crate::harness::{options, secs};

pub const TOKEN: &str = "Bearer s3cret";
/// It changes the page's title if it is ever taken for markup.
pub const HOSTILE: &str = "\"'><img src=x onerror=document.title=1>";

pub struct Site {
    pub port: u16,
    server: ServerHandle,
}

fn header<'a>(request: &'a HttpRequest, name: &str) -> Option<&'a str> {
    request.headers().get(name)?.to_str().ok()
}

async fn limiter(store: &str) -> RateLimiter {
    RateLimiter::builder(options(store))
        .identify(async |request| Ok(header(request, "x-user").map(|user| Claims::new().with("sub", user))))
        .limit(Limit::named("search").scope(Scope::PerUser).calls(2).period(secs(3600)))
        .limit(Limit::named("pages").scope(Scope::PerIp).per_path())
        .limit(Limit::named(format!("z{HOSTILE}")))
        .build()
        .await
        .unwrap()
}

fn routes(limiter: &RateLimiter, config: &mut web::ServiceConfig) {
    let by_header = async |request: &HttpRequest| Ok(header(request, "authorization") == Some(TOKEN));
    let by_challenge = async |request: &HttpRequest| match header(request, "authorization") {
        Some(TOKEN) => Ok(true),
        _ => Err(ErrorUnauthorized("who are you?")),
    };
    let by_cookie = async |request: &HttpRequest| Ok(header(request, "cookie") == Some("role=operator"));
    let sign_in = async || HttpResponse::Ok().insert_header(("set-cookie", "role=operator; Path=/")).body("welcome");
    config
        .service(limiter.admin("/open", async |_| Ok(true)))
        .service(limiter.admin("/header", by_header))
        .service(web::scope("/a/{tenant}").service(limiter.admin("/v1.0/limits", by_challenge)))
        .service(limiter.admin("/cookie", by_cookie))
        .route("/sign-in", web::get().to(sign_in))
        .route("/blank", web::get().to(async || web::Html::new("<!doctype html><body>blank")))
        .service(web::resource("/search").wrap(limiter.middleware("search")).to(async || "ok"));
}

impl Site {
    pub fn start(store: &str) -> Self {
        let (store, (started, site)) = (store.to_owned(), mpsc::channel());
        std::thread::spawn(move || {
            actix_web::rt::System::new().block_on(async {
                let limiter = limiter(&store).await;
                let app = move || App::new().app_data(limiter.clone()).configure(|config| routes(&limiter, config));
                let server = HttpServer::new(app).workers(1).disable_signals().bind(("127.0.0.1", 0)).unwrap();
                let (port, server) = (server.addrs()[0].port(), server.run());
                started.send(Self { port, server: server.handle() }).unwrap();
                server.await.unwrap();
            });
        });
        site.recv().unwrap()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// The statuses of this many requests by the user, who is allowed two.
    pub fn search(&self, user: &str, times: usize) -> Vec<u16> {
        (0..times).map(|_| send(self.port, "GET /search", &[&format!("X-User: {user}")], "").status).collect()
    }

    /// Asks the admin scope as a script would, such as `"POST /block"`.
    pub fn admin(&self, line: &str, body: Value) -> Value {
        let reply = send(self.port, &line.replacen('/', "/open/", 1), &[], &body.to_string());
        assert!(reply.status == 200, "{}", reply.text());
        reply.json()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        // The order to stop is sent by the call, and the future only waits.
        drop(self.server.stop(false));
    }
}
