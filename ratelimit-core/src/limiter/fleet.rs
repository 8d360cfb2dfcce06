//! The limiter's methods that tell who is refused, and how much traffic there is.

use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};

use super::RateLimiter;
use crate::admission::framework::Framework;
use crate::admission::response::epoch_seconds;
use crate::budgets::RefusedCaller;
use crate::clock::{from_epoch, to_epoch};
use crate::store::ServerId;
use crate::store::fleet::figures::Refused;
use crate::telemetry::tally::{Counts, MINUTE};

/// Whose figures these are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum CountedBy {
    /// Every server's, at most ten seconds behind.
    #[serde(rename = "the fleet")]
    Fleet,
    /// This server's alone, because the store did not answer.
    #[serde(rename = "this instance")]
    ThisInstance,
}

/// What [`fleet_most_refused`](RateLimiter::fleet_most_refused) found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FleetRefusals {
    /// Whose figures these are.
    pub counted_by: CountedBy,
    /// The most refused first.
    pub callers: Vec<RefusedCaller>,
}

/// The decisions of the last hour. Times are serialized as epoch seconds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Traffic {
    /// Whose figures these are.
    pub counted_by: CountedBy,
    /// When they were read.
    #[serde(serialize_with = "as_seconds")]
    pub now: SystemTime,
    /// The servers that are alive.
    pub servers: Vec<LiveServer>,
    /// The rules that had traffic, by name.
    pub rules: Vec<RuleTraffic>,
}

/// A server that has sent a heartbeat in the last two minutes, and has not shut down.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LiveServer {
    /// Chosen at random when it started.
    pub id: String,
    /// Seconds since its last heartbeat.
    pub seconds_ago: u64,
    /// Whether it is the one that was asked.
    pub is_this: bool,
}

/// One rule's decisions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RuleTraffic {
    /// The rule's name.
    pub rule: String,
    /// The minutes that had any, oldest first.
    pub minutes: Vec<MinuteTraffic>,
}

/// One rule's decisions in one minute.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MinuteTraffic {
    /// When the minute began.
    #[serde(serialize_with = "as_seconds")]
    pub start: SystemTime,
    /// The requests that it admitted.
    pub admitted: u64,
    /// Those that it refused.
    pub refused: u64,
    /// Those that it would have refused, but for being in shadow.
    pub shadow: u64,
    /// How many of all those were decided without the store.
    pub degraded: u64,
}

pub(super) fn as_seconds<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    (to_epoch(*time) / 1000).serialize(serializer)
}

/// Rounded up, as waits are.
pub(super) fn end_as_seconds<S: Serializer>(time: &Option<SystemTime>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(epoch_seconds).serialize(serializer)
}

impl<F: Framework> RateLimiter<F> {
    /// Up to `count` of the callers that this instance has refused most in the last ten minutes.
    pub fn most_refused(&self, count: usize) -> Vec<RefusedCaller> {
        self.describe_refused(self.shared().engine.own_refused(count))
    }

    /// [`most_refused`](Self::most_refused), added up over all servers. In an outage it is this server's, and says so.
    pub async fn fleet_most_refused(&self, count: usize) -> FleetRefusals {
        match self.shared().engine.fleet_refused(count).await {
            Ok(rows) => FleetRefusals { counted_by: CountedBy::Fleet, callers: self.describe_refused(rows) },
            Err(_) => FleetRefusals { counted_by: CountedBy::ThisInstance, callers: self.most_refused(count) },
        }
    }

    fn describe_refused(&self, rows: Vec<Refused>) -> Vec<RefusedCaller> {
        let now = self.shared().clock.now();
        rows.into_iter().map(|row| RefusedCaller::of(row, now)).collect()
    }

    /// Each rule's decisions on all servers, by minute, for the last hour. In an outage they are this server's.
    pub async fn traffic(&self) -> Traffic {
        let engine = &self.shared().engine;
        let (counted_by, (rules, mut servers)) = match tokio::try_join!(engine.fleet_traffic(), engine.live_servers()) {
            Ok(both) => (CountedBy::Fleet, both),
            Err(_) => (CountedBy::ThisInstance, (engine.own_traffic(), Vec::new())),
        };
        let this = engine.server();
        if let Some(this) = this.filter(|this| servers.iter().all(|(id, _)| id != this)) {
            servers.push((this, Duration::ZERO));
        }
        servers.sort_by_key(|(id, _)| id.0);

        let server = |(id, silence): (ServerId, Duration)| LiveServer {
            id: format!("{:012x}", id.0),
            seconds_ago: silence.as_secs(),
            is_this: Some(id) == this,
        };
        let minute = |(minute, Counts([admitted, refused, shadow, degraded])): (u64, Counts)| MinuteTraffic {
            start: from_epoch(minute * MINUTE),
            admitted,
            refused,
            shadow,
            degraded,
        };
        let rule = |(rule, minutes): (String, Vec<_>)| RuleTraffic {
            rule,
            minutes: minutes.into_iter().map(minute).collect(),
        };
        Traffic {
            counted_by,
            now: from_epoch(self.shared().clock.now()),
            servers: servers.into_iter().map(server).collect(),
            rules: rules.into_iter().map(rule).collect(),
        }
    }
}
