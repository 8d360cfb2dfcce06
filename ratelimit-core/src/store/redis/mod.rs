//! Redis, in every topology. A topology only says which node serves a key.

mod batch;
mod cluster;
mod dialer;
mod fault;
mod node;
mod probe;
mod run;
mod scout;
mod sentinel;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use self::batch::{Manner, Waiting};
use self::dialer::Dialer;
use self::fault::Fault;
use self::node::Node;
use self::scout::Scout;
use super::fleet::FleetCall;
use super::{Context, CredentialsHook, Pending, Store};
use crate::caller::key::{Key, SLOTS};
use crate::config::{Address, StoreUrl, Topology};
use crate::store::job::{Answer, Job};
use crate::{Error, RateLimiterOptions};

/// Which primary serves which slots.
type SlotMap = Vec<(RangeInclusive<usize>, Address)>;

pub(super) struct Redis(Rc<Router>);

impl Redis {
    pub(super) async fn open(
        options: &RateLimiterOptions,
        _credentials: Option<CredentialsHook>,
        context: Rc<Context>,
    ) -> Result<Self, Error> {
        Router::open(options, context).await.map(Self)
    }
}

impl Store for Redis {
    fn send(&self, jobs: Vec<Rc<Job>>) {
        self.0.route_all(jobs.into_iter().map(|job| Waiting { job, manner: Manner::Batched }), None);
    }

    fn is_up(&self, key: &Key) -> bool {
        self.0.node_for(key).is_some_and(|node| !node.is_down())
    }

    fn call_fleet(&self, FleetCall { keys, arguments }: FleetCall) -> Pending<Result<Vec<u8>, Error>> {
        let node = keys.first().and_then(|key| self.0.node_for(key)).filter(|node| !node.is_down());
        let call = Fault::within(self.0.patience(), async move {
            let node = node.ok_or_else(|| Fault::Passing("Redis is down".into()))?;
            let mut command = redis::cmd("EVAL");
            command.arg(ratelimit_lua::FLEET_SCRIPT).arg(keys.len());
            command.arg(keys.iter().map(Key::as_str).collect::<Vec<_>>()).arg(arguments);
            Ok(command.query_async(&mut node.connection().await?).await?)
        });
        Box::pin(async { call.await.map_err(|fault| Error::Store(fault.to_string())) })
    }
}

struct Router {
    context: Rc<Context>,
    url: StoreUrl,
    dialer: Dialer,
    timeout: Duration,
    key_prefix: String,
    nodes: RefCell<HashMap<Address, Rc<Node>>>,
    /// By slot on a cluster, and otherwise of length one.
    routes: RefCell<Vec<Option<Rc<Node>>>>,
    /// True on a cluster, and once a server behind one address has answered `CROSSSLOT`.
    is_sharded: Cell<bool>,
    /// Set by a redirection, until the slot map has been read again.
    is_stale: Cell<bool>,
}

impl Router {
    /// Fails only on a setting that can never work.
    async fn open(options: &RateLimiterOptions, context: Rc<Context>) -> Result<Rc<Self>, Error> {
        let url = &options.store;
        let is_cluster = url.topology == Topology::Cluster;
        let router = Rc::new(Self {
            context,
            url: url.clone(),
            dialer: Dialer::new(options, &url.credentials, url.db)?,
            timeout: options.timeout,
            key_prefix: options.key_prefix.clone(),
            nodes: RefCell::default(),
            routes: RefCell::new(vec![None; if is_cluster { SLOTS } else { 1 }]),
            is_sharded: Cell::new(is_cluster),
            is_stale: Cell::new(false),
        });
        let scout = match &url.topology {
            Topology::Sentinel { .. } => Some(Scout::new(Dialer::new(options, &options.sentinel, 0)?, url)),
            Topology::Cluster => Some(Scout::new(router.dialer.clone(), url)),
            Topology::Single | Topology::Memory => None,
        };
        let start = async {
            match scout {
                Some(scout) => scout.start(Rc::clone(&router)).await?,
                None => router.follow(url.hosts.iter().map(|host| (0..=0, host.clone())).collect())?,
            }
            router.probe_all().await
        };
        start.await.map_err(|fault| Error::Store(format!("{url}: {fault}")))?;
        Ok(router)
    }

