//! What the app has verified about a caller.

use std::collections::BTreeMap;
use std::sync::Arc;

/// Facts about an authenticated caller. Having any `Claims` at all, even none, makes a caller a user.
///
/// Auth middleware puts them in the request's extensions, or an
/// [`identify`](crate::adapter::Builder::identify) hook returns them.
///
/// ```
/// # use ratelimit_core::Claims;
/// let claims = Claims::new().with("sub", 42).with("plan", "pro");
/// assert_eq!(claims.get("sub"), Some("42"));
/// assert_eq!(claims, Claims::from(serde_json::json!({ "sub": 42, "plan": "pro" })));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Claims(Arc<BTreeMap<String, String>>);

impl Claims {
    /// An authenticated caller, of whom nothing else is known.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a claim. A number is the same as its digits.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        Arc::make_mut(&mut self.0).insert(name.into(), value.to_string());
        self
    }

    /// A claim's value, unless it is absent or empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}

/// Takes the strings, numbers and booleans at the top of an object.
impl From<serde_json::Value> for Claims {
    fn from(object: serde_json::Value) -> Self {
        use serde_json::Value::{Bool, Number, String};

        object.as_object().into_iter().flatten().fold(Self::new(), |claims, (name, value)| match value {
            String(text) => claims.with(name, text),
            Number(_) | Bool(_) => claims.with(name, value),
            _ => claims,
        })
    }
}
