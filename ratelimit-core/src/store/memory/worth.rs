//! How much a key says, which decides what a full store forgets first.

use super::keyspace::Keyspace;
use crate::rule::Algorithm;
use crate::store::check::{Check, Op, Outcome, Verdict};

/// From what goes first to what never does. Among equals, the least recently used goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Worth {
    /// A budget, by the fraction of its limit that was spent when it was last asked about. `u16::MAX` is all of it.
    Spent(u16),
    /// Units that are promised to a server, and not yet in any budget.
    Holds,
    Ban,
    /// A key under `{meta}`.
    Fleet,
}

/// Tells the keyspace what a check has shown of its keys.
pub(super) fn weigh(keyspace: &mut Keyspace, Check { key, terms, op }: &Check, outcome: &Outcome) {
    let is_dry = matches!(op, Op::Peek { .. } | Op::Judge { .. });
    let charged = outcome.receipt().filter(|_| !is_dry).map_or(0, |receipt| receipt.charged);
    let spent = terms.burst.saturating_add(charged).saturating_add_signed(-outcome.room).min(terms.burst);
    let budget = Worth::Spent((spent.saturating_mul(u16::MAX.into()) / terms.burst.max(1)) as u16);

    match terms.algorithm {
        Algorithm::Concurrency => keyspace.set_worth(key.places().as_bytes(), budget),
        _ => keyspace.set_worth(key.as_str().as_bytes(), budget),
    }
    match outcome.verdict {
        Verdict::Banned => keyspace.set_worth(key.ban().as_bytes(), Worth::Ban),
        // There is no ban, so its key holds only what may yet be refunded.
        Verdict::Admitted(_) if terms.ban > 0 && op.can_be_refused() => {
            keyspace.set_worth(key.ban().as_bytes(), budget)
        }
        _ if outcome.reserved > 0 => keyspace.set_worth(key.holds().as_bytes(), Worth::Holds),
        _ => {}
    }
}
