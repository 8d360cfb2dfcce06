//! Finds out whether a node can do the work: at start-up, and while its breaker is open.

use std::rc::{Rc, Weak};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{InfoDict, RedisError, Value};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::Router;
use super::cluster::redirection;
use super::fault::Fault;
use super::node::Node;
use super::run::{Run, execute};
use crate::caller::key::{Key, SLOTS};
use crate::config::Topology;
use crate::store::check::{Check, Op, Terms};
use crate::store::script::Call;

const INTERVAL: Duration = Duration::from_millis(200);
/// An idle node is pinged this often, so that `health` stays true without traffic.
const HEARTBEAT: Duration = Duration::from_secs(2);
/// A plain URL is probed in this many slots, of which a node of a cluster cannot own all.
const SLOTS_TO_TRY: usize = 24;

impl Router {
    pub(super) async fn probe_all(self: &Rc<Self>) -> Result<(), Fault> {
        let mut probes = JoinSet::new();
        for node in self.nodes.borrow().values() {
            let (router, node) = (Rc::clone(self), Rc::clone(node));
            probes.spawn_local(async move {
                let result = router.probe(&node).await;
                let Err(fault @ Fault::Passing(_)) = result else { return result };
                let rejection = router.dialer.rejection(&node.address, router.patience()).await;
                rejection.map_or(Ok(()), Err).inspect(|()| node.went_down(&fault))
            });
        }
        probes.join_all().await.into_iter().collect()
    }

    /// Runs for as long as the node is in use.
    pub(super) async fn watch(self: Rc<Self>, node: Weak<Node>) {
        loop {
            sleep(INTERVAL).await;
            let Some(node) = node.upgrade() else { return };
            let (epoch, started) = (node.epoch(), Instant::now());
            let result = if node.is_busy() {
                continue;
            } else if !node.is_well() {
                self.probe(&node).await
            } else if node.idle_for() >= HEARTBEAT {
                let result = Fault::within(self.patience(), node.connection()).await;
                result.map(|_| node.succeeded(0, started.elapsed()))
            } else {
                continue;
            };
            if let Err(fault) = result {
                node.failed(epoch, &fault);
            }
        }
    }

    /// A `PING` would not do: a replica answers it, and so does a server that is out of memory.
    async fn probe(&self, node: &Rc<Node>) -> Result<(), Fault> {
        let mut runs: Vec<_> = (self.probe_keys(node).into_iter())
            .map(|key| {
                let check = Check { key, terms: Terms::NONE, op: Op::Probe };
                Run::new(&Call::new(self.header(1), [&[check][..]].into_iter()), false)
            })
            .collect();
        // Also when the script is cached already, since the right to load it will be needed one day.
        runs.splice(..0, runs.first().map(Run::with_source));
        Fault::within(self.patience(), async {
            let mut connection = node.connection().await?;
            // A server that turns us away says why only if little was sent.
            ping(&mut connection).await?;
            for reply in execute(&mut connection, &runs).await? {
                let Value::ServerError(error) = reply else { continue };
                let error = RedisError::from(error);
                match redirection(&error, &node.address) {
                    Some(_) if self.url.topology == Topology::Cluster => self.is_stale.set(true),
                    Some((other, _)) => return Err(self.not_one_node(&other)),
                    None => return Err(error.into()),
                }
            }
            let started = Instant::now();
            ping(&mut connection).await?;
            let latency = started.elapsed();
            if latency > self.timeout {
                return Err(Fault::timeout(self.timeout));
            }
            warn_of_eviction(node, &mut connection).await;
            node.succeeded(0, latency);
            Ok(())
        })
        .await
    }

    fn probe_keys(&self, node: &Rc<Node>) -> Vec<Key> {
        let keys = (0..8 * SLOTS).map(|index| Key::own(&self.key_prefix, &format!("probe:{index}"), "probe"));
        if self.url.topology != Topology::Cluster {
            return keys.take(SLOTS_TO_TRY).collect();
        }
        let routes = self.routes.borrow();
        let is_served = |key: &Key| routes[key.slot()].as_ref().is_some_and(|owner| Rc::ptr_eq(owner, node));
        let owns_any = routes.iter().flatten().any(|owner| Rc::ptr_eq(owner, node));
        keys.filter(|key| !owns_any || is_served(key)).take(1).collect()
    }
}

/// The pool sends these two to check a connection, and would reconnect each time they were forbidden.
async fn ping(connection: &mut MultiplexedConnection) -> Result<(), Fault> {
    Ok(redis::pipe().cmd("UNWATCH").cmd("PING").exec_async(connection).await?)
}

/// Managed services and narrow ACLs may hide `INFO`, and then there is nothing to report.
async fn warn_of_eviction(node: &Node, connection: &mut MultiplexedConnection) {
    let Ok(info) = redis::cmd("INFO").arg("memory").query_async::<InfoDict>(connection).await else { return };
    let policy = info.get::<String>("maxmemory_policy").filter(|policy| policy != "noeviction");
    if let (Some(policy), Some(1..)) = (policy, info.get::<u64>("maxmemory")) {
        node.warn(format!(
            "Redis has maxmemory-policy {policy}: when it is full it will drop keys, and those limits will silently \
             start afresh; set the policy to noeviction"
        ));
    }
}
