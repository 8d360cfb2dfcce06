//! Reads the fields of one attribute.

use proc_macro2::{Span, TokenStream};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Error, Expr, ExprLit, Ident, Lit, LitStr, Path, Result, Token};

pub(crate) struct Field {
    pub(crate) key: Ident,
    pub(crate) value: Value,
    /// The value as it was written, for errors to point at.
    pub(crate) written: TokenStream,
}

pub(crate) enum Value {
    /// An enum of the runtime crate, and one of its variants.
    Variant(&'static str, Ident),
    Amount(Expr),
    Seconds(Expr),
    /// A length of time with its unit. Its text is checked by the parser that config uses.
    Span(LitStr),
    Text(Expr),
    Hook(Path),
    Statuses(Vec<LitStr>),
    Flag(bool),
}

#[derive(Clone, Copy)]
enum Kind {
    Variant(&'static str, &'static [&'static str]),
    Amount,
    Time,
    Text,
    Hook,
    Statuses,
    Flag,
}

const ALGORITHMS: &[&str] = &["FixedWindow", "SlidingLog", "TokenBucket", "Hybrid", "SlidingWindow", "Concurrency"];

/// Each field, its kind, and an example of a value.
const FIELDS: [(&str, Kind, &str); 20] = [
    ("algorithm", Kind::Variant("Algorithm", ALGORITHMS), "Hybrid"),
    ("calls", Kind::Amount, "100"),
    ("period", Kind::Time, "\"15m\""),
    ("burst", Kind::Amount, "10"),
    ("anchor", Kind::Text, "\"2026-01-31T09:00:00Z\""),
    ("scope", Kind::Variant("Scope", &["PerIp", "PerUser", "Global", "PerKey"]), "PerUser"),
    ("claim", Kind::Text, "\"sub\""),
    ("key_with", Kind::Hook, "api_key"),
    ("per_path", Kind::Flag, "true"),
    ("name", Kind::Text, "\"search\""),
    ("cost", Kind::Amount, "5"),
    ("cost_with", Kind::Hook, "estimate"),
    ("quota_with", Kind::Hook, "plan"),
    ("count", Kind::Statuses, "[401, \"5xx\"]"),
    ("skip_if", Kind::Hook, "is_admin"),
    ("ban", Kind::Time, "\"15m\""),
    ("wait", Kind::Time, "\"2s\""),
    ("shadow", Kind::Flag, "true"),
    ("on_error", Kind::Variant("OnError", &["Local", "Open", "Closed"]), "Closed"),
    ("skip", Kind::Flag, "true"),
];

/// What other limiters call our fields.
const SYNONYMS: [(&str, &str); 8] = [
    ("limit", "calls"),
    ("max", "calls"),
    ("rate", "calls"),
    ("requests", "calls"),
    ("window", "period"),
    ("per", "period"),
    ("seconds", "period"),
    ("key", "key_with"),
];

pub(crate) fn fields(tokens: TokenStream) -> Result<Vec<Field>> {
    let list = |input: ParseStream<'_>| Punctuated::<_, Token![,]>::parse_terminated_with(input, field);
    Ok(list.parse2(tokens)?.into_iter().collect())
}

fn field(input: ParseStream<'_>) -> Result<Field> {
    let key =
        Ident::parse_any(input).map_err(|error| Error::new(error.span(), "expected a field, as in `calls = 100`"))?;
    let typed = key.to_string();
    let Some(&(name, kind, example)) = FIELDS.iter().find(|(name, ..)| *name == typed) else {
        let synonym = SYNONYMS.iter().find(|(synonym, _)| *synonym == typed).map(|(_, name)| *name);
        let advice = advice(&typed, &FIELDS.map(|(name, ..)| name), synonym);
        return Err(Error::new(key.span(), format!("unknown field `{typed}`; {advice}")));
    };
    if matches!(kind, Kind::Flag) && (input.is_empty() || input.peek(Token![,])) {
        return Ok(Field { written: quote::quote!(#key), key, value: Value::Flag(true) });
    }

    let needs_value = |_| Error::new(key.span(), format!("`{name}` needs a value, as in `{name} = {example}`"));
    input.parse::<Token![=]>().map_err(needs_value)?;
    let expr: Expr = input.parse().map_err(needs_value)?;
    let written = quote::quote!(#expr);
    let value = value(name, kind, ungroup(&expr)).map_err(|(at, problem)| match problem {
        Problem::Expected(what) => Error::new_spanned(at, format!("expected {what}, as in `{name} = {example}`")),
        Problem::Other(message) => Error::new_spanned(at, message),
    })?;
    Ok(Field { key, value, written })
}

enum Problem {
    Expected(&'static str),
    Other(String),
}

/// Looks through the invisible brackets that `macro_rules` puts around an argument.
fn ungroup(expr: &Expr) -> &Expr {
    if let Expr::Group(group) = expr { ungroup(&group.expr) } else { expr }
}

fn literal(expr: &Expr) -> Option<&Lit> {
    if let Expr::Lit(ExprLit { lit, .. }) = ungroup(expr) { Some(lit) } else { None }
}

fn value<'a>(name: &str, kind: Kind, expr: &'a Expr) -> std::result::Result<Value, (&'a Expr, Problem)> {
    let expected = |what| Err((expr, Problem::Expected(what)));
    // Constants are upper case, so a lone lower-case word was meant as text.
    let is_word = matches!(expr, Expr::Path(path) if path.path.get_ident().is_some_and(|word| !word.to_string().contains(char::is_uppercase)));
    let is_integer = match literal(expr) {
        Some(Lit::Int(number)) => number.suffix().is_empty() || number.suffix().starts_with(['u', 'i']),
        Some(_) => false,
        None => !is_word,
    };
    match (kind, literal(expr), expr) {
        (Kind::Variant(owner, variants), text, _) => {
            let (typed, span) = match (text, expr) {
                (Some(Lit::Str(text)), _) => (text.value(), None),
                (_, Expr::Path(path)) => path
                    .path
                    .segments
                    .last()
                    .map(|last| (last.ident.to_string(), Some(last.ident.span())))
                    .unwrap_or_default(),
                _ => return expected("a name"),
            };
            match span.filter(|_| variants.contains(&&*typed)) {
                Some(span) => Ok(Value::Variant(owner, Ident::new(&typed, span))),
                None if variants.contains(&&*typed) => {
                    Err((expr, Problem::Other(format!("write `{name} = {typed}`, without quotes"))))
                }
                None => {
                    Err((expr, Problem::Other(format!("unknown {name} `{typed}`; {}", advice(&typed, variants, None)))))
                }
            }
        }
        (Kind::Amount, ..) if is_integer => Ok(Value::Amount(expr.clone())),
        (Kind::Amount, ..) => expected("an integer or a constant"),
        (Kind::Time, Some(Lit::Str(text)), _) => Ok(Value::Span(text.clone())),
        (Kind::Time, ..) if is_integer => Ok(Value::Seconds(expr.clone())),
        (Kind::Time, ..) => expected("whole seconds, or a time in quotes"),
        (Kind::Text, Some(Lit::Str(text)), _) if text.value().trim().is_empty() => expected("text that is not empty"),
        (Kind::Text, Some(Lit::Str(_)) | None, _) if !is_word => Ok(Value::Text(expr.clone())),
        (Kind::Text, ..) => expected("text in quotes"),
        (Kind::Hook, _, Expr::Path(path)) => Ok(Value::Hook(path.path.clone())),
        (Kind::Hook, ..) => expected("the path to an `async fn(&HttpRequest) -> actix_web::Result<_>`"),
        (Kind::Statuses, _, Expr::Array(list)) => {
            list.elems.iter().map(status).collect::<std::result::Result<_, _>>().map(Value::Statuses)
        }
        (Kind::Statuses, ..) => expected("a list of statuses"),
        (Kind::Flag, Some(Lit::Bool(flag)), _) => Ok(Value::Flag(flag.value)),
        (Kind::Flag, ..) => expected("true or false"),
    }
}

fn status(expr: &Expr) -> std::result::Result<LitStr, (&Expr, Problem)> {
    match literal(expr) {
        Some(Lit::Str(class)) => Ok(class.clone()),
        Some(Lit::Int(status)) => Ok(LitStr::new(&status.to_string(), status.span())),
        _ => Err((expr, Problem::Expected("a number, or a class in quotes"))),
    }
}

fn advice(typed: &str, known: &[&str], synonym: Option<&str>) -> String {
    let fold = |name: &str| name.replace('_', "").to_lowercase();
    let likeness = known.iter().map(|name| (strsim::jaro_winkler(&fold(typed), &fold(name)), *name));
    let closest = likeness.filter(|(likeness, _)| *likeness > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    match synonym.or(closest.map(|(_, name)| name)) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("expected one of {}", known.join(", ")),
    }
}

impl Field {
    /// A span at the user's value, which lints still know to be generated.
    pub(crate) fn span(&self) -> Span {
        Span::call_site().located_at(syn::spanned::Spanned::span(&self.written))
    }
}
