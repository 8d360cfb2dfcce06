//! What this process knows of each budget. It is one table, bounded in bytes.

mod refusals;
mod table;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use self::refusals::Refusals;
pub use self::refusals::RefusedCaller;
pub(crate) use self::refusals::{Known, Request};
use self::table::{Table, Worth};
use crate::caller::key::Key;
use crate::rule::RuleId;
use crate::store::check::Terms;

/// One caller's budget under one rule, and the numbers that a request holds it to.
#[derive(Clone, Copy)]
pub(crate) struct Budget<'a> {
    pub(crate) key: &'a Key,
    pub(crate) rule: RuleId,
    pub(crate) terms: &'a Terms,
}

pub(crate) struct Budgets {
    table: Table<Entry>,
    /// Stays false on a server that has refused nobody, whose requests then skip some look-ups.
    has_refusals: AtomicBool,
}

#[derive(Default)]
struct Entry {
    refusals: Option<Box<Refusals>>,
}

impl Worth for Entry {
    const BYTES: usize = size_of::<Refusals>();

    fn worth(&self, now: u64) -> u64 {
        self.refusals.as_ref().map_or(0, |refusals| refusals.worth(now))
    }
}

impl Budgets {
    pub(crate) fn new() -> Self {
        Self { table: Table::new(), has_refusals: AtomicBool::new(false) }
    }

    pub(crate) fn has_refusals(&self) -> bool {
        self.has_refusals.load(Relaxed)
    }
}
