//! The script's wire format. No other module knows it; `lua/src/main.lua` is the other side.

mod call;
mod keys;
mod plan;
mod reply;

pub(crate) use self::call::Call;
pub(crate) use self::reply::{Layout, Reply};
use super::check::Check;

/// Keys and plans are numbered in one byte. This many checks take Redis under a millisecond.
const MAX_BATCH: usize = 250;

/// How many of `jobs`, from the front, fit in one run of the script.
pub(crate) fn batch_length<'a>(jobs: impl Iterator<Item = &'a [Check]>) -> usize {
    let mut total = 0;
    jobs.take_while(|checks| {
        total += checks.iter().map(keys::key_count).sum::<usize>();
        total <= MAX_BATCH
    })
    .count()
}

/// What a store tells the script about itself.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    /// `None` leaves the time to Redis.
    pub(crate) now: Option<u64>,
    /// Added to every expiry, in milliseconds.
    pub(crate) grace: u64,
    /// When the warm-up began, once that is known.
    pub(crate) cold_since: Option<u64>,
    pub(crate) server: super::ServerId,
    pub(crate) in_cluster: bool,
    /// Whether the store has time to set expiries that should be right already.
    pub(crate) is_light: bool,
}

impl Header {
    /// For a run on Redis, of this many jobs.
    pub(crate) fn for_redis(context: &super::Context, jobs: usize, in_cluster: bool) -> Self {
        /// A batch of at most this many jobs shows that its node has time to spare.
        const LIGHT: usize = 4;

        let now = context.clock.test_time();
        let grace = now.map_or(0, |_| 3_600_000);
        Self {
            now,
            grace,
            cold_since: context.cold_since.get(),
            server: context.server,
            in_cluster,
            is_light: jobs <= LIGHT,
        }
    }
}
