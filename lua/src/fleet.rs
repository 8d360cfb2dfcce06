//! The second script, which is not on any request's path.

/// An operation is the file of its name, after any files that it shares with others.
macro_rules! operations {
    ($($name:literal $(after $shared:literal)?,)+) => {
        concat!(
            include_str!("fleet/prelude.lua"),
            $(
                "if ARGV[1] == '", $name, "' then\n",
                $(include_str!(concat!("fleet/", $shared, ".lua")),)?
                include_str!(concat!("fleet/", $name, ".lua")),
                "end\n",
            )+
        )
    };
}

/// The script that keeps what a fleet of servers shares, under `{meta}`.
pub const FLEET_SCRIPT: &str = operations! {
    "heartbeat",
    "warm_up",
    "report",
    "read",
    "read_overrides" after "overrides",
    "write_override" after "overrides",
};
