//! The `#[rate_limit]` attribute. Use it through [`ratelimit-actix`](https://docs.rs/ratelimit-actix),
//! which documents it.

mod apistos;
mod attach;
mod expand;
mod mentions;
mod parse;
mod validate;

use proc_macro::TokenStream;

// Documented where it is re-exported, so that its examples can be compiled.
#[expect(missing_docs)]
#[proc_macro_attribute]
pub fn rate_limit(fields: TokenStream, item: TokenStream) -> TokenStream {
    keep_item(attach::attach(fields.into(), item.clone().into()), item)
}

/// The last attribute of a limited function, which holds the fields of all its `#[rate_limit]`s.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn __rate_limited(rules: TokenStream, item: TokenStream) -> TokenStream {
    keep_item(expand::expand(rules.into(), item.clone().into()), item)
}

/// The item is emitted beside an error, so that the error is the only one and editors keep working.
fn keep_item(result: syn::Result<proc_macro2::TokenStream>, item: TokenStream) -> TokenStream {
    match result {
        Ok(tokens) => tokens.into(),
        Err(error) => TokenStream::from_iter([error.into_compile_error().into(), item]),
    }
}

/// The path to `ratelimit-actix`, under whatever name the app depends on it.
fn runtime() -> proc_macro2::TokenStream {
    let name = match proc_macro_crate::crate_name("ratelimit-actix") {
        Ok(proc_macro_crate::FoundCrate::Name(name)) => quote::format_ident!("{name}"),
        _ => quote::format_ident!("ratelimit_actix"),
    };
    quote::quote!(::#name)
}
