//! Sends one batch to one node, and sorts out what comes back.

use std::rc::Rc;
use std::time::Duration;

use redis::{ErrorKind, RedisError, ServerErrorKind, Value};
use tokio::time::Instant;

use super::Router;
use super::fault::Fault;
use super::node::Node;
use super::run::{Run, execute};
use crate::config::Topology;
use crate::store::job::{Answer, Job};
use crate::store::script::{Call, Header, Layout, Reply};

/// How long a job waits for the rest of its keys to cross to their new node.
const MIGRATION_PAUSE: Duration = Duration::from_millis(2);

/// Errors that come before the script has changed anything, so that its jobs count as unsent.
const DECLINED: [&str; 6] = ["BUSY", "CLUSTERDOWN", "LOADING", "MASTERDOWN", "OOM", "READONLY"];

/// A job on its way to Redis.
pub(super) struct Waiting {
    pub(super) job: Rc<Job>,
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

/// The jobs of one run. A job's seat is empty once it is answered or sent elsewhere.
struct Group {
    seats: Vec<Option<Waiting>>,
    layout: Layout,
}

impl Router {
    pub(super) fn header(&self, jobs: usize) -> Header {
        Header::for_redis(&self.context, jobs, self.is_sharded.get())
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
                let call = Call::new(header, group.iter().map(|waiting| &waiting.job.checks[..]));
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
        let mut unanswered = Answer::NotRun;
        let exchange = async {
            let mut connection = node.connection().await?;
            unanswered = Answer::MayHaveRun;
            execute(&mut connection, &runs).await
        };
        let result = Fault::within(self.timeout, exchange).await;
        let result = result.and_then(|replies| {
            let results = groups.iter_mut().zip(replies).map(|(group, reply)| self.receive(&node, group, reply));
            results.fold(Ok(()), Result::and)
        });
        match result {
            Ok(()) => node.succeeded(checks, started.elapsed()),
            Err(fault) => {
                node.failed(epoch, &fault);
                for waiting in groups.iter().flat_map(|group| &group.seats).flatten() {
                    self.context.answers.give(&waiting.job, unanswered.clone());
                }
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
        let reply = Reply::new(&bytes, layout);
        let reply = reply.ok_or_else(|| Fault::Passing("the script's reply is malformed".into()))?;
        for (index, seat) in seats.iter_mut().enumerate() {
            if let Some(Waiting { job, .. }) = seat.take() {
                self.context.answers.give(&job, Answer::Ran(reply.outcomes(index, &job.checks)));
            }
        }
        Ok(())
    }

    /// Handles the errors by which a server declines to run a script at all.
    fn redirect(self: &Rc<Self>, from: &Node, seats: &mut [Option<Waiting>], error: RedisError) -> Result<(), Fault> {
        use ServerErrorKind::{Ask, CrossSlot, Moved, TryAgain};

        let ErrorKind::Server(kind @ (Ask | CrossSlot | Moved | TryAgain)) = error.kind() else {
            if error.code().is_some_and(|code| DECLINED.contains(&code)) {
                self.turn_away(seats.iter_mut().filter_map(|seat| Some(seat.take()?.job)));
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
                let (router, jobs): (_, Vec<_>) = (Rc::clone(self), jobs.map(in_manner(Manner::Alone)).collect());
                // A slow move is no outage, and must not hand out local budgets.
                jobs.iter().for_each(|waiting| waiting.job.is_moving.set(true));
                self.context.spawn(async move {
                    tokio::time::sleep(MIGRATION_PAUSE).await;
                    router.route_all(jobs.into_iter(), None);
                });
            }
        }
        Ok(())
    }
}
