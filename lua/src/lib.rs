//! The Lua script that makes every decision of [`ratelimit-actix`](https://docs.rs/ratelimit-actix).
//!
//! Its arguments and replies are private to `ratelimit-core`, which pins this crate's exact version. To read it, start
//! at `src/main.lua`.

mod fleet;

pub use fleet::FLEET_SCRIPT;

/// The whole script, as it is sent to Redis and as `memory://` runs it.
pub const SCRIPT: &str = include_str!(concat!(env!("OUT_DIR"), "/script.lua"));
