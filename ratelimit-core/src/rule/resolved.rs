//! Merges a rule's layers into its effective values, remembering where each came from.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::config::RuleOptions;
use crate::{Algorithm, Limit, OnError, Period, Quota, RateLimiterOptions, Rule, Scope, Statuses};

/// Where an effective value came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Origin {
    /// The rule's section, `[rate_limiter.rules.<name>]`.
    Config,
    /// The attribute, or the builder's `Limit`.
    Code,
    /// An option such as `default_calls`, or what the field is when omitted.
    Default,
}

/// An effective value and its origin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Sourced<T> {
    /// The value in force.
    pub value: T,
    /// Where it came from.
    pub from: Origin,
}

impl<T> Sourced<T> {
    fn given(config: Option<T>, code: Option<T>) -> Option<Self> {
        let config = config.map(|value| Self { value, from: Origin::Config });
        config.or(code.map(|value| Self { value, from: Origin::Code }))
    }

    fn pick(config: Option<T>, code: Option<T>, default: T) -> Self {
        Self::given(config, code).unwrap_or(Self { value: default, from: Origin::Default })
    }
}

/// A rule's effective values. The fields mean what the attribute's do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RuleInfo {
    /// The name to give `peek`, `reset` and the config.
    pub name: String,
    /// How the rule decides.
    pub algorithm: Sourced<Algorithm>,
    /// The budget for each period.
    pub calls: Sourced<u64>,
    /// The span of time that `calls` are allowed in.
    pub period: Sourced<Period>,
    /// The bucket's size, where it is not simply `calls`.
    pub burst: Option<Sourced<u64>>,
    /// Who shares a budget.
    pub scope: Sourced<Scope>,
    /// The claim that identifies the user under `PerUser`.
    pub claim: Sourced<String>,
    /// Whether each concrete path has a budget of its own.
    pub per_path: Sourced<bool>,
    /// The units that one request spends. Uses of a shared name may each have their own.
    pub cost: Sourced<u64>,
    /// The statuses that stay charged, if not all.
    pub count: Option<Sourced<Statuses>>,
    /// How long a caller who exceeds the rule stays refused.
    pub ban: Option<Sourced<Period>>,
    /// Whether the rule only counts and reports.
    pub shadow: Sourced<bool>,
    /// What happens when Redis does not answer.
    pub on_error: Sourced<OnError>,
    /// The numbers for each tier.
    pub tiers: BTreeMap<String, Quota>,
    /// The hooks that take part, of `key_with`, `quota_with` and `cost_with`.
    pub hooks: Vec<&'static str>,
}

impl RuleInfo {
    pub(crate) fn new(limit: &Limit, section: &RuleOptions, options: &RateLimiterOptions) -> Self {
        let code = limit.implied_rule();
        let mut config = section.rule;
        config.scope = config.scope.or((section.claim.is_some() && code.scope.is_none()).then_some(Scope::PerUser));

        let period = Sourced::pick(config.period, code.period, options.default_period);
        let usual = if period.value == Period::Month { Algorithm::FixedWindow } else { options.default_algorithm };
        let algorithm = Sourced::pick(config.algorithm, code.algorithm, usual);
        // Config cannot unset a field, so moving a rule off its bucket has to leave `burst` behind.
        let keeps_bucket = algorithm.from != Origin::Config || algorithm.value.has_bucket();

        let binding = &limit.binding;
        let hooks = [
            binding.key_with.map(|_| "key_with"),
            binding.quota_with.map(|_| "quota_with"),
            binding.has_cost_with.then_some("cost_with"),
        ];
        Self {
            name: limit.name.clone(),
            algorithm,
            calls: Sourced::pick(config.calls, code.calls, options.default_calls),
            period,
            burst: Sourced::given(config.burst, code.burst.filter(|_| keeps_bucket)),
            scope: Sourced::pick(config.scope, code.scope, options.default_scope),
            claim: Sourced::pick(section.claim.clone(), limit.claim.clone(), options.default_claim.clone()),
            per_path: Sourced::pick(config.per_path, code.per_path, false),
            cost: Sourced::pick(config.cost, code.cost, 1),
            count: Sourced::given(config.count, code.count),
            ban: Sourced::given(config.ban.map(Period::Every), code.ban.map(Period::Every)),
            shadow: Sourced::pick(config.shadow, code.shadow, false),
            on_error: Sourced::pick(config.on_error, code.on_error, options.on_error),
            tiers: section.tiers.clone(),
            hooks: hooks.into_iter().flatten().collect(),
        }
    }

    /// The effective values as one rule, for validation.
    pub(crate) fn rule(&self) -> Rule {
        Rule {
            burst: self.burst.map(|burst| burst.value),
            count: self.count.map(|count| count.value),
            ban: match self.ban {
                Some(Sourced { value: Period::Every(length), .. }) => Some(length),
                _ => None,
            },
            ..Rule::new()
                .algorithm(self.algorithm.value)
                .calls(self.calls.value)
                .period(self.period.value)
                .scope(self.scope.value)
                .cost(self.cost.value)
        }
    }
}
