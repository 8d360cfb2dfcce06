//! From a request to its charges: which hooks run, in what order, and what their errors mean.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::charge::Charge;
use super::decide::decide;
use super::framework::Framework;
use super::limit::Hooks;
use super::permit::Permit;
use super::request::Admitted;
use super::response::{HeaderStyle, Reply};
use super::settings::{Resolved, Settings};
use super::status::Refusal;
use super::{Shared, identity};
use crate::caller::Claims;
use crate::caller::client_ip::Client;
use crate::error::Error;
use crate::rule::{Origin, Quota, RuleId, Scope};
use crate::telemetry::log_mistake;

pub(crate) type OnRefusal<F> =
    dyn Fn(&Refusal, Option<&<F as Framework>::Request>) -> <F as Framework>::Response + Send + Sync;

/// A limiter, with the app's hooks that belong to no one rule.
pub(crate) struct Gate<F: Framework> {
    pub(crate) shared: Arc<Shared>,
    pub(crate) identify: Option<F::Hook<Option<Claims>>>,
    pub(crate) on_refusal: Option<Box<OnRefusal<F>>>,
}

/// A rule as one handler or middleware applies it. The cost and `skip_if` are that place's own.
pub(crate) struct Applied<F: Framework> {
    pub(crate) id: RuleId,
    pub(crate) cost: Option<u64>,
    pub(crate) hooks: Hooks<F>,
}

/// What a rule's hooks say about a request. The default is a guest's.
#[derive(Default)]
pub(super) struct Facts {
    pub(super) claims: Option<Claims>,
    pub(super) key: Option<String>,
    pub(super) quota: Option<Quota>,
    cost: Option<u64>,
}

/// One request on its way through one list of rules.
pub(super) struct Admission<'a, F: Framework> {
    pub(super) gate: &'a Gate<F>,
    settings: &'a Settings,
    request: &'a F::Request,
    client: OnceLock<Client>,
    /// The decisions further out.
    earlier: Permit,
    /// The first error of a hook. It becomes the response.
    rejection: Option<F::Error>,
    /// What `skip_if` said when it ran ahead of the other hooks, by the rule's place in the list.
    pub(super) early_skips: Vec<(usize, Result<bool, F::Error>)>,
    has_identify_failed: bool,
}

impl<F: Framework> Gate<F> {
    /// Charges the request under all of `rules`, or gives the response that ends it.
    pub(crate) async fn admit(&self, rules: &[Applied<F>], request: &F::Request) -> Result<Admitted, F::Response> {
        let settings = self.shared.settings.load_full();
        let mut admission = Admission::new(self, &settings, request);
        let rules = if admission.is_exempt() { &[] } else { rules };

        let engine = &self.shared.engine;
        if admission.is_address_blocked(rules)
            && let Some(refusal) = Box::pin(admission.block_before_hooks(rules)).await
        {
            return Err(self.refuse(&refusal, Some(request)));
        }
        if admission.may_refuse_before_hooks(rules)
            && let Some(refusal) = Box::pin(admission.refusal_before_hooks(rules)).await
        {
            return Err(self.refuse(&refusal, Some(request)));
        }
        let mut charges = admission.charges(rules).await.map_err(|error| F::response(Reply::mistake(&error)))?;
        if engine.overrides().has_networks() || engine.is_stale() {
            charges.iter_mut().for_each(|charge| charge.address = admission.client().address());
        }
        let mut decision =
            decide(&self.shared, charges).await.map_err(|refusal| self.refuse(&refusal, Some(request)))?;

        let costed = rules.iter().filter(|applied| admission.states_cost(applied)).map(|applied| applied.id);
        decision.costed = costed.filter(|id| !settings.rule(*id).counts_places()).collect();
        let Admission { earlier, rejection, .. } = admission;
        let admitted =
            F::state(request, |state| Admitted::new(state, earlier, decision, HeaderStyle::of(&settings.options)));
        let Some(error) = rejection else { return Ok(admitted) };

        // `count` is not applied: if it refunded this, a hook that rejects bad keys could be tried for free.
        let mut response = F::error_response(error);
        admitted.describe(|header, value| F::add_header(&mut response, header, value));
        Err(response)
    }

