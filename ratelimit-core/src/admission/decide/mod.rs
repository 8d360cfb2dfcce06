//! One all-or-nothing decision: the refusal cache, the store, then `on_error`.

mod steps;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::admission::policy::{Demand, Demands};
use crate::budgets::{Recall, Standing};
use crate::limiter::Shared;
use crate::rule::period::millis;
use crate::store::job::{Answer, Route};
use crate::store::script::{Source, Verdict};
use crate::telemetry::Decided;
use crate::{OnError, Permit, RateLimiter, Refusal};

struct Decision {
    demands: Demands,
    /// The strictest `on_error` in the stack.
    on_error: OnError,
    /// Earlier refusals that hold if the store fails, by the index of their demand.
    standing: Vec<(usize, Refusal)>,
    /// Whether any of the keys has a refusal on record.
    is_remembered: bool,
    stack: u64,
    asked: u64,
}

impl RateLimiter {
    /// Charges all of `demands`, or none.
    #[doc(hidden)]
    pub async fn decide(&self, mut demands: Demands) -> Result<Permit, Refusal> {
        let shared = &self.shared;
        let (asked, stack) = (shared.clock.ticks(), shared.refusals.fingerprint(&demands));
        let (mut standing, mut is_remembered) = (Vec::new(), false);
        for (index, demand) in demands.iter().enumerate() {
            match shared.refusals.recall(demand, stack, asked) {
                Some(Recall::Fresh(refusal)) => {
                    demand.policy.telemetry.report(demand, Decided::Refused(&refusal), false);
                    return Err(refusal);
                }
                Some(Recall::Standing(refusal)) => standing.push((index, refusal)),
                Some(Recall::Unrelated) => {}
                None => continue,
            }
            is_remembered = true;
        }
        if demands.is_empty() {
            return Ok(Permit::default());
        }
        // The engine does this too, but a test clock can jump past a lease between two of its ticks.
        shared.link.leases.renew_due(asked, &shared.link.inbox);

        demands.iter_mut().filter(|demand| demand.policy.refunds()).for_each(mark_refundable);
        let must_clean_up = demands.iter().any(|demand| demand.policy.holds_slots() || demand.check.plan.ban > 0);
        let enforced = demands.iter().filter(|demand| !demand.check.plan.shadow);
        let on_error = enforced.map(|demand| demand.policy.info.on_error.value).max().unwrap_or(OnError::Open);
        let decision = Decision { demands, on_error, standing, is_remembered, stack, asked };
        if !must_clean_up {
            return decision.run(shared).await;
        }
        // If the request is dropped now, the task still ends, and drops the permit that frees its slot.
        let shared = Arc::clone(shared);
        let task = tokio::spawn(async move { decision.run(&shared).await });
        task.await.unwrap_or_else(|_| Err(Refusal::unavailable(true)))
    }
}

/// Keeps the charge from causing a ban until its permit confirms it.
fn mark_refundable(demand: &mut Demand) {
    let plan = &mut demand.check.plan;
    if plan.ban > 0 {
        plan.pending = plan.cost.cast_signed();
    }
}

impl Decision {
    async fn run(mut self, shared: &Arc<Shared>) -> Result<Permit, Refusal> {
        let mut in_steps = self.demands.len() > 1 && shared.is_sharded.load(Relaxed) && self.steps().len() > 1;
        if !in_steps {
            self.ask(shared, 0..self.demands.len(), self.route(|_| true)).await;
            in_steps = matches!(self.demands[0].check.answer, Answer::Scattered);
        }
        if in_steps {
            shared.is_sharded.store(true, Relaxed);
            Box::pin(self.ask_in_steps(shared)).await;
        }
        match self.conclude(shared) {
            None => Ok(Permit::new(shared, self.demands, self.asked)),
            Some(refusal) => {
                if in_steps {
                    Permit::new(shared, self.demands, self.asked).give_back();
                }
                Err(refusal)
            }
        }
    }

    /// A caller whom Redis has refused gets no local budget to fall back on.
    fn route(&self, includes: impl Fn(usize) -> bool) -> Route {
        let is_refused = self.standing.iter().any(|(index, _)| includes(*index));
        if self.on_error == OnError::Local && !is_refused { Route::PrimaryThenFallback } else { Route::Primary }
    }

    async fn ask(&mut self, shared: &Shared, indexes: impl Iterator<Item = usize> + Clone, route: Route) {
        let answers =
            shared.link.inbox.ask(indexes.clone().map(|index| self.demands[index].check.clone()).collect(), route);
        for (answer, index) in answers.await.into_iter().zip(indexes) {
            self.demands[index].check.answer = answer;
        }
    }

    fn is_degraded(&self, index: usize) -> bool {
        self.demands[index].check.outcome().is_none_or(|outcome| outcome.source == Source::Fallback)
    }

    /// What one rule says against the request, be it in shadow or not.
    fn refusal(&self, index: usize) -> Option<Refusal> {
        let demand = &self.demands[index];
        if let Some(outcome) = demand.check.outcome() {
            return Refusal::of(demand, outcome);
        }
        let standing = self.standing.iter().find(|(refused, _)| *refused == index);
        let must_refuse = self.on_error != OnError::Open && !demand.check.plan.shadow && !self.is_refused_by_memory();
        standing.map(|(_, refusal)| refusal.clone()).or(must_refuse.then(|| Refusal::unavailable(demand.is_guest)))
    }

    fn is_refused_by_memory(&self) -> bool {
        self.standing.iter().any(|(index, _)| self.demands[*index].check.outcome().is_none())
    }

    /// Reports each rule's part, and returns the refusal with the longest wait.
    fn conclude(&self, shared: &Shared) -> Option<Refusal> {
        let refusals = || (0..self.demands.len()).filter_map(|index| Some((index, self.refusal(index)?)));
        let enforced = refusals().filter(|(index, _)| !self.demands[*index].check.plan.shadow);
        let binding = enforced.max_by_key(|(_, refusal)| refusal.retry_after().unwrap_or(std::time::Duration::MAX));

        for (index, refusal) in refusals() {
            let demand = &self.demands[index];
            let decided = if demand.check.plan.shadow { Decided::Shadow(&refusal) } else { Decided::Refused(&refusal) };
            demand.policy.telemetry.report(demand, decided, self.is_degraded(index));
            if refusal.status().is_some() {
                self.remember(shared, index, refusal, binding.as_ref().is_some_and(|(binds, _)| *binds == index));
            }
        }
        for (index, demand) in self.demands.iter().enumerate() {
            let fits = demand.check.outcome().is_none_or(|outcome| matches!(outcome.verdict, Verdict::Admitted(_)));
            if fits && binding.is_none() {
                demand.policy.telemetry.report(demand, Decided::Admitted, self.is_degraded(index));
            }
            if fits && self.is_remembered && !self.is_degraded(index) {
                shared.refusals.forget(&demand.check.key);
            }
        }
        binding.map(|(_, refusal)| refusal)
    }

    fn remember(&self, shared: &Shared, index: usize, refusal: Refusal, binds: bool) {
        let (demand, received) = (&self.demands[index], shared.clock.ticks());
        let standing = (!self.is_degraded(index) && !demand.check.plan.shadow).then(|| {
            let longest = shared.settings.load().options.remember_refusals;
            let fresh = refusal.retry_after().map_or(longest, |wait| wait.min(longest));
            // Counted from before the store answered, so that it never outlasts the true wait.
            let fresh_until = if binds { self.asked + millis(fresh) } else { 0 };
            Standing { refusal, stack: self.stack, received, fresh_until }
        });
        shared.refusals.record(demand, standing, received);
    }
}
