//! Tells the store that this server is alive, and learns how many others are, and what they have changed.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::Link;
use crate::caller::key::Key;
use crate::config::{RateLimiterOptions, Topology};
use crate::error::Error;
use crate::store::check::{Check, Terms};
use crate::store::fleet::{Change, Heartbeat, News};
use crate::store::{Memory, ServerId, Store};

/// The time between heartbeats is the time for which the server has been idle, within these two.
const BUSY_INTERVAL: Duration = Duration::from_secs(1);
const IDLE_INTERVAL: Duration = Duration::from_secs(45);
/// A server that has not been heard from for this long no longer counts.
const LEASE: Duration = Duration::from_secs(120);
const RETRY: Duration = Duration::from_millis(250);
/// After the store was away or has lost its data, every live server is back on its list within this time.
const TIME_TO_RETURN: Duration = Duration::from_secs(60);

pub(super) struct Fleet {
    key_prefix: String,
    is_in_memory: bool,
    server: ServerId,
    link: Link,
    local: Rc<Memory>,
    /// Until then the count of servers may rise but not fall, since counting too many is the safe error.
    doubted_until: Cell<Instant>,
    /// The number of the last change that was heard of. `None` before the first heartbeat.
    seen: Cell<Option<u64>>,
    unannounced: RefCell<Vec<Change>>,
    has_traffic: Cell<bool>,
    /// Rings at the first request after a heartbeat, and when there is something to announce.
    bell: Notify,
}

impl Fleet {
    pub(super) fn new(options: &RateLimiterOptions, server: ServerId, link: Link, local: Rc<Memory>) -> Self {
        let (seen, unannounced, has_traffic, bell) = Default::default();
        Self {
            key_prefix: options.key_prefix.clone(),
            is_in_memory: options.store.topology == Topology::Memory,
            server,
            link,
            local,
            doubted_until: Instant::now().into(),
            seen,
            unannounced,
            has_traffic,
            bell,
        }
    }

    pub(super) fn servers(&self) -> u64 {
        self.link.figures.servers()
    }

    pub(super) fn note_traffic(&self) {
        if !self.has_traffic.replace(true) {
            self.bell.notify_one();
        }
    }

    /// Forgets the budget here, and has the other servers forget it too.
    pub(super) fn announce_reset(&self, key: Key) {
        self.forget(&key);
        self.unannounced.borrow_mut().push(Change::Reset(key));
        self.bell.notify_one();
    }

    fn forget(&self, key: &Key) {
        self.link.notes.forget(key);
        self.local.stand_in(&[&[Check::reset(key.clone(), Terms::NONE)]]);
    }

    /// Runs for as long as the store is open. The first heartbeat has been tried.
    pub(super) async fn run(self: Rc<Self>, store: Rc<dyn Store>, mut last_result: Result<(), Error>) {
        let mut active_at = Instant::now();
        loop {
            let beat_at = Instant::now();
            match last_result {
                Ok(()) => self.next_beat(beat_at, (beat_at - active_at).clamp(BUSY_INTERVAL, IDLE_INTERVAL)).await,
                Err(_) => sleep_until(beat_at + RETRY).await,
            }
            if self.has_traffic.take() {
                active_at = Instant::now();
            }
            last_result = self.beat(&*store, LEASE).await;
        }
    }

    /// Ends when a heartbeat is due: after `interval`, sooner if there is traffic, and at once to announce something.
    async fn next_beat(&self, last: Instant, interval: Duration) {
        while self.unannounced.borrow().is_empty() {
            tokio::select! {
                () = sleep_until(last + if self.has_traffic.get() { BUSY_INTERVAL } else { interval }) => return,
                () = self.bell.notified() => {}
            }
        }
    }

    pub(super) async fn join(&self, store: &dyn Store) -> Result<(), Error> {
        self.beat(store, LEASE).await
    }

    pub(super) async fn leave(&self, store: &dyn Store) {
        let _ = self.beat(store, Duration::ZERO).await;
    }

    async fn beat(&self, store: &dyn Store, lease: Duration) -> Result<(), Error> {
        let changes = self.unannounced.borrow().clone();
        // On Redis, servers come and go in real time even under a test clock.
        let now = self.is_in_memory.then(|| self.link.clock.now());
        let heartbeat = Heartbeat { now, server: self.server, lease, seen: self.seen.get(), changes: &changes };
        let news = store.call_fleet(heartbeat.call(&self.key_prefix)).await.and_then(|reply| News::read(&reply));
        let news = news.inspect_err(|_| self.doubt())?;
        self.unannounced.borrow_mut().drain(..changes.len());

        if !news.was_listed && self.seen.get().is_some() {
            self.doubt();
        }
        let counted = &self.link.figures.counted_servers;
        let least = if Instant::now() < self.doubted_until.get() { counted.load(Relaxed) } else { 0 };
        counted.store(news.servers.max(least), Relaxed);

        self.seen.set(Some(news.last_change));
        for Change::Reset(key) in &news.changes {
            self.forget(key);
        }
        Ok(())
    }

    fn doubt(&self) {
        self.doubted_until.set(Instant::now() + TIME_TO_RETURN);
    }
}
