//! A server's part of a budget while the store is away, and the note that it is cut from.

use crate::engine::notes::Outage;
use crate::rule::Algorithm;
use crate::store::check::{Outcome, Terms, Verdict};

const SLICES: u64 = 8;

/// What a budget's share depends on. Times are this process's ticks.
#[derive(Default)]
pub(super) enum Note {
    #[default]
    None,
    /// For a rate: what the store has admitted through this server, in each eighth of the last period.
    OwnUse { slices: [u64; SLICES as usize], newest: u64 },
    /// For a quota: what the store last said was spent. It is all back by `until`.
    Spent { units: u64, until: u64 },
}

/// The number of the slice that a tick is in.
fn slice(terms: &Terms, tick: u64) -> u64 {
    tick * SLICES / terms.period.longest()
}

impl Note {
    /// The store has said what is left, before `spent` was taken.
    pub(super) fn heard(&mut self, terms: &Terms, outcome: &Outcome, spent: u64, now: u64) {
        if terms.period.is_quota() {
            let told = outcome.reset.saturating_sub(outcome.now);
            let is_window_end = terms.algorithm == Algorithm::FixedWindow && outcome.verdict != Verdict::Banned;
            let lasts = if is_window_end { told } else { told.max(terms.period.longest()) };
            *self = Self::Spent { units: terms.burst.saturating_add_signed(-outcome.room), until: now + lasts };
        }
        self.spend(terms, spent, now);
    }

    /// Units were spent through this server, with the store's leave.
    pub(super) fn spend(&mut self, terms: &Terms, spent: u64, now: u64) {
        let current = slice(terms, now);
        match self {
            Self::Spent { units, .. } => *units += spent,
            Self::OwnUse { slices, newest } => {
                for begun in (*newest + 1..=current).take(SLICES as usize) {
                    slices[(begun % SLICES) as usize] = 0;
                }
                *newest = current.max(*newest);
                slices[(*newest % SLICES) as usize] += spent;
            }
            Self::None if spent > 0 && !terms.period.is_quota() => {
                *self = Self::OwnUse { slices: Default::default(), newest: current };
                self.spend(terms, spent, now);
            }
            Self::None => {}
        }
    }

    pub(super) fn refund(&mut self, mut refund: u64) {
        match self {
            Self::Spent { units, .. } => *units = units.saturating_sub(refund),
            // From the newest slices, which can only make the share smaller than the truth would.
            Self::OwnUse { slices, newest } => {
                for age in 0..SLICES {
                    let units = &mut slices[((*newest + SLICES - age) % SLICES) as usize];
                    let taken = refund.min(*units);
                    (*units, refund) = (*units - taken, refund - taken);
                }
            }
            Self::None => {}
        }
    }

    /// Own use in the period up to `tick`, or what is spent of a quota then.
    fn units(&self, terms: &Terms, tick: u64) -> u64 {
        match self {
            Self::OwnUse { slices, newest } => {
                let still_counted = SLICES.saturating_sub(slice(terms, tick).saturating_sub(*newest));
                (0..still_counted).map(|age| slices[((*newest + SLICES - age) % SLICES) as usize]).sum()
            }
            Self::Spent { units, until } if tick < *until => *units,
            _ => 0,
        }
    }

    /// The terms that this server holds the caller to by itself.
    pub(super) fn share(&self, terms: &Terms, outage: Outage, now: u64) -> Terms {
        let Terms { calls, burst, .. } = *terms;
        let part = |amount: u64| amount.div_ceil(outage.servers);
        let has_bucket = terms.algorithm == Algorithm::TokenBucket || burst < calls;
        if terms.period.is_quota() {
            let remaining = part(burst.saturating_sub(self.units(terms, now)));
            // What a bucket has left says how full it is, and nothing about its refill.
            return Terms { calls: if has_bucket { part(calls) } else { remaining }, burst: remaining, ..*terms };
        }
        // Own use does not age during an outage, so a share neither grows nor shrinks in a long one.
        let own_use = self.units(terms, outage.since);
        let share = calls.min(own_use + part(calls));
        if !has_bucket {
            return Terms { calls: share, burst: share, ..*terms };
        }
        let own_burst = (u128::from(burst) * u128::from(own_use) / u128::from(calls + burst)) as u64;
        let most = if terms.algorithm == Algorithm::Hybrid { burst.min(share) } else { burst };
        Terms { calls: share, burst: most.min(own_burst + part(burst)), ..*terms }
    }

    /// The part of the limit that it tells of, in 65,536ths.
    pub(super) fn weight(&self, terms: &Terms, now: u64) -> u64 {
        (u128::from(self.units(terms, now)) << 16).div_ceil(terms.calls.max(1).into()).min(1 << 16) as u64
    }
}
