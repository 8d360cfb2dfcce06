//! The closed list of Redis commands that the script uses, in the forms that it uses them.

use std::cell::RefCell;
use std::rc::Rc;

use mlua::{Error, Lua, LuaString, Result, Table, Value, Variadic};

use super::keyspace::{Entry, Keyspace, Stored};

/// The script's `redis` table. Nothing but the script writes here, so no key has an unexpected
/// type, and `pcall` has nothing to catch.
pub(super) fn library(lua: &Lua, keyspace: Rc<RefCell<Keyspace>>) -> Result<Table> {
    let call = lua.create_function(move |lua, words: Variadic<LuaString>| {
        let words: smallvec::SmallVec<[_; 5]> = words.iter().map(LuaString::as_bytes).collect();
        let words: smallvec::SmallVec<[&[u8]; 5]> = words.iter().map(AsRef::as_ref).collect();
        run(lua, &mut keyspace.borrow_mut(), &words)
    })?;
    lua.create_table_from([("call", &call), ("pcall", &call)])
}

fn run(lua: &Lua, keyspace: &mut Keyspace, words: &[&[u8]]) -> Result<Value> {
    let text =
        |text: Option<&[u8]>| text.map_or(Ok(Value::Boolean(false)), |t| lua.create_string(t).map(Value::String));
    let length = |bytes: &[u8]| bytes.len().cast_signed();
    let now = keyspace.now;
    match *words {
        [b"MGET", ref keys @ ..] => {
            let values = lua.create_table_with_capacity(keys.len(), 0)?;
            for key in keys {
                values.raw_push(text(match keyspace.get(key) {
                    Some(Entry { value: Stored::Text(value), .. }) => Some(value),
                    _ => None,
                })?)?;
            }
            return Ok(Value::Table(values));
        }
        [b"EXISTS", ref keys @ ..] => {
            return Ok(Value::Number(keys.iter().filter(|key| keyspace.get(key).is_some()).count() as f64));
        }
        [b"LLEN", key] => return Ok(Value::Number(list(keyspace, key).map_or(0, |list| list.len()) as f64)),
        [b"LINDEX", key, index] => {
            let index: usize = number(index)?;
            return text(list(keyspace, key).and_then(|list| list.get(index)).map(AsRef::as_ref));
        }
        // The script uses SETRANGE only to replace a whole value.
        [b"SET", key, value, b"KEEPTTL"] | [b"SETRANGE", key, b"0", value] => keyspace.set(key, value, None),
        [b"SET", key, value, b"PX", ttl] => keyspace.set(key, value, Some(now + number::<u64>(ttl)?)),
        [b"DEL", key] => keyspace.remove(key),
        [b"PEXPIRE", key, ttl] => {
            let expires = now + number::<u64>(ttl)?;
            keyspace.get(key).into_iter().for_each(|entry| entry.expires = expires);
        }
        [b"LPUSH", key, value] => keyspace.change_list(key, |list| {
            list.push_front(value.into());
            length(value)
        }),
        [b"LSET", key, b"0", value] => keyspace.change_list(key, |list| {
            let old = list.pop_front().unwrap_or_default();
            list.push_front(value.into());
            length(value) - length(&old)
        }),
        [b"LTRIM", key, b"0", last] => {
            let kept = number::<usize>(last)? + 1;
            keyspace.change_list(key, |list| list.drain(kept.min(list.len())..).map(|old| -length(&old)).sum());
        }
        [b"LTRIM", key, first, b"-1"] => {
            let dropped: usize = number(first)?;
            keyspace.change_list(key, |list| list.drain(..dropped.min(list.len())).map(|old| -length(&old)).sum());
        }
        _ => return Err(Error::runtime("the local store does not have this command")),
    }
    Ok(Value::Nil)
}

fn list<'a>(keyspace: &'a mut Keyspace, key: &[u8]) -> Option<&'a std::collections::VecDeque<Box<[u8]>>> {
    match &keyspace.get(key)?.value {
        Stored::List(list) => Some(list),
        Stored::Text(_) => None,
    }
}

fn number<T: std::str::FromStr>(word: &[u8]) -> Result<T> {
    str::from_utf8(word).ok().and_then(|word| word.parse().ok()).ok_or_else(|| Error::runtime("not a whole number"))
}
