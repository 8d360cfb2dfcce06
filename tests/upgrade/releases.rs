//! A server of each release, with the same config and the same time.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::harness::redis::Redis;
use crate::harness::secs;

pub const TIMED: [&str; 5] = ["FixedWindow", "SlidingLog", "TokenBucket", "Hybrid", "SlidingWindow"];
/// The one rule, and the one caller.
pub const RULE: &str = "rule";
pub const CALLER: &str = "alice";

pub struct Releases {
    pub redis: Redis,
    config: Value,
    clocks: (last_release::TestClock, ratelimit_core::TestClock),
}

impl Releases {
    /// `rule` is the rule's section of the config, and `options` the rest.
    pub fn new(rule: Value, mut options: Value) -> Self {
        let (redis, start) = (Redis::start(), SystemTime::UNIX_EPOCH + secs(1_800_000_000));
        options["store"] = redis.url().into();
        options["timeout"] = "20s".into();
        options["remember_refusals"] = 0.into();
        options["rules"] = json!({ RULE: rule });
        let clocks = (last_release::TestClock::at(start), ratelimit_core::TestClock::at(start));
        Self { redis, config: options, clocks }
    }

    pub async fn start_old(&self) -> last_release::RateLimiter {
        let builder = last_release::RateLimiter::builder(serde_json::from_value(self.config.clone()).unwrap());
        builder.limit(last_release::Limit::named(RULE)).clock(self.clocks.0.clone()).build().await.unwrap()
    }

    pub async fn start_new(&self, reserve: bool) -> ratelimit_core::RateLimiter {
        let mut options: ratelimit_core::RateLimiterOptions = serde_json::from_value(self.config.clone()).unwrap();
        options.reserve = reserve;
        let builder = ratelimit_core::RateLimiter::builder(options);
        builder.limit(ratelimit_core::Limit::named(RULE)).clock(self.clocks.1.clone()).build().await.unwrap()
    }

    pub fn advance(&self, by: Duration) {
        self.clocks.0.advance(by);
        self.clocks.1.advance(by);
    }

    pub fn has_a_long_log(&self) -> bool {
        self.redis.keys().iter().any(|key| self.redis.get::<String>(&format!("TYPE {key}")) == "list")
    }
}

/// What each release reads as spent, the old one first. A read follows its server's refunds.
pub async fn spent(old: &last_release::RateLimiter, new: &ratelimit_core::RateLimiter) -> (u64, u64) {
    new.peek(RULE, CALLER).await.unwrap();
    (old.peek(RULE, CALLER).await.unwrap().spent, new.peek(RULE, CALLER).await.unwrap().spent)
}
