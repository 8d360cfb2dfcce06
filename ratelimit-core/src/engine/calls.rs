//! Lets any thread run the fleet's script, on the engine's connections.

use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{Mutex, mpsc, oneshot};

use crate::error::Error;
use crate::store::fleet::FleetCall;
use crate::store::{Context, Store};

/// Decisions share the connection, so a bulk of blocks must not get far ahead of them.
const AT_ONCE: usize = 8;

type Queued = (FleetCall, oneshot::Sender<Result<Vec<u8>, Error>>);

pub(super) struct Calls {
    queue: mpsc::Sender<Queued>,
    queued: Mutex<mpsc::Receiver<Queued>>,
}

impl Calls {
    pub(super) fn new() -> Self {
        let (queue, queued) = mpsc::channel(AT_ONCE);
        Self { queue, queued: Mutex::new(queued) }
    }

    pub(super) async fn run(&self, call: FleetCall) -> Result<Vec<u8>, Error> {
        let (sender, reply) = oneshot::channel();
        let _ = self.queue.send((call, sender)).await;
        reply.await.unwrap_or_else(|_| Err(Error::Store("no answer; `health` has the cause".into())))
    }

    /// Starts the tasks that pass calls on to this store.
    pub(super) fn serve(self: &Arc<Self>, store: &Rc<dyn Store>, context: &Context) {
        for _ in 0..AT_ONCE {
            let (calls, store) = (Arc::clone(self), Rc::clone(store));
            context.spawn(async move {
                while let Some((call, reply)) = calls.next().await {
                    let _ = reply.send(store.call_fleet(call).await);
                }
            });
        }
    }

    async fn next(&self) -> Option<Queued> {
        self.queued.lock().await.recv().await
    }
}
