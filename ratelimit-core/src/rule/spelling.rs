//! Names as people type them.

/// `DefaultCalls`, `default_calls` and `DEFAULT-CALLS` all fold to `defaultcalls`.
pub(crate) fn fold(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Whether `written` is `name` in any letter case, with `_` for what the environment cannot spell.
pub(crate) fn spells(written: &str, name: &str) -> bool {
    let is_alike = |(a, b): (u8, u8)| a.eq_ignore_ascii_case(&b) || a == b'_' && matches!(b, b'-' | b'.' | b' ');
    written.len() == name.len() && written.bytes().zip(name.bytes()).all(is_alike)
}

/// The known name that `typed` is most likely a slip for.
pub(crate) fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = fold(typed);
    known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&typed, &fold(name)), name))
        .filter(|(likeness, _)| *likeness > 0.85)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// Declares an enum whose variants are written by name in config, in any letter case.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $name { $($(#[$doc])* $variant,)+ }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let text = $crate::rule::spelling::fold(text);
                $(if text == $crate::rule::spelling::fold($text) { return Ok(Self::$variant); })+
                Err(format!("expected one of {}", [$($text),+].join(", ")))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self { $(Self::$variant => $text,)+ })
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}
pub(crate) use named_enum;
