//! An admission, and every way to correct it afterwards.

use std::sync::{Arc, OnceLock};

use crate::admission::policy::{Demand, Demands};
use crate::engine::leases::LeaseId;
use crate::limiter::Shared;
use crate::rule::MAX_AMOUNT;
use crate::store::job::{Check, Job, Recipient, Route};
use crate::store::script::{Op, Outcome, Plan, Source, Verdict};
use crate::{OnError, Status};

/// Proof that a request was admitted.
///
/// Dropping it leaves the charge standing, and frees its `Concurrency` slots.
#[derive(Default)]
pub struct Permit {
    /// `None` when nothing was charged.
    shared: Option<Arc<Shared>>,
    charges: Vec<Charge>,
    /// Whether any rule stated a cost, also one that then took no charge.
    is_priced: bool,
}

struct Charge {
    demand: Demand,
    /// The real cost, once it is told. The first word is final.
    actual: OnceLock<u64>,
    lease: Option<LeaseId>,
}

impl Permit {
    /// Takes over those of `demands` that were charged.
    pub(crate) fn new(shared: &Arc<Shared>, demands: Demands, asked: u64) -> Self {
        let is_priced = demands.iter().any(|demand| demand.is_priced);
        let mut charges = Vec::with_capacity(demands.len());
        let admitted = demands.into_iter().filter(|demand| demand.check.plan.op == Op::Charge).filter_map(|demand| {
            let Outcome { verdict: Verdict::Admitted(receipt), source, .. } = *demand.check.outcome()? else {
                return None;
            };
            let lease = demand
                .policy
                .holds_slots()
                .then(|| shared.link.leases.hold(demand.check.clone(), source.into(), receipt, asked));
            Some(Charge { demand, actual: OnceLock::new(), lease })
        });
        charges.extend(admitted);
        Self { shared: Some(Arc::clone(shared)), charges, is_priced }
    }

    /// The budget of the rule that binds. `None` if no rule was enforced.
    pub fn status(&self) -> Option<Status> {
        Status::binding(
            self.charges.iter().filter(|charge| !charge.demand.check.plan.shadow).filter_map(Charge::status),
        )
    }

    /// The budget under the rule of this name, if it was charged.
    pub fn status_of(&self, rule: &str) -> Option<Status> {
        self.named(rule).find_map(Charge::status)
    }

    /// What remains under the rule that binds.
    pub fn remaining(&self) -> Option<u64> {
        self.status().map(|status| status.remaining())
    }

    /// Replaces the estimated cost with the real one. Less is refunded, and more may overdraw the budget.
    ///
    /// It applies to the rules that state a cost, or to all if none does, and never to `Concurrency`.
    /// It returns at once, so it can be called from `Drop`. Only the first call counts.
    pub fn settle(&self, actual: u64) {
        self.settle_where(self.is_priced, actual);
    }

    /// Like [`settle`](Self::settle), for the rule of this name alone.
    pub fn settle_rule(&self, rule: &str, actual: u64) {
        self.named(rule).for_each(|charge| self.settle_by_hand(charge, actual));
    }

    /// Applies each rule's `count`: refunds the charge unless `status` is one that counts.
    pub fn conclude(&self, status: u16) {
        for charge in &self.charges {
            if charge.demand.policy.info.count.as_ref().is_some_and(|count| !count.value.contains(status)) {
                self.correct(charge, 0);
            }
        }
    }

    /// Frees the `Concurrency` slots now.
    pub fn release(&self) {
        self.charges.iter().for_each(|charge| self.free(charge));
    }

    #[doc(hidden)]
    pub fn holds_slots(&self) -> bool {
        self.charges.iter().any(|charge| charge.lease.is_some())
    }

    #[doc(hidden)]
    pub fn settle_where(&self, only_priced: bool, actual: u64) {
        let chosen = self.charges.iter().filter(|charge| charge.demand.is_priced || !only_priced);
        chosen.for_each(|charge| self.settle_by_hand(charge, actual));
    }

