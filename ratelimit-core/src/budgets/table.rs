//! A map from keys to what is known of them, shared by all threads and bounded in bytes.
//!
//! The caches that libraries offer drop what was used least or longest ago. That lets a flood of one-off callers
//! push out a ban, so this one drops what says least.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};
use parking_lot::Mutex;

use crate::caller::key::Key;
use crate::lowest::is_among_lowest;

const SHARDS: usize = 64;
const MAX_BYTES: usize = 32 << 20;

pub(super) trait Worth: Default {
    /// What the value holds on the heap.
    fn heap_bytes(&self) -> usize;

    /// How much would be lost with it. Zero is nothing.
    fn worth(&self, now: u64) -> u64;
}

pub(super) struct Table<T> {
    shards: Box<[Mutex<Shard<T>>]>,
    hasher: DefaultHashBuilder,
}

#[derive(Default)]
struct Shard<T> {
    entries: HashTable<(Key, T)>,
    bytes: usize,
}

/// The table has up to two buckets for each entry, and each allocation has a header.
fn bytes<T: Worth>(key: &Key, value: &T) -> usize {
    2 * size_of::<(Key, T)>() + key.as_str().len() + 32 + value.heap_bytes()
}

impl<T: Worth> Table<T> {
    pub(super) fn new() -> Self {
        Self { shards: (0..SHARDS).map(|_| Mutex::default()).collect(), hasher: DefaultHashBuilder::default() }
    }

    fn shard(&self, hash: u64) -> &Mutex<Shard<T>> {
        // The table itself uses the lowest bits and the highest.
        &self.shards[(hash >> 32) as usize % SHARDS]
    }

    pub(super) fn visit<R>(&self, key: &Key, visit: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        let hash = self.hasher.hash_one(key.as_str());
        self.shard(hash).lock().entries.find_mut(hash, |(known, _)| known == key).and_then(|(_, value)| visit(value))
    }

    /// Visits the key's value, which starts as the default. Only here may what it holds on the heap change.
    pub(super) fn update<R>(&self, key: &Key, now: u64, visit: impl FnOnce(&mut T) -> R) -> R {
        let hash = self.hasher.hash_one(key.as_str());
        let shard = &mut *self.shard(hash).lock();
        let rehash = |(key, _): &(Key, T)| self.hasher.hash_one(key.as_str());
        if shard.bytes > MAX_BYTES / SHARDS {
            shard.make_room(now);
            // Removal leaves marks in the table, which would add up until it doubled its size.
            for kept in Vec::from_iter(shard.entries.drain()) {
                shard.entries.insert_unique(rehash(&kept), kept, rehash);
            }
        }
        let entry = shard.entries.entry(hash, |(known, _)| known == key, rehash).or_insert_with(|| {
            shard.bytes += bytes(key, &T::default());
            (key.clone(), T::default())
        });
        let (_, value) = entry.into_mut();
        shard.bytes -= value.heap_bytes();
        let result = visit(value);
        shard.bytes += value.heap_bytes();
        result
    }

    pub(super) fn for_each(&self, mut visit: impl FnMut(&Key, &mut T)) {
        for shard in &self.shards {
            shard.lock().entries.iter_mut().for_each(|(key, value)| visit(key, value));
        }
    }
}

impl<T: Worth> Shard<T> {
    /// Drops all that is worth nothing, and at least a quarter, so that the cost of a pass is spread over many inserts.
    fn make_room(&mut self, now: u64) {
        let worths = self.entries.iter().map(|(_, value)| value.worth(now)).collect();
        let mut is_lowest = is_among_lowest(worths, self.entries.len() / 4 + 1);
        self.entries.retain(|(key, value)| {
            let worth = value.worth(now);
            let is_dropped = is_lowest(worth) || worth == 0;
            self.bytes -= if is_dropped { bytes(key, value) } else { 0 };
            !is_dropped
        });
    }
}
