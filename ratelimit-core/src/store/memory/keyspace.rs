//! An expiring map, bounded in bytes.

use std::collections::VecDeque;

use hashbrown::HashMap;

use super::worth::Worth;

/// What a key costs besides its bytes: its entry, its share of the table, and three allocations' headers.
const OVERHEAD: usize = 192;
/// Expired keys are dropped this often, in milliseconds, even when there is room.
const SWEEP_INTERVAL: u64 = 10_000;

pub(super) enum Stored {
    Text(Box<[u8]>),
    List(VecDeque<Box<[u8]>>),
}

pub(super) struct Entry {
    pub(super) value: Stored,
    pub(super) expires: u64,
    /// The bytes in `value`, kept as it changes so that a long list is never measured.
    length: usize,
    worth: Worth,
    touched: u64,
}

pub(super) struct Keyspace {
    max_bytes: usize,
    /// Entries are boxed because the table can be two thirds empty.
    entries: HashMap<Box<[u8]>, Box<Entry>>,
    bytes: usize,
    /// The time of the running script.
    pub(super) now: u64,
    touches: u64,
    swept: u64,
}

fn size(key: &[u8], entry: &Entry) -> usize {
    key.len() + entry.length + OVERHEAD
}

impl Keyspace {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self { max_bytes, entries: HashMap::new(), bytes: 0, now: 0, touches: 0, swept: 0 }
    }

    pub(super) fn begin(&mut self, now: u64) {
        self.now = now;
    }

    /// Reading is a touch, so a caller who keeps being refused is not forgotten.
    pub(super) fn get(&mut self, key: &[u8]) -> Option<&mut Entry> {
        let entry = self.entries.get_mut(key).filter(|entry| entry.expires > self.now)?;
        self.touches += 1;
        entry.touched = self.touches;
        Some(entry)
    }

    /// `None` keeps the key's expiry.
    pub(super) fn set(&mut self, key: &[u8], text: &[u8], expires: Option<u64>) {
        let Some(entry) = self.entries.get_mut(key) else {
            return self.insert(key, Stored::Text(text.into()), text.len(), expires.unwrap_or(u64::MAX));
        };
        match &mut entry.value {
            Stored::Text(old) if old.len() == text.len() => old.copy_from_slice(text),
            value => *value = Stored::Text(text.into()),
        }
        self.bytes = self.bytes + text.len() - entry.length;
        (entry.length, entry.touched) = (text.len(), self.touches);
        entry.expires = expires.unwrap_or(entry.expires);
    }

    fn insert(&mut self, key: &[u8], value: Stored, length: usize, expires: u64) {
        self.remove(key);
        self.touches += 1;
        let entry = Entry { value, expires, length, worth: Worth::Spent(0), touched: self.touches };
        self.bytes += size(key, &entry);
        self.entries.insert(key.into(), Box::new(entry));
    }

    /// Changes a list, which is created if need be. `change` returns the bytes that it adds.
    pub(super) fn change_list(&mut self, key: &[u8], change: impl FnOnce(&mut VecDeque<Box<[u8]>>) -> isize) {
        if self.get(key).is_none() {
            self.insert(key, Stored::List(VecDeque::new()), 0, u64::MAX);
        }
        if let Some(Entry { value: Stored::List(list), length, .. }) = self.entries.get_mut(key).map(Box::as_mut) {
            let added = change(list);
            *length = length.saturating_add_signed(added);
            self.bytes = self.bytes.saturating_add_signed(added);
        }
    }

    pub(super) fn set_worth(&mut self, key: &[u8], worth: Worth) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.worth = worth;
        }
    }

    pub(super) fn remove(&mut self, key: &[u8]) {
        self.bytes -= self.entries.remove(key).map_or(0, |entry| size(key, &entry));
    }

    fn retain(&mut self, keep: impl Fn(&Entry) -> bool) {
        self.entries.retain(|key, entry| {
            self.bytes -= if keep(entry) { 0 } else { size(key, entry) };
            keep(entry)
        });
    }

    fn sweep(&mut self, now: u64) {
        self.swept = now;
        self.retain(|entry| entry.expires > now);
    }

    pub(super) fn tidy(&mut self, now: u64) {
        if now.abs_diff(self.swept) >= SWEEP_INTERVAL {
            self.sweep(now);
            self.entries.shrink_to(4 * self.entries.len());
        }
    }

    /// Once full, frees the tenth that says least, so that the cost of a pass is spread over many writes.
    pub(super) fn make_room(&mut self) {
        if self.bytes <= self.max_bytes {
            return;
        }
        self.sweep(self.now);
        let before = self.entries.len();
        while self.bytes > self.max_bytes / 10 * 9 {
            let rank = |entry: &Entry| (entry.worth, entry.touched);
            let may_go = self.entries.values().filter(|entry| entry.worth != Worth::Fleet);
            let mut ranks: Vec<_> = may_go.map(|entry| rank(entry)).collect();
            if ranks.is_empty() {
                break;
            }
            let share = (self.bytes - self.max_bytes / 10 * 9) * ranks.len() / self.bytes;
            let (_, &mut cutoff, _) = ranks.select_nth_unstable(share);
            self.retain(|entry| rank(entry) > cutoff);
        }
        if self.entries.len() < before {
            crate::telemetry::evicted(before - self.entries.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAX_BYTES: usize = 56 << 20;

    #[test]
    fn drops_expired_keys_first_and_then_the_least_recently_touched() {
        let (mut keyspace, megabyte) = (Keyspace::new(MAX_BYTES), vec![0; (1 << 20) - OVERHEAD - 1]);
        let mut add = |keys: std::ops::Range<u8>, expires, now| {
            keyspace.begin(now);
            keyspace.get(&[0]);
            keys.for_each(|key| keyspace.set(&[key], &megabyte, Some(expires)));
            keyspace.make_room();
            assert!(keyspace.bytes <= MAX_BYTES);
            (0..=u8::MAX).filter(|key| keyspace.entries.contains_key(&[*key][..])).collect::<Vec<_>>()
        };
        add(0..40, 100, 0);
        add(40..56, 10, 0);
        assert_eq!(add(56..57, 100, 10), (0..40).chain([56]).collect::<Vec<_>>());
        assert_eq!(add(57..73, 100, 10), [0].into_iter().chain(8..40).chain(56..73).collect::<Vec<_>>());
    }

    #[test]
    fn drops_what_says_least_first_and_never_the_fleets_keys() {
        let (mut keyspace, value) = (Keyspace::new(MAX_BYTES), vec![0; 12 << 20]);
        let worths = [Worth::Fleet, Worth::Ban, Worth::Spent(9), Worth::Spent(1)].into_iter().chain([Worth::Fleet; 5]);
        let kept = (0..).zip(worths).map(|(key, worth)| {
            keyspace.set(&[key], &value, None);
            keyspace.set_worth(&[key], worth);
            keyspace.make_room();
            (0..4).filter(|key| keyspace.entries.contains_key(&[*key][..])).count()
        });
        assert_eq!(kept.collect::<Vec<_>>(), [1, 2, 3, 4, 3, 2, 1, 1, 1]);
        assert!(keyspace.get(&[0]).is_some());
    }
}
