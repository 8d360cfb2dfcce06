//! Merges a rule's layers into its effective values, remembering where each came from.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::spelling::spells;
use super::{Algorithm, Anchor, Declaration, OnError, Period, Quota, Rule, Scope, Statuses};
use crate::error::Error;

/// What the config says of one rule: in its own section, and in the defaults.
pub(crate) struct Configured {
    pub(crate) fields: Rule,
    pub(crate) claim: Option<String>,
    pub(crate) tiers: BTreeMap<String, Quota>,
    pub(crate) defaults: Defaults,
}

/// The options that fill in omitted fields.
pub(crate) struct Defaults {
    pub(crate) algorithm: Algorithm,
    pub(crate) calls: u64,
    pub(crate) period: Period,
    pub(crate) scope: Scope,
    pub(crate) claim: String,
    pub(crate) on_error: OnError,
}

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
    /// Where a `FixedWindow`'s windows start, if not at the epoch.
    pub anchor: Option<Sourced<Anchor>>,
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
    /// How long a request may wait for its budget.
    pub wait: Option<Sourced<Period>>,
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
    /// Lays the config over the code, and checks the result.
    pub(crate) fn resolve(declaration: &Declaration, configured: Configured) -> Result<Self, Error> {
        let info = Self::lay_over(declaration, configured);
        match info.problem(declaration) {
            Some(problem) => Err(Error::rule(&info.name, problem)),
            None => Ok(info),
        }
    }

    fn lay_over(
        declaration: &Declaration,
        Configured { fields: mut config, claim, tiers, defaults }: Configured,
    ) -> Self {
        let code = declaration.implied_fields();
        if claim.is_some() && code.scope.is_none() {
            config.scope.get_or_insert(Scope::PerUser);
        }

        let period = Sourced::pick(config.period, code.period, defaults.period);
        let needs_window = period.value == Period::Month || config.anchor.or(code.anchor).is_some();
        let usual = if needs_window { Algorithm::FixedWindow } else { defaults.algorithm };
        let algorithm = Sourced::pick(config.algorithm, code.algorithm, usual);
        // Config cannot unset a field, so a rule that it moves to another algorithm leaves `burst` and `anchor` behind.
        let keeps_bucket = algorithm.from != Origin::Config || algorithm.value.has_bucket();
        let keeps_window = algorithm.from != Origin::Config || algorithm.value == Algorithm::FixedWindow;

        let hooks = [
            declaration.key_with.map(|_| "key_with"),
            declaration.quota_with.map(|_| "quota_with"),
            declaration.has_cost_with.then_some("cost_with"),
        ];
        Self {
            name: declaration.name.clone(),
            algorithm,
            calls: Sourced::pick(config.calls, code.calls, defaults.calls),
            period,
            burst: Sourced::given(config.burst, code.burst.filter(|_| keeps_bucket)),
            anchor: Sourced::given(config.anchor, code.anchor.filter(|_| keeps_window)),
            scope: Sourced::pick(config.scope, code.scope, defaults.scope),
            claim: Sourced::pick(claim, declaration.claim.clone(), defaults.claim),
            per_path: Sourced::pick(config.per_path, code.per_path, false),
            cost: Sourced::pick(config.cost, code.cost, 1),
            count: Sourced::given(config.count, code.count),
            ban: Sourced::given(config.ban.map(Period::Every), code.ban.map(Period::Every)),
            wait: Sourced::given(config.wait.map(Period::Every), code.wait.map(Period::Every)),
            shadow: Sourced::pick(config.shadow, code.shadow, false),
            on_error: Sourced::pick(config.on_error, code.on_error, defaults.on_error),
            tiers,
            hooks: hooks.into_iter().flatten().collect(),
        }
    }

    fn problem(&self, declaration: &Declaration) -> Option<String> {
        let (fields, code_scope) = (self.fields(), declaration.implied_fields().scope);
        if let Some(flaw) = fields.flaw() {
            let Self { algorithm, calls, period, .. } = self;
            return Some(format!("{} (it is {}, {} per {})", flaw.message, algorithm.value, calls.value, period.value));
        }
        for (tier, quota) in &self.tiers {
            if let Some(flaw) = quota.flaw(fields) {
                return Some(format!("in tier `{tier}`, {}", flaw.message));
            }
        }
        let config_claim_is_unused = self.claim.from == Origin::Config && self.scope.value != Scope::PerUser;
        let code_claim_is_unused = declaration.claim.is_some() && code_scope != Some(Scope::PerUser);
        let problem = if declaration.generated_at.is_some() && self.period.value.is_quota() {
            "a `period` of a day or more needs a `name`, or renaming the function would erase every quota"
        } else if self.claim.value.is_empty() {
            "`claim` cannot be empty"
        } else if config_claim_is_unused || code_claim_is_unused {
            "`claim` works only with the PerUser scope; remove one of the two"
        } else if declaration.key_with.is_some() && code_scope != Some(Scope::PerKey) {
            "`key_with` works only with the PerKey scope, and without `claim`"
        } else if declaration.has_cost_with && self.cost.from == Origin::Config {
            "`cost` in the config would be ignored, because the code has `cost_with`; remove it"
        } else if self.on_error.value == OnError::Local && !cfg!(feature = "local") {
            "`on_error` local needs the `local` cargo feature; turn it on, or choose open or closed"
        } else {
            return None;
        };
        Some(problem.to_owned())
    }

    pub(crate) fn longest_wait(&self) -> Option<Duration> {
        self.wait.and_then(length).filter(|length| !length.is_zero())
    }

    /// The numbers of the tier with this name, in any letter case.
    pub(crate) fn tier(&self, name: &str) -> Option<Quota> {
        let alike = || self.tiers.iter().find(|(tier, _)| spells(tier, name)).map(|(_, quota)| quota);
        self.tiers.get(name).or_else(alike).copied()
    }

    /// The effective values as one rule, for validation.
    pub(crate) fn fields(&self) -> Rule {
        Rule {
            burst: self.burst.map(|burst| burst.value),
            count: self.count.map(|count| count.value),
            anchor: self.anchor.map(|anchor| anchor.value),
            ban: self.ban.and_then(length),
            wait: self.wait.and_then(length),
            ..Rule::new()
                .algorithm(self.algorithm.value)
                .calls(self.calls.value)
                .period(self.period.value)
                .scope(self.scope.value)
                .cost(self.cost.value)
        }
    }
}

fn length(time: Sourced<Period>) -> Option<Duration> {
    if let Period::Every(length) = time.value { Some(length) } else { None }
}
