//! The names that a .NET app's `appsettings.json` has for our options.

use super::tree::Node;
use super::value::Value;
use crate::rule::spelling::fold;

/// One layer of config, with those names turned into ours.
pub(super) fn translate(mut layer: Node) -> Result<Node, String> {
    let Node::Table(entries) = &mut layer else { return Ok(layer) };
    let has_on_error = entries.iter().any(|(name, _)| fold(name) == "onerror");
    for (name, node) in entries {
        match &*fold(name) {
            "redisconfiguration" => *name = "store".into(),
            "defaultperiodseconds" => *name = "default_period".into(),
            "failopen" if has_on_error => return Err("`on_error` and `FailOpen` are one option; keep one".into()),
            "failopen" => {
                let is_open = bool::read(node).map_err(|problem| format!("`fail_open`: {problem}"))?;
                *name = "on_error".into();
                *node = Node::Text(if is_open { "open" } else { "closed" }.into());
            }
            _ => {}
        }
    }
    Ok(layer)
}
