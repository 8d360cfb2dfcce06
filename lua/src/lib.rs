//! The Lua script that makes every decision of [`ratelimit-actix`](https://docs.rs/ratelimit-actix).
//!
//! Its arguments and replies are private to `ratelimit-core`, which pins this crate's exact version.

/// The whole script, as it is sent to Redis and as `memory://` runs it.
pub const SCRIPT: &str = concat!(
    include_str!("prelude.lua"),
    include_str!("chunks.lua"),
    include_str!("algorithms/fixed_window.lua"),
    include_str!("algorithms/sliding_window.lua"),
    include_str!("algorithms/token_bucket.lua"),
    include_str!("algorithms/sliding_log.lua"),
    include_str!("algorithms/hybrid.lua"),
    include_str!("algorithms/concurrency.lua"),
    include_str!("log_entries.lua"),
    include_str!("ban.lua"),
    include_str!("operations.lua"),
    include_str!("driver.lua"),
);
