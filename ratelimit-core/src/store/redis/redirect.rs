//! The errors by which a healthy server hands a run back untouched, and where its jobs go next.

use std::rc::Rc;
use std::time::Duration;

use redis::{ServerError, ServerErrorKind};

use super::Router;
use super::cluster::redirection_target;
use super::fault::Fault;
use super::node::{Delivery, Node, Queued};
use super::sharding::Sharding;
use crate::config::{Address, Topology};
use crate::store::job::Answer;

/// How long a job waits for the rest of its keys to cross to their new node.
pub(super) const MIGRATION_PAUSE: Duration = Duration::from_millis(2);
/// How long a job that nobody claims waits for the slot map to be read again.
pub(super) const ROUTES_PAUSE: Duration = Duration::from_millis(25);
/// After this many redirections a job is going in circles, and pauses before each further try.
const PROMPT_REDIRECTIONS: u8 = 4;
const MAX_REDIRECTIONS: u8 = 64;

pub(super) enum Redirect {
    /// The server lacks the script.
    NoScript,
    /// The run's keys are on several shards.
    CrossSlot,
    /// The slot is moving, and only some of the keys have.
    TryAgain,
    /// The slot is moving, and the keys are at this address or nowhere.
    Ask(Address),
    Moved(usize, Address),
    /// A `MOVED` or an `ASK` that gives no address to follow.
    Elsewhere,
}

impl Redirect {
    pub(super) fn of(error: &ServerError, from: &Address) -> Option<Self> {
        let target = || redirection_target(error, from);
        Some(match error.kind()? {
            ServerErrorKind::NoScript => Self::NoScript,
            ServerErrorKind::CrossSlot => Self::CrossSlot,
            ServerErrorKind::TryAgain => Self::TryAgain,
            ServerErrorKind::Ask => target().map_or(Self::Elsewhere, |(_, address)| Self::Ask(address)),
            ServerErrorKind::Moved => target().map_or(Self::Elsewhere, |(slot, address)| Self::Moved(slot, address)),
            _ => return None,
        })
    }
}

/// Jobs that go to the front of the queue again.
pub(super) struct Returned {
    pub(super) jobs: Vec<Queued>,
    /// The new route of their slot. It is set only when they are queued, or later jobs would get there first.
    pub(super) moved: Option<(usize, Address)>,
}

impl Router {
    /// Fails if the redirect is to another node, although the URL is not a cluster's.
    pub(super) fn may_follow(&self, redirect: &Redirect) -> Result<(), Fault> {
        let other = match redirect {
            _ if self.url.topology == Topology::Cluster => return Ok(()),
            Redirect::NoScript | Redirect::CrossSlot | Redirect::TryAgain => return Ok(()),
            Redirect::Ask(other) | Redirect::Moved(_, other) => format!(",{other}"),
            Redirect::Elsewhere => String::new(),
        };
        let scheme = if self.url.tls { "rediss" } else { "redis" };
        let first = self.url.hosts.first().map(Address::to_string).unwrap_or_default();
        Err(Fault::Lasting(format!(
            "this is one node of a Redis Cluster; set `store` to {scheme}+cluster://{first}{other}"
        )))
    }

    /// Sends the jobs of one run on their way, or answers them `NotRun`.
    pub(super) fn redirect(
        self: &Rc<Self>,
        from: &Node,
        mut jobs: Vec<Queued>,
        redirect: Redirect,
    ) -> Result<(), Fault> {
        if !matches!(redirect, Redirect::NoScript | Redirect::TryAgain) {
            jobs.iter_mut().for_each(|queued| queued.redirections += 1);
        }
        let redirections = jobs.iter().map(|queued| queued.redirections).max().unwrap_or(0);
        let verdict = match redirections {
            MAX_REDIRECTIONS.. => Err(Fault::Passing("the servers keep redirecting a call".into())),
            _ => self.may_follow(&redirect),
        };
        if verdict.is_err() {
            self.answer_all(jobs, &Answer::NotRun);
            return verdict;
        }

        let hand_back = |jobs, moved| from.returned.borrow_mut().push(Returned { jobs, moved });
        let is_circling = redirections > PROMPT_REDIRECTIONS;
        match redirect {
            Redirect::NoScript => {
                jobs.iter_mut().for_each(|queued| queued.needs_source = true);
                hand_back(jobs, None);
            }
            Redirect::CrossSlot => {
                self.sharding.set(self.sharding.get().max(Sharding::BySlot));
                hand_back(jobs, None);
            }
            Redirect::TryAgain => {
                for queued in &mut jobs {
                    // A slow move is no outage, and must not hand out local budgets.
                    queued.job.is_moving.set(true);
                    queued.redirections = 0;
                }
                self.enqueue_after(MIGRATION_PAUSE, delivered(jobs, Delivery::Alone));
            }
            Redirect::Ask(address) if !is_circling => {
                self.enqueue(delivered(jobs, Delivery::Asking), Some(&self.node(&address)));
                self.send_all_due();
            }
            Redirect::Moved(slot, address) if !is_circling => {
                hand_back(delivered(jobs, Delivery::Together), Some((slot, address)));
            }
            Redirect::Ask(_) | Redirect::Moved(..) | Redirect::Elsewhere => {
                self.want_routes();
                self.enqueue_after(ROUTES_PAUSE, delivered(jobs, Delivery::Alone));
            }
        }
        Ok(())
    }

    /// Once no batch is in flight, routes the returned jobs afresh, ahead of those that were queued behind them.
    pub(super) fn requeue_returned(self: &Rc<Self>, node: &Rc<Node>) {
        if node.pacing.in_flight() > 0 || node.returned.borrow().is_empty() {
            return;
        }
        for Returned { jobs, moved } in node.returned.take().into_iter().rev() {
            if let Some((slot, address)) = moved {
                self.move_slot(slot, &address);
            }
            jobs.into_iter().rev().for_each(|queued| node.queue.borrow_mut().push_front(queued));
        }
        self.requeue(node);
    }

    pub(super) fn want_routes(&self) {
        self.are_routes_stale.set(true);
        self.routes_wanted.notify_one();
    }

    fn enqueue_after(self: &Rc<Self>, pause: Duration, jobs: Vec<Queued>) {
        let router = Rc::clone(self);
        self.context.spawn(async move {
            tokio::time::sleep(pause).await;
            router.enqueue(jobs, None);
            router.send_all_due();
        });
    }
}

fn delivered(mut jobs: Vec<Queued>, delivery: Delivery) -> Vec<Queued> {
    jobs.iter_mut().for_each(|queued| queued.delivery = delivery);
    jobs
}
