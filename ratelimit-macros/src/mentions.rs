//! How a module's own code uses the names of its functions. A handler for `.to(handler)` has no
//! attribute, so this is what tells it from a helper.

use std::collections::HashSet;

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::{FnArg, Ident, Signature, Type};

#[derive(Default)]
pub(crate) struct Mentions {
    called: HashSet<Ident>,
    routed: HashSet<Ident>,
}

impl Mentions {
    pub(crate) fn of(tokens: TokenStream) -> Self {
        let mut mentions = Self::default();
        mentions.collect(tokens);
        mentions
    }

    pub(crate) fn is_routed(&self, function: &Signature) -> bool {
        function.asyncness.is_some() && function.receiver().is_none() && self.routed.contains(&function.ident)
    }

    /// A helper is called, and a hook borrows.
    pub(crate) fn is_handler(&self, function: &Signature) -> bool {
        let borrows = |input: &FnArg| matches!(input, FnArg::Typed(input) if matches!(*input.ty, Type::Reference(_)));
        let is_helper = function.inputs.iter().any(borrows) || self.called.contains(&function.ident);
        self.is_routed(function) || function.asyncness.is_some() && !is_helper
    }

    fn collect(&mut self, tokens: TokenStream) {
        let tokens = Vec::from_iter(tokens);
        for (at, token) in tokens.iter().enumerate() {
            let TokenTree::Group(group) = token else { continue };
            let follows = |words: &[&str]| {
                at >= words.len()
                    && tokens[at - words.len()..at].iter().map(ToString::to_string).eq(words.iter().copied())
            };
            if follows(&["#"]) {
                continue;
            }
            self.collect(group.stream());
            let (Delimiter::Parenthesis, [.., TokenTree::Ident(name)]) = (group.delimiter(), &tokens[..at]) else {
                continue;
            };
            let after = |words: &[&str]| follows(&[words, &[&name.to_string()]].concat());
            if name == "to" && after(&["."]) {
                let path = syn::parse2::<syn::ExprPath>(group.stream());
                self.routed.extend(path.ok().and_then(|path| Some(path.path.segments.last()?.ident.clone())));
            }
            // `db::list()` and `web::delete()` are no calls of this module's `list` and `delete`.
            let is_elsewhere = after(&[":", ":"]) && !after(&["self", ":", ":"]) && !after(&["super", ":", ":"]);
            if !(after(&["fn"]) || after(&["."]) || is_elsewhere) {
                self.called.insert(name.clone());
            }
        }
    }
}
