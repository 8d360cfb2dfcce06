//! Seeded random histories, checked against the naive model. `PROPTEST_CASES` and `SEED` widen the search.

use std::collections::{HashMap, HashSet};

use futures_util::future::join_all;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use ratelimit_core::{Algorithm, Caller, Limit, Period, Permit, RateLimiter, Reason, Refusal, Scope, TestClock};

use crate::harness::redis::Redis;
use crate::harness::{ms, options, secs};
use crate::model::{Anchor, Charge, Terms};
use crate::{START, limiter, time};

const DAY: u64 = 86_400_000;
const RULES: usize = 3;

#[derive(Debug, Clone)]
struct Request {
    rules: Vec<usize>,
    caller: u8,
    /// In tenths of a rule's budget, but at least 1; or 0.
    size: u64,
}

#[derive(Debug, Clone)]
enum Action {
    /// By this many twentieths of this rule's period.
    Advance(u64, usize),
    Tick(u64),
    /// All sent before any is answered.
    Ask(Vec<Request>),
    /// To this many halves of the estimate.
    Settle(Index, u64),
    End(Index),
}

fn terms() -> impl Strategy<Value = Terms> {
    use Algorithm::*;
    let algorithm = select(&[FixedWindow, SlidingLog, TokenBucket, Hybrid, SlidingWindow, Concurrency][..]);
    let calls = prop_oneof![4 => 1..12u64, 1 => 1..1_000_000u64, 1 => 1..40_000_000_000u64];
    let period = prop_oneof![3 => 1..3000u64, 1 => 1..366 * DAY];
    let anchor = (prop_oneof![1..=31u64, 28..=31u64], 0..1440u64, -11..=12i64);
    let anchor = proptest::option::of(anchor.prop_map(|(day, minute, zone)| Anchor { day, minute, zone }));
    (algorithm, calls, period, anchor, 1..=20u64, proptest::option::weighted(0.2, 1..5000u64), any::<bool>()).prop_map(
        |(algorithm, calls, period, anchor, twentieths, ban, is_monthly)| {
            let is_log = matches!(algorithm, SlidingLog | Hybrid);
            let calls = if is_log && period > 1_000_000 { calls.min(1_000_000) } else { calls };
            let burst = match algorithm {
                Hybrid => (calls * twentieths).div_ceil(20),
                TokenBucket => (calls * twentieths).div_ceil(10),
                _ => calls,
            };
            let period = match algorithm {
                FixedWindow if is_monthly => Period::Month,
                Concurrency => Period::Every(ms(period.max(200))),
                _ => Period::Every(ms(period)),
            };
            Terms {
                algorithm,
                period,
                calls,
                burst,
                ban: ban.filter(|_| algorithm != Concurrency),
                anchor: anchor.filter(|_| algorithm == FixedWindow),
            }
        },
    )
}

fn action() -> impl Strategy<Value = Action> {
    let request =
        (subsequence((0..RULES).collect::<Vec<_>>(), 1..=RULES), 0..2u8, prop_oneof![4 => 1..4u64, 1 => 0..12u64])
            .prop_map(|(rules, caller, size)| Request { rules, caller, size });
    prop_oneof![
        2 => (0..25u64, 0..RULES).prop_map(|(twentieths, rule)| Action::Advance(twentieths, rule)),
        2 => (1..20u64).prop_map(Action::Tick),
        8 => vec(request.clone(), 1).prop_map(Action::Ask),
        2 => vec(request, 2..9).prop_map(Action::Ask),
        1 => (any::<Index>(), 0..5u64).prop_map(|(permit, halves)| Action::Settle(permit, halves)),
        3 => any::<Index>().prop_map(Action::End),
    ]
}

#[derive(Default)]
struct Budget {
    charges: Vec<Charge>,
    banned_until: u64,
    /// A bucket gives back only what it is sure of, so after a refund it may hold less than the model.
    may_be_stricter: bool,
}

/// A rule, and a caller unless the rule is the Global one.
type Key = (usize, u8);

/// What may keep a request from reaching the store.
#[derive(Clone, Copy, PartialEq)]
enum Shortcuts {
    None,
    RefusalCache,
    /// Use from a hold counts up to a second longer, so only what is admitted is held to the model.
    Reservations,
}

struct World {
    terms: Vec<Terms>,
    limiter: RateLimiter,
    shortcuts: Shortcuts,
    now: u64,
    budgets: HashMap<Key, Budget>,
    permits: Vec<(Permit, Vec<(Key, usize)>)>,
}

impl World {
    fn is_global(terms: &[Terms], rule: usize) -> bool {
        rule == 0 && terms[0].ban.is_none()
    }

    fn parts(&self, request: &Request) -> Vec<(Key, u64)> {
        let part = |&rule: &usize| {
            let caller = if Self::is_global(&self.terms, rule) { 0 } else { request.caller };
            ((rule, caller), (self.terms[rule].burst * request.size).div_ceil(10))
        };
        request.rules.iter().map(part).collect()
    }

