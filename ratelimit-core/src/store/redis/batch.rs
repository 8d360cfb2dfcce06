//! Sends one batch to one node, and sorts out what comes back.

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use redis::{ErrorKind, RedisError, ServerErrorKind, Value};
use tokio::time::{Instant, sleep_until};

use super::Router;
use super::fault::Fault;
use super::node::Node;
use super::run::{Run, execute};
use crate::config::Topology;
use crate::store::job::{Answer, Job, Route};
use crate::store::script::{Call, Header, Layout, Reply, Source};

/// How long a job waits for the rest of its keys to cross to their new node.
const MIGRATION_PAUSE: Duration = Duration::from_millis(2);

/// A batch of at most this many jobs shows that its node has time to spare.
const LIGHT: usize = 4;

/// Errors that come before the script has changed anything, so that its jobs count as unsent.
const DECLINED: [&str; 6] = ["BUSY", "CLUSTERDOWN", "LOADING", "MASTERDOWN", "OOM", "READONLY"];

/// A job on its way to Redis.
pub(super) struct Waiting {
    pub(super) job: Job,
    pub(super) deadline: Instant,
    pub(super) manner: Manner,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Manner {
    Batched,
    /// In a run of its own, because its slot is moving and its keys may not be where others' are.
    Alone,
    /// Alone, and to the node that is taking its slot over.
    Asking,
}

/// The jobs of one run. A job's seat is empty once its deadline has passed.
struct Group {
    seats: Vec<Option<Waiting>>,
    layout: Layout,
}

impl Router {
    pub(super) fn header(&self, jobs: usize) -> Header {
        let now = self.context.clock.test_time();
        Header {
            now,
            grace: now.map_or(0, |_| 3_600_000),
            cold_since: self.context.cold_since.get(),
            in_cluster: self.is_sharded.get(),
            is_light: jobs <= LIGHT,
        }
    }

    /// Splits a batch into runs: one, or on a sharded store one for each slot.
    fn seat(&self, mut batch: Vec<Waiting>) -> (Vec<Run>, Vec<Group>) {
        let is_sharded = self.is_sharded.get();
        if is_sharded {
            batch.sort_by_cached_key(|waiting| waiting.job.slot());
        }
        let share_a_run = |a: &Waiting, b: &Waiting| {
            !is_sharded || a.manner.max(b.manner) == Manner::Batched && a.job.slot() == b.job.slot()
        };
        let (header, groups) = (self.header(batch.len()), batch.chunk_by(share_a_run));
        let (runs, shapes): (Vec<_>, Vec<_>) = groups
            .map(|group| {
                let call = Call::new(header, group.iter().map(|waiting| &waiting.job));
                (Run::new(&call, group[0].manner == Manner::Asking), (group.len(), call.layout))
            })
            .unzip();
        let mut seats = batch.into_iter().map(Some);
        let group = |(length, layout)| Group { seats: seats.by_ref().take(length).collect(), layout };
        (runs, shapes.into_iter().map(group).collect())
    }

    pub(super) async fn send(self: Rc<Self>, node: Rc<Node>, batch: Vec<Waiting>) {
        let (started, epoch, checks) = (Instant::now(), node.epoch(), batch.iter().map(|w| w.job.checks.len()).sum());
        let (runs, mut groups) = self.seat(batch);
        let unanswered = std::cell::Cell::new(Answer::Unsent);
        let mut exchange = pin!(async {
            let mut connection = node.connection().await?;
            unanswered.set(Answer::Lost);
            execute(&mut connection, &runs).await
        });
        let abandon = |groups: &mut [Group], is_over: &dyn Fn(&Waiting) -> bool| {
            let seats = groups.iter_mut().flat_map(|group| &mut group.seats);
            let over = seats.filter_map(|seat| seat.take_if(|waiting| is_over(waiting)));
            self.context.fall_back(over.map(|waiting| waiting.job.with_answer(unanswered.get())));
        };

        // Each job leaves at its own deadline, so an old one does not take its neighbours with it.
        let result = loop {
            let deadlines = groups.iter().flat_map(|group| &group.seats).flatten().map(|waiting| waiting.deadline);
            let Some(deadline) = deadlines.min() else { break Err(Fault::timeout(self.timeout)) };
            tokio::select! {
                biased;
                result = &mut exchange => break result,
                () = sleep_until(deadline) => {
                    let now = Instant::now();
                    abandon(&mut groups, &|waiting| waiting.deadline <= now);
                }
            }
        };
        let result = result.and_then(|replies| {
            let results = groups.iter_mut().zip(replies).map(|(group, reply)| self.receive(&node, group, reply));
            results.fold(Ok(()), Result::and)
        });
        match result {
            Ok(()) => node.succeeded(checks, started.elapsed()),
            Err(fault) => {
                node.failed(epoch, &fault);
                abandon(&mut groups, &|_| true);
            }
        }
        node.landed();
        self.pump(&node);
    }

