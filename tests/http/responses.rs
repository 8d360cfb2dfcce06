//! What a client is told.

use std::io::{Read, Write};
use std::time::SystemTime;

use actix_web::{HttpRequest, HttpResponse, get, web};
use futures_util::{StreamExt, stream};
use ratelimit_actix::{Limit, TestClock, rate_limit};
use serde_json::json;

use crate::app::{Client, as_user, aside, body, budget, builder, get, header, ok, plain, serve, text};
use crate::harness::example::send;
use crate::harness::{ms, secs};

#[get("/unnamed")]
#[rate_limit(calls = 1, period = 10, scope = PerUser)]
async fn unnamed() -> &'static str {
    "ok"
}

#[get("/named")]
#[rate_limit(name = "caf\u{e9} \"x\"\n", calls = 2, period = 60)]
async fn named() -> &'static str {
    "ok"
}

#[actix_web::test]
async fn a_refusal_is_a_problem_with_the_true_wait_rounded_up() {
    let clock = TestClock::at(SystemTime::UNIX_EPOCH + secs(1_900_000_000) + ms(200));
    let section = json!({ "messages": { "user": "Slow down, \"friend\".", "guest": "Sign in." } });
    let client = Client::new(&builder(section).clock(clock.clone()).build().await.unwrap(), |config| {
        _ = config.service(unnamed)
    })
    .await;
    let admitted = client.send(as_user("alice", "/unnamed")).await;
    assert_eq!((budget(&admitted), header(&admitted, "x-ratelimit-reset")), ((200, 1, 0), Some("1900000011")));
    assert_eq!(header(&admitted, "retry-after"), None);

    // The second of these comes from the refusal cache.
    for (elapsed, wait) in [(2500, "8"), (600, "7")] {
        clock.advance(ms(elapsed));
        let refused = client.send(as_user("alice", "/unnamed")).await;
        assert_eq!(budget(&refused), (429, 1, 0));
        let headers = ["retry-after", "x-ratelimit-reset", "cache-control", "content-type"]
            .map(|name| header(&refused, name).unwrap());
        assert_eq!(headers, [wait, "1900000011", "no-store", "application/problem+json"]);
        let problem = json!({
            "type": "https://iana.org/assignments/http-problem-types#quota-exceeded",
            "title": "Too Many Requests",
            "status": 429,
            "detail": "Slow down, \"friend\".",
            "violated-policies": ["default"],
        });
        assert_eq!(body(refused).await, problem);
    }
    clock.advance(secs(7));
    assert_eq!(client.status(as_user("alice", "/unnamed")).await, 200);
    client.send(get("/unnamed")).await;
    assert_eq!(body(client.send(get("/unnamed")).await).await["detail"], "Sign in.");
}

#[actix_web::test]
async fn the_headers_option_picks_the_headers() {
    for (style, has_classic, has_ietf) in [("ietf", false, true), ("both", true, true), ("none", false, false)] {
        let limiter = builder(json!({ "headers": style })).build().await.unwrap();
        let client = Client::new(&limiter, |config| _ = config.service((named, unnamed))).await;
        let response = client.send(get("/named")).await;
        assert_eq!(header(&response, "x-ratelimit-limit").is_some(), has_classic);
        assert_eq!(header(&response, "ratelimit-policy"), has_ietf.then_some("\"caf%C3%A9 %22x%22%0A\";q=2;w=60"));
        assert_eq!(header(&response, "ratelimit"), has_ietf.then_some("\"caf%C3%A9 %22x%22%0A\";r=1;t=60;a=1;w=60"));

        client.send(get("/unnamed")).await;
        let refused = client.send(get("/unnamed")).await;
        assert_eq!(header(&refused, "retry-after"), Some("10"));
        assert!(!format!("{:?}", refused.headers()).contains("unnamed") && !text(refused).await.contains("unnamed"));
    }
}

#[actix_web::test]
async fn on_refusal_replaces_the_response_and_keeps_the_headers() {
    let limiter = builder(json!({}))
        .on_refusal(|refusal, request| {
            let text = format!("{:?} at {:?}", refusal.reason(), request.map(HttpRequest::path));
            HttpResponse::ServiceUnavailable().insert_header(("cache-control", "private")).body(text)
        })
        .limit(Limit::named("inline").calls(1))
        .build()
        .await
        .unwrap();
    let client = Client::new(&limiter, |config| _ = config.service(unnamed)).await;
    client.send(get("/unnamed")).await;
    let refused = client.send(get("/unnamed")).await;
    assert_eq!(budget(&refused), (503, 1, 0));
    assert_eq!((header(&refused, "retry-after"), header(&refused, "cache-control")), (Some("10"), Some("private")));
    assert_eq!(text(refused).await, "Exceeded at Some(\"/unnamed\")");

    let too_costly = HttpResponse::from_error(limiter.check("inline", "alice", 2).await.unwrap_err());
    assert_eq!(header(&too_costly, "retry-after"), None);
    assert_eq!(text(too_costly).await, "TooCostly at None");
}

