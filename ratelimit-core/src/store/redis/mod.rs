//! Redis, in every topology.
//!
//! A job is queued on the node that serves its keys (`routes`), leaves in a batch when `pacing` says so (`batch`), and
//! is answered or sent elsewhere (`redirect`). Beside that, each node has one task that keeps it connected
//! (`reconnect`) and one that times its calls (`watchdog`), and `discovery` finds out which nodes there are.

mod batch;
mod breaker;
mod cluster;
mod commands;
mod connection;
mod connector;
mod discovery;
mod fault;
mod fleet;
mod node;
mod pacing;
mod probe;
mod reconnect;
mod redirect;
mod routes;
mod sentinel;
mod sharding;
mod timer;
#[cfg(feature = "tls")]
mod tls;
mod watchdog;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;

use self::connector::Connector;
use self::discovery::Discovery;
use self::fault::Fault;
use self::node::{Node, Queued};
use self::sharding::Sharding;
use self::timer::{Timer, until};
use super::fleet::FleetCall;
use super::job::Job;
use super::{Context, CredentialsHook, Pending, Store};
use crate::caller::key::{Key, SLOTS};
use crate::config::{Address, RateLimiterOptions, StoreUrl, Topology};
use crate::error::Error;

/// How long `build` waits for a server that does not answer, unless `timeout` is longer. Connecting then goes on.
const START_UP_WAIT: Duration = Duration::from_secs(3);

pub(super) struct Redis(Rc<Router>);

impl Redis {
    /// Fails only on a setting that can never work.
    pub(super) async fn open(
        options: &RateLimiterOptions,
        credentials: Option<CredentialsHook>,
        context: Rc<Context>,
    ) -> Result<Self, Error> {
        let router = Rc::new(Router::new(options, credentials, context)?);
        if let Err(fault) = router.start(options).await {
            router.stop();
            return Err(Error::Store(format!("{}: {fault}", options.store)));
        }
        Ok(Self(router))
    }
}

impl Store for Redis {
    fn send(&self, jobs: Vec<Rc<Job>>) {
        self.0.enqueue(jobs.into_iter().map(Queued::new), None);
        self.0.send_all_due();
    }

    fn is_up(&self, key: &Key) -> bool {
        self.0.node_for(key).is_some_and(|node| !node.breaker.is_open())
    }

    fn call_fleet(&self, call: FleetCall) -> Pending<Result<Vec<u8>, Error>> {
        let router = Rc::clone(&self.0);
        Box::pin(async move { router.call_fleet(&call).await.map_err(|fault| Error::Store(fault.to_string())) })
    }
}

/// What the store's tasks share. Each file of this folder adds the methods for its own job.
struct Router {
    context: Rc<Context>,
    url: StoreUrl,
    key_prefix: String,
    timeout: Duration,
    timer: Rc<Timer>,
    connector: Connector,
    nodes: RefCell<HashMap<Address, Rc<Node>>>,
    /// By slot on a cluster, and otherwise of length one.
    routes: RefCell<Vec<Option<Rc<Node>>>>,
    sharding: Cell<Sharding>,
    /// Set by a redirection, until the slot map has been read again.
    are_routes_stale: Cell<bool>,
    /// Has the slot map read without the usual pause, for jobs that cannot go on until it is.
    routes_wanted: Notify,
    is_stopped: Cell<bool>,
}

impl Router {
    fn new(options: &RateLimiterOptions, hook: Option<CredentialsHook>, context: Rc<Context>) -> Result<Self, Error> {
        let is_cluster = options.store.topology == Topology::Cluster;
        let timer = Rc::new(Timer::new());
        Ok(Self {
            connector: Connector::new(options, hook, Rc::clone(&context), Rc::clone(&timer))?,
            context,
            url: options.store.clone(),
            key_prefix: options.key_prefix.clone(),
            timeout: options.timeout,
            timer,
            nodes: RefCell::default(),
            routes: RefCell::new(vec![None; if is_cluster { SLOTS } else { 1 }]),
            sharding: Cell::new(if is_cluster { Sharding::BySlot } else { Sharding::None }),
            are_routes_stale: Cell::new(false),
            routes_wanted: Notify::new(),
            is_stopped: Cell::new(false),
        })
    }

    /// Starts the tasks, and waits a while for their first attempts, to report a lasting fault.
    async fn start(self: &Rc<Self>, options: &RateLimiterOptions) -> Result<(), Fault> {
        let wait = START_UP_WAIT.max(self.timeout);
        match &self.url.topology {
            Topology::Sentinel { .. } => {
                Discovery::start(self, self.connector.for_sentinels(&options.sentinel), wait).await?;
            }
            Topology::Cluster => Discovery::start(self, self.connector.clone(), wait).await?,
            Topology::Single | Topology::Memory => {
                self.set_routes(self.url.hosts.iter().map(|host| (0..=0, host.clone())).collect());
            }
        }
        let nodes: Vec<_> = self.nodes.borrow().values().cloned().collect();
        let all_tried = until(|| nodes.iter().all(|node| node.first_attempt.get().is_some()));
        let waited = self.timer.within(wait, all_tried).await;
        for node in &nodes {
            match (node.first_attempt.get(), &waited) {
                (Some(Err(fault @ Fault::Lasting(_))), _) => return Err(fault.clone()),
                (None, Err(silence)) => node.breaker.open(silence),
                _ => {}
            }
        }
        Ok(())
    }

    /// Ends the tasks of a store that did not open. What `health` says of its nodes stays.
    fn stop(&self) {
        self.is_stopped.set(true);
        self.nodes.borrow().values().for_each(|node| node.retire());
    }

    /// The time limit of a step that is on no request's path, and takes a few round trips.
    fn patience(&self) -> Duration {
        (self.timeout * 4).max(Duration::from_secs(1))
    }
}
