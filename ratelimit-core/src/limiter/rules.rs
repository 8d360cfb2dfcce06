//! Which rules each handler and each middleware applies.

use std::sync::Arc;

use hashbrown::HashMap;

use crate::admission::admit::Applied;
use crate::admission::framework::Framework;
use crate::admission::limit::{Hooks, Limit};
use crate::admission::settings::{Catalog, Settings};
use crate::error::Error;
use crate::rule::RuleId;

/// All of one decision's keys must fit in one run of the script.
pub(super) const MAX_RULES: usize = 16;

/// Any number by which an adapter tells its handlers apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct HandlerId(pub usize);

/// The rules of one decision, for [`RateLimiter::admit`](super::RateLimiter::admit). If they were named wrongly, it
/// holds that error, and each request is answered with a 500.
pub struct Rules<F: Framework>(pub(super) Result<Arc<[Applied<F>]>, Error>);

pub(super) struct Routes<F: Framework> {
    /// What a middleware of each name applies.
    named: HashMap<RuleId, Applied<F>>,
    handlers: HashMap<HandlerId, Rules<F>>,
    /// The rules that handlers apply, in the order of their declaration.
    on_handlers: Vec<RuleId>,
}

impl<F: Framework> Routes<F> {
    pub(super) fn declare(
        catalog: &mut Catalog,
        handlers: Vec<(HandlerId, Vec<Limit<F>>)>,
        limits: Vec<Limit<F>>,
    ) -> Result<Self, Error> {
        let mut routes = Self::default();
        // A handler lends its name's `key_with` and `quota_with` to middleware, but keeps its cost and `skip_if`.
        for limit in handlers.iter().flat_map(|(_, limits)| limits) {
            let id = catalog.declare(limit.declaration.clone())?;
            let named = routes.named.entry(id).or_insert(Applied { id, cost: None, hooks: Hooks::default() });
            named.hooks = named.hooks.or_shared(&limit.hooks);
            routes.on_handlers.push(id);
        }
        for limit in &limits {
            let id = catalog.declare(limit.declaration.clone())?;
            routes.named.insert(id, routes.apply(id, limit));
        }
        for (handler, limits) in handlers {
            let applied = limits.iter().map(|limit| Ok(routes.apply(catalog.id(limit.name())?, limit)));
            let rules = Rules(applied.collect());
            routes.handlers.insert(handler, rules);
        }
        Ok(routes)
    }

    fn apply(&self, id: RuleId, limit: &Limit<F>) -> Applied<F> {
        let hooks = self.named.get(&id).map_or(limit.hooks.clone(), |named| limit.hooks.or_shared(&named.hooks));
        Applied { id, cost: limit.declaration.fields.cost, hooks }
    }

    pub(super) fn validate_handlers(&self, settings: &Settings) -> Result<(), Error> {
        self.on_handlers.iter().try_for_each(|id| settings.put_on_a_route(*id))
    }

    pub(super) fn handler(&self, id: HandlerId) -> Option<&Rules<F>> {
        self.handlers.get(&id)
    }

    /// The rule of this name, as a middleware applies it.
    pub(super) fn named(&self, settings: &Settings, name: &str) -> Result<Applied<F>, Error> {
        let id = settings.catalog.id(name)?;
        settings.put_on_a_route(id)?;
        let named = &self.named[&id];
        Ok(Applied { id, cost: named.cost, hooks: named.hooks.clone() })
    }
}

impl<F: Framework> Default for Routes<F> {
    fn default() -> Self {
        Self { named: HashMap::new(), handlers: HashMap::new(), on_handlers: Vec::new() }
    }
}

impl<F: Framework> Clone for Rules<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<F: Framework> std::fmt::Debug for Rules<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Rules").finish_non_exhaustive()
    }
}

/// One rule's name, or a list of names: `"api"`, or `["burst", "daily"]`.
pub trait RuleNames {
    /// The names, in order.
    fn names(&self) -> Vec<&str>;
}

impl RuleNames for str {
    fn names(&self) -> Vec<&str> {
        vec![self]
    }
}

impl RuleNames for String {
    fn names(&self) -> Vec<&str> {
        vec![self]
    }
}

impl<S: AsRef<str>> RuleNames for [S] {
    fn names(&self) -> Vec<&str> {
        self.iter().map(S::as_ref).collect()
    }
}

impl<S: AsRef<str>, const N: usize> RuleNames for [S; N] {
    fn names(&self) -> Vec<&str> {
        self[..].names()
    }
}

impl<S: AsRef<str>> RuleNames for Vec<S> {
    fn names(&self) -> Vec<&str> {
        self[..].names()
    }
}

impl<T: RuleNames + ?Sized> RuleNames for &T {
    fn names(&self) -> Vec<&str> {
        T::names(self)
    }
}
