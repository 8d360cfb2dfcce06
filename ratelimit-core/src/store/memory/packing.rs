//! Redis's `struct` library, which stock Lua lacks, for the formats that the script uses.

use mlua::{Error, Lua, LuaString, MultiValue, Result, Table, Value};

/// Always little-endian.
#[derive(Clone, Copy)]
enum Field {
    Unsigned(usize),
    Double,
    /// Ends with a zero byte.
    Text,
}

fn fields(mut format: &[u8]) -> impl Iterator<Item = Result<Field>> {
    std::iter::from_fn(move || {
        let (field, rest) = match format.strip_prefix(b"<").unwrap_or(format) {
            [] => return None,
            [b'B', rest @ ..] => (Ok(Field::Unsigned(1)), rest),
            [b'd', rest @ ..] => (Ok(Field::Double), rest),
            [b'I', width @ b'1'..=b'6', rest @ ..] => (Ok(Field::Unsigned(usize::from(width - b'0'))), rest),
            [b's', rest @ ..] => (Ok(Field::Text), rest),
            _ => (Err(Error::runtime("the local store does not have this format")), &[][..]),
        };
        format = rest;
        Some(field)
    })
}

pub(super) fn library(lua: &Lua) -> Result<Table> {
    lua.create_table_from([("pack", lua.create_function(pack)?), ("unpack", lua.create_function(unpack)?)])
}

fn pack(lua: &Lua, (format, values): (LuaString, MultiValue)) -> Result<LuaString> {
    let mut bytes = smallvec::SmallVec::<[u8; 64]>::new();
    for (field, value) in fields(&format.as_bytes()).zip(values.iter()) {
        let number = match *value {
            Value::Integer(number) => number as f64,
            Value::Number(number) => number,
            _ => return Err(Error::runtime("only numbers can be packed")),
        };
        match field? {
            Field::Unsigned(width) => bytes.extend_from_slice(&(number as i64).to_le_bytes()[..width]),
            Field::Double => bytes.extend_from_slice(&number.to_le_bytes()),
            Field::Text => return Err(Error::runtime("text cannot be packed")),
        }
    }
    lua.create_string(bytes)
}

/// Positions count from 1, and the one after the last field is returned last.
fn unpack(lua: &Lua, (format, data, position): (LuaString, LuaString, Option<usize>)) -> Result<MultiValue> {
    let (format, data) = (format.as_bytes(), data.as_bytes());
    let mut at = position.unwrap_or(1).saturating_sub(1);
    let mut values = MultiValue::with_capacity(format.len());
    for field in fields(&format) {
        let field = field?;
        let width = match field {
            Field::Unsigned(width) => width,
            Field::Double => 8,
            Field::Text => data.iter().skip(at).take_while(|byte| **byte != 0).count() + 1,
        };
        let bytes = data.get(at..at + width).ok_or_else(|| Error::runtime("data string too short"))?;
        let bits = || bytes.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte));
        values.push_back(match field {
            Field::Unsigned(_) => Value::Number(bits() as f64),
            Field::Double => Value::Number(f64::from_bits(bits())),
            Field::Text => Value::String(lua.create_string(&bytes[..width - 1])?),
        });
        at += width;
    }
    values.push_back(Value::Number((at + 1) as f64));
    Ok(values)
}
