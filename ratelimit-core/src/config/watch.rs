//! Follows the config file.
//!
//! It compares the contents, a few times a second. File events would need a case each for an edit, a
//! rename and a symlink swap, and do not cross every kind of mount.

use std::path::PathBuf;
use std::time::Duration;

use super::tree::{Node, environment};
use super::{RateLimiterOptions, file};
use crate::error::Error;

const INTERVAL: Duration = Duration::from_millis(250);

/// A config file, and the options that its changes are laid over.
pub(crate) struct Watch {
    path: PathBuf,
    /// What the file held when it was last reported, so that each change is reported once.
    reported: Result<Vec<u8>, Error>,
    running: Version,
    /// What `changed` last gave, until it is accepted.
    offered: Option<Version>,
}

/// The file's section at one time, and the options that went with it.
struct Version {
    section: Node,
    options: RateLimiterOptions,
}

impl Watch {
    /// Reads the file as it is now. `options` are the ones that the limiter starts with.
    pub(crate) fn new(path: PathBuf, options: RateLimiterOptions) -> Result<Self, Error> {
        let bytes = file::read(&path)?;
        let section = file::section(&path, &bytes)?;
        Ok(Self { path, reported: Ok(bytes), running: Version { section, options }, offered: None })
    }

    pub(crate) fn path(&self) -> &std::path::Path {
        &self.path
    }

    /// Waits for the file to change, and gives the running options with that change laid over them.
    /// After an error, call it again to wait for the next change. Dropping the future loses nothing.
    pub(crate) async fn changed(&mut self) -> Result<RateLimiterOptions, Error> {
        self.offered = None;
        self.reported = self.next_contents().await;
        let section = file::section(&self.path, self.reported.as_ref().map_err(Error::clone)?)?;
        let options = self.running.options_after(&section, environment())?;
        self.offered = Some(Version { section, options: options.clone() });
        Ok(options)
    }

    /// Notes that the limiter now runs on what `changed` last gave. Without this, an edit that the
    /// limiter refused and that is then undone would count as two changes, and lose the code's value.
    pub(crate) fn accept(&mut self) {
        if let Some(offered) = self.offered.take() {
            self.running = offered;
        }
    }

    /// A file that is still being written may parse, so it has to read the same twice.
    async fn next_contents(&self) -> Result<Vec<u8>, Error> {
        let mut previous = None;
        loop {
            tokio::time::sleep(INTERVAL).await;
            let path = self.path.clone();
            // This fails only while the runtime shuts down.
            let Ok(current) = tokio::task::spawn_blocking(move || file::read(&path)).await else { continue };
            if current != self.reported && previous.as_ref() == Some(&current) {
                return current;
            }
            previous = Some(current);
        }
    }
}

impl Version {
    fn options_after(&self, section: &Node, environment: Node) -> Result<RateLimiterOptions, Error> {
        let before = [self.section.clone(), environment.clone()];
        self.options.clone().updated(&before, &[section.clone(), environment])
    }
}

#[cfg(test)]
mod tests;
