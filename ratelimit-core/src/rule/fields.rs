//! The one type behind the attribute, the config and the builder, and what makes one valid.

use std::time::Duration;

use crate::rule::anchor::Anchor;
use crate::rule::period::{DAY, Period};
use crate::rule::spelling::named_enum;
use crate::rule::statuses::Statuses;

/// The largest `calls`, `burst` and `cost`.
pub(crate) const MAX_AMOUNT: u64 = 1_000_000_000_000;
/// A lease is renewed after a third of its length, on a clock that ticks every 50 ms.
const MIN_LEASE: u64 = 200;

named_enum! {
    /// How a rule decides.
    Algorithm {
        /// Admits `calls` in each window of one `period`. Windows start at the `anchor`, or else the epoch.
        FixedWindow = "FixedWindow",
        /// Admits while no span of one `period` holds more than `calls`. Exact.
        SlidingLog = "SlidingLog",
        /// Admits from a bucket of `burst`, refilled smoothly at `calls` each `period`.
        TokenBucket = "TokenBucket",
        /// Admits when both that bucket and that log do.
        Hybrid = "Hybrid",
        /// Estimates a sliding log from the counts of two windows, in constant memory.
        SlidingWindow = "SlidingWindow",
        /// Admits `calls` requests at once. `period` is the lease of a holder that dies.
        Concurrency = "Concurrency",
    }
}

impl Algorithm {
    /// Names the algorithm in keys, and its module in the script.
    pub(crate) const fn code(self) -> &'static str {
        match self {
            Self::FixedWindow => "fw",
            Self::SlidingLog => "sl",
            Self::TokenBucket => "tb",
            Self::Hybrid => "hy",
            Self::SlidingWindow => "sw",
            Self::Concurrency => "cc",
        }
    }

    pub(crate) const fn has_bucket(self) -> bool {
        matches!(self, Self::TokenBucket | Self::Hybrid)
    }
}

named_enum! {
    /// Who shares a budget.
    Scope {
        /// Each client address.
        PerIp = "PerIp",
        /// Each value of the rule's `claim`. Guests count by address.
        PerUser = "PerUser",
        /// Everyone together.
        Global = "Global",
        /// Each value of the `key_with` hook. Guests count by address.
        PerKey = "PerKey",
    }
}

named_enum! {
    /// What happens to a request when Redis does not answer. Ordered from lenient to strict.
    OnError {
        /// Admit it.
        Open = "open",
        /// Enforce the same rules in this process.
        Local = "local",
        /// Refuse it.
        Closed = "closed",
    }
}

