//! The one spelling of a path that `per_path` counts.

use std::borrow::Cow;

/// `/a//b`, `/a/b/` and `/a/./b` are all `/a/b`, or `/a/b/` if the route's pattern ends in a slash.
///
/// `path` is still percent-encoded, and the result is decoded. `route` is asked only about an unusual path.
pub(crate) fn canonical(path: &str, route: impl FnOnce() -> Option<String>) -> Cow<'_, [u8]> {
    let decoded: Cow<'_, [u8]> = percent_encoding::percent_decode_str(path).into();
    let segments = || decoded.split(|byte| *byte == b'/');
    if !segments().skip(1).any(|segment| matches!(segment, b"" | b"." | b"..")) {
        return decoded;
    }
    let pattern = route().unwrap_or_default();
    if has_one_spelling(&pattern, path) {
        return decoded;
    }

    let mut kept = Vec::new();
    for segment in segments() {
        match segment {
            b"" | b"." => {}
            b".." => _ = kept.pop(),
            name => kept.push(name),
        }
    }
    // `/files/{rest:.*}` spells an empty rest as `/files/`.
    let is_rest_empty = pattern.rsplit_once("/{").is_some_and(|(before, _)| slashes(before) == kept.len());
    if kept.is_empty() || pattern.ends_with('/') || is_rest_empty {
        kept.push(b"");
    }
    kept.iter().flat_map(|segment| b"/".iter().chain(*segment)).copied().collect()
}

/// Whether the router matched the path segment by segment. Its slashes are then the pattern's own, and what is
/// inside a `{name}`, such as an encoded URL, is a value.
fn has_one_spelling(pattern: &str, path: &str) -> bool {
    !pattern.contains([':', '*']) && slashes(pattern) == slashes(path)
}

fn slashes(text: &str) -> usize {
    text.matches('/').count()
}
