//! Keeps the routes current, by asking the sentinels or the cluster's nodes.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use super::breaker::Breaker;
use super::connection::Connection;
use super::connector::Connector;
use super::fault::Fault;
use super::routes::SlotMap;
use super::timer::until;
use super::{Router, cluster, sentinel};
use crate::caller::key::SLOTS;
use crate::config::{Address, Topology};

/// Sentinels are asked this often, since a former primary may go on taking writes. A cluster announces its changes by
/// redirecting, so it is asked only while something is wrong.
const INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Discovery {
    router: Rc<Router>,
    connector: Connector,
    /// The servers to ask. The one in front is asked first, over `connection`.
    sources: VecDeque<Address>,
    connection: Option<Connection>,
}

impl Discovery {
    /// Goes on in the background. It fails if the first attempt ends within `wait`, and with a lasting fault.
    pub(super) async fn start(router: &Rc<Router>, connector: Connector, wait: Duration) -> Result<(), Fault> {
        let sources = router.url.hosts.iter().cloned().collect();
        let discovery = Self { router: Rc::clone(router), connector, sources, connection: None };
        // It stands for the whole store in `health`, for as long as no primary is known.
        let store = Rc::new(Breaker::new(router.url.to_string(), router.context.states.clone()));
        let first_attempt = Rc::new(OnceCell::new());
        router.context.spawn(discovery.run(Rc::clone(&store), Rc::clone(&first_attempt)));

        if let Err(silence) = router.timer.within(wait, until(|| first_attempt.get().is_some())).await {
            store.open(&silence);
        }
        match first_attempt.get() {
            Some(Err(fault @ Fault::Lasting(_))) => Err(fault.clone()),
            _ => Ok(()),
        }
    }

    async fn run(mut self, store: Rc<Breaker>, first_attempt: Rc<OnceCell<Result<(), Fault>>>) {
        let router = Rc::clone(&self.router);
        while let Err(fault) = self.refresh_routes().await {
            store.open(&fault);
            let _ = first_attempt.set(Err(fault));
            tokio::time::sleep(INTERVAL).await;
            if router.is_stopped.get() {
                return;
            }
        }
        store.close(None);
        store.remove();
        let _ = first_attempt.set(Ok(()));

        loop {
            let _ = tokio::time::timeout(INTERVAL, router.routes_wanted.notified()).await;
            if router.is_stopped.get() {
                return;
            }
            if router.are_routes_stale.get() || router.nodes.borrow().values().any(|node| !node.breaker.is_well()) {
                // The last source may be cut off from the rest, and still name the old primary.
                self.next_source();
            } else if router.url.topology == Topology::Cluster {
                continue;
            }
            // While no source answers, the routes stay as they are.
            let _ = self.refresh_routes().await;
        }
    }

    fn next_source(&mut self) {
        self.connection = None;
        self.sources.rotate_left(1);
    }

    /// Follows the first source that answers. If none does, a lasting fault is the one to report.
    async fn refresh_routes(&mut self) -> Result<(), Fault> {
        let mut worst = Fault::timeout(self.router.timeout);
        for _ in 0..self.sources.len() {
            let source = self.sources[0].clone();
            if self.is_worth_asking(&source) {
                match self.ask(&source).await {
                    Ok(_) if self.router.is_stopped.get() => return Ok(()),
                    Ok(map) => {
                        self.router.set_routes(map);
                        return Ok(());
                    }
                    Err(fault) if matches!(worst, Fault::Passing(_)) => worst = fault,
                    Err(_) => {}
                }
            }
            self.next_source();
        }
        Err(worst)
    }

    /// A primary that is down is asked only if all are.
    fn is_worth_asking(&self, source: &Address) -> bool {
        let nodes = self.router.nodes.borrow();
        nodes.get(source).is_none_or(|node| !node.breaker.is_open())
            || nodes.values().all(|node| node.breaker.is_open())
    }

    async fn ask(&mut self, source: &Address) -> Result<SlotMap, Fault> {
        let (router, patience) = (&self.router, self.router.patience());
        let connection = match self.connection.take().filter(Connection::is_open) {
            Some(connection) => connection,
            None => self.connector.connect(source, patience).await?,
        };
        let connection = self.connection.insert(connection);
        if let Topology::Sentinel { master } = &router.url.topology {
            let primary = router.timer.within(patience, sentinel::primary(connection, master)).await??;
            return Ok(vec![(0..=0, primary)]);
        }

        let (map, members) = router.timer.within(patience, cluster::slots(connection, source)).await??;
        self.sources.retain(|known| known == source || members.contains(known) || router.url.hosts.contains(known));
        for member in members {
            if !self.sources.contains(&member) {
                self.sources.push_back(member);
            }
        }
        let served: usize = map.iter().map(|(slots, _)| slots.clone().count()).sum();
        router.are_routes_stale.set(served < SLOTS);
        Ok(map)
    }
}