    /// The node at `address`, which starts to be watched if it is new.
    fn node(self: &Rc<Self>, address: &Address) -> Result<Rc<Node>, Fault> {
        if let Some(node) = self.nodes.borrow().get(address) {
            return Ok(Rc::clone(node));
        }
        let node = Rc::new(Node::new(address.clone(), self.dialer.pool(address)?, self.context.states.clone()));
        self.nodes.borrow_mut().insert(address.clone(), Rc::clone(&node));
        self.context.spawn(Rc::clone(self).watch(Rc::downgrade(&node)));
        Ok(node)
    }

    /// Routes by `map` from now on, and lets go of the nodes that it does not name.
    fn follow(self: &Rc<Self>, map: SlotMap) -> Result<(), Fault> {
        let mut routes = vec![None; self.routes.borrow().len()];
        for (slots, address) in &map {
            let node = self.node(address)?;
            routes.iter_mut().take(slots.end() + 1).skip(*slots.start()).for_each(|route| *route = Some(node.clone()));
        }
        self.routes.replace(routes);
        self.nodes.borrow_mut().retain(|address, node| {
            let is_needed = map.iter().any(|(_, primary)| primary == address) || node.is_busy();
            if !is_needed {
                tracing::info!(target: "ratelimit", node = %address, "this Redis node is no longer a primary");
                self.context.states.remove(&address.to_string());
                crate::telemetry::breaker(&address.to_string(), false);
            }
            is_needed
        });
        Ok(())
    }

    fn moved(&self, slot: usize, node: Rc<Node>) {
        self.routes.borrow_mut().get_mut(slot).into_iter().for_each(|route| *route = Some(node.clone()));
        self.is_stale.set(true);
    }

    fn not_one_node(&self, other: &Address) -> Fault {
        let scheme = if self.url.tls { "rediss" } else { "redis" };
        let first = self.url.hosts.first().map(Address::to_string).unwrap_or_default();
        Fault::Lasting(format!(
            "this is one node of a Redis Cluster; set `store` to {scheme}+cluster://{first},{other}"
        ))
    }

    fn node_for(&self, key: &Key) -> Option<Rc<Node>> {
        let routes = self.routes.borrow();
        routes[key.slot() % routes.len()].clone()
    }

    fn turn_away(&self, jobs: impl IntoIterator<Item = Rc<Job>>) {
        jobs.into_iter().for_each(|job| self.context.answers.give(&job, Answer::NotRun));
    }

    /// Queues each job on `target`, or else on the node that serves it.
    fn route_all(self: &Rc<Self>, jobs: impl Iterator<Item = Waiting>, target: Option<&Rc<Node>>) {
        let (mut unsendable, mut loaded) = (Vec::new(), Vec::<Rc<Node>>::new());
        let routes = self.routes.borrow();
        for waiting in jobs {
            let Some(slot) = (if self.is_sharded.get() { waiting.job.slot() } else { Some(0) }) else {
                self.context.answers.give(&waiting.job, Answer::Scattered);
                continue;
            };
            let Some(node) = target.or(routes[slot % routes.len()].as_ref()) else {
                unsendable.push(waiting.job);
                continue;
            };
            unsendable.extend(node.enqueue(waiting));
            if !loaded.iter().any(|known| Rc::ptr_eq(known, node)) {
                loaded.push(Rc::clone(node));
            }
        }
        self.turn_away(unsendable);
        loaded.iter().for_each(|node| self.pump(node));
    }

    fn pump(self: &Rc<Self>, node: &Rc<Node>) {
        self.turn_away(node.take_hopeless());
        while let Some(batch) = node.take_batch() {
            self.context.spawn(Rc::clone(self).send(Rc::clone(node), batch));
        }
    }

    /// Whether the routes may be out of date.
    fn is_troubled(&self) -> bool {
        let nodes = self.nodes.borrow();
        self.is_stale.get() || nodes.is_empty() || nodes.values().any(|node| !node.is_well())
    }

    /// How long connecting may take off the request path, where `timeout` would be too little for
    /// a distant server with TLS.
    fn patience(&self) -> Duration {
        self.timeout.max(Duration::from_secs(1))
    }
}
