//! The limiter's own thread. It owns the connections, the deadlines and the Lua state, so a handler
//! that blocks its worker cannot make a healthy Redis look slow.

pub(crate) mod inbox;
pub(crate) mod leases;

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::LocalSet;
use tokio::time::MissedTickBehavior;

use crate::clock::Clock;
use crate::engine::inbox::Inbox;
use crate::engine::leases::Leases;
use crate::store::Store;
use crate::store::health::Board;
use crate::{Error, RateLimiterOptions};

/// How often leases are renewed and expired local keys are dropped.
const TICK: Duration = Duration::from_millis(50);

/// What the engine shares with the app's threads.
#[derive(Clone, Default)]
pub(crate) struct Link {
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) leases: Arc<Leases>,
    pub(crate) board: Arc<Board>,
}

/// Keeps the thread running.
pub(crate) struct Engine {
    inbox: Arc<Inbox>,
    thread: Option<JoinHandle<()>>,
}

impl Engine {
    /// Starts the thread, and waits for its first attempt to connect.
    pub(crate) async fn start(options: RateLimiterOptions, clock: Clock, link: Link) -> Result<Self, Error> {
        let cannot_start = |cause: &dyn std::fmt::Display| Error::Store(format!("cannot start its thread: {cause}"));
        let inbox = Arc::clone(&link.inbox);
        let (report, started) = oneshot::channel();
        let thread = thread::Builder::new().name("ratelimit".into()).spawn(move || {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    LocalSet::new().block_on(&runtime, run(options, clock, link, report));
                    // A name look-up may still be under way, and is not worth waiting for.
                    runtime.shutdown_background();
                }
                Err(error) => drop(report.send(Err(cannot_start(&error)))),
            }
        });
        let thread = thread.map_err(|error| cannot_start(&error))?;
        started.await.map_err(|error| cannot_start(&error))??;
        Ok(Self { inbox, thread: Some(thread) })
    }
}

async fn run(options: RateLimiterOptions, clock: Clock, link: Link, report: oneshot::Sender<Result<(), Error>>) {
    let store = match Store::open(&options, clock.clone(), link.board).await {
        Ok(store) => store,
        Err(error) => return drop(report.send(Err(error))),
    };
    let mut is_open = report.send(Ok(())).is_ok();

    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut jobs, mut is_idle) = (Vec::new(), true);
    while is_open {
        tokio::select! {
            biased;
            _ = ticks.tick() => {
                // A test clock could jump past a renewal that is under way, and the next check would miss
                // that slot. Checks renew leases ahead of themselves, so while they come it is left to them.
                if std::mem::replace(&mut is_idle, true) || clock.test_time().is_none() {
                    link.leases.renew_due(clock.ticks(), &link.inbox);
                }
                store.tidy();
            }
            () = link.inbox.rung() => {}
        }
        is_open = link.inbox.take(&mut jobs);
        is_idle &= jobs.is_empty();
        store.dispatch(&mut jobs);
    }
    store.drained().await;
}

impl Drop for Engine {
    /// Waits for queued refunds and settlements, at most `timeout`, so that exiting does not lose them.
    fn drop(&mut self) {
        self.inbox.close();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
