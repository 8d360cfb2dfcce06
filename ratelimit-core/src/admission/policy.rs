//! A rule ready for requests: validated, and able to turn a caller and a cost into a check.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::admission::catalog::{Definition, Habits};
use crate::caller::key::KeyPattern;
use crate::config::RuleOptions;
use crate::rule::MAX_AMOUNT;
use crate::rule::period::DAY;
use crate::rule::spelling::spells;
use crate::store::job::Check;
use crate::store::script::{Op, Plan};
use crate::telemetry::RuleTelemetry;
use crate::{Algorithm, Caller, Error, Limit, OnError, Origin, Quota, RateLimiterOptions, Rule, RuleInfo, Scope};

/// A rule under one set of options.
pub struct Policy {
    /// The effective values.
    pub info: RuleInfo,
    /// False for a generated name, which shows the app's modules and must not reach a client.
    pub(crate) has_public_name: bool,
    pub(crate) telemetry: RuleTelemetry,
    rule: Rule,
    keys: KeyPattern,
    warm_up_capacity: Option<u64>,
    habits: Arc<Habits>,
}

/// What one request asks of one rule.
pub struct Demand {
    pub(crate) policy: Arc<Policy>,
    pub(crate) check: Check,
    /// Whether the cost was stated, which marks it as the estimate that `settle` corrects.
    pub(crate) is_priced: bool,
    pub(crate) is_guest: bool,
}

/// The demands of one all-or-nothing decision.
///
/// On the heap, which keeps each request's future small enough to move and allocate cheaply.
pub type Demands = Vec<Demand>;

impl Policy {
    pub(crate) fn new(
        definition: &Definition,
        section: Option<&RuleOptions>,
        options: &RateLimiterOptions,
    ) -> Result<Self, Error> {
        let limit = &definition.limit;
        let info = RuleInfo::new(limit, section.unwrap_or(&RuleOptions::default()), options);
        let is_global_bucket = info.scope.value == Scope::Global && info.algorithm.value.has_bucket();
        let policy = Self {
            has_public_name: limit.binding.generated_at.is_none(),
            telemetry: RuleTelemetry::new(&info.name),
            rule: info.rule(),
            keys: KeyPattern::new(&info, options),
            warm_up_capacity: options.warm_up_initial_capacity.filter(|_| is_global_bucket),
            habits: Arc::clone(&definition.habits),
            info,
        };
        if let Some(problem) = policy.problem(limit) {
            return Err(Error::rule(&limit.name, problem));
        }
        if policy.habits.serves_http.load(Relaxed) {
            policy.serve_http(options)?;
        }
        Ok(policy)
    }

    /// Checks that a request tells all that this rule needs, now and at every reload.
    pub fn serve_http(&self, options: &RateLimiterOptions) -> Result<(), Error> {
        let info = &self.info;
        let problem = if info.scope.value == Scope::PerKey && !info.hooks.contains(&"key_with") {
            "the PerKey `scope` needs a `key_with` hook"
        } else if !info.tiers.is_empty() && options.tier_claim.is_none() {
            "`tiers` need the `tier_claim` option, which names the claim that holds a caller's tier"
        } else {
            self.habits.serves_http.store(true, Relaxed);
            return Ok(());
        };
        Err(Error::rule(&info.name, problem))
    }