macro_rules! fields {
    ($($(#[$doc:meta])* $field:ident: $type:ty,)+) => {
        /// A rule's fields, each optional. Layers of them are merged with [`or`](Self::or).
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Rule { $($(#[$doc])* pub $field: Option<$type>,)+ }

        impl Rule {
            /// A rule that leaves every field to the layers below it.
            pub const fn new() -> Self {
                Self { $($field: None,)+ }
            }

            $($(#[$doc])* #[must_use] pub const fn $field(mut self, $field: $type) -> Self {
                self.$field = Some($field);
                self
            })+

            /// This rule, with each field that it omits taken from `lower`.
            #[must_use]
            pub fn or(self, lower: Self) -> Self {
                Self { $($field: self.$field.or(lower.$field),)+ }
            }

            /// The first field in which the two differ.
            pub(crate) fn difference(&self, other: &Self) -> Option<&'static str> {
                $(if self.$field != other.$field { return Some(stringify!($field)); })+
                None
            }
        }
    };
}

fields! {
    /// How the rule decides.
    algorithm: Algorithm,
    /// The budget for each period, from 1 to 10^12.
    calls: u64,
    /// The span of time that `calls` are allowed in.
    period: Period,
    /// The bucket's size, for `TokenBucket` and `Hybrid`.
    burst: u64,
    /// Where a `FixedWindow`'s windows start.
    anchor: Anchor,
    /// Who shares a budget.
    scope: Scope,
    /// Whether each concrete path has a budget of its own.
    per_path: bool,
    /// The units that one request spends.
    cost: u64,
    /// The statuses that stay charged.
    count: Statuses,
    /// How long a caller who exceeds the rule stays refused.
    ban: Duration,
    /// How long a request may wait for its budget, instead of being refused.
    wait: Duration,
    /// Whether to count and report, but never refuse.
    shadow: bool,
    /// What happens when Redis does not answer.
    on_error: OnError,
}

/// A field that cannot work, and the way out. The message names the field.
pub(crate) struct Flaw {
    field: &'static str,
    pub(crate) message: &'static str,
}

const fn is_span(length: Duration) -> bool {
    !length.is_zero() && length.as_millis() <= 366 * DAY as u128 && length.subsec_nanos().is_multiple_of(1_000_000)
}

impl Rule {
    /// The first mistake among the fields that are present. The attribute runs this while compiling.
    pub(crate) const fn flaw(&self) -> Option<Flaw> {
        use Algorithm::{Concurrency, FixedWindow, Hybrid};

        let (field, message) = match *self {
            Self { calls: Some(calls), .. } if calls == 0 || calls > MAX_AMOUNT => {
                ("calls", "`calls` must be from 1 to 1000000000000")
            }
            Self { burst: Some(burst), .. } if burst == 0 || burst > MAX_AMOUNT => {
                ("burst", "`burst` must be from 1 to 1000000000000")
            }
            Self { cost: Some(cost), .. } if cost > MAX_AMOUNT => ("cost", "`cost` must be from 0 to 1000000000000"),
            Self { period: Some(Period::Every(length)), .. } if !is_span(length) => {
                ("period", "`period` must be whole milliseconds, from 1 ms to 366 days")
            }
            Self { ban: Some(length), .. } if !is_span(length) => {
                ("ban", "`ban` must be whole milliseconds, from 1 ms to 366 days")
            }
            Self { count: Some(count), .. } if count.is_empty() => {
                ("count", "`count` must list statuses from 100 to 599, or classes such as \"4xx\"")
            }
            Self { period: Some(Period::Month), algorithm: Some(algorithm), .. }
                if !matches!(algorithm, FixedWindow) =>
            {
                ("period", "`period = \"month\"` works only with FixedWindow; use that, or a period of \"30d\"")
            }
            Self { burst: Some(_), algorithm: Some(algorithm), .. } if !algorithm.has_bucket() => {
                ("burst", "`burst` works only with TokenBucket and Hybrid; remove it, or use one of them")
            }
            Self { burst: Some(_), period: Some(Period::Month), .. } => {
                ("burst", "`burst` does not work with `period = \"month\"`, which is a FixedWindow; remove it")
            }
            Self { algorithm: Some(Hybrid), burst: Some(burst), calls: Some(calls), .. } if burst > calls => {
                ("burst", "`burst` cannot be above `calls` with Hybrid; lower it, or use TokenBucket")
            }
            Self { anchor: Some(_), algorithm: Some(algorithm), .. } if !matches!(algorithm, FixedWindow) => {
                ("anchor", "`anchor` works only with FixedWindow; use that, or remove it")
            }
            Self { wait: Some(length), .. } if !length.is_zero() && !is_span(length) => {
                ("wait", "`wait` must be whole milliseconds, up to 366 days")
            }
            Self { ban: Some(_), scope: Some(Scope::Global), .. } => {
                ("ban", "`ban` with the Global scope would let one caller lock everyone out; remove it")
            }
            Self { ban: Some(_), algorithm: Some(Concurrency), .. } => {
                ("ban", "`ban` does not work with Concurrency, whose places are all given back; remove it")
            }
            Self { count: Some(_), algorithm: Some(Concurrency), .. } => {
                ("count", "`count` does not work with Concurrency, whose places are all given back; remove it")
            }
            Self { algorithm: Some(Concurrency), period: Some(period), .. } if period.longest() < MIN_LEASE => {
                ("period", "`period` is the lease with Concurrency, and must be at least 200 ms to be renewed in time")
            }
            _ => return None,
        };
        Some(Flaw { field, message })
    }

    /// Fails compilation, at the caller's token, if `field` is the one at fault.
    #[doc(hidden)]
    #[track_caller]
    #[must_use]
    pub const fn verify(self, field: &str) -> Self {
        match self.flaw() {
            Some(flaw) if flaw.field.eq_ignore_ascii_case(field) => panic!("{}", flaw.message),
            _ => self,
        }
    }
}
