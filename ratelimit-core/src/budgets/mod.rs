//! Remembers whom the store has refused: to answer a flood without asking it again, to keep them
//! refused through an outage, and to tell the operator. It only ever refuses.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hashlink::{DefaultHashBuilder, LruCache};
use parking_lot::Mutex;

use crate::admission::policy::{Demand, Policy};
use crate::caller::key::Key;
use crate::store::script::Plan;
use crate::{Quota, Reason, Refusal};

const SHARDS: usize = 16;
const MAX_ENTRIES: usize = 32_768;
/// A caller leaves the listing, and their count starts anew, this long after their last refusal.
const LATELY: u64 = 10 * 60_000;

/// A caller whom this instance has refused lately.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct RefusedCaller {
    /// The rule's name.
    pub rule: String,
    /// The caller, as [`Caller::listed`](crate::Caller::listed) takes it.
    pub caller: String,
    /// The numbers that the caller was held to.
    pub quota: Quota,
    /// Whether the rule is in shadow, so that these requests went through.
    pub shadow: bool,
    /// Refusals by this instance, since the caller last went ten minutes without one.
    pub refusals: u64,
    /// Seconds since the latest.
    pub seconds_ago: u64,
}

struct Entry {
    key: Key,
    policy: Arc<Policy>,
    plan: Plan,
    standing: Option<Standing>,
    count: u64,
    last: u64,
}

/// A refusal whose wait may not have ended. Times are this process's ticks.
pub(crate) struct Standing {
    pub(crate) refusal: Refusal,
    /// The request that was refused, from [`Refusals::fingerprint`].
    pub(crate) stack: u64,
    pub(crate) received: u64,
    /// Until then, the same request is refused without asking the store.
    pub(crate) fresh_until: u64,
}

impl Standing {
    /// The refusal as it would be given `now`, unless its wait has ended.
    fn at(&self, now: u64) -> Option<Refusal> {
        // A reply may be recorded between another thread's reading of the clock and its look here.
        let refusal = self.refusal.later(now.saturating_sub(self.received));
        refusal.retry_after().is_none_or(|wait| !wait.is_zero()).then_some(refusal)
    }
}

pub(crate) enum Recall {
    /// This very request was refused moments ago.
    Fresh(Refusal),
    /// The store decides; but if it cannot, this still holds.
    Standing(Refusal),
    /// A refusal that does not bear on this request, and whose wait an admission would outdate.
    Unrelated,
}

pub(crate) struct Refusals {
    /// By the key's hash. An entry holds its key, so a collision is only a miss.
    shards: [Mutex<LruCache<u64, Entry>>; SHARDS],
    hasher: DefaultHashBuilder,
    has_entries: AtomicBool,
}

impl Refusals {
    pub(crate) fn new() -> Self {
        Self {
            shards: std::array::from_fn(|_| Mutex::new(LruCache::new(MAX_ENTRIES / SHARDS))),
            hasher: DefaultHashBuilder::default(),
            has_entries: AtomicBool::new(false),
        }
    }

    fn shard(&self, key: &Key) -> (u64, &Mutex<LruCache<u64, Entry>>) {
        let hash = self.hasher.hash_one(key.as_str());
        (hash, &self.shards[hash as usize % SHARDS])
    }

    fn with_entry<T>(&self, key: &Key, visit: impl FnOnce(&mut Entry) -> Option<T>) -> Option<T> {
        if !self.has_entries.load(Relaxed) {
            return None;
        }
        let (hash, shard) = self.shard(key);
        shard.lock().get_mut(&hash).filter(|entry| entry.key == *key).and_then(visit)
    }

    /// Tells stacks apart. A wait is the longest of its stack's, so it is true of that stack alone.
    pub(crate) fn fingerprint(&self, demands: &[Demand]) -> u64 {
        if demands.len() == 1 {
            return 0;
        }
        let mut hasher = self.hasher.build_hasher();
        demands.iter().for_each(|demand| (demand.check.key.as_str(), demand.check.plan).hash(&mut hasher));
        hasher.finish()
    }