    /// Tells the rules that have a `ban` that their charges may be settled from now on.
    #[doc(hidden)]
    pub fn expect_settling(&self) {
        let with_ban = self.charges.iter().filter(|charge| charge.demand.check.plan.ban > 0);
        with_ban.for_each(|charge| charge.demand.policy.expect_settling());
    }

    /// Undoes the steps of a stack that a later step refused.
    pub(crate) fn give_back(self) {
        self.charges.iter().filter(|charge| charge.lease.is_none()).for_each(|charge| self.correct(charge, 0));
    }

    fn free(&self, charge: &Charge) {
        if let (Some(Shared { link, .. }), Some(lease)) = (self.shared.as_deref(), charge.lease) {
            link.leases.release(lease, &link.inbox);
        }
    }

    fn named<'a>(&'a self, rule: &'a str) -> impl Iterator<Item = &'a Charge> {
        self.charges.iter().filter(move |charge| charge.demand.policy.info.name == rule)
    }

    fn settle_by_hand(&self, charge: &Charge, actual: u64) {
        if charge.lease.is_none() {
            charge.demand.policy.expect_settling();
            self.correct(charge, actual.min(MAX_AMOUNT));
        }
    }

    fn correct(&self, charge: &Charge, actual: u64) {
        let Demand { check, policy, .. } = &charge.demand;
        let (Some(shared), Some(&Outcome { verdict: Verdict::Admitted(receipt), source, .. })) =
            (&self.shared, check.outcome())
        else {
            return;
        };
        let Plan { cost, pending, .. } = check.plan;
        if charge.actual.set(actual).is_err() || actual == cost && pending == 0 {
            return;
        }
        let (refund, extra) = (cost.saturating_sub(actual), actual.saturating_sub(cost));
        if refund > 0 {
            shared.refusals.forget(&check.key);
        }
        // A refund belongs to the store that took the charge. New spending is counted somewhere.
        let may_fall_back = extra > 0 && source == Source::Primary && policy.info.on_error.value == OnError::Local;
        let route = if may_fall_back { Route::PrimaryThenFallback } else { source.into() };
        let plan = Plan { op: Op::Settle, cost: extra, refund, receipt, pending: -pending, ..check.plan };
        shared.link.inbox.push(Job::single(Check::new(check.key.clone(), plan), route, Recipient::Nobody));
    }
}

impl Demand {
    /// Joins `stack` with a stated cost, in place of what the same request has been asked under the
    /// same rule: by an `earlier` decision, or with no stated cost in this one.
    pub fn supersede<'a>(self, earlier: impl Iterator<Item = &'a Permit>, stack: &mut Demands) {
        let is_rival = |other: &Self| other.policy.is_same_rule(&self.policy);
        stack.retain(|other| other.is_priced || !is_rival(other));
        if stack.iter().any(is_rival) {
            return;
        }
        for (permit, charge) in earlier.flat_map(|permit| permit.charges.iter().map(move |charge| (permit, charge))) {
            if !is_rival(&charge.demand) || charge.actual.get().is_some() {
                continue;
            }
            let Check { key, plan, .. } = &charge.demand.check;
            if charge.demand.is_priced && (key, plan.cost) == (&self.check.key, self.check.plan.cost) {
                return;
            }
            permit.free(charge);
            permit.settle_by_hand(charge, 0);
            charge.actual.get_or_init(|| 0);
        }
        stack.push(self);
    }
}

impl Charge {
    fn status(&self) -> Option<Status> {
        let check = &self.demand.check;
        Some(Status::new(&self.demand, check.outcome()?, self.actual.get().copied().unwrap_or(check.plan.cost)))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.release();
        // What could have been refunded now stands, and may lead to a ban.
        for charge in self.charges.iter().filter(|charge| charge.demand.check.plan.pending != 0) {
            self.correct(charge, charge.demand.check.plan.cost);
        }
    }
}

impl std::fmt::Debug for Permit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Permit").field("status", &self.status()).finish_non_exhaustive()
    }
}
