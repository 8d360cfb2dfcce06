//! `acquire`, and the `wait` field.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use actix_web::get;
use actix_web::rt::spawn;
use actix_web::rt::task::JoinHandle;
use futures_util::FutureExt;
use futures_util::future::join_all;
use ratelimit_actix::{Algorithm, CheckError, Limit, Permit, RateLimiter, Reason, rate_limit};

use crate::app::{Client, get};
use crate::harness::redis::Redis;
use crate::harness::{eventually, ms, options, secs};
use crate::on_both_stores;

fn rule(algorithm: Algorithm, calls: u64) -> Limit {
    Limit::named("rule").algorithm(algorithm).calls(calls).period(secs(10))
}

/// Starts to wait, and ends once that has been asked and answered.
async fn queue(limiter: &RateLimiter, cost: u64, max_wait: Duration) -> JoinHandle<Result<Permit, CheckError>> {
    let own = limiter.clone();
    let waiter = spawn(async move { own.acquire("rule", "ada", cost, max_wait).await });
    catch_up(limiter).await;
    waiter
}

async fn catch_up(limiter: &RateLimiter) {
    for _ in 0..4 {
        tokio::time::sleep(ms(3)).await;
        limiter.peek("rule", "ada").await.unwrap();
    }
}

#[actix_web::test]
async fn waiters_are_served_in_order_so_cheap_ones_cannot_starve_a_dear_one() {
    use Algorithm::*;
    for algorithm in [FixedWindow, SlidingLog, TokenBucket, Hybrid, SlidingWindow] {
        on_both_stores(&[rule(algorithm, 10)], async |limiter, clock| {
            limiter.check("rule", "ada", 8).await.unwrap();
            let served = Rc::new(RefCell::new(Vec::new()));
            for (index, cost) in [10, 1, 1, 9, 1].into_iter().enumerate() {
                let (waiter, served) = (queue(&limiter, cost, secs(600)).await, Rc::clone(&served));
                spawn(waiter.map(move |result| served.borrow_mut().push((index, result.unwrap().is_ok()))));
            }
            assert_eq!(*served.borrow(), [], "{algorithm}");
            eventually("all are served", async || {
                clock.advance(secs(1));
                catch_up(&limiter).await;
                served.borrow().len() == 5
            })
            .await;
            assert_eq!(*served.borrow(), [0, 1, 2, 3, 4].map(|index| (index, true)), "{algorithm}");
            assert_eq!(limiter.most_refused(9), [], "waiting is not being refused");
        })
        .await;
    }
}

#[actix_web::test]
async fn a_permit_comes_as_soon_as_the_budget_allows_and_a_hopeless_wait_is_refused_at_once() {
    on_both_stores(&[rule(Algorithm::TokenBucket, 10)], async |limiter, clock| {
        limiter.check("rule", "ada", 10).await.unwrap();
        let wait = |result: Result<Permit, CheckError>| result.unwrap_err().refusal().unwrap().retry_after();
        assert_eq!(wait(limiter.acquire("rule", "ada", 3, ms(2999)).await), Some(secs(3)));
        assert_eq!(wait(limiter.acquire("rule", "ada", 11, secs(999)).await), None);

        let (first, second) = (queue(&limiter, 3, secs(3)).await, queue(&limiter, 2, secs(5)).await);
        assert_eq!(wait(limiter.acquire("rule", "ada", 1, ms(5999)).await), Some(secs(6)));
        clock.advance(ms(2999));
        catch_up(&limiter).await;
        assert!(!first.is_finished());
        clock.advance(ms(1));
        first.await.unwrap().unwrap();
        clock.advance(secs(2));
        second.await.unwrap().unwrap();
    })
    .await;
}

#[actix_web::test]
async fn a_dropped_waiter_spends_nothing_and_holds_up_nobody() {
    on_both_stores(&[rule(Algorithm::SlidingLog, 10)], async |limiter, _| {
        // Dropped while its charge is on the way to the store.
        assert!(limiter.acquire("rule", "ada", 4, secs(60)).now_or_never().is_none());
        catch_up(&limiter).await;
        limiter.check("rule", "ada", 8).await.unwrap();

        let (dear, cheap) = (queue(&limiter, 5, secs(60)).await, queue(&limiter, 2, secs(60)).await);
        dear.abort();
        assert_eq!(cheap.await.unwrap().unwrap().remaining(), Some(0));
    })
    .await;
}

