//! Sends a node's queued jobs in batches, and answers them from the replies.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use redis::Value;

use super::Router;
use super::commands::Commands;
use super::connection::{Connection, Replies};
use super::fault::{Fault, did_not_run};
use super::node::{Delivery, Node, Queued};
use super::redirect::{Redirect, Returned};
use super::sharding::Sharding;
use crate::store::job::Answer;
use crate::store::script::{Call, Header, Layout, Reply, batch_length};
use crate::telemetry;

/// Room for the commands of most batches, so that their buffer seldom has to grow.
const BYTES_PER_JOB: usize = 96;
const BYTES_PER_BATCH: usize = 256;

/// Jobs that were sent in one call: as one run of the script, or on a sharded store as one for each shard's key.
struct Batch {
    /// In the order of their runs.
    jobs: Vec<Queued>,
    runs: Vec<Run>,
    sent_at: Duration,
}

struct Run {
    jobs: usize,
    layout: Layout,
    /// Whether `ASKING` went before it, which has a reply of its own.
    is_asking: bool,
}

impl Router {
    pub(super) fn header(&self, jobs: usize) -> Header {
        Header::for_redis(&self.context, jobs, self.sharding.get() != Sharding::None)
    }

    pub(super) fn send_all_due(self: &Rc<Self>) {
        self.nodes.borrow().values().for_each(|node| self.send_due(node));
    }

    /// Sends the batches that should leave now, and answers the jobs that never will.
    pub(super) fn send_due(self: &Rc<Self>, node: &Rc<Node>) {
        let mut queue = node.queue.borrow_mut();
        let is_down = node.breaker.is_open();
        let hopeless = queue.iter().take_while(|queued| is_down || queued.job.is_overdue.get()).count();
        self.answer_all(queue.drain(..hopeless), &Answer::NotRun);
        if queue.is_empty() {
            return;
        }
        node.has_work.notify_one();
        let Some(connection) = node.connection() else { return };
        let now = self.timer.now();
        // Behind a call that has timed out, a job would only join those whose fate is unknown.
        let is_stalled = connection.waiting_since().is_some_and(|since| now - since >= self.timeout);
        if is_stalled || !node.returned.borrow().is_empty() {
            return;
        }
        while node.pacing.is_due(queue.len(), now) {
            let jobs = self.take_batch(&mut queue);
            if !jobs.is_empty() {
                self.send_batch(node, &connection, jobs, now);
            }
        }
    }

    fn take_batch(&self, queue: &mut VecDeque<Queued>) -> Vec<Queued> {
        let length = batch_length(queue.iter().map(|queued| &queued.job.checks[..])).max(1);
        let mut jobs: Vec<_> = queue.drain(..length).collect();
        self.answer_all(jobs.extract_if(.., |queued| queued.job.is_overdue.get()), &Answer::NotRun);
        jobs
    }

    fn send_batch(self: &Rc<Self>, node: &Rc<Node>, connection: &Connection, mut jobs: Vec<Queued>, now: Duration) {
        // The sort is stable, so the jobs of one key keep their order.
        jobs.sort_by_key(|queued| queued.slot);
        let (sharding, header) = (self.sharding.get(), self.header(jobs.len()));
        let mut commands = Commands::with_capacity(BYTES_PER_BATCH + BYTES_PER_JOB * jobs.len());
        let (mut runs, mut has_sent_source) = (Vec::new(), false);
        for jobs in jobs.chunk_by(|first, second| sharding.can_share_a_run(first, second)) {
            let is_asking = jobs[0].delivery == Delivery::Asking;
            if is_asking {
                commands.push(&["ASKING"]);
            }
            // One copy serves the runs after it. Behind a proxy, those on other shards come back for theirs.
            let with_source = !has_sent_source && jobs.iter().any(|queued| queued.needs_source);
            has_sent_source |= with_source;
            let call = Call::new(header, jobs.iter().map(|queued| &queued.job.checks[..]));
            commands.push_call(with_source, &call);
            runs.push(Run { jobs: jobs.len(), layout: call.layout, is_asking });
        }
        node.pacing.batch_sent(now);
        let (router, node, replies) = (Rc::clone(self), Rc::clone(node), connection.call(commands));
        self.context
            .spawn(async move { router.receive_batch(&node, Batch { jobs, runs, sent_at: now }, replies.await) });
    }

    fn receive_batch(self: &Rc<Self>, node: &Rc<Node>, batch: Batch, replies: Replies) {
        let (sent_at, checks) = (batch.sent_at, batch.jobs.iter().map(|queued| queued.job.checks.len()).sum());
        // A connection that ends is counted once, by the task that replaces it.
        match replies {
            Replies::Unsent(_) => node.returned.borrow_mut().push(Returned { jobs: batch.jobs, moved: None }),
            Replies::Cut(replies, _) => drop(self.receive_runs(node, batch, replies)),
            Replies::All(replies) => match self.receive_runs(node, batch, replies) {
                Err(fault) => node.breaker.failed(&fault),
                Ok(()) => {
                    let now = self.timer.now();
                    node.answered(sent_at, now, self.timeout);
                    telemetry::batch(&node.breaker.name, checks, now - sent_at);
                }
            },
        }
        node.pacing.batch_ended();
        self.requeue_returned(node);
        self.send_due(node);
    }

    /// Answers or redirects every job of the batch. The result is the first fault among its runs.
    fn receive_runs(self: &Rc<Self>, node: &Node, batch: Batch, replies: Vec<Value>) -> Result<(), Fault> {
        let (mut jobs, mut replies, mut result) = (batch.jobs.into_iter(), replies.into_iter(), Ok(()));
        for run in &batch.runs {
            let reply = replies.nth(usize::from(run.is_asking));
            result = result.and(self.receive_run(node, jobs.by_ref().take(run.jobs), &run.layout, reply));
        }
        result
    }

    fn receive_run(
        self: &Rc<Self>,
        node: &Node,
        jobs: impl Iterator<Item = Queued>,
        layout: &Layout,
        reply: Option<Value>,
    ) -> Result<(), Fault> {
        let reply = match &reply {
            Some(Value::BulkString(bytes)) => Reply::new(bytes, layout),
            Some(Value::ServerError(error)) => {
                if let Some(redirect) = Redirect::of(error, &node.address) {
                    return self.redirect(node, jobs.collect(), redirect);
                }
                self.answer_all(jobs, if did_not_run(error) { &Answer::NotRun } else { &Answer::MayHaveRun });
                return Err(error.into());
            }
            _ => None,
        };
        let Some(reply) = reply else {
            self.answer_all(jobs, &Answer::MayHaveRun);
            return Err(Fault::malformed());
        };
        for (index, Queued { job, .. }) in jobs.enumerate() {
            self.context.answers.give(&job, Answer::Ran(reply.outcomes(index, &job.checks)));
        }
        Ok(())
    }
}
