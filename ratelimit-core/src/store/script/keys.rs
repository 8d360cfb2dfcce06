//! Which keys a check touches, and their numbers in one run of the script.

use std::borrow::Cow;

use hashbrown::HashMap;

use crate::rule::Algorithm;
use crate::store::check::{Check, Op};

/// What a check needs besides its budget. Each key costs Redis time, so it is sent only where it can matter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Ban,
    Holds,
    /// Where format 1 kept `Concurrency`'s places.
    OldPlaces,
}

impl Side {
    pub(super) fn of(Check { terms, op, .. }: &Check) -> Option<Self> {
        match op {
            _ if terms.algorithm == Algorithm::Concurrency => Some(Self::OldPlaces),
            Op::Report { .. } => Some(Self::Holds),
            Op::Reset => Some(Self::Ban),
            Op::WriteBack { .. } if terms.ban > 0 => None,
            _ if terms.ban > 0 => Some(Self::Ban),
            _ => terms.can_reserve().then_some(Self::Holds),
        }
    }
}

/// A reset drops holds also where the rule allows none for now.
fn resets_holds(check: &Check) -> bool {
    check.op == Op::Reset && check.terms.algorithm != Algorithm::Concurrency
}

pub(super) fn key_count(check: &Check) -> usize {
    1 + usize::from(Side::of(check).is_some()) + usize::from(resets_holds(check))
}

/// A check's keys, as indexes into `KEYS`. They count from 1, and 0 is none.
#[derive(Debug, Clone, Copy)]
pub(super) struct KeyNumbers {
    pub(super) budget: u8,
    pub(super) side: u8,
    pub(super) holds_to_reset: u8,
}

/// The script's `KEYS`.
pub(super) struct KeyList<'a> {
    pub(super) names: Vec<Cow<'a, str>>,
    /// The numbers of those that may hold a log, and so may be lists.
    pub(super) logs: Vec<u8>,
    /// By a budget's key: the numbers of that key, its holds and its places, as far as they are listed.
    budgets: HashMap<&'a str, [u8; 3]>,
    /// A ban's key is the same under every algorithm and period.
    bans: HashMap<String, u8>,
}

impl<'a> KeyList<'a> {
    pub(super) fn with_capacity(checks: usize) -> Self {
        let (names, budgets) = (Vec::with_capacity(2 * checks), HashMap::with_capacity(checks));
        Self { names, logs: Vec::with_capacity(checks), budgets, bans: HashMap::new() }
    }

    /// Lists those of the check's keys that are new.
    pub(super) fn add(&mut self, check: &'a Check) -> KeyNumbers {
        let (key, names) = (&check.key, &mut self.names);
        let mut list = |number: &mut u8, name: &dyn Fn() -> Cow<'a, str>| {
            if *number == 0 {
                names.push(name());
                *number = names.len() as u8;
            }
            *number
        };

        let [own, holds, places] = self.budgets.entry(key.as_str()).or_default();
        let is_new = *own == 0;
        let own = list(own, &|| key.as_str().into());
        if is_new && matches!(check.terms.algorithm, Algorithm::SlidingLog | Algorithm::Hybrid | Algorithm::Concurrency)
        {
            self.logs.push(own);
        }
        let (budget, side) = match Side::of(check) {
            None => (own, 0),
            Some(Side::Holds) => (own, list(holds, &|| key.holds().into())),
            Some(Side::Ban) => (own, list(self.bans.entry(key.ban()).or_default(), &|| key.ban().into())),
            Some(Side::OldPlaces) => (list(places, &|| key.places().into()), own),
        };
        let holds_to_reset = if resets_holds(check) { list(holds, &|| key.holds().into()) } else { 0 };
        KeyNumbers { budget, side, holds_to_reset }
    }
}