#[actix_web::test]
async fn waiting_starts_no_ban_but_a_ban_holds_for_waiters() {
    on_both_stores(&[rule(Algorithm::SlidingLog, 1).ban(secs(3600))], async |limiter, clock| {
        limiter.check("rule", "ada", 1).await.unwrap();
        let waiter = queue(&limiter, 1, secs(60)).await;
        clock.advance(secs(10));
        waiter.await.unwrap().unwrap();
        let reason = |result: Result<Permit, CheckError>| result.unwrap_err().refusal().unwrap().reason();
        assert_eq!(reason(limiter.acquire("rule", "ada", 1, secs(1)).await), Reason::Exceeded);
        clock.advance(secs(2));
        assert_eq!(reason(limiter.check("rule", "ada", 1).await), Reason::Banned);
        assert_eq!(reason(limiter.acquire("rule", "ada", 1, secs(60)).await), Reason::Banned);
    })
    .await;
}

#[actix_web::test]
async fn under_concurrency_a_waiter_gets_a_freed_place_or_is_refused_when_its_wait_ends() {
    on_both_stores(&[rule(Algorithm::Concurrency, 1)], async |limiter, clock| {
        let held = limiter.check("rule", "ada", 1).await.unwrap();
        let (first, second) = (queue(&limiter, 1, ms(500)).await, queue(&limiter, 1, ms(500)).await);
        drop(held);
        let _held = first.await.unwrap().unwrap();
        catch_up(&limiter).await;
        assert!(!second.is_finished());
        clock.advance(ms(500));
        assert_eq!(second.await.unwrap().unwrap_err().refusal().unwrap().reason(), Reason::Exceeded);
    })
    .await;
}

#[actix_web::test]
async fn waiters_past_the_bound_are_refused() {
    on_both_stores(&[rule(Algorithm::Concurrency, 1)], async |limiter, _| {
        let _held = limiter.check("rule", "ada", 1).await.unwrap();
        let _first = queue(&limiter, 1, secs(60)).await;
        let mut waiters = Vec::from_iter((1..10_000).map(|_| Box::pin(limiter.acquire("rule", "ada", 1, secs(60)))));
        assert!(waiters.iter_mut().all(|waiter| tokio::task::unconstrained(waiter).now_or_never().is_none()));
        assert!(limiter.acquire("rule", "ada", 1, secs(60)).await.is_err());
        limiter.acquire("rule", "bo", 1, secs(60)).await.unwrap();
    })
    .await;
}

#[get("/patient")]
#[rate_limit(calls = 2, period = "300ms", wait = "500ms")]
async fn patient() -> &'static str {
    "ok"
}

#[actix_web::test]
async fn the_wait_field_holds_a_request_until_there_is_room() {
    on_both_stores(&[], async |limiter, clock| {
        let client = Client::new(&limiter, |config| _ = config.service(patient)).await;
        assert_eq!(client.statuses(|| get("/patient")).await, [200, 200]);
        let mut requests = Vec::new();
        for _ in 0..3 {
            let client = client.clone();
            requests.push(spawn(async move { client.status(get("/patient")).await }));
        }
        assert_eq!(requests.pop().unwrap().await.unwrap(), 429, "its turn would come after 600 ms");
        assert!(!requests.iter().any(JoinHandle::is_finished));
        clock.advance(ms(300));
        assert_eq!(join_all(requests).await.into_iter().flatten().collect::<Vec<_>>(), [200, 200]);
    })
    .await;
}

#[actix_web::test]
async fn on_the_real_clock_four_servers_serve_every_task_and_never_pass_the_limit() {
    let redis = Redis::start();
    let options = options(&redis.url());
    let start = async |_| {
        RateLimiter::builder(options.clone())
            .limit(rule(Algorithm::SlidingLog, 20).period(ms(200)))
            .build()
            .await
            .unwrap()
    };
    let servers = join_all((0..4).map(start)).await;
    let started = Instant::now();
    let permits =
        join_all(servers.iter().cycle().take(240).map(|server| server.acquire("rule", "ada", 1, secs(30)))).await;

    // Each permit says when its budget is whole again, which is one period after the store admitted it.
    let mut times = Vec::from_iter(permits.into_iter().map(|permit| permit.unwrap().status().unwrap().reset()));
    times.sort();
    assert!(times.windows(21).all(|span| span[20].duration_since(span[0]).unwrap() >= ms(200)));
    assert!(started.elapsed() >= ms(2200) && redis.calls("evalsha") <= 3 * 240);
}
