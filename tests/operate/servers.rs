//! Limiters that share a store and a test's clock.

use std::time::Duration;

use ratelimit_core::{Caller, Limit, NodeState, RateLimiter, RateLimiterOptions, Reason, Scope, TestClock};

use crate::harness::{eventually, logs, ms, options, secs};

pub const HOUR: Duration = secs(3600);

pub struct Servers {
    pub options: RateLimiterOptions,
    pub clock: TestClock,
}

impl Servers {
    pub fn on(store: &str) -> Self {
        logs::capture();
        Self { options: options(store), clock: TestClock::new() }
    }

    pub async fn start(&self) -> RateLimiter {
        let rule = |name, calls| Limit::named(name).calls(calls).period(HOUR);
        let limits = [
            rule("users", 3).scope(Scope::PerUser),
            rule("login", 2).scope(Scope::PerUser).ban(HOUR),
            rule("busy", 1_000_000).scope(Scope::PerUser),
            rule("addresses", 1000),
            rule("pages", 1).per_path(),
            rule("everyone", 1000).scope(Scope::Global),
            rule("trial", 1).shadow(),
        ];
        let builder = RateLimiter::builder(self.options.clone()).clock(self.clock.clone());
        limits.into_iter().fold(builder, |builder, limit| builder.limit(limit)).build().await.unwrap()
    }
}

/// Why one request is refused, if it is.
pub async fn reason(server: &RateLimiter, rule: &str, caller: impl Into<Caller<'_>>) -> Option<Reason> {
    server.check(rule, caller, 1).await.err().map(|error| error.refusal().unwrap().reason())
}

/// How many of `count` requests are admitted.
pub async fn admitted(server: &RateLimiter, rule: &str, caller: impl Into<Caller<'_>>, count: usize) -> usize {
    let (caller, mut admitted) = (caller.into(), 0);
    for _ in 0..count {
        admitted += usize::from(reason(server, rule, caller).await.is_none());
    }
    admitted
}

/// The time within which a change applies on every server. It is real time, also under a test's clock.
pub async fn a_second() {
    tokio::time::sleep(ms(1001)).await;
}

pub async fn until_redis_is(state: NodeState, server: &RateLimiter) {
    eventually("the server notices", async || {
        let is_answered = server.peek("users", "nobody").await.is_ok();
        is_answered == (state == NodeState::Up) && server.health().nodes[0].state == state
    })
    .await;
}
