//! The requests that wait for a budget, in the order of their arrival. Times are this process's ticks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use hashbrown::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::caller::key::Key;

const MAX_FOR_A_BUDGET: usize = 10_000;
const MAX_IN_ALL: usize = 65_536;

#[derive(Default)]
pub(crate) struct Lines {
    lines: Mutex<HashMap<Key, Line>>,
    waiters: AtomicUsize,
    next_ticket: AtomicU64,
}

/// Until the store refuses someone, everyone in a line asks at once. From then on only the first does, and those
/// behind are called when an answer shows that there is room for them.
#[derive(Default)]
struct Line {
    members: BTreeMap<u64, Member>,
    /// `None` while nobody has to wait.
    told: Option<Told>,
    /// How many members are asking, and the costs of those who are not.
    asking: usize,
    waiting_units: u64,
    /// How much longer than it is told the first waits. It grows when other servers take the units first, so that
    /// each question finds several, and not all servers ask for each one.
    spacing: u64,
    /// How often units have come back to the budget.
    refunds: u64,
}

struct Member {
    cost: u64,
    is_asking: bool,
    /// The line's `refunds` when it began to ask. Its answer knows nothing of later ones.
    refunds_known: u64,
    bell: Arc<Notify>,
}

/// The store's last word to a line: from `ready_at` on, `units` can be spent.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Told {
    pub(crate) ready_at: u64,
    pub(crate) units: u64,
}

/// What a waiter is to do next.
pub(crate) enum Turn {
    Ask,
    /// It is first in line, and asks at this time.
    AskAt(u64),
    Wait,
}

/// A request's place in a line. Dropping it leaves the line.
pub(crate) struct Waiter<'a> {
    lines: &'a Lines,
    key: Key,
    ticket: u64,
    pub(crate) bell: Arc<Notify>,
}

impl Lines {
    /// Also gives the costs of those who wait ahead. `None` if there is no room for another waiter.
    pub(crate) fn join(&self, key: &Key, cost: u64) -> Option<(Waiter<'_>, u64)> {
        let mut lines = self.lines.lock();
        if self.waiters.load(Relaxed) >= MAX_IN_ALL
            || lines.get(key).is_some_and(|line| line.members.len() >= MAX_FOR_A_BUDGET)
        {
            return None;
        }
        self.waiters.fetch_add(1, Relaxed);
        let line = lines.entry(key.clone()).or_default();
        let (ticket, ahead, bell) =
            (self.next_ticket.fetch_add(1, Relaxed), line.waiting_units, Arc::new(Notify::new()));
        line.waiting_units += cost;
        line.members.insert(ticket, Member { cost, is_asking: false, refunds_known: 0, bell: Arc::clone(&bell) });
        if line.told.is_none() {
            line.set_asking(ticket, true);
        }
        Some((Waiter { lines: self, key: key.clone(), ticket, bell }, ahead))
    }

    /// Whether the store has told someone in this line to wait.
    pub(crate) fn has_to_wait(&self, key: &Key) -> bool {
        self.lines.lock().get(key).is_some_and(|line| line.told.is_some())
    }

    /// Units have come back to the budget, so the first in line need not wait for the time that it was told.
    pub(super) fn freed(&self, key: &Key) {
        if self.waiters.load(Relaxed) > 0
            && let Some(line) = self.lines.lock().get_mut(key)
        {
            line.refunds += 1;
            line.ask_anew();
        }
    }
}

impl Line {
    fn set_asking(&mut self, ticket: u64, is_asking: bool) {
        let Some(member) = self.members.get_mut(&ticket).filter(|member| member.is_asking != is_asking) else { return };
        member.is_asking = is_asking;
        if is_asking {
            member.refunds_known = self.refunds;
            (self.asking, self.waiting_units) = (self.asking + 1, self.waiting_units - member.cost);
        } else {
            (self.asking, self.waiting_units) = (self.asking - 1, self.waiting_units + member.cost);
        }
    }

    fn ring_first(&self) {
        self.members.values().take(1).for_each(|first| first.bell.notify_one());
    }

