//! Keeps the routes current, by asking the sentinels or the cluster's nodes.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use deadpool_redis::Connection;
use tokio::time::{Instant, sleep};

use super::dialer::Dialer;
use super::fault::Fault;
use super::{Router, cluster, sentinel};
use crate::NodeState;
use crate::config::{Address, StoreUrl, Topology};

const INTERVAL: Duration = Duration::from_millis(250);
/// A cluster announces changes by redirecting. An old primary under Sentinel may not, so it is
/// asked at every interval.
const QUIET_CLUSTER_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Scout {
    dialer: Dialer,
    seeds: Vec<Address>,
    /// The one in front is asked first.
    informants: VecDeque<Address>,
    connection: Option<Connection>,
}

impl Scout {
    pub(super) fn new(dialer: Dialer, url: &StoreUrl) -> Self {
        Self { dialer, seeds: url.hosts.clone(), informants: url.hosts.iter().cloned().collect(), connection: None }
    }

    /// Asks once, and then goes on in the background.
    pub(super) async fn start(mut self, router: Rc<Router>) -> Result<(), Fault> {
        match self.survey(&router).await {
            Err(fault @ Fault::Lasting(_)) => return Err(fault),
            Err(fault) => {
                let name = router.url.to_string();
                tracing::error!(target: "ratelimit", node = name, cause = %fault, "Redis is down; `on_error` decides");
                let states = &router.context.states;
                states.add(&name);
                states.update(&name, |health| {
                    (health.state, health.last_error) = (NodeState::Down, Some(fault.to_string()))
                });
            }
            Ok(()) => {}
        }
        router.context.spawn(self.watch(Rc::clone(&router)));
        Ok(())
    }

    async fn watch(mut self, router: Rc<Router>) {
        let mut surveyed = Instant::now();
        loop {
            sleep(INTERVAL).await;
            if router.is_troubled() {
                // The last informant may be cut off from the rest, and still name the old primary.
                self.next_informant();
            } else if router.url.topology == Topology::Cluster && surveyed.elapsed() < QUIET_CLUSTER_INTERVAL {
                continue;
            }
            surveyed = Instant::now();
            let was_lost = router.nodes.borrow().is_empty();
            if self.survey(&router).await.is_ok() && was_lost {
                tracing::info!(target: "ratelimit", node = %router.url, "Redis is back, and decides again");
                router.context.states.remove(&router.url.to_string());
            }
        }
    }

    fn next_informant(&mut self) {
        self.connection = None;
        self.informants.rotate_left(1);
    }

    /// Follows the first informant that answers. A lasting fault is the one to report.
    async fn survey(&mut self, router: &Rc<Router>) -> Result<(), Fault> {
        let mut worst = None;
        for _ in 0..self.informants.len() {
            let informant = self.informants[0].clone();
            let is_known_down = router.nodes.borrow().get(&informant).is_some_and(|node| node.is_down());
            let others_are_up = router.nodes.borrow().values().any(|node| !node.is_down());
            if !(is_known_down && others_are_up) {
                match Fault::within(router.patience(), self.ask(&informant, router)).await {
                    Ok(()) => return Ok(()),
                    Err(fault) => worst = worst.filter(|worst| matches!(worst, Fault::Lasting(_))).or(Some(fault)),
                }
            }
            self.next_informant();
        }
        Err(worst.unwrap_or_else(|| Fault::timeout(router.timeout)))
    }

    async fn ask(&mut self, informant: &Address, router: &Rc<Router>) -> Result<(), Fault> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.dialer.pool(informant)?.get().await?,
        };
        let connection = self.connection.insert(connection);
        if let Topology::Sentinel { master } = &router.url.topology {
            return router.follow(vec![(0..=0, sentinel::primary(connection, master).await?)]);
        }
        let (map, members) = cluster::slots(connection, informant).await?;
        self.informants.retain(|known| known == informant || members.contains(known) || self.seeds.contains(known));
        for member in members {
            if !self.informants.contains(&member) {
                self.informants.push_back(member);
            }
        }
        router
            .is_stale
            .set(map.iter().map(|(slots, _)| slots.clone().count()).sum::<usize>() < crate::caller::key::SLOTS);
        router.follow(map)
    }
}
