//! The mistakes that only the macro can see. Ranges, and conflicts between plain values, are left
//! to `const fn`s in core, which config goes through as well.

use syn::{Error, ItemFn, Result};

use crate::apistos;
use crate::parse::{Field, Value};

pub(crate) fn fields(fields: &[Field]) -> Result<()> {
    for (index, Field { key, .. }) in fields.iter().enumerate() {
        if fields[..index].iter().any(|earlier| earlier.key == *key) {
            return Err(Error::new(
                key.span(),
                format!("`{key}` is given twice; for two limits, write two attributes"),
            ));
        }
    }
    let find = |key: &str| fields.iter().find(|field| field.key == key);
    let conflict = |key: &str, applies: bool, message: &str| match find(key) {
        Some(field) if applies => Err(Error::new(field.key.span(), message)),
        _ => Ok(()),
    };
    let scope = find("scope").and_then(|field| match &field.value {
        Value::Variant(_, scope) => Some(scope),
        _ => None,
    });
    let scope_is_not = |wanted: &str| scope.is_some_and(|scope| scope != wanted);

    conflict("skip", fields.len() > 1, "`skip` stands alone; put a limit of this route's own in another attribute")?;
    conflict("cost_with", find("cost").is_some(), "`cost` and `cost_with` both set the cost; keep one")?;
    conflict("key_with", find("claim").is_some(), "`claim` and `key_with` both say who is calling; keep one")?;
    conflict("claim", scope_is_not("PerUser"), "`claim` works only with `scope = PerUser`; remove one of the two")?;
    conflict("key_with", scope_is_not("PerKey"), "`key_with` works only with `scope = PerKey`; remove one of the two")?;
    let lacks_hook = scope.is_some_and(|scope| scope == "PerKey") && find("key_with").is_none();
    conflict("scope", lacks_hook, "`scope = PerKey` needs a hook that gives the key; add `key_with = my_hook`")
}

pub(crate) fn handler(function: &ItemFn) -> Result<()> {
    let signature = &function.sig;
    if signature.asyncness.is_none() && apistos::description(function).is_none() {
        return Err(Error::new(signature.fn_token.span, "a limited handler must be async; write `async fn`"));
    }
    match signature.receiver() {
        Some(receiver) => {
            Err(Error::new_spanned(receiver, "a handler cannot take `self`; use `web::Data<_>` for state"))
        }
        None => Ok(()),
    }
}
