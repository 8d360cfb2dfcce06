//! The limiter's own thread. It owns the connections, the deadlines and the Lua state, so a handler
//! that blocks its worker cannot make a healthy Redis look slow.

mod deadlines;
mod dispatch;
mod fallback;
mod inbox;
mod places;
mod run;
pub(crate) mod tab;
pub(crate) mod task;
mod warm_up;

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use tokio::sync::{OnceCell, oneshot};

use self::inbox::Inbox;
use self::task::{Question, Reply, Ruling, Task};
use crate::clock::Clock;
use crate::config::RateLimiterOptions;
use crate::error::Error;
use crate::store::CredentialsHook;
use crate::store::health::{Health, NodeStates};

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
    clock: Clock,
    credentials: Option<CredentialsHook>,
}

impl Engine {
    pub(crate) fn new(clock: Clock, credentials: Option<CredentialsHook>) -> Self {
        let link = Link { inbox: Arc::default(), states: Arc::default(), clock, credentials };
        Self { link, thread: OnceCell::new() }
    }

    /// Starts the thread unless it runs, and waits for its first attempt to connect.
    pub(crate) async fn start(&self, options: &RateLimiterOptions) -> Result<(), Error> {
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
        async move { reply.await.unwrap_or_else(|_| Reply::Ruled((0..count).map(|_| Ruling::Nobody).collect())) }
    }

    pub(crate) fn health(&self, enabled: bool) -> Health {
        self.link.states.read(enabled)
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
