//! Where jobs run: on Redis with the local store behind it, or on the local store alone.
//! Everything here lives on the engine's thread.

pub(crate) mod health;
pub(crate) mod job;
#[cfg_attr(not(feature = "local"), path = "no_memory.rs")]
mod memory;
mod redis;
pub(crate) mod script;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use self::memory::Memory;
use self::redis::Router;
use crate::caller::key::Key;
use crate::clock::Clock;
use crate::config::Topology;
use crate::store::health::Board;
use crate::store::job::{Answer, Check, Job, Recipient, Route};
use crate::store::script::{Header, Op, Outcome, Plan, Source, Verdict};
use crate::{Error, RateLimiterOptions};

#[derive(Clone)]
pub(crate) struct Store {
    redis: Option<Rc<Router>>,
    context: Rc<Context>,
}

/// What both kinds of store need.
struct Context {
    memory: Memory,
    clock: Clock,
    board: Arc<Board>,
    /// When the primary store first saw this key prefix.
    cold_since: Cell<Option<u64>>,
}

impl Context {
    fn run_locally(&self, jobs: &mut [Job], source: Source) {
        // The fallback stands in for a store that is already warm.
        let cold_since = if source == Source::Primary { self.cold_since.get() } else { Some(1) };
        let header = Header { now: Some(self.clock.now()), grace: 0, cold_since, in_cluster: false, is_light: false };
        self.memory.run(header, jobs, source);
    }

    /// Finishes jobs that Redis will not answer.
    fn fall_back(&self, jobs: impl IntoIterator<Item = Job>) {
        let (mut local, failed): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|job| job.route != Route::Primary);
        self.run_locally(&mut local, Source::Fallback);
        local.into_iter().chain(failed).for_each(Job::finish);
    }
}

impl Store {
    pub(crate) async fn open(options: &RateLimiterOptions, clock: Clock, board: Arc<Board>) -> Result<Self, Error> {
        let context = Rc::new(Context { memory: Memory::new()?, clock, board, cold_since: Cell::new(None) });
        let redis = match options.store.topology {
            Topology::Memory => None,
            _ => Some(Router::open(options, Rc::clone(&context)).await?),
        };
        if redis.is_none() {
            context.board.add(&options.store.to_string());
        }
        let store = Self { redis, context };
        if options.warm_up_initial_capacity.is_some() {
            store.warm_up(Key::own(&options.key_prefix, "meta", "warm-up")).await;
        }
        Ok(store)
    }

    /// Learns when the warm-up began, and keeps its marker from expiring while the app runs.
    async fn warm_up(&self, marker: Key) {
        let mut pause = self.mark(&marker).await;
        let store = self.clone();
        tokio::task::spawn_local(async move {
            loop {
                tokio::time::sleep(pause).await;
                pause = store.mark(&marker).await;
            }
        });
    }

    /// Returns how long until the marker needs attention again.
    async fn mark(&self, marker: &Key) -> Duration {
        let (sender, answers) = oneshot::channel();
        let check = Check::new(marker.clone(), Plan { op: Op::Mark, ..Plan::BLANK });
        self.dispatch(&mut vec![Job::single(check, Route::Primary, Recipient::Task(sender))]);
        let answers = answers.await.unwrap_or_default();
        let [Answer::Given(Outcome { verdict: Verdict::Admitted(receipt), .. })] = answers[..] else {
            return Duration::from_millis(100);
        };
        self.context.cold_since.set(Some(receipt.stamp));
        Duration::from_secs(3600)
    }

    /// Takes all of `jobs`.
    pub(crate) fn dispatch(&self, jobs: &mut Vec<Job>) {
        if jobs.iter().any(|job| job.route == Route::Fallback) {
            self.context.fall_back(jobs.extract_if(.., |job| job.route == Route::Fallback));
        }
        match &self.redis {
            Some(router) => router.dispatch(jobs.drain(..)),
            None => {
                self.context.run_locally(jobs, Source::Primary);
                jobs.drain(..).for_each(Job::finish);
            }
        }
    }

    pub(crate) fn tidy(&self) {
        self.context.memory.tidy(self.context.clock.now());
    }

    /// Waits until every job is finished, which their deadlines bound.
    pub(crate) async fn drained(&self) {
        while self.redis.as_ref().is_some_and(|router| router.is_busy()) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}