    fn ask_anew(&mut self) {
        if self.told.is_some() {
            self.told = Some(Told { ready_at: 0, units: 0 });
        }
        self.ring_first();
    }

    fn remove(&mut self, ticket: u64) -> bool {
        self.set_asking(ticket, false);
        self.members.remove(&ticket).map(|member| self.waiting_units -= member.cost).is_some()
    }

    /// Calls, in order, as many as fit in `room`.
    fn call(&mut self, mut room: u64) {
        let fits = |(_, member): &(&u64, &Member)| room.checked_sub(member.cost).map(|left| room = left).is_some();
        for ticket in Vec::from_iter(self.members.iter().take_while(fits).map(|(ticket, _)| *ticket)) {
            self.set_asking(ticket, true);
            self.members[&ticket].bell.notify_one();
        }
    }
}

impl Waiter<'_> {
    fn with_line<T>(&self, visit: impl FnOnce(&mut Line) -> T) -> T {
        visit(self.lines.lines.lock().entry(self.key.clone()).or_default())
    }

    pub(crate) fn told(&self) -> Option<Told> {
        self.with_line(|line| line.told)
    }

    /// The first in line asks by `deadline` at the latest.
    pub(crate) fn turn(&self, now: u64, deadline: u64) -> Turn {
        self.with_line(|line| {
            let is_first = line.members.keys().next() == Some(&self.ticket);
            let ask_at = line.told.map_or(0, |told| told.ready_at + line.spacing).min(deadline);
            match line.members.get(&self.ticket) {
                Some(Member { is_asking: true, .. }) => Turn::Ask,
                _ if !is_first => Turn::Wait,
                _ if now < ask_at => Turn::AskAt(ask_at),
                _ => {
                    line.set_asking(self.ticket, true);
                    Turn::Ask
                }
            }
        })
    }

    /// Has the first in line ask now, whatever it was told.
    pub(crate) fn ask_anew(&self) {
        self.with_line(Line::ask_anew);
    }

    /// The store has said to wait. Gives the costs of those who were waiting already.
    ///
    /// `slack` is how late the first in line may ask without the budget going to waste.
    pub(crate) fn refused(&self, told: Told, slack: u64, now: u64) -> u64 {
        self.with_line(|line| {
            let (ahead, is_first) = (line.waiting_units, line.members.keys().next() == Some(&self.ticket));
            line.set_asking(self.ticket, false);
            if is_first && line.told.is_some_and(|promised| promised.units >= told.units && promised.ready_at <= now) {
                // It starts over at the top, or the server that lost once would be the last to ask for good.
                let longer = (2 * line.spacing).max(told.ready_at.saturating_sub(now)).min(slack);
                line.spacing = if line.spacing < slack { longer } else { 0 };
            }
            if is_first || line.told.is_none() {
                line.told = Some(told);
            }
            if line.members.get(&self.ticket).is_some_and(|member| member.refunds_known != line.refunds) {
                line.ask_anew();
            }
            ahead
        })
    }

    /// The store has admitted this waiter, and has `remaining` left. There will be more at `more_at`.
    pub(crate) fn admitted(self, remaining: u64, more_at: u64) {
        self.with_line(|line| {
            line.remove(self.ticket);
            if line.told.is_none() || line.asking > 0 {
                return line.ring_first();
            }
            line.spacing -= line.spacing / 16;
            line.call(remaining);
            let is_anyone_left = line.asking < line.members.len();
            line.told = is_anyone_left.then_some(Told { ready_at: more_at, units: remaining.saturating_add(1) });
            line.ring_first();
        });
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut lines = self.lines.lines.lock();
        self.lines.waiters.fetch_sub(1, Relaxed);
        let Some(line) = lines.get_mut(&self.key) else { return };
        let was_first = line.members.keys().next() == Some(&self.ticket);
        if line.remove(self.ticket) && was_first {
            // What it was told was for its own cost.
            line.ask_anew();
        }
        if line.members.is_empty() {
            lines.remove(&self.key);
        }
    }
}
