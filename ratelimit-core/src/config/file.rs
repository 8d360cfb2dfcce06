//! Finds the limiter's section in a TOML, JSON or YAML file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::RateLimiterOptions;
use super::tree::{MAX_DEPTH, Node, SECTION, environment};
use crate::error::Error;
use crate::rule::spelling::fold;

const MAX_MEBIBYTES: usize = 4;
const MAX_BYTES: usize = MAX_MEBIBYTES << 20;

impl RateLimiterOptions {
    /// Reads the `rate_limiter` section of a file, then applies the environment.
    ///
    /// A file named `.json`, `.jsonc` or `.json5` is JSON, in which comments are allowed, and one named
    /// `.yaml` or `.yml` is YAML. Any other is TOML. The file's other sections are ignored.
    ///
    /// # Errors
    /// If the file cannot be read, is over 4 MiB, is nested over 64 deep or lacks the section, or if
    /// `store` is missing, a key is unknown or a value is bad.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::from_layers(&[section(path, &read(path)?)?, environment()])
    }
}

/// The file's bytes, or of a file that is too long just enough for [`section`] to refuse it.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)) {
        Ok(_) => Ok(bytes),
        Err(error) => Err(Error::Options(format!("{}: {error}", path.display()))),
    }
}

pub(super) fn section(path: &Path, bytes: &[u8]) -> Result<Node, Error> {
    parse(path, bytes)
        .and_then(find_section)
        .map_err(|problem| Error::Options(format!("{}: {problem}", path.display())))
}

fn parse(path: &Path, bytes: &[u8]) -> Result<Node, String> {
    if bytes.len() > MAX_BYTES {
        return Err(format!("the file is over {MAX_MEBIBYTES} MiB"));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        return Err("this is not UTF-8 text; save it as UTF-8".into());
    }
    match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
        json if json.starts_with("json") => json5::from_str(&text).map_err(|error| format!("invalid JSON: {error}")),
        "yaml" | "yml" => yaml(&text),
        // The error's own display quotes the line, which may hold a password.
        _ => toml::from_str(&text).map_err(|error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            format!("invalid TOML at line {}: {}", before.split('\n').count(), error.message())
        }),
    }
}

fn yaml(text: &str) -> Result<Node, String> {
    use serde_saphyr::Error::{AliasError, Budget, DuplicateMappingKey, ExternalMessage, MultipleDocuments};
    use serde_saphyr::granit_parser::ErrorKind::RecursionLimitExceeded;

    // `no` and `0123` stay as they are written, since either may be a name or a password.
    let options = serde_saphyr::options! { strict_booleans: true, leading_zero_numbers_as_strings: true };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        // The library's messages quote values.
        let problem = match error.without_snippet() {
            DuplicateMappingKey { .. } => "a key is given twice".into(),
            MultipleDocuments { .. } => "expected one document".into(),
            Budget { .. } | AliasError { .. } => {
                format!("it is nested more than {MAX_DEPTH} deep, or its aliases repeat too much")
            }
            ExternalMessage { msg, .. } if *msg == RecursionLimitExceeded.to_string() => {
                format!("it is nested more than {MAX_DEPTH} deep")
            }
            _ => "indent with plain spaces, close each bracket, and quote a value that has punctuation".into(),
        };
        format!("invalid YAML at line {}: {problem}", error.location().map_or(1, |location| location.line()))
    })
}

fn find_section(document: Node) -> Result<Node, String> {
    let sections = match document {
        Node::Table(sections) => sections,
        _ => Vec::new(),
    };
    let is_flat = |name: &&String| name.split_once(':').is_some_and(|(first, _)| fold(first) == SECTION);
    if let Some(name) = sections.iter().map(|(name, _)| name).find(is_flat) {
        return Err(format!("write {name:?} as a key inside the section"));
    }
    let mut ours = sections.into_iter().filter(|(name, _)| fold(name) == SECTION);
    match (ours.next(), ours.next()) {
        (Some((_, section @ Node::Table(_))), None) => Ok(section),
        (Some(_), None) => Err("`rate_limiter` must be a table of keys and values".into()),
        (Some((first, _)), Some((second, _))) => {
            Err(format!("the section is given twice, as `{first}` and `{second}`"))
        }
        (None, _) => Err("there is no `rate_limiter` section".into()),
    }
}
