//! Every shape of handler that the attribute can sit on. Clippy holds its output to the pedantic lints.

#![warn(clippy::pedantic)]

use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use actix_web::http::Method;
use actix_web::test::TestRequest;
use actix_web::{App, HttpRequest, HttpResponse, Responder, Result, get, post, routes, scope, test, web};
use ratelimit_actix::{RateLimiter, rate_limit};
use serde_json::json;

use crate::app::{Client, budget, builder, get, plain, text};
use crate::harness::logs;

const ONE: usize = 1;
const MINUTE: u32 = 60;

#[get("/below")]
#[rate_limit(calls = 1)]
async fn below() -> impl Responder {
    "ok"
}

/// A doc comment.
#[rate_limit(calls = ONE, period = MINUTE * 2, name = concat!("ab", "ove"),)]
#[get("/above")]
async fn above() -> impl Responder {
    "ok"
}

#[rate_limit(calls = 2 - 1, algorithm = ratelimit_actix::Algorithm::SlidingLog, shadow = false)]
async fn bare() -> HttpResponse {
    HttpResponse::Ok().finish()
}

#[routes]
#[get("/routes/a")]
#[rate_limit(calls = 1)]
#[get("/routes/b")]
async fn two_paths() -> &'static str {
    "ok"
}

#[scope("/scoped")]
mod scoped {
    use actix_web::get;

    #[get("/inner")]
    #[ratelimit_actix::rate_limit(calls = 1)]
    pub async fn inner() -> &'static str {
        "ok"
    }
}

#[get("/generic")]
#[rate_limit(calls = 1)]
async fn generic<T, const N: usize>() -> String
where
    T: Display + Default,
{
    T::default().to_string().repeat(N)
}

#[get("/patterns/{left}/{right}")]
#[rate_limit(calls = 1)]
async fn patterns(
    path: web::Path<(String, u8)>,
    web::Query(mut query): web::Query<Vec<(String, u8)>>,
    _: Method,
) -> Result<String> {
    query.push(path.into_inner());
    let (_, number) = query.pop().ok_or_else(|| actix_web::error::ErrorBadRequest("empty"))?;
    Ok(number.to_string())
}

type M = Method;

#[get("/sixteen")]
#[rate_limit(calls = 1)]
#[allow(clippy::too_many_arguments)]
#[rustfmt::skip]
async fn sixteen(_: M, _: M, _: M, _: M, _: M, _: M, _: M, _: M, _: M, _: M, _: M, _: M, _: M, _: M, _: M, last: M) -> String {
    last.to_string()
}

#[get("/configured")]
#[cfg_attr(test, rate_limit(calls = 1))]
#[cfg(test)]
async fn configured(#[cfg(not(test))] _: Missing) -> &'static str {
    "ok"
}

#[rate_limit(calls = 1)]
#[cfg(not(test))]
async fn configured() {}

macro_rules! handler {
    ($name:ident, $path:literal, $calls:expr, $period:expr, $hook:path) => {
        #[get($path)]
        #[rate_limit(calls = $calls, period = $period, skip_if = $hook)]
        async fn $name(request: HttpRequest) -> String {
            request.path().to_owned()
        }
    };
}
handler!(from_macro, "/macro", 1, "1h 30m", never);

#[allow(clippy::unused_async)]
async fn never(_: &HttpRequest) -> Result<bool> {
    Ok(false)
}

#[get("/traced/{id}")]
#[rate_limit(calls = 1)]
#[tracing::instrument]
async fn traced(id: web::Path<u32>) -> impl Responder {
    tracing::info!("inside the traced handler");
    "ok"
}

/// Names that generated code might have wanted for itself.
mod clashing {
    use actix_web::get;

    #[allow(dead_code)]
    pub struct Rule;
    #[allow(dead_code)]
    pub struct Some;
    mod std {}
    mod ratelimit_core {}

    macro_rules! named {
        ($($name:ident $path:literal),+) => {$(
            #[get($path)]
            #[ratelimit_actix::rate_limit(calls = 1)]
            pub async fn $name() -> &'static str { "ok" }
        )+};
    }
    named!(req "/req", request "/request", payload "/payload", handle "/handle", r#type "/type");
}

struct Controller;

impl Controller {
    #[rate_limit(calls = 1)]
    async fn associated() -> &'static str {
        "ok"
    }
}

