//! Lays config over options, with errors that name the key and what is allowed.
//!
//! Loading, `with_env` and a watched file are one operation: the layers of config were these, and are
//! now those. A key that reads the same in both keeps its value, so what the code set survives.

use std::collections::{BTreeMap, BTreeSet};

use super::tree::Node;
use super::value::Value;
use crate::rule::spelling::{closest, fold};

/// What each layer says of one key, before and after. A later layer outranks an earlier one.
#[derive(Default)]
pub(super) struct Change<'a> {
    /// The key as errors name it, such as `rules.login.calls`. Empty for the section itself.
    pub(super) path: String,
    pub(super) before: Vec<&'a Node>,
    pub(super) after: Vec<&'a Node>,
}

/// An option, or a table of them.
pub(super) trait Setting: Sized {
    /// Takes up a change. A value that no layer gives any longer becomes `default`.
    fn update(&mut self, default: Self, change: Change) -> Result<(), String>;
}

impl<T: Value> Setting for T {
    fn update(&mut self, default: Self, change: Change) -> Result<(), String> {
        *self = default;
        for node in change.after {
            *self = T::read(node).map_err(|problem| format!("`{}`: {problem}", change.path))?;
        }
        Ok(())
    }
}

/// Declares a table of options, each as `name: Type = default`. The field's name is its key.
/// `Name: Default` implements that trait too.
macro_rules! table {
    ($(#[$meta:meta])* $name:ident $(: $with_default:ident)? {
        $($(#[$doc:meta])* $field:ident: $type:ty = $default:expr,)+
    }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct $name { $($(#[$doc])* pub $field: $type,)+ }

        impl $name {
            fn defaults() -> Self {
                Self { $($field: $default,)+ }
            }
        }

        $(impl $with_default for $name {
            fn default() -> Self {
                Self::defaults()
            }
        })?

        impl $crate::config::layers::Setting for $name {
            fn update(&mut self, _: Self, change: $crate::config::layers::Change) -> Result<(), String> {
                let mut keys = $crate::config::layers::Keys::of(change);
                $(keys.update(stringify!($field), &mut self.$field, $default)?;)+
                keys.refuse_unknown()
            }
        }
    };
}
pub(super) use table;

/// A table whose keys are ours, while it is being read.
pub(super) struct Keys<'a> {
    table: Change<'a>,
    known: Vec<&'static str>,
}

impl<'a> Keys<'a> {
    pub(super) fn of(table: Change<'a>) -> Self {
        Self { table, known: Vec::new() }
    }

    /// Updates `target`, if what the layers say of `key` has changed.
    pub(super) fn update<T: Setting>(&mut self, key: &'static str, target: &mut T, default: T) -> Result<(), String> {
        self.known.push(key);
        let (mut change, folded) = (self.table.child(key), fold(key));
        for (tables, found) in [(&self.table.before, &mut change.before), (&self.table.after, &mut change.after)] {
            for table in tables {
                let mut spellings = self.table.entries(table)?.iter().filter(|(name, _)| fold(name) == folded);
                found.extend(spellings.next().map(|(_, node)| node));
                if spellings.next().is_some() {
                    return Err(format!("`{}` is given twice", change.path));
                }
            }
        }
        if change.before == change.after { Ok(()) } else { target.update(default, change) }
    }

    pub(super) fn refuse_unknown(self) -> Result<(), String> {
        let is_known = |name: &str| self.known.iter().any(|known| fold(known) == fold(name));
        for table in &self.table.after {
            if let Some((name, _)) = self.table.entries(table)?.iter().find(|(name, _)| !is_known(name)) {
                // A slip such as YAML's `{secret:hunter2}` makes the value a part of the key.
                let name = name.split_inclusive([':', '=']).next().unwrap_or_default();
                let guess = closest(name, self.known.iter().copied()).map(|known| format!(" did you mean `{known}`?"));
                let (path, guess, known) =
                    (self.table.child(name).path, guess.unwrap_or_default(), self.known.join(", "));
                return Err(format!("unknown key `{path}`;{guess} the keys here are {known}"));
            }
        }
        Ok(())
    }
}

/// A table whose keys the user chooses: rules, or tiers.
impl<T: Setting + Default + PartialEq> Setting for BTreeMap<String, T> {
    fn update(&mut self, _: Self, table: Change) -> Result<(), String> {
        let mut changes = BTreeMap::<String, Change>::new();
        for (name, node) in table.named_entries(&table.before, self.keys())? {
            changes.entry(name).or_insert_with_key(|name| table.child(name)).before.push(node);
        }
        // A name that was in the config is left out, so that respelling it renames it.
        let from_code = self.keys().filter(|name| !changes.contains_key(*name));
        for (name, node) in table.named_entries(&table.after, from_code)? {
            changes.entry(name).or_insert_with_key(|name| table.child(name)).after.push(node);
        }
        for (name, change) in changes.into_iter().filter(|(_, change)| change.before != change.after) {
            let entry = change.update_optional(self.remove(&name))?;
            self.extend(entry.map(|entry| (name, entry)));
        }
        Ok(())
    }
}

impl<'a> Change<'a> {
    /// Updates a table that may be absent. It is dropped once no layer has it, unless the code added to it.
    pub(super) fn update_optional<T>(self, table: Option<T>) -> Result<Option<T>, String>
    where
        T: Setting + Default + PartialEq,
    {
        let is_given = self.after.iter().any(|node| **node != Node::Null);
        let mut table = table.unwrap_or_default();
        table.update(T::default(), self)?;
        Ok((is_given || table != T::default()).then_some(table))
    }

    fn child(&self, key: &str) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { path: format!("{}{dot}{}", self.path, key.escape_debug()), ..Self::default() }
    }

    fn entries(&self, table: &'a Node) -> Result<&'a [(String, Node)], String> {
        match table {
            Node::Table(entries) => Ok(entries),
            Node::Null => Ok(&[]),
            _ if self.path.is_empty() => Err("`rate_limiter` must be a table of keys and values".into()),
            _ => Err(format!("`{}` must be a table of keys and values", self.path)),
        }
    }

    /// The entries of all `layers`, each under the name that it means: `LOGIN_USER`, from the
    /// environment, is `login-user` if that is `known` or in an earlier layer.
    fn named_entries<'k>(
        &self,
        layers: &[&'a Node],
        known: impl Iterator<Item = &'k String>,
    ) -> Result<Vec<(String, &'a Node)>, String> {
        let mut known: BTreeSet<String> = known.cloned().collect();
        let mut named = Vec::new();
        for layer in layers {
            let mut spellings = BTreeMap::<_, Vec<_>>::new();
            known.iter().for_each(|name| spellings.entry(fold(name)).or_default().push(name.clone()));
            let mut seen = BTreeSet::new();
            for (name, node) in self.entries(layer)? {
                let path = self.child(name).path;
                if !seen.insert(name) {
                    return Err(format!("`{path}` is given twice"));
                }
                if *node == Node::Null {
                    return Err(format!("`{path}` must be a table of keys and values"));
                }
                let alike = spellings.get(&fold(name)).map_or(&[][..], Vec::as_slice);
                let name = match (alike.iter().find(|known| known.eq_ignore_ascii_case(name)), alike) {
                    _ if alike.is_empty() || alike.contains(name) => name,
                    (Some(known), _) | (None, [known]) => known,
                    _ => return Err(format!("`{path}` could mean any of {alike:?}")),
                };
                known.insert(name.clone());
                named.push((name.clone(), node));
            }
        }
        Ok(named)
    }
}
