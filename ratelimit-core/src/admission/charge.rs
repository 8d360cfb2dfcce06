//! What one request asks of one budget.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::settings::Resolved;
use super::settle::Settlement;
use super::status::Refusal;
use crate::budgets::Budget;
use crate::caller::key::Key;
use crate::caller::{Caller, Who};
use crate::clock::{Clock, millis};
use crate::engine::holds::Wanted;
use crate::engine::task::Ruling;
use crate::error::Error;
use crate::rule::{Algorithm, MAX_AMOUNT, Period, Quota, Rule};
use crate::store::check::{Check, Op, Outcome, Terms};

pub(crate) struct Charge {
    pub(crate) rule: Arc<Resolved>,
    pub(crate) key: Key,
    pub(crate) terms: Terms,
    pub(crate) cost: u64,
    /// Whether the cost was stated. It is then an estimate, which `settle` may correct.
    pub(super) is_cost_stated: bool,
    /// Whether the caller is counted by address or with everyone, not as a user or a key.
    pub(super) is_guest: bool,
    pub(super) plan: Plan,
    /// What the caller's own quota and their tier give, and the operator's override that `terms` follow instead.
    pub(crate) own_numbers: Quota,
    pub(crate) overridden: Option<Quota>,
    /// The client's address, which a block may cover whoever is counted.
    pub(super) address: Option<IpAddr>,
    /// The tick until which the request may wait for this budget.
    pub(super) wait_until: Option<u64>,

    /// The store's last refusal of this caller, if its wait has not ended. It holds if the store does not answer.
    pub(super) known_refusal: Option<Outcome>,
    /// The hold to ask for along with the charge.
    pub(super) wanted: Option<Wanted>,
    pub(super) ruling: Ruling,
    /// Whether the cost was really taken. It is not if another rule refused the request.
    pub(super) is_spent: bool,
    pub(super) settlement: Mutex<Settlement>,
}

/// What the caller's plan says of the route.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Plan {
    Limited,
    /// It is counted as in shadow, against the largest budget that there is.
    Unlimited,
    /// It is refused without asking the store.
    NotIncluded,
}

impl Plan {
    /// Any cost above the largest budget is refused alike.
    fn highest_cost(self) -> u64 {
        if self == Self::Unlimited { MAX_AMOUNT } else { MAX_AMOUNT + 1 }
    }
}

impl Charge {
    /// A request that states no cost spends 1.
    pub(crate) fn new(rule: &Arc<Resolved>, caller: &Caller<'_>, cost: Option<u64>) -> Result<Self, Error> {
        let (key, is_guest) = rule.keys.key(caller)?;
        let own_numbers = own_numbers(rule, caller)?;
        let (terms, plan) = terms(rule, own_numbers);
        Ok(Self {
            rule: Arc::clone(rule),
            key,
            terms,
            cost: cost.unwrap_or(1).min(plan.highest_cost()),
            is_cost_stated: cost.is_some(),
            is_guest,
            plan,
            own_numbers,
            overridden: None,
            address: if let Who::Address(address) = caller.who { Some(address) } else { None },
            wait_until: None,
            known_refusal: None,
            wanted: None,
            ruling: Ruling::NONE,
            is_spent: false,
            settlement: Mutex::default(),
        })
    }

    /// Lays an override over the caller's own numbers, or takes it off again.
    pub(super) fn hold_to(&mut self, overridden: Option<Quota>) {
        if overridden == self.overridden {
            return;
        }
        // The rule may have changed since the override was made, so that only its `calls` still make sense.
        let fits = |quota: Quota| quota.flaw(Rule { burst: None, ..self.rule.info.fields() }).is_none();
        let usable =
            overridden.map(|quota| if fits(quota) { quota } else { Quota { calls: quota.calls, ..Quota::default() } });
        (self.terms, self.plan) = terms(&self.rule, lay_over(usable.unwrap_or_default(), self.own_numbers));
        self.cost = self.cost.min(self.plan.highest_cost());
        self.overridden = overridden;
    }

    /// The same charge, not yet asked for.
    pub(super) fn again(&self) -> Self {
        let (rule, key) = (Arc::clone(&self.rule), self.key.clone());
        Self {
            rule,
            key,
            known_refusal: None,
            wanted: None,
            ruling: Ruling::NONE,
            is_spent: false,
            settlement: Mutex::default(),
            ..*self
        }
    }

