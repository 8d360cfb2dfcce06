//! How a module's own code uses the names of its functions. A handler for `.to(handler)` has no
//! attribute, so this is what tells it from a helper.

use std::collections::HashSet;

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{FnArg, Ident, ItemFn, Signature, Type, Visibility};

/// What a free function with no route attribute and no `#[rate_limit]` is.
pub(crate) enum Role {
    Handler,
    Helper,
    /// It could be a handler, but the module calls it, and a limited function cannot be called.
    Unclear,
}

#[derive(Default)]
pub(crate) struct Mentions {
    called: HashSet<Ident>,
    /// Passed to `.to(…)`.
    routed: HashSet<Ident>,
    /// Named in any way but a call, such as in a `use` or as an argument.
    named: HashSet<Ident>,
}

impl Mentions {
    pub(crate) fn of(tokens: TokenStream) -> Self {
        let mut mentions = Self::default();
        mentions.collect(tokens);
        mentions
    }

    pub(crate) fn is_routed(&self, function: &Signature) -> bool {
        // A plain `fn` that returns a future is a handler too. It gets the error that asks for `async`.
        let gives_future =
            function.asyncness.is_some() || function.output.to_token_stream().to_string().contains("Future");
        gives_future && function.receiver().is_none() && self.routed.contains(&function.ident.unraw())
    }

    pub(crate) fn role(&self, function: &ItemFn) -> Role {
        if self.is_routed(&function.sig) {
            return Role::Handler;
        }
        if !could_be_handler(function) {
            return Role::Helper;
        }
        let name = function.sig.ident.unraw();
        if !self.called.contains(&name) {
            return Role::Handler;
        }
        // Only this module can name a private function, so every use of it is in sight.
        let is_private = matches!(function.vis, Visibility::Inherited);
        if is_private && !self.named.contains(&name) { Role::Helper } else { Role::Unclear }
    }

    fn collect(&mut self, tokens: TokenStream) {
        let tokens = Vec::from_iter(tokens);
        for (at, token) in tokens.iter().enumerate() {
            let (before, after) = (&tokens[..at], &tokens[at + 1..]);
            match token {
                // In `#[get]`, `get` is no function of this module.
                TokenTree::Group(_) if ends_with(before, &["#"]) => {}
                TokenTree::Group(group) => {
                    if ends_with(before, &[".", "to"])
                        && let Ok(handler) = syn::parse2::<syn::ExprPath>(group.stream())
                    {
                        self.routed.extend(handler.path.segments.last().map(|last| last.ident.unraw()));
                    }
                    self.collect(group.stream());
                }
                TokenTree::Ident(name) => self.note(before, name.unraw(), after),
                _ => {}
            }
        }
    }

    /// Sorts one use of a name by the tokens around it.
    fn note(&mut self, before: &[TokenTree], name: Ident, after: &[TokenTree]) {
        let is_member = ends_with(before, &["."]) && !ends_with(before, &[".", "."]);
        if is_member || ends_with(before, &["fn"]) {
            return;
        }
        match without_turbofish(after) {
            [TokenTree::Group(arguments), ..] if arguments.delimiter() == Delimiter::Parenthesis => {
                // `db::list()` and `web::delete()` are no calls of this module's `list` and `delete`.
                let is_ours = ["self", "super"].iter().any(|module| ends_with(before, &[module, ":", ":"]));
                if is_ours || !ends_with(before, &[":", ":"]) {
                    self.called.insert(name);
                }
            }
            // In `name::item`, it is a module or a type.
            rest if starts_with(rest, &[":", ":"]) => {}
            _ => _ = self.named.insert(name),
        }
    }
}

/// A hook borrows its request, which no handler can, and a test is run by the test harness.
fn could_be_handler(function: &ItemFn) -> bool {
    let borrows = |input: &FnArg| matches!(input, FnArg::Typed(input) if matches!(*input.ty, Type::Reference(_)));
    let is_test = function.attrs.iter().any(|attribute| crate::attach::is_named(attribute, "test"));
    function.sig.asyncness.is_some() && !function.sig.inputs.iter().any(borrows) && !is_test
}

/// What follows a leading `::<…>`, or all the tokens if there is none.
fn without_turbofish(tokens: &[TokenTree]) -> &[TokenTree] {
    if !starts_with(tokens, &[":", ":", "<"]) {
        return tokens;
    }
    let mut depth = 0;
    for (at, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Punct(open) if open.as_char() == '<' => depth += 1,
            TokenTree::Punct(close) if close.as_char() == '>' && !ends_with(&tokens[..at], &["-"]) => {
                depth -= 1;
                if depth == 0 {
                    return &tokens[at + 1..];
                }
            }
            _ => {}
        }
    }
    &[]
}

fn starts_with(tokens: &[TokenTree], words: &[&str]) -> bool {
    let is = |(token, word): (&TokenTree, &&str)| !matches!(token, TokenTree::Group(_)) && token.to_string() == *word;
    tokens.len() >= words.len() && tokens.iter().zip(words).all(is)
}

fn ends_with(tokens: &[TokenTree], words: &[&str]) -> bool {
    starts_with(&tokens[tokens.len().saturating_sub(words.len())..], words)
}
