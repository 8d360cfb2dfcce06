//! The one path that the attribute and the middleware share: from a request to a decision.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::net::IpAddr;
use std::sync::Arc;

use actix_web::{HttpRequest, HttpResponse};
use ratelimit_core::adapter::{Demand, Demands, Settings};

use crate::limiter::Shared;
use crate::registry::Use;
use crate::visit::{Ledger, Visit};
use crate::{Algorithm, Caller, Claims, Error, Origin, Quota, RuleInfo, Scope, client_ip, identity, response};

/// What a rule's hooks say about a request.
#[derive(Default)]
struct Facts {
    claims: Option<Claims>,
    key: Option<String>,
    quota: Option<Quota>,
    cost: Option<u64>,
}

/// Charges the request under all of `uses`, or gives the response that ends it.
pub(crate) async fn admit(shared: &Shared, uses: &[Use], request: &HttpRequest) -> Result<Visit, HttpResponse> {
    let settings = shared.core.settings();
    let options = &settings.options;
    let client = LazyCell::new(|| client_ip::resolve(request, options, &shared.untrusted_proxy_warning));
    let is_exempt = !options.enabled || options.exempt_ips.iter().any(|network| client.is_in(network));

    let mut demands = Demands::with_capacity(uses.len());
    let (mut claims, mut hook_error) = (None, None);
    for rule in uses.iter().filter(|_| !is_exempt) {
        let info = &settings.policy(rule.id).info;
        let is_configured = info.cost.from == Origin::Config;
        let has_own_cost = rule.cost.is_some() && !is_configured || rule.hooks.cost_with.is_some();
        let is_charged = Ledger::has(request, shared, rule.id);
        if is_charged && !has_own_cost {
            continue;
        }
        if (has_own_cost || is_configured) && info.algorithm.value != Algorithm::Concurrency {
            Ledger::mark_priced(request);
        }
        let facts = match gather(shared, rule, info, request, &mut claims).await {
            Ok(Some(facts)) => facts,
            Ok(None) => continue,
            // A rule in shadow must not change any response, nor keep its error from a rule that would.
            Err(_) if info.shadow.value => {
                claims = None;
                Facts::default()
            }
            Err(error) => {
                hook_error.get_or_insert(error);
                Facts::default()
            }
        };
        match demand(&settings, rule, &facts, request, || client.address()) {
            Ok(demand) if is_charged => {
                let earlier = Ledger::permit(request).map(|permit| permit.charges).unwrap_or_default();
                demand.supersede(earlier.iter().map(AsRef::as_ref), &mut demands);
            }
            Ok(demand) => demands.push(demand),
            Err(error) if info.shadow.value => response::log_mistake(&error),
            Err(error) => return Err(response::mistake(&error)),
        }
        Ledger::add_rule(request, shared, rule.id);
    }

    let permit =
        shared.core.decide(demands).await.map_err(|refusal| response::refuse(shared, &refusal, Some(request)))?;
    let visit = Visit::begin(request, Arc::new(permit), options.headers);
    match hook_error {
        None => Ok(visit),
        // Not concluded: were `count` to refund this, a hook that rejects bad keys could be tried for free.
        Some(error) => Err(visit.describe(request, HttpResponse::from_error(error))),
    }
}

/// Runs the rule's hooks. `None` skips the rule. `claims` holds what an earlier rule in the stack found.
async fn gather(
    shared: &Shared,
    rule: &Use,
    info: &RuleInfo,
    request: &HttpRequest,
    claims: &mut Option<Option<Claims>>,
) -> actix_web::Result<Option<Facts>> {
    let (hooks, scope, mut facts) = (&rule.hooks, info.scope.value, Facts::default());
    if let Some(skip_if) = &hooks.skip_if
        && skip_if.run(request).await?
    {
        return Ok(None);
    }
    if scope == Scope::PerUser || !info.tiers.is_empty() {
        if claims.is_none() {
            // Marked first, so that a hook that fails is not run again for the next rule.
            *claims.insert(None) = identity::claims(shared, request).await?;
        }
        facts.claims = claims.clone().flatten();
    }
    if scope == Scope::PerUser {
        rule.claims.observe(&info.name, request, facts.claims.is_some());
    }
    if let Some(key_with) = hooks.key_with.as_ref().filter(|_| scope == Scope::PerKey) {
        facts.key = key_with.run(request).await?;
    }
    if let Some(quota_with) = &hooks.quota_with {
        facts.quota = quota_with.run(request).await?;
    }
    if let Some(cost_with) = &hooks.cost_with {
        facts.cost = Some(cost_with.run(request).await?);
    }
    Ok(Some(facts))
}

fn demand(
    settings: &Settings,
    rule: &Use,
    facts: &Facts,
    request: &HttpRequest,
    address: impl FnOnce() -> Option<IpAddr>,
) -> Result<Demand, Error> {
    let policy = settings.policy(rule.id);
    let info = &policy.info;
    let mut caller = match (info.scope.value, &facts.claims, &facts.key) {
        (Scope::Global, ..) => Caller::global(),
        (Scope::PerUser, Some(claims), _) => identity::user(claims, &info.claim.value),
        (Scope::PerKey, _, Some(key)) => Caller::key(key),
        _ => identity::guest(address()),
    };
    if let Some(tier) =
        facts.claims.as_ref().zip(settings.options.tier_claim.as_ref()).and_then(|(c, name)| c.get(name))
    {
        caller = caller.tier(tier);
    }
    if let Some(quota) = facts.quota {
        caller = caller.quota(quota);
    }
    let path: Option<Cow<'_, [u8]>> =
        info.per_path.value.then(|| percent_encoding::percent_decode_str(request.path()).into());
    if let Some(path) = &path {
        caller = caller.path(path);
    }
    let configured = (info.cost.from == Origin::Config).then_some(info.cost.value);
    policy.demand(&caller, facts.cost.or(configured).or(rule.cost))
}
