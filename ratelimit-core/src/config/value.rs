//! Gives one node of the tree its type, or says what is allowed.

use std::path::PathBuf;
use std::time::Duration;

use super::tree::Node;
use super::{Headers, Network, Secret, StoreUrl, TlsVerify};
use crate::rule::period::parse_duration;
use crate::rule::{Algorithm, OnError, Period, Scope, Statuses};

pub(super) trait Value: Sized {
    fn read(node: &Node) -> Result<Self, String>;
}

fn text(node: &Node) -> Result<String, String> {
    match node {
        Node::Text(text) if text.trim().is_empty() => Err("it is empty".into()),
        Node::Text(text) => Ok(text.clone()),
        Node::Null => Err("it is null; give a value, or leave the key out".into()),
        _ => Err("expected a single value".into()),
    }
}

/// Values that are safe to quote in an error.
macro_rules! values {
    ($($type:ty => $parse:expr,)+) => {$(
        impl Value for $type {
            fn read(node: &Node) -> Result<Self, String> {
                let text = text(node)?;
                let parse: fn(&str) -> Result<Self, String> = $parse;
                parse(text.trim()).map_err(|expected| format!("{expected}, not {text:?}"))
            }
        }
    )+};
}

/// A tier's `calls`, which may be unlimited.
#[derive(Clone, PartialEq)]
pub(super) struct TierCalls(pub(super) u64);

values! {
    TierCalls => |text| Ok(Self(crate::rule::Quota::parse_calls(text)?)),
    crate::rule::Anchor => |text| Ok(text.parse()?),
    super::ResetHeader => str::parse,
    String => |text| Ok(text.into()),
    u64 => |text| text.parse().map_err(|_| "expected a whole number, in digits alone".into()),
    u8 => |text| text.trim_start_matches('/').parse().map_err(|_| "expected a number of bits from 1 to 128".into()),
    bool => |text| match &*text.to_lowercase() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("expected true or false".into()),
    },
    Duration => |text| Ok(parse_duration(text)?),
    Period => |text| Ok(text.parse()?),
    Algorithm => str::parse,
    Scope => str::parse,
    OnError => str::parse,
    Headers => str::parse,
    TlsVerify => str::parse,
    Network => str::parse,
}

impl Value for PathBuf {
    fn read(node: &Node) -> Result<Self, String> {
        // Later errors quote the path, which must then not be a private key.
        let path = String::read(node)?;
        if path.contains('\n') || path.contains("-----") {
            return Err("expected the path of a file, not its contents".into());
        }
        Ok(path.into())
    }
}

impl Value for Secret {
    fn read(node: &Node) -> Result<Self, String> {
        text(node).map(Self)
    }
}

impl Value for StoreUrl {
    fn read(node: &Node) -> Result<Self, String> {
        text(node)?.parse()
    }
}

impl Value for Statuses {
    fn read(node: &Node) -> Result<Self, String> {
        let add =
            |set: Self, status: &String| set.with(status).map_err(|expected| format!("{expected}, not {status:?}"));
        Vec::<String>::read(node)?.iter().try_fold(Self::NONE, add)
    }
}

impl<T: Value> Value for Option<T> {
    fn read(node: &Node) -> Result<Self, String> {
        if matches!(node, Node::Null) { Ok(None) } else { T::read(node).map(Some) }
    }
}

/// One value, or a list of them. Text is never split, since a secret or a path may hold a comma.
pub(super) struct OneOrMore<T>(pub(super) Vec<T>);

impl<T: Value> Value for OneOrMore<T> {
    fn read(node: &Node) -> Result<Self, String> {
        match node {
            Node::Null => Ok(Self(Vec::new())),
            Node::Text(_) => Ok(Self(vec![T::read(node)?])),
            _ => Vec::read(node).map(Self),
        }
    }
}

/// The environment has no lists, so it spells one with commas, or as `NAME__0`, `NAME__1`.
impl<T: Value> Value for Vec<T> {
    fn read(node: &Node) -> Result<Self, String> {
        let items = match node {
            Node::List(items) => items.clone(),
            // An unset variable in a compose file arrives empty, and must not switch a check off.
            Node::Text(text) if text.trim_matches([' ', ',']).is_empty() => {
                return Err("it is empty; give values, or leave the key out".into());
            }
            Node::Text(text) if text.contains(['[', '"']) || text.contains(',') && text.contains('=') => {
                return Err("expected values with commas between; one that holds a comma goes in a list".into());
            }
            Node::Text(text) => {
                text.split(',').filter(|item| !item.trim().is_empty()).map(|item| Node::Text(item.into())).collect()
            }
            Node::Table(items) if items.iter().all(|(index, _)| index.parse::<usize>().is_ok()) => {
                if items.iter().any(|(index, _)| index.parse().is_ok_and(|index: usize| index >= items.len())) {
                    return Err("this replaces the whole list, so number its items from 0, with no gaps".into());
                }
                items.iter().map(|(_, item)| item.clone()).collect()
            }
            _ => return Err("expected a list".into()),
        };
        items.iter().map(T::read).collect()
    }
}
