//! A rule: as it is declared, as it is resolved against the config, and the values of its fields.

mod declaration;
mod fields;
pub(crate) mod period;
mod resolved;
pub(crate) mod spelling;
mod statuses;

pub(crate) use self::declaration::Declaration;
pub(crate) use self::fields::MAX_AMOUNT;
pub use self::fields::{Algorithm, OnError, Quota, Rule, Scope};
pub use self::period::Period;
pub(crate) use self::resolved::{Configured, Defaults};
pub use self::resolved::{Origin, RuleInfo, Sourced};
pub use self::statuses::Statuses;

/// A rule's number in its limiter. It survives reloads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct RuleId(pub(crate) usize);
