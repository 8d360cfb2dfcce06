//! What the app has verified about a caller.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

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
///
/// let nested = Claims::from(serde_json::json!({ "org": { "id": 7, "roles": ["admin", "pro"] } }));
/// assert_eq!(nested.get("org.id"), Some("7"));
/// assert!(nested.all("org.roles").eq(["admin", "pro"]));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Claims(pub(super) Arc<Object>);

pub(super) type Object = BTreeMap<String, Claim>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Claim {
    /// A string, a number's digits or a boolean. Null is empty.
    Text(String),
    List(Vec<Claim>),
    Object(Object),
}

impl Claims {
    /// An authenticated caller, of whom nothing else is known.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a claim. A number is the same as its digits.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        Arc::make_mut(&mut self.0).insert(name.into(), Claim::Text(value.to_string()));
        self
    }

    /// A claim's value, unless it is absent, empty, a list or an object.
    ///
    /// Dots lead into objects and lists, as in `org.id` and `emails.0`. A claim whose own name has dots is
    /// matched first.
    pub fn get(&self, name: &str) -> Option<&str> {
        find(&self.0, name)?.text()
    }

    /// Each value of a claim that is a list, or the one that [`get`](Self::get) gives.
    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let values = match find(&self.0, name) {
            Some(Claim::List(items)) => items.as_slice(),
            Some(single) => std::slice::from_ref(single),
            None => &[],
        };
        values.iter().filter_map(Claim::text)
    }
}

/// Any dot may be a part of a name, so the longest name that leads somewhere wins.
fn find<'a>(object: &'a Object, path: &str) -> Option<&'a Claim> {
    let inside = |(dot, _)| object.get(&path[..dot])?.find(&path[dot + 1..]);
    object.get(path).or_else(|| path.rmatch_indices('.').find_map(inside))
}

impl Claim {
    fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }

    fn find(&self, path: &str) -> Option<&Self> {
        match self {
            Self::Text(_) => None,
            Self::Object(object) => find(object, path),
            Self::List(items) => {
                let item = |index: &str| items.get(index.parse::<usize>().ok()?);
                match path.split_once('.') {
                    Some((index, rest)) => item(index)?.find(rest),
                    None => item(path),
                }
            }
        }
    }

    fn from_json(value: Value) -> Self {
        match value {
            Value::Null => Self::Text(String::new()),
            Value::String(text) => Self::Text(text),
            Value::Number(_) | Value::Bool(_) => Self::Text(value.to_string()),
            Value::Array(items) => Self::List(items.into_iter().map(Self::from_json).collect()),
            Value::Object(members) => {
                Self::Object(members.into_iter().map(|(name, value)| (name, Self::from_json(value))).collect())
            }
        }
    }
}

/// Takes an object's members, nested ones too. Any other value gives no claims.
impl From<Value> for Claims {
    fn from(object: Value) -> Self {
        match Claim::from_json(object) {
            Claim::Object(object) => Self(Arc::new(object)),
            _ => Self::new(),
        }
    }
}
