//! The options and the resolved rules that requests read. A reload swaps the whole.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::identity::ClaimWatch;
use crate::caller::key::KeyPattern;
use crate::caller::tokens::Tokens;
use crate::clock::Clock;
use crate::config::{RateLimiterOptions, RuleOptions};
use crate::error::Error;
use crate::rule::spelling::{closest, fold};
use crate::rule::{Algorithm, Configured, Declaration, Defaults, Origin, RuleId, RuleInfo, Scope};
use crate::telemetry::RuleTelemetry;
use crate::telemetry::tally::Tally;

/// The rules that code declares. It never changes once the limiter is built.
pub(crate) struct Catalog {
    clock: Clock,
    rules: Vec<Declared>,
    ids: HashMap<String, RuleId>,
}

struct Declared {
    declaration: Declaration,
    /// Whether a handler or a middleware applies it, so that its callers must come from requests.
    is_on_a_route: AtomicBool,
    claim_watch: Arc<ClaimWatch>,
    tally: Arc<Tally>,
}

impl Catalog {
    pub(crate) fn new(clock: Clock) -> Self {
        Self { clock, rules: Vec::new(), ids: HashMap::new() }
    }

    pub(super) fn tallies(&self) -> Vec<Arc<Tally>> {
        self.rules.iter().map(|declared| Arc::clone(&declared.tally)).collect()
    }

    pub(crate) fn declare(&mut self, declaration: Declaration) -> Result<RuleId, Error> {
        declaration.validate()?;
        if let Some(&id) = self.ids.get(&declaration.name) {
            return self.rules[id.0].declaration.merge(declaration).map(|()| id);
        }
        let id = RuleId(self.rules.len());
        self.ids.insert(declaration.name.clone(), id);
        let tally = Arc::new(Tally::new(&declaration.name, self.clock.clone()));
        self.rules.push(Declared { declaration, is_on_a_route: false.into(), claim_watch: Arc::default(), tally });
        Ok(id)
    }

    pub(crate) fn id(&self, name: &str) -> Result<RuleId, Error> {
        self.ids.get(name).copied().ok_or_else(|| self.unknown(name))
    }

    fn unknown(&self, name: &str) -> Error {
        let advice = match closest(name, self.ids.keys().map(String::as_str)) {
            Some(known) => format!("did you mean `{known}`?"),
            None => format!("declare it with `.limit(Limit::named({name:?}))` on the builder"),
        };
        Error::UnknownRule { name: name.to_owned(), advice }
    }

    /// Each rule's section of the config. The environment cannot spell every name, so one that
    /// matches no rule exactly may differ in case and punctuation.
    fn sections<'a>(&self, options: &'a RateLimiterOptions) -> Result<Vec<Option<&'a RuleOptions>>, Error> {
        let mut folded = HashMap::<_, Vec<_>>::new();
        for (name, id) in &self.ids {
            folded.entry(fold(name)).or_default().push(*id);
        }
        let mut sections = vec![None; self.rules.len()];
        for (name, section) in &options.rules {
            let id = match (self.ids.get(name), folded.get(&fold(name)).map(Vec::as_slice)) {
                (Some(id), _) | (None, Some([id])) => id,
                (None, Some(_)) => return Err(Error::Options(format!("`rules.{name}` could mean several rules"))),
                (None, None) => return Err(Error::Options(format!("`rules.{name}`: {}", self.unknown(name)))),
            };
            if sections[id.0].replace(section).is_some() {
                return Err(Error::Options(format!("`rules.{name}` is given twice, in different spellings")));
            }
        }
        Ok(sections)
    }
}

pub(crate) struct Settings {
    pub(crate) options: RateLimiterOptions,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) rules: Vec<Arc<Resolved>>,
    /// Verifies bearer tokens, if the options say how.
    pub(crate) tokens: Option<Arc<Tokens>>,
}

impl Settings {
    /// `before` is what a reload replaces.
    pub(crate) async fn new(
        options: RateLimiterOptions,
        catalog: Arc<Catalog>,
        before: Option<&Self>,
    ) -> Result<Self, Error> {
        options.validate()?;
        let mut rules = Vec::new();
        for (declared, section) in catalog.rules.iter().zip(catalog.sections(&options)?) {
            let rule = Resolved::new(RuleId(rules.len()), declared, section, &options)?;
            if declared.is_on_a_route.load(Relaxed) {
                rule.validate_for_requests(&options)?;
            }
            rules.push(Arc::new(rule));
        }
        let tokens = Tokens::for_options(&options, before.and_then(|before| before.tokens.as_ref())).await?;
        Ok(Self { options, catalog, rules, tokens })
    }

