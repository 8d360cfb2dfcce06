//! The bounded queue from the app's threads to the engine's.

use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};

use crate::store::job::{Answer, Answers, Checks, Job, Recipient, Route};
use crate::store::script::MAX_BATCH;

/// The most jobs that wait here, and for each Redis node.
pub(crate) const MAX_WAITING: usize = 65_536;

/// A busy thread rings after this long, even if its requests keep coming.
const MAX_GATHERING: Duration = Duration::from_micros(500);

#[derive(Default)]
pub(crate) struct Inbox {
    state: Mutex<State>,
    bell: Notify,
}

#[derive(Default)]
struct State {
    jobs: Vec<Job>,
    /// The threads that will ring for the jobs they have added.
    ringers: SmallVec<[ThreadId; 8]>,
    is_closed: bool,
}

/// Rings when dropped, so also if the runtime that was to do it shuts down.
struct Ring(Arc<Inbox>);

impl Ring {
    /// Gives way to the thread's other tasks for as long as they keep adding jobs.
    async fn when_quiet(self) {
        let (started, mut seen) = (Instant::now(), 0);
        loop {
            let waiting = self.0.state.lock().jobs.len();
            if waiting <= seen || waiting >= MAX_BATCH || started.elapsed() >= MAX_GATHERING {
                return;
            }
            seen = waiting;
            tokio::task::yield_now().await;
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        self.0.bell.notify_one();
    }
}

impl Inbox {
    /// Queues a job. If there is no room, it finishes at once, unsent.
    ///
    /// Waking a thread costs more than a check does. So the bell is rung by a task, which runs once
    /// this thread's other ready requests have added their jobs: one wake-up a batch, and no timer.
    pub(crate) fn push(self: &Arc<Self>, job: Job) {
        thread_local!(static THREAD: ThreadId = thread::current().id());
        let thread = THREAD.with(|id| *id);

        let mut state = self.state.lock();
        if state.is_closed || state.jobs.len() >= MAX_WAITING {
            drop(state);
            return job.finish();
        }
        state.jobs.push(job);
        if state.ringers.contains(&thread) {
            return;
        }
        state.ringers.push(thread);
        drop(state);

        let ring = Ring(Arc::clone(self));
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(ring.when_quiet());
        }
    }

    /// Queues a job, and waits for an answer to each of its checks.
    pub(crate) fn ask(self: &Arc<Self>, checks: Checks, route: Route) -> impl Future<Output = Answers> + use<> {
        let (count, (sender, receiver)) = (checks.len(), oneshot::channel());
        self.push(Job { checks, route, recipient: Recipient::Task(sender) });
        async move { receiver.await.unwrap_or_else(|_| Answers::from_elem(Answer::Lost, count)) }
    }

    pub(crate) async fn rung(&self) {
        self.bell.notified().await;
    }

    /// Swaps the waiting jobs into the empty `jobs`. False once no more will come.
    pub(crate) fn take(&self, jobs: &mut Vec<Job>) -> bool {
        let mut state = self.state.lock();
        std::mem::swap(&mut state.jobs, jobs);
        state.ringers.clear();
        !state.is_closed
    }

    pub(crate) fn close(&self) {
        self.state.lock().is_closed = true;
        self.bell.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::caller::key::Key;
    use crate::store::job::Check;
    use crate::store::script::Plan;

    #[tokio::test]
    async fn a_full_queue_answers_at_once() {
        let (inbox, check) = (Arc::new(Inbox::default()), Check::new(Key::own("rl", "a", "b"), Plan::BLANK));
        (0..MAX_WAITING).for_each(|_| inbox.push(Job::single(check.clone(), Route::Primary, Recipient::Nobody)));
        assert!(matches!(inbox.ask(Checks::from_buf([check]), Route::Primary).await[..], [Answer::Unsent]));
    }
}