#[actix_web::test]
async fn under_cors_a_refusal_keeps_its_headers_and_a_preflight_is_free() {
    let limiter = builder(json!({})).limit(Limit::named("cors").calls(1)).build().await.unwrap();
    let client = Client::new(&limiter, |config| {
        let wrapped = web::scope("/wrapped").wrap(limiter.middleware("cors")).wrap(documented_cors());
        config.service((wrapped.default_service(web::to(ok)), web::scope("").wrap(documented_cors()).service(unnamed)));
    })
    .await;
    let from_browser = |path| get(path).insert_header(("origin", ORIGIN));
    for path in ["/wrapped", "/unnamed"] {
        assert_eq!(client.statuses(|| preflight(path)).await, [200; 3]);
        assert_eq!(client.status(from_browser(path)).await, 200);
        let refused = client.send(from_browser(path)).await;
        assert_eq!((refused.status().as_u16(), header(&refused, "access-control-allow-origin")), (429, Some(ORIGIN)));
        assert!(header(&refused, "access-control-expose-headers").unwrap().contains("retry-after"));
    }
}

const ORIGIN: &str = "https://app.example.com";

fn documented_cors() -> actix_cors::Cors {
    let snippet = r#"actix_cors::Cors::default()
    .allowed_origin("https://app.example.com")
    .allow_any_method()
    .allow_any_header()
"#;
    assert!(include_str!("../../docs/responses.md").contains(snippet));
    let cors = actix_cors::Cors::default().allowed_origin(ORIGIN).allow_any_method().allow_any_header();
    cors.expose_headers(["retry-after"])
}

fn preflight(path: &str) -> actix_web::test::TestRequest {
    let request = get(path).method(actix_web::http::Method::OPTIONS).insert_header(("origin", ORIGIN));
    let request = request.insert_header(("access-control-request-headers", "authorization"));
    request.insert_header(("access-control-request-method", "GET"))
}

#[actix_web::test]
async fn the_middleware_charges_whatever_reaches_it_even_if_it_looks_like_a_preflight() {
    let limiter = builder(json!({})).limit(Limit::named("api").calls(3)).build().await.unwrap();
    let routes = web::scope("").wrap(limiter.middleware("api"));
    let routes = routes.service((web::resource("/any").to(ok), web::resource("/cors").wrap(documented_cors()).to(ok)));
    let client = Client::new(&limiter, |config| _ = config.service(routes)).await;
    for (path, expected) in
        [("/nowhere", (404, 3, 2)), ("/cors", (200, 3, 1)), ("/any", (200, 3, 0)), ("/cors", (429, 3, 0))]
    {
        assert_eq!(budget(&client.send(preflight(path)).await), expected, "{path}");
    }
}

#[get("/own/{header}")]
#[rate_limit(calls = 9)]
async fn sets_a_header(name: web::Path<String>) -> HttpResponse {
    HttpResponse::Ok().insert_header((name.as_str(), "mine")).finish()
}

#[actix_web::test]
async fn each_header_that_the_app_set_stays_and_the_others_are_added() {
    let limiter = builder(json!({ "headers": "both" })).build().await.unwrap();
    let client = Client::new(&limiter, |config| _ = config.service(sets_a_header)).await;
    let names = ["x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset", "ratelimit", "ratelimit-policy"];
    for own in names {
        let response = client.send(get(&format!("/own/{own}"))).await;
        for name in names {
            assert_eq!(header(&response, name).map(|value| value == "mine"), Some(name == own), "{name} beside {own}");
        }
    }
}

#[get("/stream")]
#[rate_limit(calls = 3)]
#[rate_limit(calls = 5, algorithm = Concurrency)]
async fn endless() -> HttpResponse {
    let first = stream::iter([actix_web::Result::<_>::Ok(web::Bytes::from_static(b"first"))]);
    HttpResponse::Ok().streaming(first.chain(stream::pending()))
}

#[actix_web::test]
async fn a_stream_is_charged_once_and_not_buffered() {
    use actix_web::body::MessageBody;

    let response = Client::new(&plain().await, |config| _ = config.service(endless)).await.send(get("/stream")).await;
    assert_eq!(budget(&response), (200, 3, 2));
    let mut body = response.into_body();
    assert_eq!(std::future::poll_fn(|context| body.as_pin_mut().poll_next(context)).await.unwrap().unwrap(), "first");
}

#[get("/socket")]
#[rate_limit(calls = 2)]
#[rate_limit(calls = 1, algorithm = Concurrency)]
async fn echo(request: HttpRequest, payload: web::Payload) -> actix_web::Result<HttpResponse> {
    let (response, mut session, mut messages) = actix_ws::handle(&request, payload)?;
    actix_web::rt::spawn(async move {
        while let Some(Ok(actix_ws::Message::Text(text))) = messages.next().await {
            session.text(text).await.unwrap();
        }
    });
    Ok(response)
}

#[actix_web::test]
async fn a_websocket_is_charged_once_and_holds_its_slot() {
    let limiter = plain().await;
    let port = serve(&limiter, |config| _ = config.service(echo));
    let socket = aside(move || {
        let mut socket = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
        let upgrade = "GET /socket HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
                       Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
        socket.write_all(upgrade.as_bytes()).unwrap();
        let mut buffer = [0; 1024];
        assert!(socket.read(&mut buffer).unwrap() > 0 && buffer.starts_with(b"HTTP/1.1 101"));
        for _ in 0..5 {
            socket.write_all(b"\x81\x82\0\0\0\0hi").unwrap();
            socket.read_exact(&mut buffer[..4]).unwrap();
            assert_eq!(&buffer[..4], b"\x81\x02hi");
        }
        assert_eq!(send(port, "GET /socket", &[], "").status, 429);
        socket
    })
    .await;
    let spent = async |rule| limiter.peek(rule, "127.0.0.1").await.unwrap().spent;
    assert_eq!(spent("http::responses::echo").await, 1);
    drop(socket);
    crate::harness::eventually("the slot is free", async || spent("http::responses::echo#2").await == 0).await;
}
