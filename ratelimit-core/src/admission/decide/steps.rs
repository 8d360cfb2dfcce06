//! A stack whose keys are on different shards, which no one script run can reach.

use super::{Decision, mark_refundable};
use crate::limiter::Shared;
use crate::store::job::{Answer, Route};
use crate::store::script::Op;

impl Decision {
    /// The demands by cluster slot. The longest period goes last, where a give-back that fails
    /// could not cost the caller a part of it.
    pub(super) fn steps(&self) -> Vec<Vec<usize>> {
        let slot = |index: &usize| self.demands[*index].check.key.slot();
        let mut indexes: Vec<_> = (0..self.demands.len()).collect();
        indexes.sort_by_key(slot);
        let mut steps: Vec<_> = indexes.chunk_by(|a, b| slot(a) == slot(b)).map(<[_]>::to_vec).collect();
        steps.sort_by_key(|step| step.iter().map(|index| self.demands[*index].check.plan.period.longest()).max());
        steps
    }

    pub(super) async fn ask_in_steps(&mut self, shared: &Shared) {
        let (started, timeout) = (std::time::Instant::now(), shared.settings.load().options.timeout);
        let (mut is_refused, mut is_late) = (false, false);
        for step in self.steps() {
            let route = self.route(|index| step.contains(&index));
            for &index in &step {
                let demand = &mut self.demands[index];
                mark_refundable(demand);
                demand.check.answer = Answer::Unsent;
                // Still asked after a refusal, because a later rule may have the longest wait.
                demand.check.plan.op = if is_refused { Op::Doomed } else { Op::Charge };
            }
            match route {
                Route::PrimaryThenFallback if is_late => self.ask(shared, step.iter().copied(), Route::Fallback).await,
                _ if is_late => {}
                _ => self.ask(shared, step.iter().copied(), route).await,
            }
            is_late |= step.iter().any(|index| self.is_degraded(*index)) && started.elapsed() >= timeout;
            if step.iter().any(|index| self.refusal(*index).is_some() && !self.demands[*index].check.plan.shadow) {
                is_refused = true;
                // Nothing in this step was spent, so there is nothing in it to give back.
                step.iter().for_each(|index| self.demands[*index].check.plan.op = Op::Doomed);
            }
        }
    }
}
