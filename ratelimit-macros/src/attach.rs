//! What `#[rate_limit]` itself does: it adds its fields to one hidden attribute at the end of the
//! function's list. Other macros therefore see the original signature, and stacked rules merge.

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::{Attribute, Error, Ident, ImplItem, Item, ItemFn, ItemMod, Meta, Result, parse_quote};

use crate::mentions::{Mentions, Role};
use crate::parse::{self, Field, Value};
use crate::{expand, runtime, validate};

/// All of one decision's keys must fit in one batch.
const MAX_RULES: usize = 16;
/// What a module's attribute turns `skip` into, to show that the `skip` did something.
const SKIPPED: &str = "__skipped";
const ROUTES: [&str; 12] =
    ["get", "post", "put", "delete", "head", "connect", "options", "trace", "patch", "query", "route", "routes"];

pub(crate) fn attach(tokens: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if tokens.to_string() == SKIPPED {
        return Ok(item);
    }
    if let [TokenTree::Group(call)] = &Vec::from_iter(tokens.clone())[..]
        && call.delimiter() == Delimiter::Brace
    {
        return add_to_function(tokens, syn::parse2(item)?);
    }
    let fields = parse::fields(tokens.clone())?;
    validate::fields(&fields)?;
    if let Some(skip) = fields.iter().find(|field| field.key == "skip") {
        let message = "`skip` exempts a route from its module's #[rate_limit], and there is none here; remove it";
        return Err(Error::new(skip.key.span(), message));
    }
    match syn::parse2(item)? {
        Item::Fn(function) => add_to_function(quote!((#tokens)), function),
        Item::Mod(module) => add_to_module(&fields, module),
        _ => Err(Error::new(Span::call_site(), "#[rate_limit] goes on an `async fn` handler, or on an inline `mod`")),
    }
}

pub(crate) fn is_named(attribute: &Attribute, name: &str) -> bool {
    attribute.path().segments.last().is_some_and(|last| last.ident == name)
}

/// `rule` is one token: fields in parentheses, or a block that calls a module's rule.
fn add_to_function(rule: TokenStream, mut function: ItemFn) -> Result<TokenStream> {
    validate::handler(&function)?;
    let earlier = function.attrs.extract_if(.., |attribute| is_named(attribute, "__rate_limited")).last();
    let earlier = match earlier.map(|attribute| attribute.meta) {
        Some(Meta::List(list)) => list.tokens,
        _ => TokenStream::new(),
    };
    if earlier.clone().into_iter().count() == MAX_RULES {
        return Err(Error::new(Span::call_site(), format!("a handler can have at most {MAX_RULES} limits")));
    }
    let runtime = runtime();
    function.attrs.push(parse_quote!(#[#runtime::__private::__rate_limited(#earlier #rule)]));
    Ok(function.into_token_stream())
}

/// The rule is built once, in a function of the module, so a mistake in it is one error and not one
/// for each route, and its constants and hooks may be on either side of the module's brace.
fn add_to_module(fields: &[Field], mut module: ItemMod) -> Result<TokenStream> {
    let Some((_, items)) = &mut module.content else {
        let message = "an attribute cannot see into another file; write `mod name { … }`, limit each handler, \
                       or wrap their scope in `limiter.middleware(name)`";
        return Err(Error::new(module.ident.span(), message));
    };
    let (runtime, name) = (runtime(), format_ident!("__rate_limit_{}", items.len()));
    let mentions = Mentions::of(quote!(#(#items)*));
    if add_to_routes(&quote!(#name), items, &mentions) == 0 {
        let message = "this module has no handlers to limit; remove the attribute, or put it on each handler";
        return Err(Error::new(module.ident.span(), message));
    }
    let limit = expand::limit(&runtime, fields);
    items.push(Item::Verbatim(quote! {
        #[allow(dead_code)]
        fn #name() -> #runtime::__private::Declaration {
            #[allow(unused_imports, clippy::wildcard_imports)]
            use super::*;
            #limit
        }
    }));
    Ok(module.into_token_stream())
}

/// `rule` is the path from these items to that function. Returns the number of routes, exempt ones too.
fn add_to_routes(rule: &TokenStream, items: &mut [Item], mentions: &Mentions) -> usize {
    let is_route = |attribute: &Attribute| ROUTES.iter().chain(&["rate_limit"]).any(|name| is_named(attribute, name));
    let runtime = runtime();
    let add = |attributes: &mut Vec<Attribute>| {
        if !take_skip(attributes) {
            // Last, so that the function's own rules keep their positions, and so their names.
            attributes.push(parse_quote!(#[#runtime::rate_limit({ self::#rule() })]));
        }
        1
    };
    let mut routes = 0;
    for item in items {
        match item {
            Item::Fn(function) if function.attrs.iter().any(is_route) => routes += add(&mut function.attrs),
            Item::Fn(function) => match mentions.role(function) {
                Role::Handler => routes += add(&mut function.attrs),
                Role::Helper => {}
                Role::Unclear => {
                    *item = ask_for_role(function);
                    routes += 1;
                }
            },
            Item::Impl(block) => {
                for item in &mut block.items {
                    if let ImplItem::Fn(function) = item
                        && (function.attrs.iter().any(is_route) || mentions.is_routed(&function.sig))
                    {
                        routes += add(&mut function.attrs);
                    }
                }
            }
            Item::Mod(ItemMod { attrs, content: Some((_, items)), .. }) => {
                routes += if take_skip(attrs) { 1 } else { add_to_routes(&quote!(super::#rule), items, mentions) };
            }
            _ => {}
        }
    }
    routes
}

/// The function as it is, beside an error. The rest of the module still expands, so this is the only one.
fn ask_for_role(function: &ItemFn) -> Item {
    let name = &function.sig.ident;
    let message = format!(
        "`{name}` could be a handler, but this module calls it; mark a helper #[rate_limit(skip)], \
         or mark a handler #[rate_limit] and move what its callers need into a private function"
    );
    let error = Error::new(name.span(), message).into_compile_error();
    Item::Verbatim(quote!(#error #function))
}

/// The attribute stays, for a module further in to see, and so that its import stays used.
fn take_skip(attributes: &mut [Attribute]) -> bool {
    let is_skip =
        |fields: Vec<Field>| matches!(&fields[..], [Field { key, value: Value::Flag(true), .. }] if key == "skip");
    attributes.iter_mut().filter(|attribute| is_named(attribute, "rate_limit")).any(|attribute| {
        match &mut attribute.meta {
            Meta::List(list)
                if list.tokens.to_string() == SKIPPED || parse::fields(list.tokens.clone()).is_ok_and(is_skip) =>
            {
                let skipped = Ident::new(SKIPPED, Span::call_site());
                list.tokens = quote!(#skipped);
                true
            }
            _ => false,
        }
    })
}
