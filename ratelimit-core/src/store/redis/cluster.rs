//! What a cluster says about who serves which slot.
//!
//! The `redis` crate's cluster client is not used: it sends a call again after a dropped
//! connection, which would charge twice, and turning that off also stops it following redirections.

use deadpool_redis::Connection;
use redis::{FromRedisValue, RedisError, Value};

use super::SlotMap;
use super::fault::Fault;
use crate::config::Address;

/// A node that does not know its own host name leaves it out, and means the one we reached it by.
fn address(host: &str, port: u16, informant: &Address) -> Address {
    match informant {
        Address::Tcp { host: same, .. } if matches!(host, "" | "?") => Address::Tcp { host: same.clone(), port },
        _ => Address::Tcp { host: host.to_owned(), port },
    }
}

/// The node and the slot in a `MOVED` or an `ASK`.
pub(super) fn redirection(error: &RedisError, informant: &Address) -> Option<(Address, usize)> {
    let (target, slot) = error.redirect_node()?;
    let (host, port) = target.rsplit_once(':')?;
    Some((address(host.trim_matches(['[', ']']), port.parse().ok()?, informant), slot.into()))
}

/// The slot map, and every node in it, replicas too.
pub(super) async fn slots(connection: &mut Connection, informant: &Address) -> Result<(SlotMap, Vec<Address>), Fault> {
    let member = |value: &Value| {
        let [host, port, ..] = value.as_sequence()? else { return None };
        let host = Option::<String>::from_redis_value_ref(host).ok()?.unwrap_or_default();
        Some(address(&host, u16::from_redis_value_ref(port).ok()?, informant))
    };
    let (mut map, mut members) = (SlotMap::new(), Vec::new());
    let ranges: Vec<Value> = redis::cmd("CLUSTER").arg("SLOTS").query_async(connection).await?;
    for range in &ranges {
        if let Some([Value::Int(first), Value::Int(last), nodes @ ..]) = range.as_sequence() {
            map.extend(nodes.first().and_then(member).map(|primary| (*first as usize..=*last as usize, primary)));
            members.extend(nodes.iter().filter_map(member));
        }
    }
    if map.is_empty() {
        return Err(Fault::Passing("the cluster serves no slots yet".into()));
    }
    Ok((map, members))
}
