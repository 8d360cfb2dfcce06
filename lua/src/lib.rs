//! The Lua script that makes every decision of [`ratelimit-actix`](https://docs.rs/ratelimit-actix).
//!
//! Its arguments and replies are private to `ratelimit-core`, which pins this crate's exact version.

mod fleet;

pub use fleet::FLEET_SCRIPT;

/// Redis runs the script from the top for every batch, and each function that it defines on the way
/// costs an allocation. As branches of one function, modules cost nothing until a batch uses them.
macro_rules! modules {
    ($($name:literal => $file:literal,)+) => {
        concat!(
            "function build(module)\n",
            include_str!("constants.lua"),
            $("if module == '", $name, "' then\n", include_str!($file), "end\n",)+
            "end\n",
        )
    };
}

/// The whole script, as it is sent to Redis and as `memory://` runs it.
pub const SCRIPT: &str = concat!(
    include_str!("prelude.lua"),
    include_str!("answers.lua"),
    include_str!("charge.lua"),
    modules! {
        "fw" => "algorithms/fixed_window.lua",
        "sw" => "algorithms/sliding_window.lua",
        "tb" => "algorithms/token_bucket.lua",
        "sl" => "algorithms/sliding_log.lua",
        "hy" => "algorithms/hybrid.lua",
        "cc" => "algorithms/concurrency.lua",
        "muldiv" => "muldiv.lua",
        "log_entries" => "log/entries.lua",
        "chunks" => "log/chunks.lua",
        "log_refunds" => "log/refunds.lua",
        "late_refunds" => "log/late_refunds.lua",
        "refusals" => "refusals.lua",
        "plans" => "plans.lua",
        "operations" => "operations.lua",
        "stack" => "stack.lua",
        "ban" => "ban.lua",
        "holds" => "holds.lua",
        "reservations" => "reservations.lua",
        "span" => "span.lua",
        "calendar" => "calendar.lua",
        "probe" => "probe.lua",
    },
    include_str!("driver.lua"),
);
