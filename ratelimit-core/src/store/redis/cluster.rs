//! What a cluster says about who serves which slot.
//!
//! The `redis` crate's cluster client is not used: it sends a call again after a dropped
//! connection, which would charge twice, and turning that off also stops it following redirections.

use std::collections::HashMap;

use redis::{FromRedisValue, ServerError, Value};

use super::connection::Connection;
use super::fault::Fault;
use super::routes::SlotMap;
use crate::config::Address;

/// What a cluster that goes by host names calls a node that has none.
const UNKNOWN_HOST: &str = "?";

/// An empty host means the one by which we reached `source`.
fn address(host: &str, port: u16, source: &Address) -> Option<Address> {
    match (host, source) {
        (UNKNOWN_HOST, _) => None,
        ("", Address::Tcp { host, .. }) => Some(Address::Tcp { host: host.clone(), port }),
        _ => Some(Address::Tcp { host: host.to_owned(), port }),
    }
}

/// The slot and the node in a `MOVED` or an `ASK`, if it names another node than its `source`.
pub(super) fn redirection_target(error: &ServerError, source: &Address) -> Option<(usize, Address)> {
    let (slot, target) = error.details()?.split_once(' ')?;
    let (host, port) = target.rsplit_once(':')?;
    let target = address(host.trim_matches(['[', ']']), port.parse().ok()?, source)?;
    (target != *source).then_some((slot.parse().ok()?, target))
}

/// One node in `CLUSTER SLOTS`: its host, its port, its id, and since Redis 7 its other names.
fn member(node: &Value, source: &Address) -> Option<Address> {
    let [host, port, rest @ ..] = node.as_sequence()? else { return None };
    let host = Option::<String>::from_redis_value_ref(host).ok()?.unwrap_or_default();
    let port = u16::from_redis_value_ref(port).ok()?;
    address(&host, port, source).or_else(|| {
        let names = HashMap::<String, String>::from_redis_value_ref(rest.get(1)?).ok()?;
        address(names.get("ip")?, port, source)
    })
}

/// The slot map, and every node in it, replicas too.
pub(super) async fn slots(connection: &Connection, source: &Address) -> Result<(SlotMap, Vec<Address>), Fault> {
    let (mut map, mut members) = (SlotMap::new(), Vec::new());
    let ranges = connection.ask(&["CLUSTER", "SLOTS"]).await?;
    for range in ranges.as_sequence().unwrap_or_default() {
        let Some([Value::Int(first), Value::Int(last), nodes @ ..]) = range.as_sequence() else { continue };
        let Some(primary) = nodes.first().and_then(|node| member(node, source)) else {
            return Err(Fault::Lasting(format!(
                "the cluster gives no address for slot {first}; set cluster-announce-hostname on its nodes"
            )));
        };
        map.push((*first as usize..=*last as usize, primary));
        members.extend(nodes.iter().filter_map(|node| member(node, source)));
    }
    if map.is_empty() {
        return Err(Fault::Passing("the cluster serves no slots yet".into()));
    }
    Ok((map, members))
}