    pub(crate) fn rule(&self, id: RuleId) -> &Arc<Resolved> {
        &self.rules[id.0]
    }

    pub(crate) fn named(&self, name: &str) -> Result<&Arc<Resolved>, Error> {
        self.catalog.id(name).map(|id| self.rule(id))
    }

    /// Checks that a request tells all that the rule needs: now, and at every reload.
    pub(crate) fn put_on_a_route(&self, id: RuleId) -> Result<(), Error> {
        self.rule(id).validate_for_requests(&self.options)?;
        self.catalog.rules[id.0].is_on_a_route.store(true, Relaxed);
        Ok(())
    }
}

/// A rule under one set of options, ready for requests.
pub(crate) struct Resolved {
    pub(crate) id: RuleId,
    pub(crate) info: RuleInfo,
    /// False for a generated name, which shows the app's modules and must not reach a client.
    pub(crate) has_public_name: bool,
    /// Whether it is declared that charges may be given back, so that a refusal can end early.
    pub(crate) is_refundable: bool,
    /// Whether busy callers may be admitted from holds.
    pub(crate) may_reserve: bool,
    /// Whether callers can have numbers of their own, from tiers or `quota_with`.
    pub(crate) has_plans: bool,
    pub(crate) keys: KeyPattern,
    /// Spells any caller as this rule would, with no path, and also if the rule is `Global`.
    pub(crate) callers: KeyPattern,
    pub(crate) warm_up_capacity: Option<u64>,
    pub(crate) telemetry: RuleTelemetry,
    pub(crate) claim_watch: Arc<ClaimWatch>,
}

impl Resolved {
    fn new(
        id: RuleId,
        Declared { declaration, claim_watch, tally, .. }: &Declared,
        section: Option<&RuleOptions>,
        options: &RateLimiterOptions,
    ) -> Result<Self, Error> {
        let RuleOptions { rule: fields, claim, tiers } = section.cloned().unwrap_or_default();
        let defaults = Defaults {
            algorithm: options.default_algorithm,
            calls: options.default_calls,
            period: options.default_period,
            scope: options.default_scope,
            claim: options.default_claim.clone(),
            on_error: options.on_error,
        };
        let info = RuleInfo::resolve(declaration, Configured { fields, claim, tiers, defaults })?;

        let states_cost = declaration.states_cost || info.cost.from == Origin::Config;
        let is_global_bucket = info.scope.value == Scope::Global && info.algorithm.value.has_bucket();
        Ok(Self {
            id,
            has_public_name: declaration.generated_at.is_none(),
            is_refundable: states_cost || info.count.is_some() || info.algorithm.value == Algorithm::Concurrency,
            may_reserve: options.reserve && !info.shadow.value,
            has_plans: !info.tiers.is_empty() || declaration.quota_with.is_some(),
            keys: KeyPattern::new(&info, options),
            callers: Self::callers(info.clone(), options),
            warm_up_capacity: options.warm_up_initial_capacity.filter(|_| is_global_bucket),
            telemetry: RuleTelemetry::new(tally),
            claim_watch: Arc::clone(claim_watch),
            info,
        })
    }

    pub(crate) fn callers(mut info: RuleInfo, options: &RateLimiterOptions) -> KeyPattern {
        info.per_path.value = false;
        if info.scope.value == Scope::Global {
            info.scope.value = Scope::PerIp;
        }
        KeyPattern::new(&info, options)
    }

    fn validate_for_requests(&self, options: &RateLimiterOptions) -> Result<(), Error> {
        let info = &self.info;
        let problem = if info.scope.value == Scope::PerKey && !info.hooks.contains(&"key_with") {
            "the PerKey `scope` needs a `key_with` hook"
        } else if !info.tiers.is_empty() && options.tier_claim.is_none() {
            "`tiers` need the `tier_claim` option, which names the claim that holds a caller's tier"
        } else {
            return Ok(());
        };
        Err(Error::rule(&info.name, problem))
    }

    pub(crate) fn counts_places(&self) -> bool {
        self.info.algorithm.value == Algorithm::Concurrency
    }
}

impl std::fmt::Debug for Resolved {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.info.name.fmt(f)
    }
}
