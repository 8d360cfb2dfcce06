//! The closed list of Redis commands that the script uses, in the forms that it uses them.

use std::cell::RefCell;
use std::collections::VecDeque;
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
            let index = number(index)?;
            return text(list(keyspace, key).and_then(|list| list.get(place(list, index))).map(AsRef::as_ref));
        }
        // The script uses SETRANGE only to replace a whole value.
        [b"SET", key, value, b"KEEPTTL"] | [b"SETRANGE", key, b"0", value] => keyspace.set(key, value, None),
        [b"SET", key, value, b"PX", ttl] => keyspace.set(key, value, Some(now + number::<u64>(ttl)?)),
        [b"DEL", key] => keyspace.remove(key),
        [b"PEXPIRE", key, ttl] => {
            let expires = now + number::<u64>(ttl)?;
            keyspace.get(key).into_iter().for_each(|entry| entry.expires = expires);
        }
        [b"LPUSH", key, ref values @ ..] => keyspace.change_list(key, |list| {
            values.iter().for_each(|value| list.push_front((*value).into()));
            values.iter().map(|value| length(value)).sum()
        }),
        [b"LSET", key, index, value] => {
            let index = number(index)?;
            keyspace.change_list(key, |list| {
                let place = place(list, index);
                list.get_mut(place).map_or(0, |old| length(value) - length(&std::mem::replace(old, value.into())))
            });
        }
        [b"LTRIM", key, first, last] => {
            let (first, last): (usize, usize) = (number(first)?, number(last)?);
            keyspace.change_list(key, |list| {
                let from_end: isize = list.drain(list.len().min(last + 1)..).map(|old| length(&old)).sum();
                let from_start: isize = list.drain(..list.len().min(first)).map(|old| length(&old)).sum();
                -from_end - from_start
            });
        }
        _ => return Err(Error::runtime("the local store does not have this command")),
    }
    Ok(Value::Nil)
}

fn list<'a>(keyspace: &'a mut Keyspace, key: &[u8]) -> Option<&'a VecDeque<Box<[u8]>>> {
    match &keyspace.get(key)?.value {
        Stored::List(list) => Some(list),
        Stored::Text(_) => None,
    }
}

/// An index below zero counts from the end.
fn place<T>(list: &VecDeque<T>, index: isize) -> usize {
    usize::try_from(index).unwrap_or(list.len().wrapping_add_signed(index))
}

fn number<T: std::str::FromStr>(word: &[u8]) -> Result<T> {
    str::from_utf8(word).ok().and_then(|word| word.parse().ok()).ok_or_else(|| Error::runtime("not a whole number"))
}
