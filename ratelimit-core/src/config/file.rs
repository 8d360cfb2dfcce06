//! Finds the limiter's section in a TOML or JSON file.

use std::path::Path;

use super::tree::{Node, SECTION, environment};
use super::{RateLimiterOptions, read};
use crate::Error;
use crate::rule::spelling::fold;

impl RateLimiterOptions {
    /// Reads the `rate_limiter` section of a file, then applies the environment.
    ///
    /// A file named `.json`, `.jsonc` or `.json5` is JSON, in which comments are allowed. Any other
    /// is TOML. The file's other sections are ignored.
    ///
    /// # Errors
    /// If the file cannot be read or lacks the section, `store` is missing, a key is unknown or a
    /// value is bad.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|error| Error::Options(format!("{}: {error}", path.display())))?;
        Self::from_file_contents(path, &bytes)
    }

    #[doc(hidden)]
    pub fn from_file_contents(path: &Path, bytes: &[u8]) -> Result<Self, Error> {
        let section =
            section(path, bytes).map_err(|problem| Error::Options(format!("{}: {problem}", path.display())))?;
        read::layers([section, environment()])
    }
}

fn section(path: &Path, bytes: &[u8]) -> Result<Node, String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        return Err("this is not UTF-8 text; save it as UTF-8".into());
    }
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let document = if extension.starts_with("json") {
        json5::from_str(&text).map_err(|error| format!("invalid JSON: {error}"))?
    } else {
        // The error's own display quotes the line, which may hold a password.
        toml::from_str(&text).map_err(|error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            format!("invalid TOML at line {}: {}", before.split('\n').count(), error.message())
        })?
    };

    let Node::Table(sections) = document else { return Err("expected an object with a `RateLimiter` section".into()) };
    let is_flat = |name: &&String| name.split_once(':').is_some_and(|(first, _)| fold(first) == SECTION);
    if let Some(name) = sections.iter().map(|(name, _)| name).find(is_flat) {
        return Err(format!("write {name:?} as a key inside the section"));
    }
    let mut ours = sections.into_iter().filter(|(name, _)| fold(name) == SECTION);
    match (ours.next(), ours.next()) {
        (Some((_, section)), None) => Ok(section),
        (Some((first, _)), Some((second, _))) => {
            Err(format!("the section is given twice, as `{first}` and `{second}`"))
        }
        (None, _) => Err("there is no `rate_limiter` section".into()),
    }
}
