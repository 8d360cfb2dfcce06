//! A rule: as it is declared, as it is resolved against the config, and the values of its fields.

mod anchor;
mod declaration;
mod fields;
pub(crate) mod period;
mod quota;
mod resolved;
pub(crate) mod spelling;
mod statuses;

pub use self::anchor::Anchor;
pub(crate) use self::declaration::Declaration;
pub use self::fields::{Algorithm, OnError, Rule, Scope};
pub(crate) use self::fields::{Flaw, MAX_AMOUNT};
pub use self::period::Period;
pub use self::quota::Quota;
pub(crate) use self::resolved::{Configured, Defaults};
pub use self::resolved::{Origin, RuleInfo, Sourced};
pub use self::statuses::Statuses;

/// A rule's number in its limiter. It survives reloads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct RuleId(pub(crate) usize);
