//! Reads what all servers have reported. The sums are made on the asking thread, not in Redis or the engine.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use hashbrown::HashMap;

use super::Engine;
use super::heartbeat::LEASE;
use super::notes::LATELY;
use crate::error::Error;
use crate::store::ServerId;
use crate::store::fleet::figures::{self, Refused, Values};
use crate::store::fleet::heartbeat::{SERVERS, read_servers};
use crate::telemetry::tally::{Counts, MINUTE, MINUTES_KEPT};

/// While the servers' lists are added up, the least refused callers are dropped down to this many.
const MOST_MERGED: usize = 20_000;

/// Each rule's counts, by the minute from the epoch.
pub(crate) type ByRule = BTreeMap<String, Vec<(u64, Counts)>>;

impl Engine {
    /// This server's id, once it has started.
    pub(crate) fn server(&self) -> Option<ServerId> {
        self.link.server().ok()
    }

    /// Visits the value of each of these keys under `{meta}`, with its place among them and the store's time.
    async fn read(&self, keys: &[String], mut visit: impl FnMut(usize, &[u8], u64)) -> Result<(), Error> {
        self.link.server()?;
        let mut done = 0;
        while done < keys.len() {
            let reply = self.link.calls.run(Values::call(&keys[done..], &self.link.meta)).await?;
            let Values { now, values } = Values::read(&reply)?;
            for value in values.into_iter().take(keys.len() - done) {
                visit(done, value, now);
                done += 1;
            }
        }
        Ok(())
    }

    /// The servers that are alive, and the time since each one's last heartbeat.
    pub(crate) async fn live_servers(&self) -> Result<Vec<(ServerId, Duration)>, Error> {
        let mut servers = Vec::new();
        self.read(&[SERVERS.into()], |_, stored, now| {
            let alive = read_servers(stored).filter(|(_, ends)| *ends > now);
            servers.extend(alive.map(|(id, ends)| (id, LEASE.saturating_sub(Duration::from_millis(ends - now)))));
        })
        .await?;
        Ok(servers)
    }

    fn last_hour(&self) -> RangeInclusive<u64> {
        let now = self.link.clock.now() / MINUTE;
        now.saturating_sub(MINUTES_KEPT - 1)..=now
    }

    pub(crate) async fn fleet_traffic(&self) -> Result<ByRule, Error> {
        self.link.report().await?;
        let (minutes, mut rules) = (self.last_hour(), ByRule::new());
        self.read(&Vec::from_iter(minutes.clone().map(figures::traffic_key)), |place, stored, _| {
            for (rule, counts) in figures::read_traffic(stored) {
                rules.entry(rule.to_owned()).or_default().push((minutes.start() + place as u64, counts));
            }
        })
        .await?;
        Ok(rules)
    }

    pub(crate) fn own_traffic(&self) -> ByRule {
        let of_rules = self.link.reports.tallies.iter().map(|tally| (tally.rule.clone(), tally.last_hour()));
        of_rules.filter(|(_, minutes)| !minutes.is_empty()).collect()
    }

    pub(crate) fn own_refused(&self, count: usize) -> Vec<Refused> {
        self.link.most_refused(count)
    }

    /// Visits the lists of callers that the other servers have refused lately.
    pub(crate) async fn visit_others_refused(&self, mut visit: impl FnMut(Vec<Refused>)) -> Result<(), Error> {
        let (this, mut keys) = (self.link.server()?, Vec::new());
        self.read(&[figures::REPORTERS.into()], |_, stored, _| {
            keys.extend(figures::read_reporters(stored).filter(|id| *id != this).map(figures::refused_key));
        })
        .await?;
        let now = self.link.clock.now();
        self.read(&keys, |_, stored, _| {
            let mut rows = figures::read_refused(stored);
            rows.retain(|row| now.saturating_sub(row.last) < LATELY);
            visit(rows);
        })
        .await
    }

    pub(crate) async fn fleet_refused(&self, count: usize) -> Result<Vec<Refused>, Error> {
        let mut merged = Merged::default();
        self.visit_others_refused(|rows| merged.add(rows)).await?;
        merged.add(self.own_refused(MOST_MERGED));
        Ok(merged.take_most(count))
    }
}

/// Refused callers by rule and caller, added up over servers.
#[derive(Default)]
struct Merged(HashMap<(String, String), Refused>);

impl Merged {
    fn add(&mut self, rows: Vec<Refused>) {
        for row in rows {
            let name = (row.rule.clone(), row.caller.clone());
            let sum = match self.0.remove(&name) {
                None => row,
                Some(other) => {
                    let refusals = row.refusals.saturating_add(other.refusals);
                    Refused { refusals, ..std::cmp::max_by_key(other, row, |row| row.last) }
                }
            };
            self.0.insert(name, sum);
        }
        if self.0.len() > 2 * MOST_MERGED {
            let kept = self.take_most(MOST_MERGED);
            self.add(kept);
        }
    }

    fn take_most(&mut self, count: usize) -> Vec<Refused> {
        let mut rows: Vec<_> = self.0.drain().map(|(_, row)| row).collect();
        let rank = |row: &Refused| Reverse((row.refusals, row.last));
        rows.sort_unstable_by(|a, b| (rank(a), &a.caller, &a.rule).cmp(&(rank(b), &b.caller, &b.rule)));
        rows.truncate(count);
        rows
    }
}