    pub(crate) fn recall(&self, demand: &Demand, stack: u64, now: u64) -> Option<Recall> {
        let plan = &demand.check.plan;
        self.with_entry(&demand.check.key, |entry| {
            let standing = entry.standing.as_ref()?;
            // A reload makes new policies, which is what drops remembered refusals.
            let is_same_rule = Arc::ptr_eq(&entry.policy, &demand.policy)
                && (entry.plan.calls, entry.plan.burst) == (plan.calls, plan.burst);
            let is_covered = match standing.refusal.reason() {
                Reason::TooCostly => plan.cost >= entry.plan.cost,
                Reason::Banned => true,
                _ => {
                    plan.cost >= entry.plan.cost
                        || standing.refusal.status().is_some_and(|left| plan.cost > left.remaining())
                }
            };
            let Some(refusal) = standing.at(now).filter(|_| is_same_rule && is_covered) else {
                return Some(Recall::Unrelated);
            };
            // Another cost would be refused too, but with a wait that only the store knows.
            let is_same_request = standing.stack == stack && plan.cost == entry.plan.cost;
            // A refund shortens the wait and an overdraft lengthens it. A rule can start on those at any time.
            if now < standing.fresh_until && is_same_request && !demand.policy.refunds() {
                (entry.count, entry.last) = (entry.count + 1, now);
                return Some(Recall::Fresh(refusal));
            }
            Some(Recall::Standing(refusal))
        })
    }

    /// Counts a refusal and, if it is given, remembers it.
    pub(crate) fn record(&self, demand: &Demand, standing: Option<Standing>, now: u64) {
        let Demand { policy, check, .. } = demand;
        let (hash, shard) = self.shard(&check.key);
        let mut shard = shard.lock();
        let Some(entry) = shard.get_mut(&hash).filter(|entry| entry.key == check.key) else {
            let (key, policy) = (check.key.clone(), Arc::clone(policy));
            shard.insert(hash, Entry { key, policy, plan: check.plan, standing, count: 1, last: now });
            return self.has_entries.store(true, Relaxed);
        };
        entry.count = if now.saturating_sub(entry.last) < LATELY { entry.count + 1 } else { 1 };
        entry.last = now;
        // The refusal of a lesser cost says more, so it stays until its wait ends.
        let says_more = |old: &Standing| {
            entry.plan.cost < check.plan.cost && Arc::ptr_eq(&entry.policy, policy) && old.at(now).is_some()
        };
        if entry.standing.as_ref().is_none_or(|old| standing.is_some() && !says_more(old)) {
            (entry.policy, entry.plan, entry.standing) = (Arc::clone(policy), check.plan, standing);
        }
    }

    /// Drops the standing refusal, but not the count.
    pub(crate) fn forget(&self, key: &Key) {
        self.with_entry(key, |entry| entry.standing.take());
    }

    pub(crate) fn most_refused(&self, count: usize, now: u64) -> Vec<RefusedCaller> {
        let mut callers = Vec::new();
        for shard in &self.shards {
            let shard = shard.lock();
            let mut recent: Vec<_> = shard.iter().map(|(_, e)| e).filter(|e| now < e.last + LATELY).collect();
            recent.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.count));
            callers.extend(recent.into_iter().take(count).map(|entry| {
                let Plan { calls, burst, shadow, .. } = entry.plan;
                RefusedCaller {
                    rule: entry.policy.info.name.clone(),
                    caller: entry.key.caller(),
                    quota: Quota { calls: Some(calls), burst: (burst != calls).then_some(burst) },
                    shadow,
                    refusals: entry.count,
                    seconds_ago: now.saturating_sub(entry.last) / 1000,
                }
            }));
        }
        callers.sort_by_key(|caller| (std::cmp::Reverse(caller.refusals), caller.seconds_ago));
        callers.truncate(count);
        callers
    }
}
