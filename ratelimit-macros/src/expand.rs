//! Nests the handler in one that checks first. All logic stays in `ratelimit-actix`.

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Expr, GenericParam, Ident, ItemFn, Result, Visibility};

use crate::apistos;
use crate::parse::{self, Field, Value};

pub(crate) fn expand(rules: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let runtime = crate::runtime();
    let mut inner: ItemFn = syn::parse2(item)?;
    let limits = rules.into_iter().map(|rule| match rule {
        TokenTree::Group(rule) if rule.delimiter() == Delimiter::Parenthesis => {
            Ok(limit(&runtime, &parse::fields(rule.stream())?))
        }
        // A block that calls a module's rule.
        other => Ok(other.into()),
    });
    let limits = limits.collect::<Result<Vec<TokenStream>>>()?;

    let is_outer = |attribute: &mut syn::Attribute| matches!(attribute.style, syn::AttrStyle::Outer);
    let attributes: Vec<_> = inner.attrs.extract_if(.., is_outer).collect();
    let visibility = std::mem::replace(&mut inner.vis, Visibility::Inherited);
    let name = &inner.sig.ident;
    let (text, operation) = (name.unraw().to_string(), format_ident!("__path_{}", name));

    // Lifetimes belong to the arguments, which the outer function does not have.
    let mut generics = inner.sig.generics.clone();
    generics.params = generics.params.into_iter().filter(|param| !matches!(param, GenericParam::Lifetime(_))).collect();
    for param in generics.type_params_mut() {
        param.bounds.push(syn::parse_quote!('static));
    }
    let (_, arguments, where_clause) = generics.split_for_impl();
    let split_bounds = where_clause.map(|_| quote!(#[allow(clippy::multiple_bound_locations)]));
    let turbofish = arguments.as_turbofish();
    let handler = quote_spanned!(name.span()=> #name #turbofish);

    // `#[get]` makes a unit struct of each handler's name, and hygiene does not keep a binding from
    // being read as one. Hence the long names.
    let response = quote!(#runtime::__private::HttpResponse);
    let future = quote! {
        #runtime::__private::handle(&__RATE_LIMIT_SITE, #handler, __rate_limit_request, __rate_limit_payload)
    };
    let (asyncness, (output, answer)) = match apistos::description(&inner) {
        Some(description) => (None, apistos::describe(&future, &response, description)),
        None => (Some(quote!(async)), (response, quote!(#future.await))),
    };
    Ok(quote! {
        #(#attributes)*
        #split_bounds
        #visibility #asyncness fn #name #generics(
            __rate_limit_request: #runtime::__private::HttpRequest,
            __rate_limit_payload: #runtime::__private::Payload,
        ) -> #output #where_clause {
            #inner

            static __RATE_LIMIT_SITE: #runtime::__private::Site = #runtime::__private::Site {
                path: ::core::concat!(::core::module_path!(), "::", #text),
                position: ::core::concat!(::core::file!(), ":", ::core::line!()),
                limits: || ::std::vec![#(#limits),*],
                operation: #runtime::__operation!(#operation),
            };
            #runtime::__private::submit!(&__RATE_LIMIT_SITE);

            #answer
        }
    })
}

/// An expression for one attribute's `Limit`. Its `Rule` is a constant, so a bad value cannot compile.
pub(crate) fn limit(runtime: &TokenStream, fields: &[Field]) -> TokenStream {
    let (mut setters, mut checks, mut extras) = (Vec::new(), Vec::new(), Vec::new());
    let (mut name, mut hooks) = (None, Vec::new());
    for field in fields {
        let span = field.span();
        let key = Ident::new(&field.key.to_string(), span);
        let private = respan(quote!(#runtime::__private), span);
        let time = |period| if key == "period" { period } else { quote_spanned!(span=> #private::#key(#period)) };
        let value = match &field.value {
            Value::Text(text) if key == "name" => {
                name = Some(text);
                continue;
            }
            Value::Text(text) if key == "anchor" => quote_spanned!(span=> #private::anchor(#text)),
            Value::Text(text) => {
                extras.push(quote!(.#key(#text)));
                continue;
            }
            Value::Hook(hook) => {
                hooks.push((span, quote_spanned!(span=> #private::#key), hook));
                continue;
            }
            Value::Variant(owner, variant) => {
                let owner = format_ident!("{owner}");
                quote!(#runtime::#owner::#variant)
            }
            Value::Flag(flag) => quote!(#flag),
            Value::Amount(amount) => integer(&private, amount),
            Value::Seconds(seconds) => {
                let seconds = integer(&private, seconds);
                time(quote!(#private::seconds(#seconds)))
            }
            Value::Span(text) => time(quote_spanned!(span=> #private::period(#text))),
            Value::Statuses(statuses) => statuses.iter().fold(quote!(#runtime::Statuses::NONE), |set, status| {
                let span = Span::call_site().located_at(status.span());
                let private = respan(private.clone(), span);
                quote_spanned!(span=> #private::status(#set, #status))
            }),
        };
        let text = key.to_string();
        setters.push(quote!(.#key(#value)));
        checks.push((span, text));
    }
    // A failing call is reported at its own span, which is the value of the field that it checks.
    let rule = checks.into_iter().fold(quote!(#runtime::Rule::new() #(#setters)*), |rule, (span, field)| {
        let verify = respan(quote!(#runtime::Rule::verify), span);
        quote_spanned!(span=> #verify(#rule, #field))
    });
    let (is_named, name) = (name.is_some(), name.map_or(quote!(""), |name| quote!(#name)));
    let limit = quote!(#runtime::Limit::named(#name).with(__RATE_LIMIT_RULE) #(#extras)*);
    let limit = hooks.into_iter().fold(limit, |limit, (span, add, hook)| quote_spanned!(span=> #add(#limit, #hook)));
    quote!({
        const __RATE_LIMIT_RULE: #runtime::Rule = #rule;
        (#limit, #is_named)
    })
}

/// Any integer type will do for a constant. Bare arithmetic gets the widest, so that it cannot overflow.
fn integer(private: &TokenStream, expr: &Expr) -> TokenStream {
    fn is_untyped(tokens: TokenStream) -> bool {
        tokens.into_iter().all(|token| match token {
            TokenTree::Group(group) => is_untyped(group.stream()),
            TokenTree::Literal(literal) => !literal.to_string().contains(['u', 'i']),
            TokenTree::Punct(_) => true,
            TokenTree::Ident(_) => false,
        })
    }
    if is_untyped(quote!(#expr)) {
        quote!(#private::amount(#expr))
    } else {
        quote!(#private::amount(#private::integer(#expr) as i128))
    }
}

fn respan(tokens: TokenStream, span: Span) -> TokenStream {
    let moved = |mut token: TokenTree| {
        token.set_span(span);
        token
    };
    tokens.into_iter().map(moved).collect()
}
