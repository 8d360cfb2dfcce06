//! Waits for a budget instead of refusing.

use std::sync::Arc;
use std::time::Duration;

use super::Shared;
use super::charge::Charge;
use super::conclude::report;
use super::decide::{decide_once, is_still_refused};
use super::permit::Decision;
use super::status::{Refusal, Status};
use crate::budgets::waiters::{Told, Turn, Waiter};
use crate::clock::millis;
use crate::rule::{Algorithm, Scope};
use crate::store::check::Terms;

/// Nobody can tell when another server frees a place, so the first in line asks this often.
const PLACES_INTERVAL: Duration = Duration::from_millis(100);

/// Charges all of `charges` as soon as their budgets allow, or none.
///
/// The request stands in one line at a time, so that a wait for one budget holds up nobody who needs only another.
pub(super) async fn decide(shared: &Arc<Shared>, charges: Vec<Charge>) -> Result<Decision, Refusal> {
    // It starts where others wait already, and in its caller's own line before a shared one.
    let rank = |charge: &&Charge| {
        (!shared.budgets.lines.has_to_wait(&charge.key), charge.rule.info.scope.value == Scope::Global)
    };
    let first = charges.iter().filter(|charge| charge.wait_until.is_some()).min_by_key(rank);
    let Some(mut lead) = first.filter(|lead| lead.cost <= lead.terms.burst && !lead.is_not_included()) else {
        return decide_once(shared, charges).await;
    };
    // One whom another rule refuses anyway takes no place in the line.
    for other in charges.iter().filter(|charge| charge.key != lead.key) {
        if shared.budgets.is_refused(other.budget(), other.cost, shared.clock.ticks())
            && let Some(refusal) = is_still_refused(shared, other.again()).await
        {
            return Err(refusal);
        }
    }
    loop {
        let answer = wait_in_line(shared, &charges, lead).await;
        let waits_for = answer.as_ref().err().and_then(|refusal| refusal.waits_for.as_ref());
        match charges.iter().find(|charge| Some(&charge.key) == waits_for) {
            Some(other) => lead = other,
            None => return answer,
        }
    }
}

/// Waits for `lead`'s budget, until the request is admitted, is refused, or has to wait for another.
async fn wait_in_line(shared: &Arc<Shared>, charges: &[Charge], lead: &Charge) -> Result<Decision, Refusal> {
    let deadline = lead.wait_until.unwrap_or_default();
    let Some((waiter, ahead)) = shared.budgets.lines.join(&lead.key, lead.cost) else {
        return Err(turn_away(shared, lead, 0));
    };
    // Whether those ahead leave it any hope is worked out once, when it first has to wait.
    let (mut ahead, mut is_new) = (ahead, true);
    loop {
        let now = shared.clock.ticks();
        let turn = waiter.turn(now, deadline);
        if !matches!(turn, Turn::Ask) {
            let earliest = waiter.told().map_or(now, |told| earliest(&lead.terms, told, ahead + lead.cost, now));
            if now > deadline || std::mem::take(&mut is_new) && earliest > deadline {
                return Err(turn_away(shared, lead, earliest));
            }
            pause(shared, &waiter, turn, deadline, lead.rule.counts_places()).await;
            continue;
        }
        match attempt(shared, charges).await {
            Ok(decision) => {
                let status = decision.charges.iter().find(|charge| charge.key == lead.key).and_then(Status::after);
                let (remaining, more_in) =
                    status.map_or((u64::MAX, 0), |left| (left.remaining(), millis(left.more_after())));
                waiter.admitted(remaining, shared.clock.ticks() + more_in);
                return Ok(decision);
            }
            Err(refusal) if refusal.waits_for.as_ref() == Some(&lead.key) => {
                let now = shared.clock.ticks();
                let told = Told { ready_at: now + refusal.retry_after().map_or(0, millis), units: lead.cost };
                ahead = waiter.refused(told, slack(&lead.terms, lead.cost), now);
            }
            Err(refusal) => return Err(refusal),
        }
    }
}

/// Ends when the waiter's turn may have changed.
async fn pause(shared: &Shared, waiter: &Waiter<'_>, turn: Turn, deadline: u64, is_for_places: bool) {
    let (until, polls) = match turn {
        Turn::AskAt(time) => (time, is_for_places),
        _ => (deadline + 1, false),
    };
    tokio::select! {
        () = waiter.bell.notified() => {}
        () = shared.clock.sleep_until(until) => {}
        () = tokio::time::sleep(PLACES_INTERVAL), if polls => waiter.ask_anew(),
    }
}

/// Asks once. If the request is dropped meanwhile, whatever it is given goes back.
async fn attempt(shared: &Arc<Shared>, charges: &[Charge]) -> Result<Decision, Refusal> {
    struct Unclaimed(Option<Decision>);

    impl Drop for Unclaimed {
        fn drop(&mut self) {
            self.0.iter().for_each(Decision::give_back);
        }
    }

    let (shared, charges) = (Arc::clone(shared), charges.iter().map(Charge::again).collect());
    let task =
        tokio::spawn(async move { decide_once(&shared, charges).await.map(|decision| Unclaimed(Some(decision))) });
    let claimed = task.await.ok().transpose()?.and_then(|mut unclaimed| unclaimed.0.take());
    claimed.ok_or_else(|| Refusal::unavailable(true))
}

/// The refusal of a request that never got to ask.
fn turn_away(shared: &Shared, charge: &Charge, earliest: u64) -> Refusal {
    let now = shared.clock.ticks();
    let refusal =
        Refusal::behind_others(charge, shared.clock.now(), if earliest > now { earliest - now } else { 1000 });
    report(charge, Some(&refusal), false);
    shared.budgets.count_refusal(charge.budget(), now);
    refusal
}

/// The earliest tick by which the budget can have given `units`, were nobody else to spend from it.
fn earliest(terms: &Terms, told: Told, units: u64, now: u64) -> u64 {
    let period = terms.period.longest();
    let by_refill = refill_time(terms, units.saturating_sub(told.units.max(1)));
    let by_periods = (units.div_ceil(terms.calls).saturating_sub(1)).saturating_mul(period);
    let after_ready = match terms.algorithm {
        Algorithm::Concurrency => return now,
        // Nothing is known of the budget just now, so it may be full.
        _ if told.units == 0 => return now,
        Algorithm::TokenBucket => by_refill,
        Algorithm::Hybrid => {
            by_periods.max(refill_time(terms, units.saturating_sub(terms.burst)) * u64::from(terms.burst < terms.calls))
        }
        _ => by_periods,
    };
    told.ready_at.saturating_add(after_ready)
}

fn refill_time(terms: &Terms, units: u64) -> u64 {
    (u128::from(units) * u128::from(terms.period.longest()) / u128::from(terms.calls)).try_into().unwrap_or(u64::MAX)
}

/// How late a waiter may ask at little cost to the rate. A bucket saves up what is not taken until it is full.
fn slack(terms: &Terms, cost: u64) -> u64 {
    let most = match terms.algorithm {
        Algorithm::Concurrency => 0,
        Algorithm::TokenBucket => refill_time(terms, (terms.burst - cost) / 2),
        _ => terms.period.longest() / 50,
    };
    most.min(500)
}
