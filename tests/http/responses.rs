//! What a client is told.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::SystemTime;

use actix_web::{HttpRequest, HttpResponse, get, web};
use futures_util::{FutureExt, StreamExt, stream};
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
    let cors = || actix_cors::Cors::default().allow_any_origin().allow_any_method().expose_headers(["retry-after"]);
    let client = Client::new(&limiter, |config| {
        config
            .service(web::scope("/inside").wrap(limiter.middleware("cors")).wrap(cors()).default_service(web::to(ok)));
        config
            .service(web::scope("/outside").wrap(cors()).wrap(limiter.middleware("cors")).default_service(web::to(ok)));
        config.service(web::scope("").wrap(cors()).service(unnamed));
    })
    .await;
    let from_browser = |path| get(path).insert_header(("origin", "https://app.example"));
    assert_eq!(client.statuses(|| preflight("/outside")).await, [200; 3]);
    for path in ["/inside", "/unnamed"] {
        assert_eq!(client.status(from_browser(path)).await, 200);
        let refused = client.send(from_browser(path)).await;
        assert_eq!(refused.status(), 429);
        assert_eq!(header(&refused, "access-control-allow-origin"), Some("https://app.example"));
        assert_eq!(header(&refused, "access-control-expose-headers"), Some("retry-after"));
    }
    for disguise in ["content-length", "authorization", "cookie"] {
        assert_eq!(client.status(preflight("/outside").insert_header((disguise, "5"))).await, 429);
    }
}

fn preflight(path: &str) -> actix_web::test::TestRequest {
    let request = get(path).method(actix_web::http::Method::OPTIONS).insert_header(("origin", "https://app.example"));
    request.insert_header(("access-control-request-method", "GET"))
}

#[actix_web::test]
async fn posing_as_a_preflight_buys_nothing_from_a_handler() {
    for status in [200, 204, 400, 401, 404] {
        let limiter = builder(json!({})).limit(Limit::named("api").calls(2)).build().await.unwrap();
        let runs = web::Data::new(AtomicU32::new(0));
        let any_method = move |runs: web::Data<AtomicU32>| async move {
            runs.fetch_add(1, Relaxed);
            HttpResponse::new(status.try_into().unwrap())
        };
        let routes = web::scope("").app_data(runs.clone()).wrap(limiter.middleware("api"));
        let routes = routes.service((web::resource("/{code}/a").to(any_method), web::resource("/b").to(any_method)));
        let client = Client::new(&limiter, |config| _ = config.service(routes)).await;
        assert_eq!(client.statuses(|| preflight("/1/a")).await, [status, status, 429]);
        assert_eq!((client.status(preflight("/2/a")).await, runs.load(Relaxed)), (429, 2));
        // A route that has yet to show itself is run once, and its answer is withheld.
        assert_eq!((client.statuses(|| preflight("/b")).await, runs.load(Relaxed)), ([429; 3], 3));
    }
}

#[actix_web::test]
async fn a_pose_gains_nothing_by_being_abandoned_or_oddly_spelled() {
    let limiter = builder(json!({})).limit(Limit::named("api").calls(1)).build().await.unwrap();
    let runs = web::Data::new(AtomicU32::new(0));
    let never_answers = async |runs: web::Data<AtomicU32>| {
        runs.fetch_add(1, Relaxed);
        std::future::pending::<&str>().await
    };
    let routes = web::scope("").app_data(runs.clone()).wrap(limiter.middleware("api"));
    let routes = routes
        .service((web::scope("/cors").wrap(actix_cors::Cors::permissive()), web::resource("/work").to(never_answers)));
    let client = Client::new(&limiter, |config| _ = config.service(routes)).await;
    assert_eq!((client.status(get("/nowhere")).await, client.status(preflight("/cors/any")).await), (404, 200));
    assert!(client.status(preflight("/%77ork")).now_or_never().is_none());
    assert_eq!((client.statuses(|| preflight("/w%6Frk")).await, runs.load(Relaxed)), ([429; 3], 1));
}

#[actix_web::test]
async fn preflights_stay_free_where_no_route_takes_them_and_after_cors_rejects_one() {
    let limiter = builder(json!({})).limit(Limit::named("api").calls(9)).build().await.unwrap();
    let cors = actix_cors::Cors::default().allowed_origin("https://app.example").allow_any_method();
    let routes = web::scope("").wrap(limiter.middleware("api")).service(unnamed);
    let routes = routes.service((web::resource("/get").get(ok), web::resource("/cors").wrap(cors).to(ok)));
    let client = Client::new(&limiter, |config| _ = config.service(routes)).await;
    for (path, status) in [("/unnamed", 405), ("/nowhere", 404), ("/get", 405), ("/cors", 200)] {
        assert_eq!(client.statuses(|| preflight(path)).await, [status; 12], "{path}");
    }
    let stranger = preflight("/cors").insert_header(("origin", "https://other.example"));
    assert_eq!(budget(&client.send(stranger).await), (400, 9, 8));
    assert_eq!(client.statuses(|| preflight("/cors")).await, [200; 12]);
    assert_eq!(budget(&client.send(get("/get")).await), (200, 9, 7));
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
