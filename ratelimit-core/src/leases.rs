//! Keeps the `Concurrency` slots of live requests from expiring.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::inbox::Inbox;
use crate::job::{Answer, Check, Job, Recipient, Route};
use crate::script::{Op, Outcome, Plan, Receipt, Verdict};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct LeaseId(u64);

#[derive(Default)]
pub(crate) struct Leases {
    held: Mutex<HashMap<LeaseId, Lease>>,
    last_id: AtomicU64,
    /// No lease is due before this tick.
    next_due: AtomicU64,
}

struct Lease {
    check: Check,
    route: Route,
    /// `None` after a renewal whose answer was lost: the old receipt might free another's slot.
    receipt: Option<Receipt>,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Held { since: u64 },
    Renewing,
    ReleasedWhileRenewing,
}

impl Lease {
    /// Gives the slot back, and takes `cost` anew.
    fn exchange(&self, cost: u64, recipient: Recipient) -> Job {
        let Check { key, plan, .. } = &self.check;
        let refund = self.receipt.map_or(0, |_| plan.cost);
        let plan = Plan { op: Op::Settle, cost, refund, receipt: self.receipt.unwrap_or_default(), ..*plan };
        Job::single(Check::new(key.clone(), plan), self.route, recipient)
    }

    fn third(&self) -> u64 {
        self.check.plan.period.longest() / 3
    }
}

impl Leases {
    pub(crate) fn hold(&self, check: Check, route: Route, receipt: Receipt, since: u64) -> LeaseId {
        let id = LeaseId(self.last_id.fetch_add(1, Relaxed));
        let lease = Lease { check, route, receipt: Some(receipt), state: State::Held { since } };
        let mut held = self.held.lock();
        self.next_due.fetch_min(since + lease.third(), Relaxed);
        held.insert(id, lease);
        id
    }

    /// Queues the release before returning, so that this server's next request finds the slot free.
    pub(crate) fn release(&self, id: LeaseId, inbox: &Arc<Inbox>) {
        let mut held = self.held.lock();
        let Some(lease) = held.get_mut(&id) else { return };
        if let State::Held { .. } = lease.state {
            inbox.push(lease.exchange(0, Recipient::Nobody));
            held.remove(&id);
        } else {
            lease.state = State::ReleasedWhileRenewing;
        }
    }

    pub(crate) fn renew_due(self: &Arc<Self>, now: u64, inbox: &Arc<Inbox>) {
        if now < self.next_due.load(Relaxed) {
            return;
        }
        let mut held = self.held.lock();
        let (mut renewals, mut next_due) = (Vec::new(), u64::MAX);
        for (&id, lease) in held.iter_mut() {
            let State::Held { since } = lease.state else { continue };
            // Those half-way to being due go along, so that this scan is rare however many there are.
            if now < since + lease.third() / 2 {
                next_due = next_due.min(since + lease.third());
                continue;
            }
            lease.state = State::Renewing;
            let (leases, inbox) = (Arc::clone(self), Arc::clone(inbox));
            let on_answer = Box::new(move |answers: crate::job::Answers| leases.renewed(id, answers[0], now, &inbox));
            renewals.push(lease.exchange(lease.check.plan.cost, Recipient::Callback(on_answer)));
        }
        self.next_due.store(next_due, Relaxed);
        drop(held);
        renewals.into_iter().for_each(|job| inbox.push(job));
    }

    fn renewed(&self, id: LeaseId, answer: Answer, since: u64, inbox: &Arc<Inbox>) {
        let mut held = self.held.lock();
        let Some(lease) = held.get_mut(&id) else { return };
        match answer {
            Answer::Given(Outcome { verdict: Verdict::Admitted(receipt), .. }) => lease.receipt = Some(receipt),
            Answer::Unsent => {}
            _ => lease.receipt = None,
        }
        let was_released = lease.state == State::ReleasedWhileRenewing;
        lease.state = State::Held { since };
        self.next_due.fetch_min(since + lease.third(), Relaxed);
        drop(held);
        if was_released {
            self.release(id, inbox);
        }
    }
}
