//! Which line a request waits in, and whom it holds up.

use std::rc::Rc;
use std::time::Instant;

use actix_web::rt::spawn;
use actix_web::test::{TestRequest, call_service, init_service};
use actix_web::{App, web};
use ratelimit_actix::{Algorithm, Scope};
use tokio::time::sleep;

use crate::harness::proxy::Proxy;
use crate::harness::redis::Redis;
use crate::harness::{ms, secs};
use crate::{log, start};

/// Gives a function from a path and a host number to a task that ends with the status.
macro_rules! serve {
    ($limiter:ident, $($path:literal => $names:expr),+) => {{
        let app = App::new()$(.service(web::resource($path).wrap($limiter.middleware($names)).to(async || "ok")))+;
        let app = Rc::new(init_service(app).await);
        move |path: &str, host: u8| {
            let request = TestRequest::get().uri(path).peer_addr(([203, 0, 113, host], 1).into()).to_request();
            let app = Rc::clone(&app);
            spawn(async move { call_service(&*app, request).await.status().as_u16() })
        }
    }};
}

#[actix_web::test]
async fn a_banned_caller_takes_no_place_in_a_global_line() {
    let all = log("all", 10, 2).algorithm(Algorithm::TokenBucket).burst(1).scope(Scope::Global).wait(secs(2));
    let limiter = start("memory://", [log("ip", 1, 60).ban(secs(900)), all]).await;
    let get = serve!(limiter, "/" => ["ip", "all"], "/ip" => "ip");
    assert_eq!((get("/ip", 66).await.unwrap(), get("/ip", 66).await.unwrap()), (200, 429));
    assert_eq!(get("/", 1).await.unwrap(), 200);
    let _honest_waiter = get("/", 2);
    sleep(ms(30)).await;
    let _flood: Vec<_> = (0..30).map(|_| get("/", 66)).collect();
    sleep(ms(30)).await;
    assert_eq!(get("/", 3).await.unwrap(), 200, "one honest request is ahead, so it is due in 400 ms");
}

#[actix_web::test]
async fn a_wait_for_one_budget_does_not_close_another() {
    let limiter = start("memory://", [log("api", 100, 1).wait(secs(2)), log("export", 1, 30).wait(secs(60))]).await;
    let get = serve!(limiter, "/export" => ["api", "export"], "/read" => "api");
    assert_eq!(get("/export", 1).await.unwrap(), 200);
    let _waits_for_export = get("/export", 1);
    sleep(ms(100)).await;
    assert_eq!(get("/read", 1).await.unwrap(), 200, "99 of 100 are left");
}

#[actix_web::test]
async fn a_stack_waits_for_a_place() {
    let places = log("places", 1, 60).algorithm(Algorithm::Concurrency).scope(Scope::Global).wait(ms(800));
    let limiter = start("memory://", [log("api", 100, 1).wait(ms(800)), places]).await;
    let get = serve!(limiter, "/" => ["api", "places"]);
    let held = limiter.check("places", "any", 1).await.unwrap();
    let (started, waiter) = (Instant::now(), get("/", 1));
    sleep(ms(100)).await;
    let ended_early = waiter.is_finished();
    drop(held);
    assert_eq!(waiter.await.unwrap(), 200, "after {:?}; ended before the release: {ended_early}", started.elapsed());
}

#[actix_web::test]
async fn a_refund_while_the_first_in_line_asks_is_not_missed() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port);
    let limiter = start(&proxy.url(), [log("rule", 10, 30).cost(10)]).await;
    let permit = limiter.check("rule", "ada", 10).await.unwrap();
    proxy.set_round_trip(ms(100));
    let own = limiter.clone();
    let waiter = spawn(async move { own.acquire("rule", "ada", 5, secs(60)).await.is_ok() });
    sleep(ms(40)).await;
    permit.settle(1);
    assert!(tokio::time::timeout(secs(10), waiter).await.expect("9 of 10 are free").unwrap());
}