    /// Finishes or redirects the jobs of one run. On a fault they stay in their seats.
    fn receive(self: &Rc<Self>, node: &Node, Group { seats, layout }: &mut Group, reply: Value) -> Result<(), Fault> {
        let bytes = match reply {
            Value::BulkString(bytes) => bytes,
            Value::ServerError(error) => return self.redirect(node, seats, error.into()),
            _ => Vec::new(),
        };
        let reply = Reply::new(&bytes, layout, Source::Primary);
        let reply = reply.ok_or_else(|| Fault::Passing("the script's reply is malformed".into()))?;
        for (index, seat) in seats.iter_mut().enumerate() {
            if let Some(Waiting { mut job, .. }) = seat.take() {
                reply.answer(index, &mut job);
                job.finish();
            }
        }
        Ok(())
    }

    /// Handles the errors by which a server declines to run a script at all.
    fn redirect(self: &Rc<Self>, from: &Node, seats: &mut [Option<Waiting>], error: RedisError) -> Result<(), Fault> {
        use ServerErrorKind::{Ask, CrossSlot, Moved, TryAgain};

        let ErrorKind::Server(kind @ (Ask | CrossSlot | Moved | TryAgain)) = error.kind() else {
            if error.code().is_some_and(|code| DECLINED.contains(&code)) {
                self.context.fall_back(seats.iter_mut().filter_map(|seat| Some(seat.take()?.job)));
            }
            return Err(error.into());
        };
        let target = super::cluster::redirection(&error, &from.address);
        if let Some((address, _)) = target.as_ref().filter(|_| self.url.topology != Topology::Cluster) {
            return Err(self.not_one_node(address));
        }
        if kind == CrossSlot && self.is_sharded.replace(true) && seats.len() == 1 {
            // Its keys share a slot by our count, so sending it again would change nothing.
            seats[0].as_ref().and_then(|waiting| waiting.job.slot()).map_or(Ok(()), |_| Err(error))?;
        }
        let target = target.map(|(address, slot)| self.node(&address).map(|node| (node, slot))).transpose()?;
        let jobs = seats.iter_mut().filter_map(Option::take);
        let in_manner = |manner| move |waiting| Waiting { manner, ..waiting };
        match target {
            Some((node, slot)) if kind == Moved => {
                self.moved(slot, node);
                self.route_all(jobs.map(in_manner(Manner::Batched)), None);
            }
            Some((node, _)) => self.route_all(jobs.map(in_manner(Manner::Asking)), Some(&node)),
            None if kind == CrossSlot => self.route_all(jobs, None),
            None => {
                let (router, mut jobs): (_, Vec<_>) = (Rc::clone(self), jobs.map(in_manner(Manner::Alone)).collect());
                // A slow move is no outage, and must not hand out local budgets.
                jobs.iter_mut().for_each(|waiting| waiting.job.route = Route::Primary);
                tokio::task::spawn_local(async move {
                    tokio::time::sleep(MIGRATION_PAUSE).await;
                    router.route_all(jobs.into_iter(), None);
                });
            }
        }
        Ok(())
    }
}
