//! Why a call to Redis failed, whether waiting can help, and whether the call may have run.

use std::time::Duration;
use std::{fmt, io};

use redis::{ServerError, Value};

#[derive(Debug, Clone)]
pub(super) enum Fault {
    /// An outage, a failover or an overload.
    Passing(String),
    /// A setting that can never work. At start-up it stops the app, and later it keeps the node down.
    Lasting(String),
}

/// Codes that tell of the server's state. Redis gives them before a script starts or for its first write, and never
/// once it has written.
const OUTAGE_CODES: [&str; 8] =
    ["BUSY", "CLUSTERDOWN", "LOADING", "MASTERDOWN", "MISCONF", "NOREPLICAS", "OOM", "READONLY"];
/// Codes that turn the whole connection away.
const LOGIN_CODES: [&str; 3] = ["DENIED", "NOAUTH", "WRONGPASS"];

/// Outages that have no code of their own: a full server, and Envoy with no server behind it.
const OUTAGE_TEXTS: [&str; 2] = ["max number of clients", "no upstream host"];
/// Lasting faults that have no code of their own.
const LASTING_TEXTS: [&str; 8] = [
    // A missing right inside a script, as each version of Redis words it.
    "ACL failure in script",
    "executing the script can't",
    "no permissions",
    // The probe's known-answer check.
    "ratelimit: this server's Lua",
    // Another kind of server than the URL says.
    "cluster support disabled",
    "unknown command",
    "unknown subcommand",
    "unsupported command",
];

impl Fault {
    pub(super) fn timeout(limit: Duration) -> Self {
        Self::Passing(format!("no answer within {limit:?}"))
    }

    pub(super) fn malformed() -> Self {
        Self::Passing("the server's reply is malformed".into())
    }

    /// For an error in reply to `AUTH` or `SELECT`, which is about our settings unless it tells of an outage.
    pub(super) fn of_login(error: &ServerError) -> Self {
        if is_outage(error) { Self::Passing(text(error)) } else { Self::Lasting(text(error)) }
    }
}

/// Turns an error reply into a fault.
pub(super) fn checked(reply: Value) -> Result<Value, Fault> {
    match reply {
        Value::ServerError(error) => Err((&error).into()),
        reply => Ok(reply),
    }
}

/// Whether the script that got this error has surely changed nothing.
pub(super) fn did_not_run(error: &ServerError) -> bool {
    // A right can also be missed half-way, and the error then names the script.
    let is_forbidden = error.code() == "NOPERM" && !text(error).contains("script");
    is_outage(error) || LOGIN_CODES.contains(&error.code()) || is_forbidden
}

fn is_outage(error: &ServerError) -> bool {
    let text = text(error);
    OUTAGE_CODES.contains(&code(error)) || OUTAGE_TEXTS.iter().any(|sign| text.contains(sign))
}

/// Redis 6 wraps the error of a script's command: `ERR Error running script (…): @user_script: 1: -OOM command…`.
fn code(error: &ServerError) -> &str {
    let wrapper = error.details().filter(|details| details.starts_with("Error running script"));
    let inner = wrapper.and_then(|details| details.split(' ').find_map(|word| word.strip_prefix('-')));
    inner.unwrap_or(error.code())
}

fn text(error: &ServerError) -> String {
    let details = error.details().unwrap_or_default();
    // A server that does not know AUTH quotes its arguments back, password included.
    let details = details.split(", with args").next().unwrap_or_default();
    format!("{} {details}", error.code())
}

impl From<&ServerError> for Fault {
    fn from(error: &ServerError) -> Self {
        let (code, text) = (code(error), text(error));
        let is_lasting =
            code == "NOPERM" || LOGIN_CODES.contains(&code) || LASTING_TEXTS.iter().any(|sign| text.contains(sign));
        if is_lasting { Self::Lasting(text) } else { Self::Passing(text) }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        #[cfg(feature = "tls")]
        if let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref()) {
            return super::tls::fault(error);
        }
        Self::Passing(error.to_string())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Passing(cause) | Self::Lasting(cause)) = self;
        f.write_str(cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(line: &str) -> ServerError {
        match redis::parse_redis_value(format!("-{line}\r\n").as_bytes()) {
            Ok(Value::ServerError(error)) => error,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_lua_that_fails_the_known_answer_check_is_a_lasting_fault() {
        let fault = Fault::from(&error("ERR user_script:9: ratelimit: this server's Lua has 32-bit integers"));
        assert!(matches!(fault, Fault::Lasting(_)));
    }

    #[test]
    fn only_errors_that_come_before_any_write_mean_that_nothing_ran() {
        let cases = [
            ("MISCONF Errors writing to the AOF file: No space left on device", true),
            ("NOREPLICAS Not enough good replicas to write. script: 1f, on @user_script:1.", true),
            (
                "ERR Error running script (call to f_1f): @user_script:1: @user_script: 1: -OOM command not allowed",
                true,
            ),
            ("NOPERM this user has no permissions to run the 'evalsha' command", true),
            ("NOPERM User app has no permissions to run the 'ltrim' command script: 1f, on @user_script:1.", false),
            ("ERR Script attempted to access a non local key in a cluster node", false),
            ("ERR Connection timed out", false),
            ("BUSYKEY Target key name already exists.", false),
        ];
        for (line, expected) in cases {
            assert_eq!(did_not_run(&error(line)), expected, "{line}");
        }
    }
}
