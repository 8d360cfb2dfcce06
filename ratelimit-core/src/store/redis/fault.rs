//! Why a call to Redis failed, and whether waiting can help.

use std::fmt;
use std::time::Duration;

use deadpool_redis::PoolError;
use redis::{ErrorKind, RedisError};

#[derive(Debug, Clone)]
pub(super) enum Fault {
    /// An outage, a failover or an overload.
    Passing(String),
    /// A setting that can never work. At start-up it stops the app.
    Lasting(String),
}

/// Errors from inside a script, from TLS and from `SELECT` have no kind of their own.
const LASTING: [&str; 10] = [
    "NOAUTH",
    "NOPERM",
    "DENIED",
    "permission",
    "executing the script can't",
    "unknown command",
    "refused to switch database",
    "cluster support disabled",
    "ertificate",
    "fatal alert",
];

impl Fault {
    pub(super) fn timeout(limit: Duration) -> Self {
        Self::Passing(format!("no answer within {limit:?}"))
    }

    /// Gives `work` a time limit.
    pub(super) async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Self>>) -> Result<T, Self> {
        tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(Self::timeout(limit)))
    }
}

impl From<RedisError> for Fault {
    fn from(error: RedisError) -> Self {
        let cause = format!("{}{error}", error.code().map_or(String::new(), |code| format!("[{code}] ")));
        // A server that does not know AUTH quotes its arguments back, password included.
        let cause = cause.split(", with args").next().unwrap_or_default().to_owned();
        // A full server turns new clients away, and that reaches us as the answer to AUTH.
        let is_lasting = matches!(error.kind(), ErrorKind::AuthenticationFailed | ErrorKind::InvalidClientConfig)
            && !cause.contains("max number of clients")
            || LASTING.iter().any(|sign| cause.contains(sign));
        if is_lasting { Self::Lasting(cause) } else { Self::Passing(cause) }
    }
}

impl From<PoolError> for Fault {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            other => Self::Passing(other.to_string()),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Passing(cause) | Self::Lasting(cause)) = self;
        f.write_str(cause)
    }
}
