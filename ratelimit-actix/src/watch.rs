//! Follows the config file.
//!
//! It compares the contents, a few times a second. File events would need a case each for an edit, a
//! rename and a symlink swap, and do not cross every kind of mount.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::{Error, RateLimiter, RateLimiterOptions};

const INTERVAL: Duration = Duration::from_millis(250);

pub(crate) fn read(path: &Path) -> Result<Vec<u8>, Error> {
    std::fs::read(path).map_err(|error| Error::Options(format!("{}: {error}", path.display())))
}

/// Reloads whenever the file no longer holds `contents`.
pub(crate) fn follow(path: PathBuf, contents: Vec<u8>, limiter: &RateLimiter) {
    let mut handled = Ok(contents);
    let limiter = Arc::downgrade(&limiter.0);
    tokio::spawn(async move {
        let mut previous = handled.clone();
        loop {
            tokio::time::sleep(INTERVAL).await;
            let file = path.clone();
            let Ok(current) = tokio::task::spawn_blocking(move || read(&file)).await else { return };
            let Some(limiter) = limiter.upgrade().map(RateLimiter) else { return };
            // A file that is still being written may parse, so it has to read the same twice.
            if current == previous && current != handled {
                handled.clone_from(&current);
                let options = handled.clone().and_then(|bytes| RateLimiterOptions::from_file_contents(&path, &bytes));
                match async { limiter.reload(options?).await }.await {
                    Ok(()) => tracing::info!(target: "ratelimit", path = %path.display(), "reloaded the options"),
                    Err(error) => {
                        tracing::error!(target: "ratelimit", "the config file changed, but is ignored: {error}")
                    }
                }
            }
            previous = current;
        }
    });
}
