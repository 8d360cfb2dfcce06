//! Real servers on loopback, and what the test programs share.

// Each test program uses a part of this.
#![allow(dead_code)]

pub mod example;
pub mod logs;
pub mod process;
pub mod proxy;
pub mod redis;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use ratelimit_core::RateLimiterOptions;

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Options with a key prefix of their own, and a `timeout` that a busy machine cannot reach.
pub fn options(store: &str) -> RateLimiterOptions {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let mut options = RateLimiterOptions::new(store.parse().unwrap());
    options.key_prefix = format!("t{}", COUNT.fetch_add(1, Ordering::Relaxed));
    options.timeout = secs(20);
    options
}

/// Options from the inside of a `[rate_limiter]` section, written as JSON.
pub fn configured(store: &str, mut section: serde_json::Value) -> RateLimiterOptions {
    section["store"] = store.into();
    section["timeout"] = "20s".into();
    serde_json::from_value(section).unwrap()
}

/// Waits for `condition`, and returns how long that took.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) -> Duration {
    let started = Instant::now();
    while !condition().await {
        assert!(started.elapsed() < secs(40), "gave up waiting until {what}");
        tokio::time::sleep(ms(10)).await;
    }
    started.elapsed()
}

/// The same, for code that is not async.
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < secs(40), "gave up waiting until {what}");
        std::thread::sleep(ms(10));
    }
}

#[track_caller]
pub fn assert_contains(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} does not contain {part:?}");
}
