//! Keeps the `Concurrency` slots of live requests from expiring.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::engine::inbox::Inbox;
use crate::store::job::{Answer, Answers, Check, Job, Recipient, Route};
use crate::store::script::{Op, Outcome, Plan, Receipt, Verdict};

/// Milliseconds until what could not be sent is tried again.
const RETRY: u64 = 200;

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
    /// When it was taken or last renewed.
    since: u64,
    errand: Option<Errand>,
    is_released: bool,
}

/// What the store is being asked about a lease. There is one at a time, since each needs the last one's receipt.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Errand {
    Renew,
    Release,
}

impl Lease {
    fn length(&self) -> u64 {
        self.check.plan.period.longest()
    }
}

impl Leases {
    pub(crate) fn hold(&self, check: Check, route: Route, receipt: Receipt, since: u64) -> LeaseId {
        let id = LeaseId(self.last_id.fetch_add(1, Relaxed));
        let lease = Lease { check, route, receipt: Some(receipt), since, errand: None, is_released: false };
        let mut held = self.held.lock();
        self.next_due.fetch_min(since + lease.length() / 3, Relaxed);
        held.insert(id, lease);
        id
    }

    /// Queues the release before returning, so that this server's next request finds the slot free.
    pub(crate) fn release(self: &Arc<Self>, id: LeaseId, inbox: &Arc<Inbox>) {
        let job = self.held.lock().get_mut(&id).and_then(|lease| {
            let is_new = !std::mem::replace(&mut lease.is_released, true);
            (is_new && lease.errand.is_none()).then(|| self.send(id, lease, lease.since, inbox))
        });
        job.into_iter().for_each(|job| inbox.push(job));
    }

    /// Also repeats the releases that an outage kept from being sent.
    pub(crate) fn renew_due(self: &Arc<Self>, now: u64, inbox: &Arc<Inbox>) {
        if now < self.next_due.load(Relaxed) {
            return;
        }
        let mut held = self.held.lock();
        held.retain(|_, lease| !lease.is_released || now < lease.since + lease.length());
        let (mut jobs, mut next_due) = (Vec::new(), u64::MAX);
        for (&id, lease) in held.iter_mut().filter(|(_, lease)| lease.errand.is_none()) {
            // Those half-way to being due go along, so that this scan is rare however many there are.
            if lease.is_released || now >= lease.since + lease.length() / 6 {
                jobs.push(self.send(id, lease, now, inbox));
            } else {
                next_due = next_due.min(lease.since + lease.length() / 3);
            }
        }
        self.next_due.store(next_due, Relaxed);
        drop(held);
        jobs.into_iter().for_each(|job| inbox.push(job));
    }

    /// A job that gives the slot back and, for a renewal, takes it anew.
    fn send(self: &Arc<Self>, id: LeaseId, lease: &mut Lease, now: u64, inbox: &Arc<Inbox>) -> Job {
        let Check { key, plan, .. } = &lease.check;
        let (errand, cost) = if lease.is_released { (Errand::Release, 0) } else { (Errand::Renew, plan.cost) };
        lease.errand = Some(errand);
        let refund = lease.receipt.map_or(0, |_| plan.cost);
        let plan = Plan { op: Op::Settle, cost, refund, receipt: lease.receipt.unwrap_or_default(), ..*plan };
        let (leases, inbox) = (Arc::clone(self), Arc::clone(inbox));
        let on_answer = Box::new(move |answers: Answers| leases.answered(id, answers[0], now, &inbox));
        Job::single(Check::new(key.clone(), plan), lease.route, Recipient::Callback(on_answer))
    }

    fn answered(self: &Arc<Self>, id: LeaseId, answer: Answer, sent: u64, inbox: &Arc<Inbox>) {
        let mut held = self.held.lock();
        let Some(lease) = held.get_mut(&id) else { return };
        match (lease.errand.take(), answer) {
            (_, Answer::Unsent) => {
                self.next_due.fetch_min(sent + RETRY, Relaxed);
                return;
            }
            (Some(Errand::Release), _) => return drop(held.remove(&id)),
            (_, Answer::Given(Outcome { verdict: Verdict::Admitted(receipt), .. })) => lease.receipt = Some(receipt),
            _ => lease.receipt = None,
        }
        lease.since = sent;
        self.next_due.fetch_min(sent + lease.length() / 3, Relaxed);
        let release = lease.is_released.then(|| self.send(id, lease, sent, inbox));
        drop(held);
        release.into_iter().for_each(|job| inbox.push(job));
    }
}
