//! Finds out whether the server behind a new connection can do the work. No job is sent on one before that.

use std::rc::Rc;
use std::time::Duration;

use redis::{FromRedisValue, InfoDict, Value};

use super::Router;
use super::commands::{Commands, Eval};
use super::connection::Connection;
use super::fault::Fault;
use super::node::Node;
use super::redirect::Redirect;
use crate::caller::key::{Key, SLOTS};
use crate::config::Topology;
use crate::store::check::{Check, Op, Terms};
use crate::store::script::Call;

/// Asked through a script, since twemproxy hangs up on a plain `INFO`.
const MEMORY_INFO: &str = "return redis.call('INFO', 'memory')";

impl Router {
    /// Gives the round trip.
    pub(super) async fn probe(&self, node: &Rc<Node>, connection: &Connection) -> Result<Duration, Fault> {
        // A server that turns us away says why only if little was sent.
        connection.ask(&["PING"]).await?;
        let key = self.probe_key(node);
        self.try_script(node, connection, &key).await?;
        if self.url.topology == Topology::Single {
            let found = self.find_sharding(node, connection).await?;
            self.sharding.set(self.sharding.get().max(found));
        }

        let mut commands = Commands::default();
        commands.push_script(Eval::Source(MEMORY_INFO), [key.as_str()].into_iter(), &[]);
        let sent_at = self.timer.now();
        let replies = connection.call(commands).await.all()?;
        let latency = self.timer.now() - sent_at;
        replies.iter().for_each(|info| warn_of_eviction(node, info));
        if latency > self.timeout { Err(Fault::timeout(self.timeout)) } else { Ok(latency) }
    }

    /// Has the script write, which a replica or a full server refuses, and try every right that it needs.
    async fn try_script(&self, node: &Node, connection: &Connection, key: &Key) -> Result<(), Fault> {
        let checks = [Check { key: key.clone(), terms: Terms::NONE, op: Op::Probe }];
        let call = Call::new(self.header(1), [&checks[..]].into_iter());
        let mut commands = Commands::default();
        // With its source even if the server has it, since the right to load it will be needed one day.
        commands.push_call(true, &call);
        commands.push_call(false, &call);
        self.check_replies(node, &connection.call(commands).await.all()?)
    }

    /// Fails on the first error, unless it is a redirection that a batch would follow.
    pub(super) fn check_replies(&self, node: &Node, replies: &[Value]) -> Result<(), Fault> {
        for reply in replies {
            let Value::ServerError(error) = reply else { continue };
            match Redirect::of(error, &node.address) {
                Some(Redirect::NoScript) => {}
                None | Some(Redirect::CrossSlot | Redirect::TryAgain) => return Err(error.into()),
                Some(redirect) => {
                    self.may_follow(&redirect)?;
                    self.are_routes_stale.set(true);
                }
            }
        }
        Ok(())
    }

    /// A key that the node serves, if it serves any.
    fn probe_key(&self, node: &Rc<Node>) -> Key {
        let key = |index| Key::own(&self.key_prefix, &format!("probe:{index}"), "probe");
        let is_ours = |owner: &Rc<Node>| Rc::ptr_eq(owner, node);
        let tries = if self.routes.borrow().iter().flatten().any(is_ours) { 8 * SLOTS } else { 0 };
        (0..tries).map(key).find(|key| self.node_for(key).as_ref().is_some_and(is_ours)).unwrap_or_else(|| key(0))
    }
}

/// Managed services and narrow ACLs may hide `INFO`, and then there is nothing to report.
fn warn_of_eviction(node: &Node, info: &Value) {
    let Ok(info) = InfoDict::from_redis_value_ref(info) else { return };
    let policy = info.get::<String>("maxmemory_policy").filter(|policy| policy != "noeviction");
    if let (Some(policy), Some(1..)) = (policy, info.get::<u64>("maxmemory")) {
        node.breaker.warn(format!(
            "Redis has maxmemory-policy {policy}: when it is full it will drop keys, and those limits will silently \
             start afresh; set the policy to noeviction"
        ));
    }
}
