//! Who is calling: the request's address, its claims, and the caller that a rule makes of them.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Shared;
use super::admit::{Facts, Gate};
use super::framework::{Framework, HeadersOf};
use super::settings::{Resolved, Settings};
use crate::caller::client_ip::{self, Client};
use crate::caller::{Caller, Claims};
use crate::rule::{RuleInfo, Scope};

/// What one limiter found out about a request's caller. `None` is a guest.
pub(super) struct Identity {
    /// The limiter's address in memory, since an app may have two.
    limiter: usize,
    claims: Option<Claims>,
}

impl<F: Framework> Gate<F> {
    pub(crate) fn client(&self, settings: &Settings, request: &F::Request) -> Client {
        client_ip::resolve(F::peer(request), &HeadersOf::<F>(request), &settings.options, &self.shared.proxy_watch)
    }

    fn address_in_memory(&self) -> usize {
        std::ptr::from_ref::<Shared>(&self.shared).addr()
    }

    /// The answer of [`claims`](Self::claims), if it can be had without running anything.
    pub(super) fn known_claims(&self, request: &F::Request) -> Option<Option<Claims>> {
        F::claims(request).map(Some).or_else(|| {
            F::state(request, |state| {
                let identity = state.identity.as_ref().filter(|found| found.limiter == self.address_in_memory());
                identity.map(|identity| identity.claims.clone())
            })
        })
    }

    /// From the app's middleware, else its `identify` hook, else a bearer token. `None` is a guest.
    pub(crate) async fn claims(&self, settings: &Settings, request: &F::Request) -> Result<Option<Claims>, F::Error> {
        if let Some(known) = self.known_claims(request) {
            return Ok(known);
        }
        let mut claims = None;
        if let Some(identify) = &self.identify {
            claims = F::run(identify, request).await?;
        }
        if let (None, Some(tokens), Some(token)) = (&claims, &settings.tokens, bearer_token::<F>(request)) {
            claims = tokens.verify(token, &self.shared.clock).await;
        }
        let identity = Identity { limiter: self.address_in_memory(), claims: claims.clone() };
        F::state(request, |state| state.identity = Some(identity));
        Ok(claims)
    }
}

fn bearer_token<F: Framework>(request: &F::Request) -> Option<&str> {
    let (scheme, token) = str::from_utf8(F::header(request, "authorization").next()?).ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// The caller that a rule counts, with their tier and their own numbers.
pub(super) fn caller<'a>(
    settings: &Settings,
    rule: &Resolved,
    facts: &'a Facts,
    client: impl FnOnce() -> Client,
) -> Caller<'a> {
    let mut caller = match (rule.info.scope.value, &facts.claims, &facts.key) {
        (Scope::Global, ..) => Caller::global(),
        (Scope::PerUser, Some(claims), _) => user(claims, &rule.info.claim.value),
        (Scope::PerKey, _, Some(key)) => Caller::key(key),
        _ => client().address().map_or(Caller::unknown(), Caller::ip),
    };
    if let (Some(claims), Some(tier_claim)) = (&facts.claims, &settings.options.tier_claim) {
        caller.tier = most_generous(&rule.info, claims.all(tier_claim));
    }
    caller.quota = facts.quota;
    caller
}

/// Of the tiers that the rule lists, the one with the most `calls`, and then the largest `burst`.
fn most_generous<'a>(rule: &RuleInfo, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let with_size = |name| {
        let tier = rule.tier(name)?;
        let calls = tier.calls.unwrap_or(rule.calls.value);
        let burst = tier.burst.or(rule.burst.map(|burst| burst.value)).unwrap_or(calls);
        Some((calls, burst, name))
    };
    names.filter_map(with_size).max().map(|(_, _, name)| name)
}

fn user<'a>(claims: &'a Claims, claim: &str) -> Caller<'a> {
    let by_name = || claims.get("name").map(Caller::named);
    claims.get(claim).map(Caller::user).or_else(by_name).unwrap_or(Caller::authenticated())
}

/// The path that a `per_path` rule counts.
pub(super) fn path<F: Framework>(request: &F::Request) -> Cow<'_, [u8]> {
    crate::caller::path::canonical(F::path(request), || F::route(request))
}

/// Notices a `PerUser` rule that is shown credentials but is never given claims.
#[derive(Default)]
pub(crate) struct ClaimWatch {
    is_over: AtomicBool,
}

impl ClaimWatch {
    /// The first request that has claims or credentials settles it.
    pub(super) fn observe<F: Framework>(&self, rule: &str, request: &F::Request, has_claims: bool) {
        if self.is_over.load(Relaxed) || !has_claims && F::header(request, "authorization").next().is_none() {
            return;
        }
        if !self.is_over.swap(true, Relaxed) && !has_claims {
            tracing::warn!(
                target: "ratelimit",
                rule,
                "this PerUser rule sees credentials but has never been given claims, so users count as guests, by \
                 address; put `Claims` in the request's extensions before the limiter runs, use `builder.identify`, \
                 or check the keys under `[rate_limiter.jwt]`"
            );
        }
    }
}
