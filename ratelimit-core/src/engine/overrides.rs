//! This server's copy of the fleet's blocks and overrides. Requests read it without a lock.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use arc_swap::{ArcSwap, ArcSwapOption};
use ipnet::IpNet;
use parking_lot::Mutex;

use crate::clock::Clock;
use crate::error::Error;
use crate::rule::period::DAY;
use crate::store::Store;
use crate::store::fleet::Meta;
use crate::store::fleet::entry::{BUCKETS, Entry, Name, Subject};
use crate::store::fleet::overrides::{Edited, Piece, StoredBucket};

/// The sizes of the networks that are blocked: whether each is IPv6, and its prefix length.
type Sizes = BTreeSet<(bool, u8)>;

pub(crate) struct Overrides {
    clock: Clock,
    /// How far the store's clock is ahead of ours, in milliseconds.
    skew: AtomicI64,
    has_entries: AtomicBool,
    sizes: ArcSwap<Sizes>,
    buckets: Box<[ArcSwapOption<Bucket>]>,
    is_loaded: AtomicBool,
    /// Whoever changes the copy holds this.
    versions: Mutex<Versions>,
}

pub(crate) struct Bucket {
    /// Sorted by subject.
    pub(crate) entries: Vec<Arc<Entry>>,
    sizes: Sizes,
    last_end: u64,
}

impl Bucket {
    fn new(mut entries: Vec<Arc<Entry>>) -> Self {
        entries.shrink_to_fit();
        let size = |entry: &Arc<Entry>| match entry.name.subject {
            Subject::Network(network) => Some((network.addr().is_ipv6(), network.prefix_len())),
            Subject::Caller(_) => None,
        };
        let last_end = entries.iter().map(|entry| entry.until).max().unwrap_or(0);
        Self { sizes: entries.iter().filter_map(size).collect(), last_end, entries }
    }
}

struct Versions {
    of_buckets: Vec<u64>,
    /// The whole list's when it was last read to the end, and the time of that.
    of_list: Option<u64>,
    read_at: u64,
    /// The buckets that this server has edited since the last read began.
    edited: BTreeSet<usize>,
}

impl Overrides {
    pub(super) fn new(clock: Clock) -> Self {
        let (skew, has_entries, sizes, is_loaded) = Default::default();
        let versions =
            Versions { of_buckets: vec![0; BUCKETS], of_list: None, read_at: 0, edited: BTreeSet::new() }.into();
        let buckets = (0..BUCKETS).map(|_| ArcSwapOption::empty()).collect();
        Self { clock, skew, has_entries, sizes, buckets, is_loaded, versions }
    }

    /// The time on the clock that entries go by: the store's, or a test's.
    pub(crate) fn now(&self) -> u64 {
        self.clock.now().saturating_add_signed(self.skew.load(Relaxed))
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.has_entries.load(Relaxed)
    }

    pub(crate) fn has_networks(&self) -> bool {
        !self.is_empty() && !self.sizes.load().is_empty()
    }

    pub(super) fn is_loaded(&self) -> bool {
        self.is_loaded.load(Relaxed)
    }

    /// Visits the subject's entries that are in force.
    pub(crate) fn visit(&self, subject: &Subject<'_>, now: u64, mut visit: impl FnMut(&Entry)) {
        let Some(bucket) = &*self.buckets[subject.bucket()].load() else { return };
        let first = bucket.entries.partition_point(|entry| entry.name.subject < *subject);
        let its_own = bucket.entries[first..].iter().take_while(|entry| entry.name.subject == *subject);
        its_own.filter(|entry| now < entry.until).for_each(|entry| visit(entry));
    }

    /// Visits the blocks in force on networks that hold this address.
    pub(crate) fn visit_networks(&self, address: IpAddr, now: u64, mut visit: impl FnMut(&Entry)) {
        let sizes = self.sizes.load();
        let of_family = sizes.iter().filter(|(is_v6, _)| *is_v6 == address.is_ipv6());
        for network in of_family.filter_map(|(_, length)| IpNet::new(address, *length).ok()) {
            self.visit(&Subject::Network(network.trunc()), now, &mut visit);
        }
    }

    pub(crate) fn buckets(&self) -> impl Iterator<Item = Arc<Bucket>> {
        self.buckets.iter().filter_map(ArcSwapOption::load_full)
    }