    async fn ask(&mut self, mut requests: Vec<Request>) {
        // A ban is looked up afterwards, so only one request in a batch may be the cause of each.
        let mut seen = HashSet::new();
        requests.retain(|request| {
            self.parts(request).iter().all(|(key, _)| self.terms[key.0].ban.is_none() || seen.insert(*key))
        });
        // Those that may have to be cleaned up after take one more step to reach the queue.
        let is_late = |terms: &Terms| terms.ban.is_some() || terms.algorithm == Algorithm::Concurrency;
        requests.sort_by_key(|request| request.rules.iter().any(|rule| is_late(&self.terms[*rule])));
        let ask = |request: &Request| {
            let parts = self.parts(request).into_iter();
            let parts =
                Vec::from_iter(parts.map(|((rule, caller), cost)| (rule.to_string(), caller.to_string(), cost)));
            let limiter = &self.limiter;
            async move {
                crate::decision(limiter.check_all(parts.iter().map(|(r, c, cost)| (&**r, Caller::key(c), *cost))).await)
            }
        };
        let answers = requests.iter().map(ask);
        let is_alone = requests.len() == 1;
        for (answer, request) in join_all(answers).await.into_iter().zip(&requests) {
            let parts = self.parts(request);
            parts.iter().for_each(|(key, _)| _ = self.budgets.entry(*key).or_default());
            match answer {
                Ok(permit) => self.admitted(&parts, permit),
                Err(_) if self.shortcuts == Shortcuts::Reservations => {}
                Err(refusal) => self.refused(&parts, &refusal, is_alone).await,
            }
        }
    }

    fn fits(&self, parts: &[(Key, u64)], time: u64) -> bool {
        parts.iter().all(|(key, cost)| {
            let budget = &self.budgets[key];
            time >= budget.banned_until && i128::from(*cost) <= self.terms[key.0].room(&budget.charges, time)
        })
    }

    fn admitted(&mut self, parts: &[(Key, u64)], permit: Permit) {
        assert!(self.fits(parts, self.now), "admitted more than the rule allows");
        let mut entries = Vec::new();
        for &(key, amount) in parts {
            let budget = self.budgets.get_mut(&key).unwrap();
            entries.push((key, budget.charges.len()));
            budget.charges.push(Charge { time: self.now, amount, is_open: true });
            let told = i128::from(permit.status_of(&key.0.to_string()).unwrap().remaining());
            let room = self.terms[key.0].room(&budget.charges, self.now);
            assert!(
                told == room || self.shortcuts == Shortcuts::Reservations || budget.may_be_stricter && told < room,
                "told {told} remain, but {room} do"
            );
        }
        self.permits.push((permit, entries));
    }

    async fn refused(&mut self, parts: &[(Key, u64)], refusal: &Refusal, is_alone: bool) {
        let is_exact = parts.iter().all(|(key, _)| !self.budgets[key].may_be_stricter);
        assert!(!is_exact || !self.fits(parts, self.now), "refused what fits");
        let is_too_costly = |(key, cost): &(Key, u64)| *cost > self.terms[key.0].burst;
        assert_eq!(parts.iter().any(is_too_costly), refusal.reason() == Reason::TooCostly);
        // A remembered refusal tells the wait as it was, before others spent from the rest of its stack.
        let may_be_stale = self.shortcuts == Shortcuts::RefusalCache && (parts.len() > 1 || !is_alone);

        for &(key, cost) in parts.iter().filter(|part| !is_too_costly(part)).collect::<Vec<_>>() {
            let (terms, budget) = (self.terms[key.0], &self.budgets[&key]);
            let Some(ban) = terms.ban.filter(|_| self.now >= budget.banned_until) else { continue };
            let settled: Vec<_> = budget.charges.iter().filter(|charge| !charge.is_open).copied().collect();
            let is_deserved = i128::from(cost) > terms.room(&settled, self.now);
            let is_sure = settled.len() == budget.charges.len() && !may_be_stale;
            let usage = self.limiter.peek(&key.0.to_string(), Caller::key(&key.1.to_string())).await.unwrap();
            let is_banned = usage.refusal.is_some_and(|refusal| refusal.reason() == Reason::Banned);
            assert!(is_banned || !(is_deserved && is_sure), "not banned");
            assert!(!is_banned || is_deserved || budget.may_be_stricter, "banned for refundable charges");
            if is_banned {
                self.budgets.get_mut(&key).unwrap().banned_until = self.now + ban;
            }
        }

        let is_exact = parts.iter().all(|(key, _)| !self.budgets[key].may_be_stricter);
        let has_slots = parts.iter().any(|(key, _)| self.terms[key.0].algorithm == Algorithm::Concurrency);
        if let Some(wait) = refusal.retry_after().filter(|_| !has_slots) {
            let ready = self.now + wait.as_millis() as u64;
            assert!(may_be_stale || self.fits(parts, ready), "a retry after {wait:?} would fail");
            assert!(!is_exact || !self.fits(parts, ready - 1), "{wait:?} is longer than the true wait");
        }
    }