    /// Lets the request wait this long for the budget.
    pub(crate) fn may_wait(&mut self, longest: Duration, clock: &Clock) {
        self.wait_until = Some(clock.ticks() + millis(longest).min(MAX_AMOUNT));
    }

    /// Whether the wait that this refusal asks for ends in time. A place may come free at any moment.
    pub(super) fn can_outwait(&self, refusal: &Refusal, now: u64) -> bool {
        let wait = refusal.retry_after().map(|wait| if self.rule.counts_places() { 1 } else { millis(wait) });
        self.wait_until.zip(wait).is_some_and(|(until, wait)| now + wait <= until)
    }

    pub(super) fn is_not_included(&self) -> bool {
        self.plan == Plan::NotIncluded
    }

    pub(crate) fn check(&self, op: Op) -> Check {
        let is_waiting = self.terms.ban > 0 && self.wait_until.is_some();
        Check { key: self.key.clone(), terms: Terms { is_waiting, ..self.terms }, op }
    }

    pub(super) fn budget(&self) -> Budget<'_> {
        Budget { key: &self.key, rule: self.rule.id, terms: &self.terms }
    }

    /// Whether the store must be told, in the end, that the charge stands. Until then it cannot cause a ban.
    pub(super) fn needs_confirming(&self, is_one_of_several_steps: bool) -> bool {
        self.terms.ban > 0 && (self.rule.is_refundable || self.is_cost_stated || is_one_of_several_steps)
    }
}

fn lay_over(upper: Quota, lower: Quota) -> Quota {
    Quota {
        calls: upper.calls.or(lower.calls),
        burst: upper.burst.or(lower.burst),
        anchor: upper.anchor.or(lower.anchor),
    }
}

/// The caller's numbers: from their own quota, else their tier.
fn own_numbers(Resolved { info, .. }: &Resolved, caller: &Caller<'_>) -> Result<Quota, Error> {
    let tier = caller.tier.and_then(|name| info.tier(name)).unwrap_or_default();
    let Some(own) = caller.quota else { return Ok(tier) };
    let calls = own.calls.or(tier.calls).or(Some(info.calls.value));
    // The rule's own `burst` is no mistake of this caller's. It is capped in `terms`.
    match (Quota { calls, ..own }).flaw(Rule { burst: None, ..info.fields() }) {
        Some(flaw) => Err(Error::rule(&info.name, format!("in the caller's quota, {}", flaw.message))),
        None => Ok(lay_over(own, tier)),
    }
}

/// The rule's terms, with these numbers in the place of its own.
fn terms(rule: &Resolved, numbers: Quota) -> (Terms, Plan) {
    let info = &rule.info;
    let calls = numbers.calls.unwrap_or(info.calls.value);
    let algorithm = info.algorithm.value;
    let is_bucket = algorithm == Algorithm::TokenBucket;
    let burst = numbers.burst.or(info.burst.map(|burst| burst.value));
    let (plan, calls, burst) = match calls {
        // The rule's numbers stand in, so that `peek` can still tell what was spent.
        0 => (Plan::NotIncluded, info.calls.value, burst),
        // A bucket that refilled without limit would count nothing.
        u64::MAX => (Plan::Unlimited, if is_bucket { info.calls.value } else { MAX_AMOUNT }, Some(MAX_AMOUNT)),
        _ => (Plan::Limited, calls, burst),
    };
    let burst = burst.map_or(calls, |burst| if is_bucket { burst } else { burst.min(calls) });
    let shadow = info.shadow.value || plan == Plan::Unlimited;
    let ban = match info.ban.map(|ban| ban.value) {
        Some(Period::Every(length)) if !shadow => millis(length),
        _ => 0,
    };
    let warm_up_capacity = rule.warm_up_capacity.filter(|_| plan == Plan::Limited);
    let cold_debt = warm_up_capacity.map_or(0, |capacity| burst.saturating_sub(capacity));
    let anchor = numbers.anchor.or(info.anchor.map(|anchor| anchor.value));
    (
        Terms { algorithm, period: info.period.value, anchor, calls, burst, shadow, ban, is_waiting: false, cold_debt },
        plan,
    )
}