    /// Puts this server's own edit in force here, at once.
    pub(super) fn accept_edit(&self, name: &Name, Edited { before, after, entry }: &Edited) {
        let (index, now, versions) = (name.subject.bucket(), self.now(), &mut *self.versions.lock());
        let known = versions.of_buckets[index];
        versions.edited.insert(index);
        if known >= *after {
            return;
        }
        let mut entries = self.buckets[index].load().as_ref().map_or_else(Vec::new, |bucket| bucket.entries.clone());
        entries.retain(|other| other.name != *name && now < other.until);
        if let Some(entry) = entry {
            entries.insert(entries.partition_point(|other| other.name.subject < name.subject), Arc::new(entry.clone()));
        }
        // If the bucket had changed before, it keeps its old version here, and so is fetched after the next heartbeat.
        self.install(index, if known == *before { *after } else { known }, entries, versions);
    }

    fn install(&self, index: usize, version: u64, entries: Vec<Arc<Entry>>, versions: &mut Versions) {
        let bucket = Arc::new(Bucket::new(entries));
        let known = self.sizes.load_full();
        if !bucket.sizes.is_subset(&known) {
            self.sizes.store(Arc::new(&bucket.sizes | &known));
        }
        let has_entries = !bucket.entries.is_empty();
        self.has_entries.fetch_or(has_entries, Relaxed);
        self.buckets[index].store(has_entries.then_some(bucket));
        versions.of_buckets[index] = version;
    }

    /// The store has just told its time. A small difference is only the way that the reply took.
    pub(super) fn hear_time(&self, stores_time: u64) {
        let skew = stores_time.cast_signed() - self.clock.now().cast_signed();
        self.skew.store(if skew.abs() > 1000 && self.clock.test_time().is_none() { skew } else { 0 }, Relaxed);
    }

    /// Brings the copy up to the version that a heartbeat told of. Reading renews the keys, so it is also done daily.
    pub(super) async fn catch_up(&self, version: u64, store: &dyn Store, meta: &Meta) -> Result<(), Error> {
        let is_behind = {
            let known = &mut *self.versions.lock();
            let needs_renewing = version != 0 && self.now().abs_diff(known.read_at) > DAY;
            !std::mem::take(&mut known.edited).is_empty() || known.of_list != Some(version) || needs_renewing
        };
        if is_behind {
            self.versions.lock().of_list = None;
            self.read(store, meta).await?;
        }
        if is_behind || version != 0 {
            self.drop_ended_sizes();
        }
        Ok(())
    }

    async fn read(&self, store: &dyn Store, meta: &Meta) -> Result<(), Error> {
        let (mut next, mut first_version, had_entries) = (Some(0), None, !self.is_empty());
        while let Some(from) = next {
            let call = Piece::call(from, &self.versions.lock().of_buckets, meta);
            let piece = Piece::read(&store.call_fleet(call).await?)?;
            let versions = &mut *self.versions.lock();
            for StoredBucket { index, version, mut entries } in piece.buckets {
                // A bucket that this server has edited meanwhile may be newer here. It waits for the next heartbeat.
                if !versions.edited.contains(&index) {
                    entries.sort_by(|a, b| a.name.subject.cmp(&b.name.subject));
                    self.install(index, version, entries.into_iter().map(Arc::new).collect(), versions);
                }
            }
            first_version.get_or_insert(piece.version);
            next = piece.next;
        }
        if had_entries && first_version == Some(0) {
            tracing::warn!(target: "ratelimit", "Redis has lost the blocks and overrides, so they no longer apply");
        }
        // What has changed since the first piece is fetched after the next heartbeat.
        let versions = &mut *self.versions.lock();
        (versions.of_list, versions.read_at) = (first_version, self.now());
        self.is_loaded.store(true, Relaxed);
        Ok(())
    }

    /// Spares requests the look-ups for entries that are gone or have ended.
    fn drop_ended_sizes(&self) {
        let (_writing, now) = (self.versions.lock(), self.now());
        let live: Vec<_> = self.buckets().filter(|bucket| now < bucket.last_end).collect();
        self.sizes.store(Arc::new(live.iter().flat_map(|bucket| &bucket.sizes).copied().collect()));
        self.has_entries.store(!live.is_empty(), Relaxed);
    }
}
