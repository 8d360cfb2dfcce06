//! The main promise: one limit across servers.

use actix_web::{HttpResponse, get, web};
use futures_util::stream;
use ratelimit_actix::{RateLimiter, rate_limit};

use crate::app::{aside, serve};
use crate::harness::example::send;
use crate::harness::options;
use crate::harness::redis::Redis;

macro_rules! limited {
    ($($name:ident $path:literal $algorithm:ident,)+) => {
        $(
            #[get($path)]
            #[rate_limit(name = $path, algorithm = $algorithm, calls = 5, period = "366d")]
            async fn $name() -> HttpResponse {
                // It never ends, so a Concurrency slot stays taken.
                HttpResponse::Ok().streaming(stream::pending::<actix_web::Result<web::Bytes>>())
            }
        )+
        const PATHS: &[&str] = &[$($path),+];

        fn routes(config: &mut web::ServiceConfig) {
            config.service(($($name),+));
        }
    };
}

limited! {
    fixed_window "/fw" FixedWindow,
    sliding_log "/sl" SlidingLog,
    token_bucket "/tb" TokenBucket,
    hybrid "/hy" Hybrid,
    sliding_window "/sw" SlidingWindow,
    concurrency "/cc" Concurrency,
}

#[actix_web::test]
async fn two_servers_admit_exactly_5_of_200_concurrent_requests() {
    let redis = Redis::start();
    let options = options(&redis.url());
    let (first, second) = (RateLimiter::new(options.clone()).await.unwrap(), RateLimiter::new(options).await.unwrap());
    let ports = [serve(&first, routes), serve(&second, routes)];
    for path in PATHS {
        let statuses = aside(move || {
            let start = std::sync::Barrier::new(200);
            let request = |port| {
                start.wait();
                send(port, &format!("GET {path}"), &[], "")
            };
            let replies = std::thread::scope(|threads| {
                let running: Vec<_> =
                    ports.iter().cycle().take(200).map(|port| threads.spawn(|| request(*port))).collect();
                running.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
            });
            replies.iter().map(|reply| reply.status).collect::<Vec<_>>()
        })
        .await;
        let count = |wanted| statuses.iter().filter(|status| **status == wanted).count();
        assert_eq!((count(200), count(429)), (5, 195), "{path}");
    }
}

#[actix_web::test]
async fn concurrent_checks_share_script_runs() {
    let redis = Redis::start();
    let limiter = RateLimiter::builder(options(&redis.url()))
        .limit(ratelimit_actix::Limit::named("batched"))
        .build()
        .await
        .unwrap();
    let (before, callers) = (redis.calls("evalsha"), Vec::from_iter((0..1000).map(|caller| caller.to_string())));
    let checks = callers.iter().map(|caller| limiter.check("batched", caller, 1));
    assert!(futures_util::future::join_all(checks).await.iter().all(Result::is_ok));
    assert!(redis.calls("evalsha") - before < 50);
}
