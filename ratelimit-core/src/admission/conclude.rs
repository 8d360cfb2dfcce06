//! What the rulings on a list of charges come to, and what is logged and remembered of them.

use std::time::Duration;

use super::Shared;
use super::charge::Charge;
use super::decide::{ALONE, Asking, Deciding};
use super::status::{Reason, Refusal};
use crate::budgets::Request;
use crate::clock::millis;
use crate::engine::task::{Alone, Ruling};
use crate::rule::OnError;
use crate::telemetry::Decided;

impl Deciding {
    pub(super) fn refuses(&self, index: usize) -> bool {
        let charge = &self.decision.charges[index];
        !charge.terms.shadow && self.refusal(charge).is_some()
    }

    /// What one rule says against the request, be it in shadow or not.
    fn refusal(&self, charge: &Charge) -> Option<Refusal> {
        if let Some(outcome) = charge.ruling.outcome().or(charge.known_refusal.as_ref()) {
            // To run out of a share is the store's failure, not the caller's.
            let is_share = matches!(charge.ruling, Ruling::Alone(Alone { is_share: true, .. }));
            let is_stores_fault = is_share && charge.cost <= charge.terms.burst;
            let blame = |refusal| if is_stores_fault { Refusal::unavailable(charge.is_guest) } else { refusal };
            return Refusal::of(charge, outcome).map(blame);
        }
        // Nobody has ruled. A known refusal under another rule says more than that the store is away.
        let is_known_refused = |other: &Charge| other.known_refusal.is_some() && other.ruling.outcome().is_none();
        let is_explained = self.decision.charges.iter().any(is_known_refused);
        let must_refuse = self.on_error != OnError::Open && !charge.terms.shadow && !is_explained;
        must_refuse.then(|| Refusal::unavailable(charge.is_guest))
    }

    /// Reports and remembers each rule's part, and returns the refusal with the longest wait.
    pub(super) fn conclude(&self, asking: Asking) -> Option<Refusal> {
        let charges = &self.decision.charges;
        let enforced = charges.iter().filter(|charge| !charge.terms.shadow);
        let refusals = enforced.filter_map(|charge| Some((charge, self.refusal(charge)?)));
        let longest = refusals.max_by_key(|(_, refusal)| refusal.retry_after().unwrap_or(Duration::MAX));

        // A request that is going to wait has not been refused, so nothing is reported yet.
        if let Some((binding, refusal)) = &longest {
            let now = self.decision.shared.clock.ticks();
            let can_wait = |charge: &Charge| {
                charge.terms.shadow || self.refusal(charge).is_none_or(|own| charge.can_outwait(&own, now))
            };
            if charges.iter().all(can_wait) {
                return Some(refusal.clone().for_now(binding));
            }
        }

        for charge in charges {
            let refusal = self.refusal(charge);
            let has_longest_wait = longest.as_ref().is_some_and(|(binding, _)| std::ptr::eq(*binding, charge));
            self.remember(charge, refusal.as_ref(), has_longest_wait);
            if refusal.is_some() || longest.is_none() && asking != Asking::Judge {
                report(charge, refusal.as_ref(), charge.ruling.is_degraded());
            }
        }
        longest.map(|(_, refusal)| refusal)
    }

    fn remember(&self, charge: &Charge, refusal: Option<&Refusal>, has_longest_wait: bool) {
        let Shared { budgets, clock, settings, .. } = &*self.decision.shared;
        match (&charge.ruling, refusal) {
            (Ruling::Store(_), None) => budgets.admitted(charge.budget()),
            (Ruling::Store(outcome), Some(refusal)) if !charge.terms.shadow => {
                // A refund shortens a wait and an overdraft lengthens it, but neither ends a ban.
                let can_change = charge.rule.is_refundable && refusal.reason() != Reason::Banned;
                let longest = if can_change { Duration::ZERO } else { settings.load().options.remember_refusals };
                let lasts = refusal.retry_after().map_or(longest, |wait| wait.min(longest));
                // Counted from before the store answered, so that it never outlasts the true wait.
                let repeat_until = self.asked + millis(lasts);
                let stack = if has_longest_wait { self.stack } else { ALONE };
                budgets.refused(
                    charge.budget(),
                    Request { cost: charge.cost, stack },
                    *outcome,
                    repeat_until,
                    clock.ticks(),
                );
            }
            (ruling, Some(_)) if ruling.outcome().or(charge.known_refusal.as_ref()).is_some() => {
                budgets.count_refusal(charge.budget(), clock.ticks())
            }
            _ => {}
        }
    }
}

pub(super) fn report(charge: &Charge, refusal: Option<&Refusal>, is_degraded: bool) {
    let decided = match refusal {
        None => Decided::Admitted,
        Some(refusal) if charge.terms.shadow => Decided::Shadow(refusal),
        Some(refusal) => Decided::Refused(refusal),
    };
    charge.rule.telemetry.report(decided, is_degraded, || charge.key.caller());
}
