//! The rules that code declares, and the snapshot of them and the options that requests read.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::admission::policy::Policy;
use crate::config::RuleOptions;
use crate::rule::spelling::{closest, fold};
use crate::{Error, Limit, RateLimiterOptions};

/// A rule's place in a limiter. It survives reloads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct RuleId(usize);

/// All declarations of one name, merged.
#[derive(Clone)]
pub(crate) struct Definition {
    pub(crate) limit: Limit,
    pub(crate) habits: Arc<Habits>,
}

/// What the app has been seen to do with a rule.
#[derive(Default)]
pub(crate) struct Habits {
    pub(crate) is_settled: AtomicBool,
    /// Its callers are taken from HTTP requests.
    pub(crate) serves_http: AtomicBool,
}

#[derive(Clone, Default)]
pub(crate) struct Catalog {
    definitions: Vec<Definition>,
    ids: HashMap<String, RuleId>,
}

impl Catalog {
    pub(crate) fn declare(&mut self, mut limit: Limit) -> Result<RuleId, Error> {
        if limit.name.trim().is_empty() {
            return Err(Error::rule(&limit.name, "`name` cannot be empty"));
        }
        if let Some(flaw) = limit.rule.flaw() {
            return Err(Error::rule(&limit.name, flaw.message));
        }
        let Some(&id) = self.ids.get(&limit.name) else {
            let id = RuleId(self.definitions.len());
            self.ids.insert(limit.name.clone(), id);
            self.definitions.push(Definition { limit, habits: Arc::default() });
            return Ok(id);
        };

        let known = &mut self.definitions[id.0].limit;
        if let (Some(first), Some(second)) = (&known.binding.generated_at, &limit.binding.generated_at) {
            let problem = format!("the handlers at {first} and {second} both get this name; give one a `name`");
            return Err(Error::rule(&limit.name, problem));
        }
        if known.is_reference() && !limit.is_reference() {
            std::mem::swap(known, &mut limit);
        } else if let Some(field) = known.difference(&limit).filter(|_| !limit.is_reference()) {
            let problem =
                format!("two declarations disagree on `{field}`; make them alike, or give one only the `name`");
            return Err(Error::rule(&limit.name, problem));
        }
        known.binding.has_cost_with |= limit.binding.has_cost_with;
        Ok(id)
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
        let mut sections = vec![None; self.definitions.len()];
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

/// The options and every rule's effective values, at one moment. A reload swaps the whole.
pub struct Settings {
    /// The options in force.
    pub options: RateLimiterOptions,
    pub(crate) catalog: Catalog,
    pub(crate) policies: Vec<Arc<Policy>>,
}

impl Settings {
    pub(crate) fn new(options: RateLimiterOptions, catalog: Catalog) -> Result<Self, Error> {
        options.validate()?;
        let policies = (catalog.definitions.iter().zip(catalog.sections(&options)?))
            .map(|(definition, section)| Policy::new(definition, section, &options).map(Arc::new))
            .collect::<Result<_, _>>()?;
        Ok(Self { options, catalog, policies })
    }

    /// Finds a rule by name.
    pub fn id(&self, name: &str) -> Result<RuleId, Error> {
        self.catalog.ids.get(name).copied().ok_or_else(|| self.catalog.unknown(name))
    }

    /// A rule's effective values.
    pub fn policy(&self, id: RuleId) -> &Arc<Policy> {
        &self.policies[id.0]
    }
}
