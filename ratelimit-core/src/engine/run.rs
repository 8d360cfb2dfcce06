//! The thread's life: it connects, takes turns until the limiter is dropped, and survives a panic.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::LocalSet;
use tokio::time::{Instant, sleep};

use super::dispatch::Dispatcher;
use super::heartbeat::Fleet;
use super::{Link, warm_up};
use crate::config::{RateLimiterOptions, Topology};
use crate::error::Error;
use crate::store::{self, Context, Memory, Pending, Store};

/// The longest time between two turns: while a deadline runs or a hold is about to end, and otherwise.
const BUSY_TICK: Duration = Duration::from_millis(5);
const IDLE_TICK: Duration = Duration::from_millis(50);
/// The wait before connecting again after a panic, so that one which recurs cannot take a whole core.
const PAUSE_AFTER_PANIC: Duration = Duration::from_millis(200);

type Panic = Box<dyn Any + Send>;

struct Thread {
    options: RateLimiterOptions,
    link: Link,
    context: Rc<Context>,
    local: Rc<Memory>,
    fleet: Rc<Fleet>,
    dispatcher: Dispatcher,
}

pub(super) fn run(options: RateLimiterOptions, link: Link, report: oneshot::Sender<Result<(), Error>>) {
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return drop(report.send(Err(Error::Store(format!("cannot start its runtime: {error}"))))),
    };
    let tasks = LocalSet::new();
    match tasks.block_on(&runtime, Thread::connect(options, link)) {
        Err(error) => drop(report.send(Err(error))),
        // Whoever was building the limiter has given up.
        Ok(_) if report.send(Ok(())).is_err() => {}
        Ok(mut thread) => {
            let mut serve = |panic| catch_unwind(AssertUnwindSafe(|| tasks.block_on(&runtime, thread.serve(panic))));
            let mut last_panic = None;
            while let Err(panic) | Ok(Err(panic)) = serve(last_panic.take()) {
                last_panic = Some(panic);
            }
        }
    }
    drop(tasks);
    // A name look-up may still be under way, and is not worth waiting for.
    runtime.shutdown_background();
}

impl Thread {
    async fn connect(options: RateLimiterOptions, link: Link) -> Result<Self, Error> {
        let context = Rc::new(Context::new(link.clock.clone(), link.states.clone()));
        // Beside Redis, it shares the process's bound on memory with the usage that waits to be written back.
        let local_mib = if options.store.topology == Topology::Memory { 56 } else { 32 };
        let local = Rc::new(Memory::new(context.clone(), local_mib << 20)?);
        let fleet = Rc::new(Fleet::new(&options, context.server, link.clone(), local.clone()));
        let dispatcher = Dispatcher::new(options.timeout, link.clone(), context.clone(), local.clone(), fleet.clone());
        let mut thread = Self { options, link, context, local, fleet, dispatcher };
        let store = thread.open_store().await?;
        thread.dispatcher.set_store(Some(store));
        thread.link.reports.server.get_or_init(|| thread.context.server);
        Ok(thread)
    }

    fn open_store(&self) -> Pending<Result<Rc<dyn Store>, Error>> {
        let (options, link) = (self.options.clone(), self.link.clone());
        let (context, local, fleet) = (self.context.clone(), self.local.clone(), self.fleet.clone());
        Box::pin(async move {
            let store = store::open(&options, link.credentials.clone(), context.clone(), local).await?;
            warm_up::start(&options, &store, &context).await;
            let joined = fleet.join(&*store).await;
            context.spawn(fleet.run(Rc::clone(&store), joined));
            link.calls.serve(&store, &context);
            context.spawn(link.keep_reporting());
            Ok(store)
        })
    }

    /// Ends when the limiter is dropped, or with the panic of one of the store's tasks.
    async fn serve(&mut self, last_panic: Option<Panic>) -> Result<(), Panic> {
        let mut reopening = last_panic.map(|panic| self.recover(&panic));
        let mut tick = pin!(sleep(Duration::ZERO));
        let mut tasks = Vec::new();
        loop {
            tokio::select! {
                biased;
                panic = self.context.panicked() => return Err(panic),
                () = self.context.answers.arrived() => {}
                () = self.link.inbox.rung() => {}
                () = &mut tick => {}
                Some(opened) = async { Some(reopening.as_mut()?.await) } => {
                    reopening = opened.is_err().then(|| self.reopen_store());
                    self.dispatcher.set_store(opened.ok());
                }
            }
            let is_open = self.link.inbox.take(&mut tasks);
            self.dispatcher.turn(tasks.drain(..));
            if !is_open {
                self.dispatcher.finish().await;
                return Ok(());
            }
            let next =
                Instant::now() + if self.dispatcher.needs_turn_within(IDLE_TICK) { BUSY_TICK } else { IDLE_TICK };
            if tick.is_elapsed() || next < tick.deadline() {
                tick.as_mut().reset(next);
            }
        }
    }

    /// Drops the store, whose state a panic may have broken. `on_error` decides until it is open again.
    fn recover(&mut self, panic: &Panic) -> Pending<Result<Rc<dyn Store>, Error>> {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let cause = format!("the limiter's thread panicked: {}", message.unwrap_or("with no message"));
        self.context.abort_tasks();
        self.link.pulse.end_beat(None);
        self.link.states.fail_all(&cause);
        self.dispatcher.set_store(None);
        tracing::error!(target: "ratelimit", "{cause}; it starts again, and `on_error` decides meanwhile");
        self.reopen_store()
    }

    fn reopen_store(&self) -> Pending<Result<Rc<dyn Store>, Error>> {
        let open = self.open_store();
        Box::pin(async {
            sleep(PAUSE_AFTER_PANIC).await;
            open.await
        })
    }
}
