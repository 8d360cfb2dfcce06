//! What a sentinel is asked. Whether the answer really is a primary, the first write tells.

use deadpool_redis::Connection;

use super::fault::Fault;
use crate::config::Address;

pub(super) async fn primary(sentinel: &mut Connection, master: &str) -> Result<Address, Fault> {
    let reply: Option<(String, u16)> =
        redis::cmd("SENTINEL").arg("get-master-addr-by-name").arg(master).query_async(sentinel).await?;
    let (host, port) =
        reply.ok_or_else(|| Fault::Lasting(format!("the sentinels watch no master named `{master}`")))?;
    Ok(Address::Tcp { host, port })
}
