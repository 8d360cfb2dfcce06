//! Connects each attribute and each middleware to the rules of one limiter.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use ratelimit_core::adapter::{RuleId, Settings};

use crate::__private::{Declaration, Operation};
use crate::hook::Hooks;
use crate::identity::ClaimWatch;
use crate::{Error, Limit};

/// A limited handler. The attribute makes one static of this type, which holds no limiter's state.
pub struct Site {
    /// The module path and the function's name.
    pub path: &'static str,
    /// The file and the line.
    pub position: &'static str,
    /// Its attributes, from the top.
    pub limits: fn() -> Vec<Declaration>,
    /// What utoipa knows of it.
    pub operation: fn() -> Operation,
}

inventory::collect!(&'static Site);

impl Site {
    /// Every handler that is linked in, in an order that makes start-up errors repeatable.
    pub(crate) fn all() -> Vec<&'static Self> {
        let mut sites: Vec<_> = inventory::iter::<&Self>.into_iter().copied().collect();
        sites.sort_by_key(|site| (site.path, site.position));
        sites
    }

    /// Its rules, the unnamed ones named by their position among themselves.
    pub(crate) fn named_limits(&self) -> Vec<Limit> {
        let mut unnamed = 0;
        let name = |Declaration { is_named, mut limit }| {
            if !is_named {
                unnamed += 1;
                limit.core.name = if unnamed == 1 { self.path.into() } else { format!("{}#{unnamed}", self.path) };
                limit.core.binding.generated_at = Some(self.position.into());
            }
            limit
        };
        (self.limits)().into_iter().map(name).collect()
    }

    fn address(&'static self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

/// One place where a rule is applied. Cost and skipping are its own; the rest is the rule's.
#[derive(Clone)]
pub(crate) struct Use {
    pub(crate) id: RuleId,
    pub(crate) cost: Option<u64>,
    pub(crate) hooks: Hooks,
    pub(crate) claims: Arc<ClaimWatch>,
}

impl Use {
    fn plain(id: RuleId) -> Self {
        Self { id, cost: None, hooks: Hooks::default(), claims: Arc::default() }
    }
}

pub(crate) type Uses = Arc<[Use]>;

#[derive(Default)]
pub(crate) struct Registry {
    /// What a middleware of each name applies.
    named: HashMap<String, Use>,
    sites: HashMap<usize, Uses>,
    /// Handlers that start-up did not see, as in a library that is loaded later.
    late: Mutex<HashMap<usize, Result<Uses, Error>>>,
}

impl Registry {
    pub(crate) fn new(
        settings: &Settings,
        limits: &[Limit],
        sites: &[(&'static Site, Vec<Limit>)],
    ) -> Result<Self, Error> {
        let mut registry = Self::default();
        let attributes = sites.iter().flat_map(|(_, limits)| limits).map(|limit| (limit, false));
        for (limit, is_on_builder) in attributes.chain(limits.iter().map(|limit| (limit, true))) {
            let (name, id) = (limit.core.name.clone(), settings.id(&limit.core.name)?);
            let shared = registry.named.entry(name).or_insert_with(|| Use::plain(id));
            let own = with_shared(limit, shared);
            if is_on_builder {
                *shared = own;
            } else {
                (shared.hooks.key_with, shared.hooks.quota_with) = (own.hooks.key_with, own.hooks.quota_with);
            }
        }
        for (site, limits) in sites {
            let uses = limits.iter().map(|limit| Ok(with_shared(limit, &registry.named(&limit.core.name, settings)?)));
            let uses = uses.collect::<Result<_, Error>>()?;
            registry.sites.insert(site.address(), uses);
        }
        Ok(registry)
    }

    /// The rule of this name, once it is known to be fit for requests.
    pub(crate) fn named(&self, name: &str, settings: &Settings) -> Result<Use, Error> {
        let id = settings.id(name)?;
        settings.policy(id).serve_http(&settings.options)?;
        Ok(self.named.get(name).cloned().unwrap_or_else(|| Use::plain(id)))
    }

    pub(crate) fn site(&self, site: &'static Site) -> Option<&Uses> {
        self.sites.get(&site.address())
    }

    /// Declares a handler's rules on its first request, so that enforcement never depends on
    /// start-up having seen it.
    pub(crate) fn late_site(&self, site: &'static Site, core: &ratelimit_core::RateLimiter) -> Result<Uses, Error> {
        let declare = |limit: &Limit| {
            core.declare(limit.to_core()?)?;
            Ok(with_shared(limit, &self.named(&limit.core.name, &core.settings())?))
        };
        let mut late = self.late.lock();
        late.entry(site.address()).or_insert_with(|| site.named_limits().iter().map(declare).collect()).clone()
    }
}

fn with_shared(limit: &Limit, shared: &Use) -> Use {
    let mut hooks = limit.hooks.clone();
    hooks.key_with = hooks.key_with.or_else(|| shared.hooks.key_with.clone());
    hooks.quota_with = hooks.quota_with.or_else(|| shared.hooks.quota_with.clone());
    Use { id: shared.id, cost: limit.core.rule.cost, hooks, claims: Arc::clone(&shared.claims) }
}
