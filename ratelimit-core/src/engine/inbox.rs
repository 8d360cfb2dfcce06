//! The bounded queue from the app's threads to the engine's.

use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::task::Task;

/// Past this many waiting tasks, questions are turned away. Other tasks never are: each ends a request that was let in.
const MAX_WAITING: usize = 65_536;
/// This many tasks are worth waking the engine for at once.
const FULL_BATCH: usize = 250;

/// A busy thread rings after this long, even if its requests keep coming.
const MAX_GATHERING: Duration = Duration::from_micros(500);

#[derive(Default)]
pub(super) struct Inbox {
    state: Mutex<State>,
    bell: Notify,
}

#[derive(Default)]
struct State {
    tasks: Vec<Task>,
    /// The threads that will ring for the tasks they have added.
    ringers: SmallVec<[ThreadId; 8]>,
    is_closed: bool,
}

/// Rings when dropped, so also if the runtime that was to do it shuts down.
struct Ring(Arc<Inbox>);

impl Ring {
    /// Gives way to the thread's other requests for as long as they keep adding tasks.
    async fn when_quiet(self) {
        let (started, mut seen) = (Instant::now(), 0);
        loop {
            let waiting = self.0.state.lock().tasks.len();
            if waiting <= seen || waiting >= FULL_BATCH || started.elapsed() >= MAX_GATHERING {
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
    /// Queues a task. A question for which there is no room is dropped, which tells its request.
    ///
    /// Waking a thread costs more than a check does. So the bell is rung by a future, which runs once
    /// this thread's other ready requests have added their tasks: one wake-up a batch, and no timer.
    pub(super) fn push(self: &Arc<Self>, task: Task) {
        thread_local!(static THREAD: ThreadId = thread::current().id());
        let thread = THREAD.with(|id| *id);

        let mut state = self.state.lock();
        if state.is_closed || state.tasks.len() >= MAX_WAITING && matches!(task, Task::Ask(..)) {
            return;
        }
        state.tasks.push(task);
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

    pub(super) async fn rung(&self) {
        self.bell.notified().await;
    }

    /// Swaps the waiting tasks into the empty `tasks`. False once no more will come.
    pub(super) fn take(&self, tasks: &mut Vec<Task>) -> bool {
        let mut state = self.state.lock();
        std::mem::swap(&mut state.tasks, tasks);
        state.ringers.clear();
        !state.is_closed
    }

    pub(super) fn close(&self) {
        self.state.lock().is_closed = true;
        self.bell.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;
    use crate::caller::key::Key;
    use crate::engine::task::Question;
    use crate::rule::OnError;

    #[tokio::test]
    async fn a_full_queue_turns_a_question_away_at_once_and_still_takes_a_release() {
        let (inbox, (sender, reply)) = (Arc::new(Inbox::default()), oneshot::channel());
        (0..=MAX_WAITING).for_each(|_| inbox.push(Task::Release { key: Key::own("rl", "a", "b"), places: 1 }));
        inbox.push(Task::Ask(
            Question { checks: [].into_iter().collect(), on_error: OnError::Local, is_late: false },
            sender,
        ));
        assert!(reply.await.is_err());
        assert_eq!(inbox.state.lock().tasks.len(), MAX_WAITING + 1);
    }
}
