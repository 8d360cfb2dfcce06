//! What waits for the store to come back: quota usage to write back, and corrections that could not be sent.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashMap;

use super::holds::Hold;
use super::tab::Tab;
use crate::caller::key::Key;
use crate::lowest::is_among_lowest;
use crate::store::check::{Op, Terms};

/// With their keys, this many take under 32 MiB.
const MAX_ITEMS: usize = 60_000;

#[derive(Default)]
pub(super) struct Backlog {
    budgets: HashMap<Key, Vec<Item>>,
    /// The order in which budgets are sent. It may name some that have been sent already.
    order: VecDeque<Key>,
    items: usize,
}

pub(super) struct Item {
    pub(super) terms: Terms,
    pub(super) debt: Debt,
}

pub(super) enum Debt {
    Usage(Usage),
    Correction(Op),
    /// The report of a hold that has ended.
    Hold(Arc<Hold>),
}

/// Units that were admitted under a quota, in one window of it. Times are epoch milliseconds.
pub(super) struct Usage {
    pub(super) tab: Arc<Tab>,
    /// Of the latest of them.
    pub(super) spent_at: u64,
    /// Later use gets a tab of its own, since it may still count when this no longer does.
    pub(super) open_until: u64,
}

impl Debt {
    pub(super) fn tab(&self) -> Option<&Tab> {
        match self {
            Self::Usage(usage) => Some(&usage.tab),
            Self::Hold(hold) => Some(&hold.tab),
            Self::Correction(_) => None,
        }
    }
}

impl Item {
    fn units(&self) -> u64 {
        match &self.debt {
            Debt::Usage(usage) => usage.tab.units(),
            Debt::Correction(_) | Debt::Hold(_) => 0,
        }
    }
}

impl Backlog {
    pub(super) fn is_empty(&self) -> bool {
        self.budgets.is_empty()
    }

    pub(super) fn has(&self, key: &Key) -> bool {
        !self.is_empty() && self.budgets.contains_key(key)
    }

    /// The usage that waits.
    pub(super) fn units(&self) -> u64 {
        self.budgets.values().flatten().map(Item::units).sum()
    }

    /// Adds a tab's units to usage of the same window, if some is waiting.
    pub(super) fn merge(&mut self, key: &Key, tab: &Tab, now: u64) -> bool {
        let mut items = self.budgets.get_mut(key).into_iter().flatten().rev();
        items.any(|item| match &mut item.debt {
            Debt::Usage(usage) if (usage.spent_at..usage.open_until).contains(&now) && tab.merge_into(&usage.tab) => {
                usage.spent_at = now;
                true
            }
            _ => false,
        })
    }

    pub(super) fn push(&mut self, key: &Key, item: Item) {
        if self.items >= MAX_ITEMS {
            self.make_room();
        }
        self.items += 1;
        let items = self.budgets.entry(key.clone()).or_insert_with(|| {
            self.order.push_back(key.clone());
            Vec::with_capacity(1)
        });
        items.push(item);
    }

    pub(super) fn take(&mut self, key: &Key) -> Vec<Item> {
        let items = self.budgets.remove(key).unwrap_or_default();
        self.items -= items.len();
        items
    }

    /// Those of the next `count` budgets that can be sent. The others go to the back.
    pub(super) fn next(&mut self, count: usize, can_send: impl Fn(&Key) -> bool) -> Vec<Key> {
        let next = self.order.drain(..count.min(self.order.len())).filter(|key| self.budgets.contains_key(key));
        let (ready, blocked): (Vec<_>, Vec<_>) = next.partition(can_send);
        self.order.extend(blocked);
        ready
    }

    /// Drops the quarter that holds the fewest units. Corrections and reports count as none: losing one only keeps a charge.
    fn make_room(&mut self) {
        let sizes = self.budgets.values().flatten().map(Item::units).collect();
        let (mut is_lowest, mut units) = (is_among_lowest(sizes, MAX_ITEMS / 4), 0);
        self.budgets.retain(|_, items| {
            items.retain(|item| {
                let size = item.units();
                let is_dropped = is_lowest(size);
                units += if is_dropped { size } else { 0 };
                !is_dropped
            });
            !items.is_empty()
        });
        tracing::error!(target: "ratelimit", units, "too much waits for Redis, so the least of it was dropped");
        self.items = self.budgets.values().map(Vec::len).sum();
        self.order.retain(|key| self.budgets.contains_key(key));
    }
}
