//! Which node serves a key, and putting jobs in that node's queue.

use std::ops::RangeInclusive;
use std::rc::Rc;

use super::Router;
use super::node::{Delivery, Node, Queued};
use crate::caller::key::Key;
use crate::config::Address;
use crate::store::job::Answer;

/// The most jobs that wait for one node.
const MAX_QUEUED: usize = 65_536;

/// Which primary serves which slots. With a single primary, it has slot 0 alone.
pub(super) type SlotMap = Vec<(RangeInclusive<usize>, Address)>;

impl Router {
    /// The node at `address`, which starts to connect if it is new.
    pub(super) fn node(self: &Rc<Self>, address: &Address) -> Rc<Node> {
        if let Some(node) = self.nodes.borrow().get(address) {
            return Rc::clone(node);
        }
        let node = Rc::new(Node::new(address.clone(), self));
        self.nodes.borrow_mut().insert(address.clone(), Rc::clone(&node));
        self.context.spawn(Rc::clone(self).keep_connected(Rc::clone(&node)));
        self.context.spawn(Rc::clone(self).watch_calls(Rc::clone(&node)));
        node
    }

    pub(super) fn node_for(&self, key: &Key) -> Option<Rc<Node>> {
        match self.routes.borrow().as_slice() {
            [only] => only.clone(),
            routes => routes[key.slot()].clone(),
        }
    }

    /// Routes by `map` from now on, and lets go of the nodes that it does not name.
    pub(super) fn set_routes(self: &Rc<Self>, map: SlotMap) {
        let mut routes = vec![None; self.routes.borrow().len()];
        for (slots, address) in &map {
            if let Some(routes) = routes.get_mut(slots.clone()) {
                routes.fill(Some(self.node(address)));
            }
        }
        self.routes.replace(routes);

        let is_unnamed = |address: &Address| map.iter().all(|(_, primary)| primary != address);
        let former: Vec<_> = self.nodes.borrow_mut().extract_if(|address, _| is_unnamed(address)).collect();
        for (address, node) in former {
            tracing::info!(target: "ratelimit", node = %address, "this Redis node is no longer a primary");
            node.breaker.remove();
            node.retire();
            self.requeue(&node);
        }
    }

    /// Follows a `MOVED`. Other slots have probably moved too.
    pub(super) fn move_slot(self: &Rc<Self>, slot: usize, address: &Address) {
        let node = self.node(address);
        if let Some(route) = self.routes.borrow_mut().get_mut(slot) {
            *route = Some(node);
        }
        self.are_routes_stale.set(true);
    }

    /// Queues each job on the node that serves it, or on `asked` if it is `Asking`.
    pub(super) fn enqueue(&self, jobs: impl IntoIterator<Item = Queued>, asked: Option<&Rc<Node>>) {
        let (routes, sharding) = (self.routes.borrow(), self.sharding.get());
        for mut queued in jobs {
            let Some(slot) = sharding.slot(&queued.job) else {
                self.context.answers.give(&queued.job, Answer::Scattered);
                continue;
            };
            queued.slot = slot as u16;
            let asked = asked.filter(|node| queued.delivery == Delivery::Asking && !node.is_retired());
            let node = asked.or(routes[slot % routes.len()].as_ref());
            match node.filter(|node| !node.breaker.is_open() && node.queue.borrow().len() < MAX_QUEUED) {
                Some(node) => node.queue.borrow_mut().push_back(queued),
                None => self.context.answers.give(&queued.job, Answer::NotRun),
            }
        }
    }

    /// Routes a node's waiting jobs afresh, in their order, after the routes or the sharding have changed.
    pub(super) fn requeue(self: &Rc<Self>, node: &Rc<Node>) {
        self.enqueue(node.queue.take(), Some(node));
        self.send_all_due();
    }

    pub(super) fn answer_all(&self, jobs: impl IntoIterator<Item = Queued>, answer: &Answer) {
        jobs.into_iter().for_each(|queued| self.context.answers.give(&queued.job, answer.clone()));
    }
}