    fn problem(&self, limit: &Limit) -> Option<String> {
        let Self { info, rule, .. } = self;
        let binding = &limit.binding;
        if let Some(flaw) = rule.flaw() {
            let Self { info: RuleInfo { algorithm, calls, period, .. }, .. } = self;
            return Some(format!("{} (it is {}, {} per {})", flaw.message, algorithm.value, calls.value, period.value));
        }
        for (tier, quota) in &info.tiers {
            if let Some(flaw) = (Rule { calls: quota.calls, burst: quota.burst, ..Rule::new() }).or(*rule).flaw() {
                return Some(format!("in tier `{tier}`, {}", flaw.message));
            }
        }
        let claim_is_unused = info.claim.from == Origin::Config && info.scope.value != Scope::PerUser
            || limit.claim.is_some() && limit.implied_rule().scope != Some(Scope::PerUser);
        let problem = if !self.has_public_name && info.period.value.longest() >= DAY {
            "a `period` of a day or more needs a `name`, or renaming the function would erase every quota"
        } else if info.claim.value.is_empty() {
            "`claim` cannot be empty"
        } else if claim_is_unused {
            "`claim` works only with the PerUser scope; remove one of the two"
        } else if binding.key_with.is_some() && limit.implied_rule().scope != Some(Scope::PerKey) {
            "`key_with` works only with the PerKey scope, and without `claim`"
        } else if binding.has_cost_with && (info.cost.from == Origin::Config) {
            "`cost` in the config would be ignored, because the code has `cost_with`; remove it"
        } else if info.on_error.value == OnError::Local && !cfg!(feature = "local") {
            "`on_error` local needs the `local` cargo feature; turn it on, or choose open or closed"
        } else {
            return None;
        };
        Some(problem.to_owned())
    }

    /// What `caller` asks by spending `cost`. `None` is a request with no stated cost, which spends 1.
    pub fn demand(self: &Arc<Self>, caller: &Caller<'_>, cost: Option<u64>) -> Result<Demand, Error> {
        let (calls, burst) = self.numbers(caller)?;
        let is_priced = cost.is_some();
        let cost = cost.unwrap_or(1);
        if cost > MAX_AMOUNT {
            return Err(Error::rule(&self.info.name, format!("a cost of {cost} is above the largest, {MAX_AMOUNT}")));
        }
        let shadow = self.info.shadow.value;
        let plan = Plan {
            op: Op::Charge,
            algorithm: self.info.algorithm.value,
            period: self.info.period.value,
            shadow,
            calls,
            burst,
            cost,
            ban: self.rule.ban.filter(|_| !shadow).map_or(0, crate::rule::period::millis),
            cold_debt: self.warm_up_capacity.map_or(0, |capacity| burst.saturating_sub(capacity)),
            ..Plan::BLANK
        };
        let (key, is_guest) = self.keys.key(caller)?;
        Ok(Demand { policy: Arc::clone(self), check: Check::new(key, plan), is_priced, is_guest })
    }

    /// The caller's `calls` and `burst`.
    fn numbers(&self, caller: &Caller<'_>) -> Result<(u64, u64), Error> {
        let tier = caller.tier.and_then(|name| {
            let tiers = &self.info.tiers;
            tiers.get(name).or_else(|| tiers.iter().find(|(tier, _)| spells(tier, name)).map(|t| t.1))
        });
        let Quota { calls, burst } = caller.quota.unwrap_or_default();
        let calls = calls.or(tier.and_then(|tier| tier.calls)).unwrap_or(self.info.calls.value);
        if caller.quota.is_some()
            && let Some(flaw) = (Rule { calls: Some(calls), burst, ..self.rule }).flaw()
        {
            return Err(Error::rule(&self.info.name, format!("in the caller's quota, {}", flaw.message)));
        }
        let burst = burst.or(tier.and_then(|tier| tier.burst)).or(self.rule.burst).unwrap_or(calls);
        Ok((calls, if self.info.algorithm.value == Algorithm::TokenBucket { burst } else { burst.min(calls) }))
    }

    /// Whether a charge may be given back. If so, a refusal can end early and must not be remembered.
    pub(crate) fn refunds(&self) -> bool {
        self.info.count.is_some() || self.holds_slots() || self.habits.is_settled.load(Relaxed)
    }

    pub(crate) fn expect_settling(&self) {
        if !self.habits.is_settled.load(Relaxed) {
            self.habits.is_settled.store(true, Relaxed);
        }
    }

    /// Whether both are one rule of one limiter, be it before and after a reload.
    pub(crate) fn is_same_rule(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.habits, &other.habits)
    }

    pub(crate) fn holds_slots(&self) -> bool {
        self.info.algorithm.value == Algorithm::Concurrency
    }
}

impl std::fmt::Debug for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.info.name.fmt(f)
    }
}
