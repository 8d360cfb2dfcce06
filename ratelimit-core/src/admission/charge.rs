//! What one request asks of one budget.

use std::sync::Arc;

use parking_lot::Mutex;

use super::settings::Resolved;
use super::settle::Settlement;
use crate::budgets::Budget;
use crate::caller::Caller;
use crate::caller::key::Key;
use crate::clock::millis;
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
    /// The store's last refusal of this caller, if its wait has not ended. It holds if the store does not answer.
    pub(super) known_refusal: Option<Outcome>,
    pub(super) ruling: Ruling,
    /// Whether the cost was really taken. It is not if another rule refused the request.
    pub(super) is_spent: bool,
    pub(super) settlement: Mutex<Settlement>,
}

impl Charge {
    /// A request that states no cost spends 1.
    pub(crate) fn new(rule: &Arc<Resolved>, caller: &Caller<'_>, cost: Option<u64>) -> Result<Self, Error> {
        if let Some(cost) = cost.filter(|cost| *cost > MAX_AMOUNT) {
            return Err(Error::rule(&rule.info.name, format!("a cost of {cost} is above the largest, {MAX_AMOUNT}")));
        }
        let (key, is_guest) = rule.keys.key(caller)?;
        Ok(Self {
            rule: Arc::clone(rule),
            key,
            terms: terms(rule, caller)?,
            cost: cost.unwrap_or(1),
            is_cost_stated: cost.is_some(),
            is_guest,
            known_refusal: None,
            ruling: Ruling::NONE,
            is_spent: false,
            settlement: Mutex::default(),
        })
    }

    pub(crate) fn check(&self, op: Op) -> Check {
        Check { key: self.key.clone(), terms: self.terms, op }
    }

    pub(super) fn budget(&self) -> Budget<'_> {
        Budget { key: &self.key, rule: self.rule.id, terms: &self.terms }
    }

    /// Whether the store must be told, in the end, that the charge stands. Until then it cannot cause a ban.
    pub(super) fn needs_confirming(&self, is_one_of_several_steps: bool) -> bool {
        self.terms.ban > 0 && (self.rule.is_refundable || self.is_cost_stated || is_one_of_several_steps)
    }
}

/// The caller's numbers: from their own quota, else their tier, else the rule.
fn terms(rule: &Resolved, caller: &Caller<'_>) -> Result<Terms, Error> {
    let info = &rule.info;
    let own = caller.quota.unwrap_or_default();
    let tier = caller.tier.and_then(|name| info.tier(name)).unwrap_or_default();
    let calls = own.calls.or(tier.calls).unwrap_or(info.calls.value);
    if let Some(Quota { burst, anchor, .. }) = caller.quota
        && let Some(flaw) = (Rule { calls: Some(calls), burst, anchor, ..info.fields() }).flaw()
    {
        return Err(Error::rule(&info.name, format!("in the caller's quota, {}", flaw.message)));
    }

    let algorithm = info.algorithm.value;
    let burst = own.burst.or(tier.burst).or(info.burst.map(|burst| burst.value)).unwrap_or(calls);
    let burst = if algorithm == Algorithm::TokenBucket { burst } else { burst.min(calls) };
    let ban = match info.ban.map(|ban| ban.value) {
        Some(Period::Every(length)) if !info.shadow.value => millis(length),
        _ => 0,
    };
    let cold_debt = rule.warm_up_capacity.map_or(0, |capacity| burst.saturating_sub(capacity));
    Ok(Terms {
        algorithm,
        period: info.period.value,
        calls,
        burst,
        shadow: info.shadow.value,
        ban,
        cold_debt,
        anchor: own.anchor.or(tier.anchor).or(info.anchor.map(|anchor| anchor.value)),
    })
}
