//! The script, through ratelimit-core alone, on Redis and on `memory://`.

#[path = "../harness/mod.rs"]
mod harness;

mod cases;
mod keys;
mod late_refunds;
mod long_logs;
mod model;
mod properties;
mod rules;
mod stored;
mod warm_up;

use std::time::{Duration, SystemTime};

use ratelimit_core::{CheckError, Limit, Permit, RateLimiter, RateLimiterOptions, Refusal, TestClock};

fn time(epoch_millis: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(epoch_millis)
}

/// 2028-01-01, a leap year's first midnight.
const START: u64 = 1_830_297_600_000;

/// Every check goes to the script, since what is admitted from a reservation is told up to a second late.
async fn limiter(
    mut options: RateLimiterOptions,
    clock: &TestClock,
    limits: impl IntoIterator<Item = Limit>,
) -> RateLimiter {
    options.reserve = false;
    let builder = RateLimiter::builder(options).clock(clock.clone());
    limits.into_iter().fold(builder, |builder, limit| builder.limit(limit)).build().await.unwrap()
}

/// Without those that the servers keep for themselves.
fn budget_keys(redis: &harness::redis::Redis) -> Vec<String> {
    redis.keys().into_iter().filter(|key| !key.contains("{meta}")).collect()
}

fn decision(result: Result<Permit, CheckError>) -> Result<Permit, Refusal> {
    result.map_err(|error| match error {
        CheckError::Refused(refusal) => refusal,
        other => panic!("{other}"),
    })
}
