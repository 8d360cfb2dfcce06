//! Handlers that apistos' `#[api_operation]` has rewritten, which it does first in either order of the attributes.
//!
//! It makes a plain `fn` that ends in `ResponseWrapper { inner, path_item }`: the handler's future, and a value
//! whose type describes the operation. apistos routes only to handlers that give such a future.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Expr, ItemFn, Member, Stmt};

/// The expression that describes the function's operation, if apistos has rewritten it.
pub(crate) fn description(function: &ItemFn) -> Option<&Expr> {
    let Some(Stmt::Expr(Expr::Struct(wrapper), None)) = function.block.stmts.last() else { return None };
    let is_wrapper = function.sig.asyncness.is_none() && wrapper.path.segments.last()?.ident == "ResponseWrapper";
    let field = wrapper.fields.iter().find(|field| matches!(&field.member, Member::Named(name) if name == "path_item"));
    field.filter(|_| is_wrapper).map(|field| &field.expr)
}

/// The return type and the last expression of a plain `fn` that gives `future`, still under that description.
pub(crate) fn describe(future: &TokenStream, output: &TokenStream, description: &Expr) -> (TokenStream, TokenStream) {
    (
        quote!(impl ::core::future::Future<Output = #output> + apistos::PathItemDefinition),
        quote!(apistos::actix::ResponseWrapper { inner: #future, path_item: #description }),
    )
}