#[actix_web::test]
async fn every_shape_of_handler_is_limited() {
    let client = Client::new(&plain().await, |config| {
        config.service((below, above, two_paths, scoped::inner, generic::<u8, 2>, patterns, sixteen, configured));
        config.service((from_macro, traced, clashing::req, clashing::request, clashing::payload, clashing::handle));
        config.service(clashing::r#type);
        config.route("/bare", web::get().to(bare)).route("/associated", web::get().to(Controller::associated));
    })
    .await;
    let paths = "below above bare routes/a scoped/inner generic patterns/a/7 sixteen configured macro traced/42 req \
                 request payload handle type associated";
    for path in paths.split(' ') {
        assert_eq!(client.statuses(|| get(&format!("/{path}"))).await, [200, 429], "{path}");
    }
    assert_eq!(client.status(get("/routes/b")).await, 429);
    assert_eq!(logs::with(&["traced{id=Path(42)}", "inside the traced handler"]).len(), 1);
}

#[get("/defaults")]
#[rate_limit]
async fn defaults() -> &'static str {
    "ok"
}

#[get("/some")]
#[rate_limit(period = 7)]
async fn some_defaults() -> &'static str {
    "ok"
}

#[actix_web::test]
async fn omitted_fields_come_from_the_options() {
    let section = json!({ "default_calls": 2, "default_period": 30, "default_scope": "Global", "default_algorithm": "TokenBucket" });
    let client =
        Client::new(&builder(section).build().await.unwrap(), |config| _ = config.service((defaults, some_defaults)))
            .await;
    for (path, wait) in [("/defaults", "15"), ("/some", "4")] {
        assert_eq!(client.statuses(|| get(path)).await, [200, 200]);
        let refused = client.send(TestRequest::get().uri(path)).await;
        assert_eq!((budget(&refused), crate::app::header(&refused, "retry-after")), ((429, 2, 0), Some(wait)));
    }
}

static PARSED: AtomicUsize = AtomicUsize::new(0);

#[derive(serde::Deserialize)]
#[serde(from = "u8")]
struct Counted;

impl From<u8> for Counted {
    fn from(_: u8) -> Self {
        PARSED.fetch_add(1, SeqCst);
        Self
    }
}

#[post("/body")]
#[rate_limit(calls = 2)]
async fn with_body(_: web::Json<Counted>) -> Result<&'static str> {
    Err(actix_web::error::ErrorImATeapot("the handler fails"))
}

#[actix_web::test]
async fn a_malformed_body_counts_and_a_refused_one_is_never_parsed() {
    let client = Client::new(&plain().await, |config| _ = config.service(with_body)).await;
    let post = async |body| budget(&client.send(TestRequest::post().uri("/body").set_json(body)).await);
    assert_eq!(
        [post(json!("junk")).await, post(json!(1)).await, post(json!(1)).await],
        [(400, 2, 1), (418, 2, 0), (429, 2, 0)]
    );
    assert_eq!(PARSED.load(SeqCst), 1);
}

#[actix_web::test]
async fn without_a_limiter_a_handler_answers_500_and_logs_the_fix() {
    logs::capture();
    let app = test::init_service(App::new().service(below)).await;
    assert_eq!(test::call_service(&app, get("/below").to_request()).await.status(), 500);
    assert_eq!(logs::with(&["attribute::below is rate limited", ".app_data(limiter.clone())"]).len(), 1);

    let app = test::init_service(App::new().app_data(web::Data::new(plain().await)).service(below)).await;
    assert_eq!(test::call_service(&app, get("/below").to_request()).await.status(), 200);
    assert_eq!(test::call_service(&app, get("/below").to_request()).await.status(), 429);
}

#[actix_web::test]
async fn a_disabled_limiter_admits_everything() {
    let switched_off = builder(json!({ "enabled": false })).build().await.unwrap();
    for limiter in [RateLimiter::disabled(), switched_off] {
        let wrapped = web::scope("").wrap(limiter.middleware("anything")).service(below);
        let client = Client::new(&limiter, |config| _ = config.service(wrapped)).await;
        assert_eq!(client.statuses(|| get("/below")).await, [200; 3]);
        assert_eq!(limiter.check("anything", "alice", 1).await.unwrap().remaining(), None);
    }
}

#[actix_web::test]
async fn a_handler_that_start_up_did_not_see_answers_500_and_is_logged() {
    use ratelimit_actix::__private::{Site, handle};

    static UNREGISTERED: Site = Site {
        path: "late",
        position: "late.rs:1",
        limits: || vec![(ratelimit_actix::Limit::named("").calls(1), false)],
        operation: ratelimit_actix::__operation!(__path_late),
    };
    let late = |request, payload| handle(&UNREGISTERED, crate::app::ok, request, payload);
    let client = Client::new(&plain().await, |config| _ = config.route("/", web::get().to(late))).await;
    assert_eq!(client.statuses(|| get("/")).await, [500, 500]);
    assert_eq!(logs::with(&["rule `late`", "start-up did not see this handler"]).len(), 1);
}

