//! The limiter's own thread. It owns the connections, the deadlines and the Lua state, so a handler
//! that blocks its worker cannot make a healthy Redis look slow.

mod answers;
mod backlog;
mod calls;
mod deadlines;
mod dispatch;
mod fallback;
mod heartbeat;
pub(crate) mod holds;
mod inbox;
pub(crate) mod notes;
pub(crate) mod overrides;
mod places;
pub(crate) mod pulse;
mod reports;
mod run;
pub(crate) mod survey;
pub(crate) mod tab;
pub(crate) mod task;
mod warm_up;
mod write_back;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use tokio::sync::{OnceCell, oneshot};

use self::calls::Calls;
use self::inbox::Inbox;
use self::notes::Notes;
use self::overrides::Overrides;
use self::pulse::{Pulse, Refresh};
use self::reports::Reports;
use self::task::{Question, Reply, Ruling, Task};
use crate::clock::Clock;
use crate::config::{RateLimiterOptions, Topology};
use crate::error::Error;
use crate::store::CredentialsHook;
use crate::store::fleet::Meta;
use crate::store::fleet::entry::Name;
use crate::store::fleet::overrides::{Edit, Edited};
use crate::store::health::{Health, NodeStates};
use crate::telemetry::tally::Tally;

/// The app's side of the thread. Dropping it ends the thread, once all that is queued has been sent.
pub(crate) struct Engine {
    link: Link,
    /// Started when the limiter is first enabled.
    thread: OnceCell<JoinHandle<()>>,
}

/// What both sides have.
#[derive(Clone)]
struct Link {
    inbox: Arc<Inbox>,
    states: Arc<NodeStates>,
    figures: Arc<Figures>,
    notes: Arc<dyn Notes>,
    meta: Meta,
    calls: Arc<Calls>,
    pulse: Arc<Pulse>,
    overrides: Arc<Overrides>,
    reports: Arc<Reports>,
    clock: Clock,
    credentials: Option<CredentialsHook>,
}

#[derive(Default)]
struct Figures {
    /// As the store last told.
    counted_servers: AtomicU64,
    min_instances: AtomicU64,
    unwritten_usage: AtomicU64,
}

impl Figures {
    fn servers(&self) -> u64 {
        self.counted_servers.load(Relaxed).max(self.min_instances.load(Relaxed)).max(1)
    }
}

impl Engine {
    /// `tallies` has each rule's, in the order of their ids.
    pub(crate) fn new(
        options: &RateLimiterOptions,
        clock: Clock,
        notes: Arc<dyn Notes>,
        tallies: Vec<Arc<Tally>>,
        credentials: Option<CredentialsHook>,
    ) -> Self {
        let is_in_memory = options.store.topology == Topology::Memory;
        let link = Link {
            inbox: Arc::default(),
            states: Arc::default(),
            figures: Arc::default(),
            notes,
            meta: Meta { key_prefix: options.key_prefix.clone(), clock: is_in_memory.then(|| clock.clone()) },
            calls: Arc::new(Calls::new()),
            pulse: Arc::new(Pulse::new()),
            overrides: Arc::new(Overrides::new(clock.clone())),
            reports: Arc::new(Reports::new(tallies)),
            clock,
            credentials,
        };
        Self { link, thread: OnceCell::new() }
    }

    /// Starts the thread unless it runs, and waits for its first attempt to connect.
    pub(crate) async fn start(&self, options: &RateLimiterOptions) -> Result<(), Error> {
        self.link.figures.min_instances.store(options.min_instances, Relaxed);
        let cannot_start = |cause: &dyn std::fmt::Display| Error::Store(format!("cannot start its thread: {cause}"));
        let start = async || {
            let (options, link) = (options.clone(), self.link.clone());
            let (report, started) = oneshot::channel();
            let thread = thread::Builder::new().name("ratelimit".into()).spawn(move || run::run(options, link, report));
            let thread = thread.map_err(|error| cannot_start(&error))?;
            started.await.map_err(|error| cannot_start(&error))??;
            Ok(thread)
        };
        self.thread.get_or_try_init(start).await.map(drop)
    }

    pub(crate) fn is_started(&self) -> bool {
        self.thread.initialized()
    }

    /// Queues a task that nobody waits for.
    pub(crate) fn tell(&self, task: Task) {
        self.link.inbox.push(task);
    }

    /// Queues a question now. If the queue is full, or the thread panics over it, nobody rules on it.
    pub(crate) fn ask(&self, question: Question) -> impl Future<Output = Reply> + use<> {
        let (count, (sender, reply)) = (question.checks.len(), oneshot::channel());
        self.link.inbox.push(Task::Ask(question, sender));
        async move { reply.await.unwrap_or_else(|_| Reply::Ruled((0..count).map(|_| Ruling::NONE).collect())) }
    }

    pub(crate) fn overrides(&self) -> &Overrides {
        &self.link.overrides
    }

    /// Whether the copy of the blocks and overrides is too old to decide by, and the store can give a newer one.
    pub(crate) fn is_stale(&self) -> bool {
        let Link { pulse, overrides, states, .. } = &self.link;
        if overrides.is_loaded() { pulse.is_stale() } else { self.is_started() && !states.is_degraded() }
    }

    /// Tells the heartbeat of a decision, and starts one now if the copy is stale.
    pub(crate) fn refresh_if_stale(&self) -> Option<Refresh> {
        self.link.pulse.note_traffic();
        self.is_stale().then(|| self.link.pulse.refresh(|| self.is_stale()))?
    }

    pub(crate) async fn be_fresh(&self) {
        if let Some(refresh) = self.refresh_if_stale() {
            refresh.ended().await;
        }
    }

    /// Brings the copy up to date however young it is, unless the store is away.
    pub(crate) async fn refresh_now(&self) {
        if let Some(refresh) = self.link.pulse.refresh(|| self.link.pulse.can_refresh()) {
            refresh.ended().await;
        }
    }

    /// Makes the edit in the store, and then here. `None` if there was nothing to remove.
    pub(crate) async fn edit_override(&self, name: &Name, edit: &Edit) -> Result<Option<Edited>, Error> {
        let Link { calls, meta, clock, overrides, .. } = &self.link;
        self.link.server()?;
        let edited = Edit::read(&calls.run(edit.call(name, meta, clock)).await?)?;
        Ok(edited.inspect(|edited| overrides.accept_edit(name, edited)))
    }

    pub(crate) fn health(&self, enabled: bool) -> Health {
        let Link { states, figures, .. } = &self.link;
        Health {
            enabled,
            degraded: enabled && states.is_degraded(),
            instances: figures.servers(),
            unwritten_usage: figures.unwritten_usage.load(Relaxed),
            nodes: states.read(),
            warnings: Vec::new(),
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.link.inbox.close();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
