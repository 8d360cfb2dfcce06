//! Config before it has types. Files and the environment both become this, so `60` and `"60"` are
//! one value, and one reader serves all.

use std::fmt;

use serde::de::{self, Deserialize, DeserializeSeed, MapAccess, SeqAccess};

use crate::rule::spelling::fold;

#[derive(Clone, PartialEq)]
pub(super) enum Node {
    Null,
    Text(String),
    List(Vec<Node>),
    /// In order and with repeats, so that a repeat can be reported.
    Table(Vec<(String, Node)>),
}

/// The section's name, folded.
pub(super) const SECTION: &str = "ratelimiter";
/// How many lists and tables may be inside one another. Each takes room on the stack.
pub(super) const MAX_DEPTH: usize = 64;
/// `toml` hands over a bare date as a table with this one key.
const TOML_DATETIME: &str = "$__toml_private_datetime";

/// The variables that start with `RATE_LIMITER__`, `RateLimiter__` or, as .NET also has it, `RateLimiter:`.
pub(super) fn environment() -> Node {
    let mut table = Vec::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        let separator = if name.contains("__") { "__" } else { ":" };
        let path: Vec<_> = name.splitn(MAX_DEPTH, separator).collect();
        if fold(path[0]) == SECTION {
            insert(&mut table, &path[1..], value.to_string_lossy().into_owned());
        }
    }
    Node::Table(table)
}

fn insert(table: &mut Vec<(String, Node)>, path: &[&str], value: String) {
    let [name, rest @ ..] = path else { return };
    if rest.is_empty() {
        return table.push(((*name).to_owned(), Node::Text(value)));
    }
    if let Some((_, Node::Table(inner))) = table.iter_mut().find(|(known, _)| fold(known) == fold(name)) {
        return insert(inner, rest, value);
    }
    let mut inner = Vec::new();
    insert(&mut inner, rest, value);
    table.push(((*name).to_owned(), Node::Table(inner)));
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Visitor { depth: 0 }.deserialize(deserializer)
    }
}

#[derive(Clone, Copy)]
struct Visitor {
    depth: usize,
}

impl Visitor {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(format_args!("lists and tables are nested more than {MAX_DEPTH} deep")));
        }
        Ok(Self { depth: self.depth + 1 })
    }
}

impl<'de> DeserializeSeed<'de> for Visitor {
    type Value = Node;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! as_text {
    ($($method:ident: $type:ty),+) => {$(
        fn $method<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Text(value.to_string()))
        }
    )+};
}

impl<'de> de::Visitor<'de> for Visitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, a list or a table")
    }

    as_text!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128);
    as_text!(visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let item = self.deeper()?;
        std::iter::from_fn(|| items.next_element_seed(item).transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let (value, mut table) = (self.deeper()?, Vec::new());
        while let Some(key) = entries.next_key::<String>()? {
            let value = entries.next_value_seed(value)?;
            if key == TOML_DATETIME {
                return Ok(value);
            }
            table.push((key, value));
        }
        Ok(Node::Table(table))
    }
}
