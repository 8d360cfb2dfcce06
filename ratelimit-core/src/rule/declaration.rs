//! Everything that code says about one named rule, and how several declarations of a name become one.

use std::any::TypeId;

use super::{Rule, Scope};
use crate::error::Error;

#[derive(Debug, Clone, Default)]
pub(crate) struct Declaration {
    pub(crate) name: String,
    pub(crate) fields: Rule,
    pub(crate) claim: Option<String>,
    /// The source position that the name was generated for, if the app gave none.
    pub(crate) generated_at: Option<String>,
    /// Each function has a type of its own, which tells whether two declarations name the same hook.
    pub(crate) key_with: Option<TypeId>,
    pub(crate) quota_with: Option<TypeId>,
    pub(crate) has_cost_with: bool,
    /// Whether any use of the name has a `cost` or a `cost_with`.
    pub(crate) states_cost: bool,
    /// A value that a setter could not read.
    pub(crate) mistake: Option<String>,
}

impl Declaration {
    /// The mistakes that show before the config is known.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        if let Some(mistake) = &self.mistake {
            return Err(Error::rule(&self.name, mistake));
        }
        let problem = match self.fields.flaw() {
            _ if self.name.trim().is_empty() => "`name` cannot be empty",
            _ if self.has_cost_with && self.fields.cost.is_some() => {
                "`cost` and `cost_with` both set the cost; keep one"
            }
            Some(flaw) => flaw.message,
            None => return Ok(()),
        };
        Err(Error::rule(&self.name, problem))
    }

    /// Takes in another declaration of the same name.
    pub(crate) fn merge(&mut self, mut other: Self) -> Result<(), Error> {
        if let (Some(first), Some(second)) = (&self.generated_at, &other.generated_at) {
            let problem = format!("the handlers at {first} and {second} both get this name; give one a `name`");
            return Err(Error::rule(&self.name, problem));
        }
        if self.is_only_a_name() && !other.is_only_a_name() {
            std::mem::swap(self, &mut other);
        }
        if let Some(field) = self.difference(&other).filter(|_| !other.is_only_a_name()) {
            let problem =
                format!("two declarations disagree on `{field}`; make them alike, or give one only the `name`");
            return Err(Error::rule(&self.name, problem));
        }
        self.has_cost_with |= other.has_cost_with;
        self.states_cost |= other.states_cost;
        Ok(())
    }

    /// The fields, with the scope that a claim or a key hook implies.
    pub(crate) fn implied_fields(&self) -> Rule {
        let by_claim = self.claim.as_ref().map(|_| Scope::PerUser);
        let by_key = self.key_with.map(|_| Scope::PerKey);
        Rule { scope: self.fields.scope.or(by_claim).or(by_key), ..self.fields }
    }

    /// The first field in which the two differ. The cost is each use's own, so it may.
    fn difference(&self, other: &Self) -> Option<&'static str> {
        let without_cost = |declaration: &Self| declaration.implied_fields().cost(0);
        without_cost(self)
            .difference(&without_cost(other))
            .or((self.claim != other.claim).then_some("claim"))
            .or((self.key_with != other.key_with).then_some("key_with"))
            .or((self.quota_with != other.quota_with).then_some("quota_with"))
    }

    fn is_only_a_name(&self) -> bool {
        self.difference(&Self::default()).is_none()
    }
}
