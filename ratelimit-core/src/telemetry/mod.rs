//! Log events and metrics. No label holds a caller.

mod mistakes;
pub(crate) mod tally;
mod throttle;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

pub use self::mistakes::log_mistake;
use self::tally::Tally;
pub(crate) use self::throttle::Throttle;

#[derive(Clone, Copy)]
pub(crate) enum Decided<'a> {
    Admitted,
    Refused(&'a dyn Display),
    /// Would have been refused.
    Shadow(&'a dyn Display),
}

pub(crate) struct RuleTelemetry {
    tally: Arc<Tally>,
    log: Throttle,
    /// By outcome, then by whether the decision was degraded.
    #[cfg(feature = "metrics")]
    counters: [[metrics::Key; 2]; 3],
}

impl RuleTelemetry {
    pub(crate) fn new(tally: &Arc<Tally>) -> Self {
        Self {
            tally: Arc::clone(tally),
            log: Throttle::new(),
            #[cfg(feature = "metrics")]
            counters: ["admitted", "refused", "shadow"].map(|outcome| {
                ["false", "true"].map(|degraded| {
                    let labels = [("rule", tally.rule.as_str()), ("outcome", outcome), ("degraded", degraded)];
                    let labels = labels.map(|(name, value)| metrics::Label::new(name, value.to_owned()));
                    metrics::Key::from_parts("ratelimit_decisions_total", labels.to_vec())
                })
            }),
        }
    }

    pub(crate) fn report(&self, decided: Decided<'_>, degraded: bool, caller: impl FnOnce() -> String) {
        let (outcome, refusal) = match decided {
            Decided::Admitted => (0, None),
            Decided::Refused(refusal) => (1, Some((refusal, "request refused"))),
            Decided::Shadow(refusal) => (2, Some((refusal, "request would be refused"))),
        };
        self.tally.count(outcome, degraded);
        #[cfg(feature = "metrics")]
        {
            // Looked up each time, since the app may install its recorder after the limiter starts.
            static METADATA: metrics::Metadata<'_> = metrics::Metadata::new(module_path!(), metrics::Level::INFO, None);
            let key = &self.counters[outcome][usize::from(degraded)];
            metrics::with_recorder(|recorder| recorder.register_counter(key, &METADATA)).increment(1);
        }
        if let Some((refusal, message)) = refusal
            && let Some(unlogged) = self.log.pass()
        {
            let (rule, caller) = (self.tally.rule.as_str(), caller());
            tracing::info!(target: "ratelimit::refusal", rule, caller, degraded, unlogged, "{message}: {refusal}");
        }
    }
}

#[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
pub(crate) fn batch(node: &str, checks: usize, latency: Duration) {
    #[cfg(feature = "metrics")]
    {
        metrics::histogram!("ratelimit_store_seconds", "node" => node.to_owned()).record(latency);
        metrics::histogram!("ratelimit_batch_size").record(checks as f64);
    }
}

#[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
pub(crate) fn breaker(node: &str, is_open: bool) {
    #[cfg(feature = "metrics")]
    metrics::gauge!("ratelimit_breaker_open", "node" => node.to_owned()).set(u8::from(is_open));
}

#[cfg(feature = "local")]
pub(crate) fn evicted(keys: usize) {
    #[cfg(feature = "metrics")]
    metrics::counter!("ratelimit_local_evictions_total").increment(keys as u64);
    static LOG: Throttle = Throttle::new();
    if LOG.pass().is_some() {
        tracing::warn!(target: "ratelimit", keys, "the local store is full, and forgot its least recent callers");
    }
}
