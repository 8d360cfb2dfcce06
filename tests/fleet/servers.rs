//! A fleet of limiters, and a Redis that can be taken away from it.

use futures_util::future::join_all;
use ratelimit_core::{Caller, Limit, NodeState, RateLimiter, RateLimiterOptions, TestClock};

use crate::harness::redis::Redis;
use crate::harness::{eventually, logs, options};

pub const SERVERS: usize = 8;

pub struct Fleet {
    pub redis: Redis,
    pub clock: TestClock,
    pub servers: Vec<RateLimiter>,
    pub options: RateLimiterOptions,
    limits: Vec<Limit>,
}

impl Fleet {
    /// Ends once every server knows of all the others.
    pub async fn start(count: usize, limits: impl IntoIterator<Item = Limit>) -> Self {
        logs::capture();
        let (redis, limits) = (Redis::start(), limits.into_iter().collect());
        let mut fleet =
            Self { options: options(&redis.url()), redis, clock: TestClock::new(), servers: Vec::new(), limits };
        fleet.servers = join_all((0..count).map(|_| fleet.another_server())).await;
        let knows_all = |server: &RateLimiter| server.health().instances == count as u64;
        eventually("the servers have counted each other", async || fleet.servers.iter().all(knows_all)).await;
        fleet
    }

    pub async fn another_server(&self) -> RateLimiter {
        let builder = RateLimiter::builder(self.options.clone()).clock(self.clock.clone());
        self.limits.iter().cloned().fold(builder, |builder, limit| builder.limit(limit)).build().await.unwrap()
    }

    async fn wait_until_all_are(&self, state: NodeState) {
        let rule = self.limits[0].name();
        let reach = async |server: &RateLimiter| {
            eventually("the server notices", async || {
                let is_answered = server.peek(rule, Caller::key("nobody")).await.is_ok();
                is_answered == (state == NodeState::Up) && server.health().nodes[0].state == state
            })
            .await
        };
        join_all(self.servers.iter().map(reach)).await;
    }

    /// Redis keeps its data.
    pub async fn lose_redis(&mut self) {
        self.wait_until_all_are(NodeState::Up).await;
        self.redis.run("SAVE");
        self.redis.kill();
        self.wait_until_all_are(NodeState::Down).await;
    }

    pub async fn recover(&mut self) {
        self.redis.restart();
        self.wait_until_all_are(NodeState::Up).await;
    }

    /// How many of `count` requests are admitted, when they go to each server in turn.
    pub async fn spread(&self, rule: &str, caller: &str, count: usize) -> usize {
        let mut admitted = 0;
        for server in self.servers.iter().cycle().take(count) {
            admitted += usize::from(server.check(rule, caller, 1).await.is_ok());
        }
        admitted
    }

    pub async fn spent(&self, rule: &str, caller: &str) -> u64 {
        self.servers[0].peek(rule, caller).await.unwrap().spent
    }
}
