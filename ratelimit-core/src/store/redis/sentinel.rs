//! What a sentinel is asked. Whether the answer really is a primary, the probe tells.

use redis::FromRedisValue;

use super::connection::Connection;
use super::fault::Fault;
use crate::config::Address;

pub(super) async fn primary(sentinel: &Connection, master: &str) -> Result<Address, Fault> {
    let reply = sentinel.ask(&["SENTINEL", "get-master-addr-by-name", master]).await?;
    match Option::<(String, u16)>::from_redis_value(reply).map_err(|_| Fault::malformed())? {
        Some((host, port)) => Ok(Address::Tcp { host, port }),
        None => Err(Fault::Lasting(format!("the sentinels watch no master named `{master}`"))),
    }
}