    fn settle(&mut self, permit: Index, halves: u64) {
        let (permit, entries) = permit.get(&self.permits);
        for (key, index) in entries {
            let (terms, budget) = (self.terms[key.0], self.budgets.get_mut(key).unwrap());
            let charge = &mut budget.charges[*index];
            let actual = charge.amount * halves / 2;
            permit.settle_rule(&key.0.to_string(), actual);
            if terms.algorithm != Algorithm::Concurrency && std::mem::take(&mut charge.is_open) {
                let extra = actual.saturating_sub(charge.amount);
                budget.may_be_stricter |= terms.has_bucket() && actual < charge.amount;
                charge.amount = charge.amount.min(actual);
                budget.charges.push(Charge { time: self.now, amount: extra, is_open: false });
            }
        }
    }

    fn end(&mut self, permit: Index) {
        let (_, entries) = self.permits.remove(permit.index(self.permits.len()));
        entries.iter().for_each(|(key, index)| self.budgets.get_mut(key).unwrap().charges[*index].is_open = false);
    }
}

async fn play(store: &str, shortcuts: Shortcuts, start: u64, terms: Vec<Terms>, actions: Vec<Action>) {
    let limits = terms.iter().enumerate().map(|(rule, Terms { algorithm, period, calls, burst, ban, anchor })| {
        let mut limit = Limit::named(rule.to_string()).algorithm(*algorithm).calls(*calls).period(*period);
        limit = if terms[rule].has_bucket() { limit.burst(*burst) } else { limit };
        limit = anchor.map_or(limit.clone(), |anchor| limit.anchor(&*anchor.text()));
        limit = if World::is_global(&terms, rule) { limit.scope(Scope::Global) } else { limit };
        ban.map_or(limit.clone(), |ban| limit.ban(ms(ban)).count([401]))
    });
    let (mut options, clock) = (options(store), TestClock::at(time(start)));
    options.remember_refusals = secs((shortcuts == Shortcuts::RefusalCache).into());
    let limiter = limiter(options.clone(), &clock, limits.collect::<Vec<_>>()).await;
    options.reserve = shortcuts == Shortcuts::Reservations;
    limiter.reload(options).await.unwrap();
    let mut world = World { terms, limiter, shortcuts, now: start, budgets: HashMap::new(), permits: Vec::new() };
    for action in actions {
        let elapsed = match action {
            Action::Advance(twentieths, rule) => match world.terms[rule].period {
                Period::Every(period) => period.as_millis() as u64 * twentieths / 20,
                _ => 30 * DAY * twentieths / 20,
            },
            Action::Tick(millis) => millis,
            _ => 0,
        };
        match action {
            Action::Ask(requests) => world.ask(requests).await,
            Action::Settle(permit, halves) if !world.permits.is_empty() => world.settle(permit, halves),
            Action::End(permit) if !world.permits.is_empty() => world.end(permit),
            _ => {}
        }
        // Settlements and renewals are not awaited. A round trip behind them is, before time moves.
        world.limiter.peek("0", "anyone").await.unwrap();
        world.now += elapsed;
        clock.advance(ms(elapsed));
    }
}

fn check(store: &str, shortcuts: Shortcuts) {
    let seed = std::env::var("SEED").map_or(2028, |seed| seed.parse().unwrap());
    let mut runner =
        TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() });
    // Around the ends of February in a leap year, a common year, 2100 and 2400.
    let years = select(&[0, 366, 72 * 365 + 18, 372 * 365 + 90][..]);
    let start = (years, 57 * DAY..61 * DAY).prop_map(|(days, offset)| START + days * DAY + offset);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let result = runner.run(&(start, vec(terms(), RULES), vec(action(), 1..70)), |(start, terms, actions)| {
        runtime.block_on(play(store, shortcuts, start, terms, actions));
        Ok(())
    });
    result.unwrap();
}

#[test]
fn redis_agrees_with_the_model() {
    check(&Redis::start().url(), Shortcuts::None);
}

#[test]
fn redis_agrees_with_the_model_behind_the_refusal_cache() {
    check(&Redis::start().url(), Shortcuts::RefusalCache);
}

#[test]
fn memory_agrees_with_the_model() {
    check("memory://", Shortcuts::None);
}

#[test]
fn memory_agrees_with_the_model_behind_the_refusal_cache() {
    check("memory://", Shortcuts::RefusalCache);
}

#[test]
fn reservations_admit_nothing_that_the_model_refuses() {
    check(&Redis::start().url(), Shortcuts::Reservations);
    check("memory://", Shortcuts::Reservations);
}
