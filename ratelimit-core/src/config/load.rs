//! Makes options from layers of config: a file or a deserializer, then the environment.

use super::layers::{Change, Setting};
use super::tree::{Node, environment};
use super::{RateLimiterOptions, dotnet};
use crate::error::Error;
use crate::rule::spelling::fold;

const NO_STORE: &str = "`store` is required: set it, or RATE_LIMITER__STORE, to a URL such as \
                        \"redis://127.0.0.1:6379\", or to \"memory://\" to limit in this process alone";

impl RateLimiterOptions {
    /// Reads the environment alone, such as `RATE_LIMITER__STORE` and `RATE_LIMITER__JWT__SECRET`.
    ///
    /// # Errors
    /// If `store` is missing, a key is unknown or a value is bad.
    pub fn from_env() -> Result<Self, Error> {
        Self::from_layers(&[environment()])
    }

    /// These options, overridden by the environment.
    ///
    /// # Errors
    /// If a key is unknown or a value is bad.
    pub fn with_env(self) -> Result<Self, Error> {
        self.updated(&[], &[environment()])
    }

    pub(super) fn from_layers(layers: &[Node]) -> Result<Self, Error> {
        // As if there had been a store, so that it is missed.
        let store = Node::Table(vec![("store".into(), Node::Text("memory://".into()))]);
        Self::memory().updated(&[store], layers)
    }

    /// These options, with each key that differs between the two lists of layers read anew.
    pub(super) fn updated(mut self, before: &[Node], after: &[Node]) -> Result<Self, Error> {
        let translate = |layers: &[Node]| -> Result<Vec<Node>, Error> {
            layers.iter().cloned().map(dotnet::translate).collect::<Result<_, _>>().map_err(Error::Options)
        };
        let (before, after) = (translate(before)?, translate(after)?);
        let change = Change { path: String::new(), before: before.iter().collect(), after: after.iter().collect() };
        self.update(Self::defaults(), change).map_err(Error::Options)?;
        if before.iter().any(has_store) && !after.iter().any(has_store) {
            return Err(Error::Options(NO_STORE.into()));
        }
        self.client_ip_header.make_ascii_lowercase();
        self.validate()?;
        Ok(self)
    }
}

fn has_store(layer: &Node) -> bool {
    matches!(layer, Node::Table(entries) if entries.iter().any(|(name, _)| fold(name) == "store"))
}

impl<'de> serde::Deserialize<'de> for RateLimiterOptions {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_layers(&[Node::deserialize(deserializer)?]).map_err(serde::de::Error::custom)
    }
}
