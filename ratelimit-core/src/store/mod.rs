//! Where budgets are kept: in Redis, or in this process. Stores live on the engine's thread.

pub(crate) mod check;
pub(crate) mod fleet;
pub(crate) mod health;
pub(crate) mod job;
#[cfg_attr(not(feature = "local"), path = "no_memory.rs")]
mod memory;
mod redis;
mod script;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use tokio::task::JoinSet;

use self::fleet::FleetCall;
use self::health::NodeStates;
use self::job::{Answers, Job};
pub(crate) use self::memory::Memory;
use crate::caller::key::Key;
use crate::clock::Clock;
use crate::config::{Credentials, RateLimiterOptions, Topology};
use crate::error::Error;

pub(crate) type Pending<T> = Pin<Box<dyn Future<Output = T>>>;

/// What the engine needs of a store.
pub(crate) trait Store {
    /// Runs the jobs, those of one key in the order in which they were sent. Each gets exactly one answer in
    /// [`Context::answers`], however late: deadlines are the engine's.
    fn send(&self, jobs: Vec<Rc<Job>>);

    /// False while a job for this key would be answered `NotRun` at once.
    fn is_up(&self, key: &Key) -> bool;

    /// Runs the fleet's script once, on keys under `{meta}`. It ends in bounded time, with the reply or the cause.
    fn call_fleet(&self, call: FleetCall) -> Pending<Result<Vec<u8>, Error>>;
}

/// What the engine and its stores share.
pub(crate) struct Context {
    pub(crate) answers: Answers,
    pub(crate) clock: Clock,
    pub(crate) states: Arc<NodeStates>,
    /// Tells this limiter from the others on the same store.
    pub(crate) server: ServerId,
    /// When the store first saw this key prefix, once that is known.
    pub(crate) cold_since: Cell<Option<u64>>,
    tasks: RefCell<JoinSet<()>>,
}

impl Context {
    pub(crate) fn new(clock: Clock, states: Arc<NodeStates>) -> Self {
        let (answers, cold_since, tasks) = Default::default();
        Self { answers, clock, states, server: ServerId::random(), cold_since, tasks }
    }

    /// Starts a task of the store's. The engine hears if it panics.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.tasks.borrow_mut().spawn_local(task);
    }

    /// Ends with the panic of a task, if there ever is one.
    pub(crate) async fn panicked(&self) -> Box<dyn Any + Send> {
        std::future::poll_fn(|waker| {
            while let Poll::Ready(Some(ended)) = self.tasks.borrow_mut().poll_join_next(waker) {
                if let Some(panic) = ended.err().and_then(|error| error.try_into_panic().ok()) {
                    return Poll::Ready(panic);
                }
            }
            Poll::Pending
        })
        .await
    }

    pub(crate) fn abort_tasks(&self) {
        self.tasks.borrow_mut().abort_all();
    }
}

/// Random, and below 2^48 so that Lua holds it exactly.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ServerId(pub(crate) u64);

impl ServerId {
    fn random() -> Self {
        use std::hash::{BuildHasher, RandomState};
        Self(RandomState::new().hash_one(std::time::SystemTime::now()) >> 16)
    }
}

/// The app's way to get a fresh Redis login. It is called on the engine's thread.
pub(crate) type CredentialsHook =
    Arc<dyn Fn() -> Pending<Result<Credentials, Box<dyn std::error::Error + Send + Sync>>> + Send + Sync>;

/// Opens the store that the options name. It fails only on a setting that can never work.
pub(crate) async fn open(
    options: &RateLimiterOptions,
    credentials: Option<CredentialsHook>,
    context: Rc<Context>,
    local: Rc<Memory>,
) -> Result<Rc<dyn Store>, Error> {
    if options.store.topology == Topology::Memory {
        let name = options.store.to_string();
        context.states.add(&name);
        context.states.update(&name, |node| node.state = health::NodeState::Up);
        return Ok(local);
    }
    Ok(Rc::new(redis::Redis::open(options, credentials, context).await?))
}