    /// The charge that this request would make under one rule, whatever `skip_if` says.
    pub(crate) async fn charge_for(
        &self,
        applied: &Applied<F>,
        request: &F::Request,
    ) -> Result<Result<Charge, Error>, F::Error> {
        let settings = self.shared.settings.load_full();
        let mut admission = Admission::new(self, &settings, request);
        let facts = admission.identify_caller(applied).await?;
        Ok(admission.charge(applied, &facts))
    }
}

impl<'a, F: Framework> Admission<'a, F> {
    fn new(gate: &'a Gate<F>, settings: &'a Settings, request: &'a F::Request) -> Self {
        Self {
            gate,
            settings,
            request,
            client: OnceLock::new(),
            earlier: F::state(request, |state| state.permit()).unwrap_or_default(),
            rejection: None,
            early_skips: Vec::new(),
            has_identify_failed: false,
        }
    }

    pub(super) fn rule(&self, applied: &Applied<F>) -> &'a Arc<Resolved> {
        self.settings.rule(applied.id)
    }

    pub(super) fn client(&self) -> Client {
        *self.client.get_or_init(|| self.gate.client(self.settings, self.request))
    }

    fn is_exempt(&self) -> bool {
        let options = &self.settings.options;
        !options.enabled || options.exempt_ips.iter().any(|network| self.client().is_in(network))
    }

    pub(super) fn needs_claims(&self, applied: &Applied<F>) -> bool {
        let info = &self.rule(applied).info;
        info.scope.value == Scope::PerUser || !info.tiers.is_empty()
    }

    /// The config's cost outranks the code's.
    fn fixed_cost(&self, applied: &Applied<F>) -> Option<u64> {
        let cost = self.rule(applied).info.cost;
        if cost.from == Origin::Config { Some(cost.value) } else { applied.cost }
    }

    fn states_cost(&self, applied: &Applied<F>) -> bool {
        applied.hooks.cost_with.is_some() || self.fixed_cost(applied).is_some()
    }

    /// The charges that decisions further out made under this rule.
    pub(super) fn earlier_charges(&self, id: RuleId) -> impl Iterator<Item = &Charge> {
        let ours = self.earlier.decisions.iter().filter(|decision| Arc::ptr_eq(&decision.shared, &self.gate.shared));
        ours.flat_map(|decision| &decision.charges).filter(move |charge| charge.rule.id == id)
    }

    /// Runs each rule's hooks in turn. An error is the app's own mistake, such as a quota out of range.
    async fn charges(&mut self, rules: &[Applied<F>]) -> Result<Vec<Charge>, Error> {
        let mut charges = Vec::<Charge>::with_capacity(rules.len());
        for (index, applied) in rules.iter().enumerate() {
            // One rule charges a request once, unless this place has a cost of its own for it.
            let is_charged = self.earlier_charges(applied.id).chain(&charges).any(|other| other.rule.id == applied.id);
            let is_configured = self.rule(applied).info.cost.from == Origin::Config;
            if is_charged && (is_configured || !self.states_cost(applied)) {
                continue;
            }
            let is_shadow = self.rule(applied).info.shadow.value;
            let facts = match self.run_hooks(index, applied).await {
                Ok(Some(facts)) => facts,
                Ok(None) => continue,
                // A rule in shadow must not change any response.
                Err(_) if is_shadow => Facts::default(),
                Err(error) => {
                    self.rejection.get_or_insert(error);
                    Facts::default()
                }
            };
            match self.charge(applied, &facts) {
                Ok(charge) if is_charged => self.replace_charge(charge, &mut charges),
                Ok(charge) => charges.push(charge),
                Err(error) if is_shadow => log_mistake(&error),
                Err(error) => return Err(error),
            }
        }
        if self.rejection.is_some() {
            // A rejected request spends from its caller's budgets alone, or a bad key could lock everyone out.
            let is_global = |charge: &Charge| charge.rule.info.scope.value == Scope::Global;
            charges.retain(|charge| !is_global(charge));
            charges.iter_mut().for_each(|charge| charge.wait_until = None);
            self.earlier.decisions.iter().for_each(|decision| decision.cancel_where(is_global));
        }
        Ok(charges)
    }

    pub(super) async fn run_skip_if(&self, applied: &Applied<F>) -> Result<bool, F::Error> {
        match &applied.hooks.skip_if {
            Some(skip_if) => F::run(skip_if, self.request).await,
            None => Ok(false),
        }
    }

    /// `skip_if`, `identify`, `key_with`, `quota_with` and `cost_with`, in that order. `None` skips the rule.
    async fn run_hooks(&mut self, index: usize, applied: &Applied<F>) -> Result<Option<Facts>, F::Error> {
        let is_skipped = match self.early_skips.iter().position(|(early, _)| *early == index) {
            Some(at) => self.early_skips.swap_remove(at).1?,
            None => self.run_skip_if(applied).await?,
        };
        if is_skipped {
            return Ok(None);
        }
        let mut facts = self.identify_caller(applied).await?;
        if let Some(cost_with) = &applied.hooks.cost_with {
            facts.cost = Some(F::run(cost_with, self.request).await?);
        }
        Ok(Some(facts))
    }

    async fn identify_caller(&mut self, applied: &Applied<F>) -> Result<Facts, F::Error> {
        let (rule, request, mut facts) = (self.rule(applied), self.request, Facts::default());
        let scope = rule.info.scope.value;
        if self.needs_claims(applied) && !self.has_identify_failed {
            let claims = self.gate.claims(self.settings, request).await;
            // An error under a rule in shadow is dropped, so the next rule has to hear it again.
            self.has_identify_failed = claims.is_err() && !rule.info.shadow.value;
            facts.claims = claims?;
            if scope == Scope::PerUser {
                rule.claim_watch.observe::<F>(&rule.info.name, request, facts.claims.is_some());
            }
        }
        if let Some(key_with) = applied.hooks.key_with.as_ref().filter(|_| scope == Scope::PerKey) {
            facts.key = F::run(key_with, request).await?;
        }
        if let Some(quota_with) = &applied.hooks.quota_with {
            facts.quota = F::run(quota_with, request).await?;
        }
        Ok(facts)
    }

    pub(super) fn charge(&self, applied: &Applied<F>, facts: &Facts) -> Result<Charge, Error> {
        let rule = self.rule(applied);
        let path = rule.info.per_path.value.then(|| identity::path::<F>(self.request));
        let mut caller = identity::caller(self.settings, rule, facts, || self.client());
        caller.path = path.as_deref();
        let mut charge = Charge::new(rule, &caller, facts.cost.or(self.fixed_cost(applied)))?;
        if let Some(longest) = rule.info.longest_wait() {
            charge.may_wait(longest, &self.gate.shared.clock);
        }
        Ok(charge)
    }

    /// Puts a charge with a stated cost in the place of what the request has been asked under the same rule.
    fn replace_charge(&self, new: Charge, charges: &mut Vec<Charge>) {
        let id = new.rule.id;
        charges.retain(|other| other.rule.id != id || other.is_cost_stated);
        if charges.iter().any(|other| other.rule.id == id) {
            return;
        }
        let replaced: SmallVec<[_; 1]> = self.earlier_charges(id).filter(|charge| !charge.is_settled()).collect();
        if !replaced.iter().any(|old| (&old.key, old.cost) == (&new.key, new.cost)) {
            replaced.iter().for_each(|old| old.cancel(&self.gate.shared));
            charges.push(new);
        }
    }
}
