//! A decision whose keys are on different shards, which no one run of the script can reach.

use std::time::Instant;

use super::decide::{Asking, Deciding};
use crate::rule::Scope;

impl Deciding {
    /// The charges by caller, since one caller's keys are on one shard, in the order in which they are made.
    ///
    /// A step is given back if a later one refuses. So budgets that others share go last, where a refused caller
    /// never touches them. Among equals the longest period goes last, where a lost refund could not cost a part of it.
    pub(super) fn steps(&self) -> Vec<Vec<usize>> {
        let charges = &self.decision.charges;
        let caller = |index: &usize| charges[*index].key.tag();
        let lateness = |index: &usize| {
            let charge = &charges[*index];
            (charge.rule.info.scope.value == Scope::Global, charge.is_guest, charge.terms.period.longest())
        };
        let mut indexes = self.open_charges();
        indexes.sort_by_key(caller);
        let mut steps: Vec<_> = indexes.chunk_by(|a, b| caller(a) == caller(b)).map(<[_]>::to_vec).collect();
        steps.sort_by_key(|step| step.iter().map(lateness).max());
        steps
    }

    pub(super) async fn ask_in_steps(&mut self) {
        let (started, timeout) = (Instant::now(), self.decision.shared.settings.load().options.timeout);
        let mut asking = Asking::ChargeOneStep;
        for step in self.steps() {
            self.ask(step.iter().copied(), asking).await;
            let is_degraded = step.iter().any(|index| self.decision.charges[*index].ruling.is_degraded());
            self.is_late |= is_degraded && started.elapsed() >= timeout;
            if step.iter().any(|index| self.refuses(*index)) {
                // The rest are still asked, because one of them may have the longest wait.
                asking = Asking::Judge;
            }
        }
    }
}
