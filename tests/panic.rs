//! A panic on the limiter's thread. A program of its own, because the recorder that causes it is process-wide.

mod harness;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use harness::redis::Redis;
use harness::{assert_contains, eventually, options, secs};
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use ratelimit_core::{Limit, OnError, RateLimiter, Reason};

static IS_BROKEN: AtomicBool = AtomicBool::new(false);

/// The limiter's thread records a histogram for each batch.
struct Faulty;

impl Recorder for Faulty {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
        Counter::noop()
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        assert!(!IS_BROKEN.swap(false, SeqCst), "the recorder is broken");
        Histogram::noop()
    }
}

#[tokio::test]
async fn requests_get_on_error_health_says_why_and_the_thread_starts_again() {
    metrics::set_global_recorder(Faulty).unwrap();
    let redis = Redis::start();
    let rule = |name, on_error| Limit::named(name).calls(5).period(secs(3600)).on_error(on_error);
    let builder = RateLimiter::builder(options(&redis.url()));
    let limiter = builder.limit(rule("local", OnError::Local)).limit(rule("closed", OnError::Closed));
    let limiter = limiter.build().await.unwrap();

    for spent in 1..=2 {
        IS_BROKEN.store(true, SeqCst);
        limiter.check("closed", "alice", 1).await.unwrap();
        // Frozen, so that the thread cannot be back before these are asked.
        redis.freeze();
        eventually("health shows it", async || limiter.health().degraded).await;
        assert_contains(limiter.health().nodes[0].last_error.as_ref().unwrap(), "panicked: the recorder is broken");
        let refusal = limiter.check("closed", "bob", 1).await.unwrap_err();
        assert_eq!(refusal.refusal().unwrap().reason(), Reason::Unavailable);
        limiter.check("local", "bob", 1).await.unwrap();

        redis.thaw();
        eventually("Redis decides", async || limiter.peek("closed", "alice").await.is_ok_and(|u| u.spent == spent))
            .await;
        assert!(!limiter.health().degraded);
    }
}
