//! Tells the store that this server is alive, and learns how many others are, and what they have changed.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout};

use super::Link;
use crate::caller::key::Key;
use crate::config::{RateLimiterOptions, Topology};
use crate::error::Error;
use crate::store::check::{Check, Terms};
use crate::store::fleet::heartbeat::{Change, Heartbeat, News};
use crate::store::{Memory, ServerId, Store};

/// The time between heartbeats is the time for which the server has been idle, within these two. A busy server has
/// its news before the last is a second old, so its requests never wait for any.
const BUSY_INTERVAL: Duration = Duration::from_millis(800);
const IDLE_INTERVAL: Duration = Duration::from_secs(45);
/// A server that has not been heard from for this long no longer counts.
pub(super) const LEASE: Duration = Duration::from_secs(120);
const RETRY: Duration = Duration::from_millis(250);
/// After the store was away or has lost its data, every live server is back on its list within this time.
const TIME_TO_RETURN: Duration = Duration::from_secs(60);

pub(super) struct Fleet {
    timeout: Duration,
    is_in_memory: bool,
    server: ServerId,
    link: Link,
    local: Rc<Memory>,
    /// Until then the count of servers may rise but not fall, since counting too many is the safe error.
    doubted_until: Cell<Instant>,
    /// The number of the last change that was heard of. `None` before the first heartbeat.
    seen: Cell<Option<u64>>,
    unannounced: RefCell<Vec<Change>>,
}

impl Fleet {
    pub(super) fn new(options: &RateLimiterOptions, server: ServerId, link: Link, local: Rc<Memory>) -> Self {
        let (seen, unannounced) = Default::default();
        Self {
            timeout: options.timeout,
            is_in_memory: options.store.topology == Topology::Memory,
            server,
            link,
            local,
            doubted_until: Instant::now().into(),
            seen,
            unannounced,
        }
    }

    pub(super) fn servers(&self) -> u64 {
        self.link.figures.servers()
    }

    pub(super) fn note_traffic(&self) {
        self.link.pulse.note_traffic();
    }

    /// Forgets the budget here, and has the other servers forget it too.
    pub(super) fn announce_reset(&self, key: Key) {
        self.forget(&key);
        self.unannounced.borrow_mut().push(Change::Reset(key));
        self.link.pulse.bell.notify_one();
    }

    fn forget(&self, key: &Key) {
        self.link.notes.forget(key);
        self.local.stand_in(&[&[Check::reset(key.clone(), Terms::NONE)]]);
    }

    /// Runs for as long as the store is open. The first heartbeat has been tried.
    pub(super) async fn run(self: Rc<Self>, store: Rc<dyn Store>, mut last_result: Result<(), Error>) {
        let (mut active_at, mut beat_at) = (Instant::now(), Instant::now());
        loop {
            match last_result {
                Ok(()) => self.next_beat(beat_at, (beat_at - active_at).clamp(BUSY_INTERVAL, IDLE_INTERVAL)).await,
                Err(_) => self.next_try().await,
            }
            beat_at = Instant::now();
            if self.link.pulse.take_traffic() {
                active_at = beat_at;
            }
            last_result = self.join(&*store).await;
        }
    }

    /// Ends when a heartbeat is due: after `interval`, sooner if there is traffic, and at once if someone needs it.
    async fn next_beat(&self, last: Instant, interval: Duration) {
        let pulse = &self.link.pulse;
        while self.unannounced.borrow().is_empty() && !pulse.is_awaited() {
            tokio::select! {
                () = sleep_until(last + if pulse.has_traffic() { BUSY_INTERVAL } else { interval }) => return,
                () = pulse.bell.notified() => {}
            }
        }
    }

    /// Ends after a pause, or when a request waits for a first copy from a store that has just come up.
    async fn next_try(&self) {
        let is_wanted = async {
            while !self.link.pulse.is_awaited() {
                self.link.pulse.bell.notified().await;
            }
        };
        let _ = timeout(RETRY, is_wanted).await;
    }

    /// Takes or renews this server's place in the fleet, and brings its blocks and overrides up to date.
    pub(super) async fn join(&self, store: &dyn Store) -> Result<(), Error> {
        let (Link { pulse, overrides, meta, .. }, asked_at) = (&self.link, Instant::now());
        let joining = async {
            let news = self.without_holding_up(self.beat(store, LEASE)).await?;
            if asked_at.elapsed() < BUSY_INTERVAL {
                overrides.hear_time(news.now);
            }
            self.without_holding_up(overrides.catch_up(news.overrides_version, store, meta)).await
        };
        let result = joining.await;
        // On `memory://` there is nobody else to hear from.
        pulse.end_beat((result.is_ok() && !self.is_in_memory).then(|| asked_at.into_std()));
        result
    }

    /// Once the step has taken longer than `timeout`, requests stop waiting, and go by the copy that there is.
    async fn without_holding_up<T>(&self, step: impl Future<Output = T>) -> T {
        let mut step = pin!(step);
        if let Ok(result) = timeout(self.timeout, &mut step).await {
            return result;
        }
        self.link.pulse.end_beat(None);
        step.await
    }

    pub(super) async fn leave(&self, store: &dyn Store) {
        let _ = tokio::join!(self.beat(store, Duration::ZERO), self.link.report());
    }

    async fn beat(&self, store: &dyn Store, lease: Duration) -> Result<News, Error> {
        let changes = self.unannounced.take();
        let heartbeat = Heartbeat { server: self.server, lease, seen: self.seen.get(), changes: &changes };
        let news = store.call_fleet(heartbeat.call(&self.link.meta)).await.and_then(|reply| News::read(&reply));
        let news = news.inspect_err(|_| {
            self.doubt();
            self.unannounced.borrow_mut().extend(changes);
        })?;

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
        Ok(news)
    }

    fn doubt(&self) {
        self.doubted_until.set(Instant::now() + TIME_TO_RETURN);
    }
}
