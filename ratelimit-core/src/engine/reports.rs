//! Sends this server's figures to the store, each exactly once. A server with none sends nothing.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::Mutex;

use super::Link;
use crate::error::Error;
use crate::store::ServerId;
use crate::store::fleet::figures::{Refused, Report};
use crate::telemetry::tally::Tally;

const INTERVAL: Duration = Duration::from_secs(4);
/// How many of its most refused callers a server reports.
const MOST_REFUSED: usize = 1000;

pub(super) struct Reports {
    /// By rule id.
    pub(super) tallies: Vec<Arc<Tally>>,
    /// Known once the engine has started.
    pub(super) server: OnceLock<ServerId>,
    outbox: Mutex<Outbox>,
}

#[derive(Default)]
struct Outbox {
    /// The reports that the store has not confirmed. Later figures wait in the tallies, which keep an hour.
    unconfirmed: VecDeque<Report>,
    last_number: u64,
    /// Whether the last of them still needs the list of refused callers.
    has_new_refusals: bool,
}

impl Reports {
    pub(super) fn new(tallies: Vec<Arc<Tally>>) -> Self {
        Self { tallies, server: OnceLock::new(), outbox: Mutex::default() }
    }
}

impl Link {
    pub(super) async fn keep_reporting(self) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            // What fails stays for the next time, and `health` has the cause.
            let _ = self.report().await;
        }
    }

    pub(super) fn server(&self) -> Result<ServerId, Error> {
        let disabled = || Error::Store("the limiter is disabled, and has not connected".into());
        self.reports.server.get().copied().ok_or_else(disabled)
    }

    /// Sends all that is unreported.
    pub(super) async fn report(&self) -> Result<(), Error> {
        let (server, outbox) = (self.server()?, &mut *self.reports.outbox.lock().await);
        self.send(server, outbox).await?;
        self.fill(outbox);
        self.send(server, outbox).await
    }

    /// Makes a report of each minute with new figures.
    fn fill(&self, outbox: &mut Outbox) {
        let mut minutes = BTreeMap::<_, Vec<_>>::new();
        for tally in &self.reports.tallies {
            for (minute, counts) in tally.take_unreported() {
                outbox.has_new_refusals |= counts.has_refusals();
                minutes.entry(minute).or_default().push((tally.rule.clone(), counts));
            }
        }
        for (minute, rules) in minutes {
            outbox.last_number += 1;
            outbox.unconfirmed.push_back(Report { number: outbox.last_number, minute, rules, refused: None });
        }
    }

    async fn send(&self, server: ServerId, outbox: &mut Outbox) -> Result<(), Error> {
        if let Some(last) = outbox.unconfirmed.back_mut().filter(|_| outbox.has_new_refusals) {
            // To find them takes a pass over the table of budgets, which decisions should not wait for.
            let link = self.clone();
            last.refused = tokio::task::spawn_blocking(move || link.most_refused(MOST_REFUSED)).await.ok();
            outbox.has_new_refusals = false;
        }
        while let Some(report) = outbox.unconfirmed.front() {
            self.calls.run(report.call(server, &self.meta)).await?;
            outbox.unconfirmed.pop_front();
        }
        Ok(())
    }

    pub(super) fn most_refused(&self, count: usize) -> Vec<Refused> {
        self.notes.most_refused(count, &self.clock, &|rule| self.reports.tallies[rule.0].rule.clone())
    }
}