#[rate_limit(calls = 2 * ONE, skip_if = never)]
mod module {
    use actix_web::get;
    use ratelimit_actix::rate_limit;

    async fn helper() -> &'static str {
        std::future::ready("ok").await
    }

    pub async fn unmarked() -> &'static str {
        helper().await
    }

    #[get("/first")]
    pub async fn first() -> &'static str {
        helper().await
    }

    #[get("/stricter")]
    #[rate_limit(calls = 1)]
    pub async fn stricter() -> &'static str {
        "ok"
    }

    #[rate_limit(calls = 3)]
    pub mod nested {
        use super::{get, rate_limit};

        #[get("/nested")]
        pub async fn nested() -> &'static str {
            "ok"
        }

        #[rate_limit(skip)]
        #[get("/exempt")]
        pub async fn exempt() -> &'static str {
            "ok"
        }
    }
}

#[actix_web::test]
async fn a_module_limits_each_of_its_routes() {
    let limiter = plain().await;
    let routes = (module::first, module::stricter, module::nested::nested, module::nested::exempt);
    let client =
        Client::new(&limiter, |config| _ = config.service(routes).route("/to", web::get().to(module::unmarked))).await;
    assert_eq!(client.statuses(|| get("/first")).await, [200, 200, 429]);
    assert_eq!(client.statuses(|| get("/to")).await, [200, 200, 429]);
    assert_eq!(client.statuses(|| get("/stricter")).await, [200, 429]);
    assert_eq!(client.statuses(|| get("/nested")).await, [200, 200, 429]);
    assert_eq!(client.statuses(|| get("/exempt")).await, [200; 5]);

    let stricter = limiter.rules().into_iter().filter(|rule| rule.name.contains("module::stricter"));
    let stricter: Vec<_> = stricter.map(|rule| (rule.name, rule.calls.value)).collect();
    assert_eq!(
        stricter,
        [("http::attribute::module::stricter".into(), 1), ("http::attribute::module::stricter#2".into(), 2)]
    );
}

mod db {
    pub async fn list() -> &'static str {
        std::future::ready("ok").await
    }
}

#[rate_limit(calls = 1)]
mod namesakes {
    use actix_web::web;

    pub async fn list() -> &'static str {
        super::db::list().await
    }

    pub async fn delete() -> &'static str {
        "ok"
    }

    #[allow(unused_variables)]
    pub async fn allow() -> &'static str {
        "ok"
    }

    struct Controller;

    impl Controller {
        async fn show() -> &'static str {
            "ok"
        }
    }

    pub fn routes() -> actix_web::Scope {
        web::scope("").route("/delete", web::delete().to(delete)).route("/show", web::get().to(Controller::show))
    }
}

#[actix_web::test]
async fn a_module_limits_handlers_whose_names_mean_something_else_too() {
    let client = Client::new(&plain().await, |config| {
        config.route("/list", web::get().to(namesakes::list)).route("/allow", web::get().to(namesakes::allow));
        config.service(namesakes::routes());
    })
    .await;
    for (method, path) in
        [(Method::GET, "/list"), (Method::GET, "/allow"), (Method::GET, "/show"), (Method::DELETE, "/delete")]
    {
        assert_eq!(client.statuses(|| get(path).method(method.clone())).await, [200, 429], "{path}");
    }
}

#[get("/admin")]
#[rate_limit(calls = 2)]
#[actix_web_grants::protect("admin")]
async fn protected() -> &'static str {
    "secret"
}

#[actix_web::test]
async fn a_request_that_grants_forbid_still_counts() {
    let roles = |request: &actix_web::dev::ServiceRequest| {
        let role = request.query_string().to_owned();
        async move { Ok(std::collections::HashSet::from([role])) }
    };
    let scope = web::scope("").wrap(actix_web_grants::GrantsMiddleware::with_extractor(roles)).service(protected);
    let client = Client::new(&plain().await, |config| _ = config.service(scope)).await;
    assert_eq!(client.status(get("/admin?guest")).await, 403);
    assert_eq!(text(client.send(get("/admin?admin")).await).await, "secret");
    assert_eq!(client.status(get("/admin?admin")).await, 429);
}
