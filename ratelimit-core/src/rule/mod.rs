//! A rule: as it is declared, as it is resolved against the config, and the values of its fields.

mod declared;
pub(crate) mod period;
mod resolved;
pub(crate) mod spelling;
mod statuses;

pub(crate) use self::declared::MAX_AMOUNT;
pub use self::declared::{Algorithm, OnError, Quota, Rule, Scope};
pub use self::period::Period;
pub use self::resolved::{Origin, RuleInfo, Sourced};
pub use self::statuses::Statuses;
