//! A server that stops sends all that it owes.

use futures_util::future::join_all;
use ratelimit_core::{Algorithm, Limit, Period, RateLimiter};

use crate::harness::example::{Example, command, send};
use crate::harness::proxy::Proxy;
use crate::harness::redis::Redis;
use crate::harness::{ms, options, secs};

#[tokio::test]
async fn thousands_of_open_streams_are_settled_and_released() {
    let redis = Redis::start();
    let mut options = options(&redis.url());
    let start = |options| {
        let streams = Limit::named("streams").algorithm(Algorithm::Concurrency).calls(5).period(secs(600));
        RateLimiter::builder(options)
            .limit(streams)
            .limit(Limit::named("tokens").period(Period::Month).cost(50))
            .build()
    };
    let observer = start(options.clone()).await.unwrap();
    options.timeout = ms(1000);
    let server = start(options).await.unwrap();
    let callers: Vec<_> = (0..3000).map(|caller| caller.to_string()).collect();
    let mut permits = Vec::new();
    for some in callers.chunks(200) {
        permits.extend(
            join_all(some.iter().map(|caller| server.check_all([("streams", caller, 1), ("tokens", caller, 50)])))
                .await,
        );
    }
    drop(server);
    permits.into_iter().for_each(|permit| permit.unwrap().settle(7));

    for (rule, expected) in [("streams", 0), ("tokens", 7)] {
        let usages = join_all(callers.iter().map(|caller| observer.peek(rule, caller))).await;
        assert_eq!(usages.into_iter().filter(|usage| usage.as_ref().unwrap().spent != expected).count(), 0, "{rule}");
    }
}

#[test]
fn a_signal_ends_a_servers_streams_and_frees_their_places() {
    let redis = Redis::start();
    let url = redis.url();
    let settings = [
        ("RATE_LIMITER__STORE", &*url),
        ("RATE_LIMITER__TIMEOUT", "20s"),
        ("RATE_LIMITER__RULES__STREAMS__CALLS", "300"),
        ("RATE_LIMITER__RULES__STREAMS__PERIOD", "10m"),
    ];
    let (mut stopping, other) =
        (Example::start(command("metered").envs(settings)), Example::start(command("metered").envs(settings)));
    let ask = |server: &Example, path: &str| {
        send(server.port, &format!("GET /v1/{path}"), &["X-Api-Key: enterprise-key"], "")
    };
    let streams = Vec::from_iter((0..300).map(|_| ask(&stopping, "complete?max_tokens=100000000")));
    assert!(streams.iter().all(|stream| stream.status == 200) && ask(&other, "complete?max_tokens=0").status == 429);

    stopping.process.signal("INT");
    stopping.process.0.wait().unwrap();
    assert!(ask(&other, "usage").json()["used"].as_u64().unwrap() < 100_000_000, "a stream was not settled");
    assert_eq!(ask(&other, "complete?max_tokens=0").header("x-ratelimit-remaining"), Some("299"));
}

#[tokio::test]
async fn a_reset_just_before_the_end_is_announced_once() {
    let redis = Redis::start();
    let proxy = Proxy::to(redis.port);
    let options = options(&proxy.url());
    let announced = format!("LLEN {}:{{meta}}:changes", options.key_prefix);
    let server = RateLimiter::builder(options).limit(Limit::named("api")).build().await.unwrap();
    proxy.set_round_trip(ms(40));
    server.reset("api", "ada").await.unwrap();
    // The heartbeat that announces it is now under way.
    tokio::time::sleep(ms(10)).await;
    tokio::task::spawn_blocking(|| drop(server)).await.unwrap();
    assert_eq!(redis.get::<u64>(&announced), 1);
}
