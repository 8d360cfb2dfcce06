//! Refuses an address that is blocked or over its limit before any other hook runs, so that a flood from it never
//! reaches the app's database.

use super::admit::{Admission, Applied, Facts};
use super::decide::is_still_refused;
use super::framework::Framework;
use super::overrides::report_block;
use super::status::Refusal;
use crate::rule::Scope;

impl<F: Framework> Admission<'_, F> {
    /// Whether the address alone tells all that this rule needs to know, apart from `skip_if`.
    fn goes_by_address(&self, applied: &Applied<F>) -> bool {
        let info = &self.rule(applied).info;
        let needs_hook = applied.hooks.quota_with.is_some() || applied.hooks.cost_with.is_some();
        info.scope.value == Scope::PerIp && !info.shadow.value && info.tiers.is_empty() && !needs_hook
    }

    /// When the block on the client's address under this rule ends, if there is one and the rule is enforced.
    fn address_block(&self, applied: &Applied<F>, now: u64) -> Option<u64> {
        let rule = Some(self.rule(applied)).filter(|rule| !rule.info.shadow.value)?;
        self.gate.shared.engine.overrides().address_block(rule, self.client().address()?, now)
    }

    pub(super) fn is_address_blocked(&self, rules: &[Applied<F>]) -> bool {
        let overrides = self.gate.shared.engine.overrides();
        overrides.has_networks() && rules.iter().any(|applied| self.address_block(applied, overrides.now()).is_some())
    }

    /// Keeps a blocked address away from all hooks but `skip_if`, which says whether a limit applies at all.
    pub(super) async fn block_before_hooks(&mut self, rules: &[Applied<F>]) -> Option<Refusal> {
        let shared = &self.gate.shared;
        shared.engine.be_fresh().await;
        let now = shared.engine.overrides().now();
        let end = |(index, applied)| Some((self.address_block(applied, now)?, index));
        let mut blocks: Vec<_> = rules.iter().enumerate().filter_map(end).collect();
        // The longest is the true wait. Among equals, a rule with no hook settles it for free.
        blocks.sort_by_key(|(until, index)| (std::cmp::Reverse(*until), rules[*index].hooks.skip_if.is_some()));
        for (until, index) in blocks {
            if !self.skips_early(index, &rules[index]).await {
                let mut charge = self.charge(&rules[index], &Facts::default()).ok()?;
                let refusal = Refusal::blocked(&charge, now, until);
                report_block(shared, &mut charge, &refusal);
                return Some(refusal);
            }
        }
        None
    }

    /// Runs `skip_if` ahead of the other hooks, once, and keeps its answer for its turn.
    async fn skips_early(&mut self, index: usize, applied: &Applied<F>) -> bool {
        if !self.early_skips.iter().any(|(early, _)| *early == index) {
            let skipped = self.run_skip_if(applied).await;
            self.early_skips.push((index, skipped));
        }
        self.early_skips.iter().any(|(early, skipped)| *early == index && matches!(skipped, Ok(true)))
    }

    pub(super) fn may_refuse_before_hooks(&self, rules: &[Applied<F>]) -> bool {
        let has_hooks = |applied: &Applied<F>| !applied.hooks.is_empty() || self.needs_claims(applied);
        self.gate.shared.budgets.has_refusals() && rules.iter().any(has_hooks)
    }

    /// Keeps a flood from an address that is refused anyway away from the hooks, and so from the app's database.
    pub(super) async fn refusal_before_hooks(&mut self, rules: &[Applied<F>]) -> Option<Refusal> {
        let shared = &self.gate.shared;
        for (index, applied) in rules.iter().enumerate() {
            if !self.goes_by_address(applied) || self.earlier_charges(applied.id).next().is_some() {
                continue;
            }
            let Ok(charge) = self.charge(applied, &Facts::default()) else { continue };
            if !shared.budgets.is_refused(charge.budget(), charge.cost, shared.clock.ticks()) {
                continue;
            }
            let is_skipped = self.skips_early(index, applied).await;
            if !is_skipped && let Some(refusal) = is_still_refused(shared, charge).await {
                return Some(refusal);
            }
        }
        None
    }
}
