//! The script's operations as a store gives them, for those that no single public call reaches.

#![allow(clippy::unwrap_used)]

mod anchors;
mod holds;
mod late_use;
mod logs;

use std::time::Duration;

use super::*;
use crate::clock::{Clock, TestClock, from_epoch};
use crate::rule::{Algorithm, Period};
use crate::store::check::{Op, Outcome, Receipt, Terms, Verdict};

/// 2028-01-01, a leap year's first midnight.
const START: u64 = 1_830_297_600_000;
const DAY: u64 = 86_400_000;
const TIMED: [Algorithm; 5] = {
    use Algorithm::*;
    [FixedWindow, SlidingLog, TokenBucket, Hybrid, SlidingWindow]
};

fn terms(algorithm: Algorithm, calls: u64, period: u64) -> Terms {
    Terms { algorithm, period: Period::Every(Duration::from_millis(period)), calls, burst: calls, ..Terms::NONE }
}

/// A budget of `size`. `Hybrid` gets more `calls` than that, or it would keep no bucket.
fn sized(algorithm: Algorithm, size: u64, period: u64) -> Terms {
    Terms { burst: size, ..terms(algorithm, size + u64::from(algorithm == Algorithm::Hybrid), period) }
}

/// One budget in a store of its own, on a clock that starts at `START`.
struct Budget {
    store: Memory,
    clock: TestClock,
    terms: Terms,
}

impl Budget {
    fn new(terms: Terms) -> Self {
        let clock = TestClock::at(from_epoch(START));
        let context = Rc::new(Context::new(Clock::Test(clock.clone()), Default::default()));
        Self { store: Memory::load(context, 56 << 20).unwrap(), clock, terms }
    }

    fn at(&self, offset: u64) -> &Self {
        self.clock.set(from_epoch(START + offset));
        self
    }

    fn check(&self, caller: &str, op: Op) -> Check {
        Check { key: Key::own("rl", caller, "rule"), terms: self.terms, op }
    }

    fn job(&self, checks: &[Check]) -> Vec<Outcome> {
        self.store.stand_in(&[checks]).remove(0).outcomes().unwrap().to_vec()
    }

    fn run(&self, op: Op) -> Outcome {
        self.job(&[self.check("alice", op)])[0]
    }

    fn charge(&self, cost: u64) -> Outcome {
        self.run(charge(cost))
    }

    fn refund(&self, of: Outcome, refund: u64) {
        self.run(Op::Settle { receipt: of.receipt().unwrap(), refund, extra: 0, confirmed: 0 });
    }

    fn room(&self) -> i64 {
        self.run(Op::Peek { cost: 0 }).room
    }
}

fn charge(cost: u64) -> Op {
    Op::Charge { cost, is_refundable: false }
}

#[test]
fn more_at_is_the_first_time_at_which_the_room_grows() {
    let bound_by_the_log = Terms { burst: 9, ..terms(Algorithm::Hybrid, 10, 1000) };
    for terms in TIMED.map(|algorithm| sized(algorithm, 7, 1000)).into_iter().chain([bound_by_the_log]) {
        let budget = Budget::new(terms);
        for (time, cost) in [(100, 3), (450, 2), (900, 1), (1300, 1), (1301, 2), (5000, 1)] {
            let more_at = budget.at(time).charge(cost).more_at - START;
            let room = budget.room();
            assert_eq!(budget.at(more_at - 1).room(), room, "{terms:?} at {time}");
            assert!(budget.at(more_at).room() > room, "{terms:?} at {time}");
        }
    }
}

#[test]
fn any_cost_above_the_budget_is_too_costly_and_spends_nothing() {
    for algorithm in TIMED.into_iter().chain([Algorithm::Concurrency]) {
        for (calls, cost) in [(0, 1), (5, 6), (1_000_000_000_000, 1_000_000_000_001), (5, 1 << 63), (5, u64::MAX)] {
            let budget = Budget::new(terms(algorithm, calls, 1000));
            let check = [budget.check("alice", Op::Charge { cost, is_refundable: true })];
            let answers = budget.store.stand_in(&[&check, &check]).into_iter();
            let verdicts: Vec<_> = answers.map(|answer| answer.outcomes().unwrap()[0].verdict).collect();
            assert_eq!((verdicts, budget.room()), (vec![Verdict::TooCostly; 2], calls as i64), "{algorithm}: {cost}");
        }
    }
}

#[test]
fn a_second_refund_of_one_charge_does_not_erase_a_later_one() {
    let budget = Budget::new(terms(Algorithm::TokenBucket, 10, 1000));
    let first = budget.charge(10);
    budget.refund(first, 5);
    budget.at(900).charge(5);
    budget.refund(first, 5);
    assert_eq!(budget.room(), 5);
}

#[test]
fn a_probe_fails_where_integers_are_cut_to_32_bits() {
    let budget = Budget::new(Terms::NONE);
    let probe = || {
        let header = Header::for_redis(&budget.store.context, 1, false);
        budget.store.run_batch(header, &[&[budget.check("probe", Op::Probe)]], &mut Vec::new())
    };
    probe().unwrap();
    let cut = "local pack = struct.pack; struct.pack = function(format, number) return pack(format, number % 2^32) end";
    budget.store.lua.load(cut).exec().unwrap();
    assert!(probe().unwrap_err().to_string().starts_with("runtime error: ratelimit: this server's Lua"));
}

fn banning(algorithm: Algorithm) -> Budget {
    Budget::new(Terms { ban: 60_000, ..sized(algorithm, 5, 1000) })
}

const GUESS: Op = Op::Charge { cost: 1, is_refundable: true };

fn confirm(receipt: Receipt, refund: u64) -> Op {
    Op::Settle { receipt, refund, extra: 0, confirmed: 1 }
}

#[test]
fn a_lost_confirmation_stops_mattering_within_two_periods() {
    for algorithm in TIMED {
        let budget = banning(algorithm);
        budget.at(10).run(GUESS);
        // Another is always in flight, so the ban's key does not simply expire.
        let mut in_flight = budget.at(500).run(GUESS).receipt().unwrap();
        for time in [1000, 1500, 2000] {
            let next = budget.at(time).run(GUESS).receipt().unwrap();
            budget.run(confirm(std::mem::replace(&mut in_flight, next), 0));
        }
        budget.run(confirm(in_flight, 0));
        let fail = || budget.run(GUESS).receipt().map(|receipt| budget.run(confirm(receipt, 0)));
        while fail().is_some() {}
        assert_eq!(budget.run(GUESS).verdict, Verdict::Banned, "{algorithm}");
    }
}

#[test]
fn a_caller_who_always_succeeds_is_never_banned() {
    for algorithm in TIMED {
        let (budget, mut in_flight, mut refusals) = (banning(algorithm), std::collections::VecDeque::new(), 0);
        for time in (0..10_000).step_by(30) {
            while let Some(&(_, receipt)) = in_flight.front().filter(|(began, _)| began + 700 <= time) {
                budget.at(time).run(confirm(receipt, 1));
                in_flight.pop_front();
            }
            match budget.at(time).run(GUESS).verdict {
                Verdict::Admitted(receipt) => in_flight.push_back((time, receipt)),
                Verdict::Exceeded => refusals += 1,
                verdict => panic!("{algorithm} at {time}: {verdict:?}"),
            }
        }
        assert!(refusals > 100, "{algorithm}");
    }
}

#[test]
fn a_crowd_of_one_request_callers_frees_neither_a_spent_budget_nor_a_ban() {
    let budget = Budget::new(terms(Algorithm::FixedWindow, 5, DAY));
    let of_mallory = |op| [Check { terms: Terms { ban: DAY, ..budget.terms }, ..budget.check("mallory", op) }];
    budget.charge(5);
    budget.job(&of_mallory(charge(3)));
    assert_eq!(budget.job(&of_mallory(charge(3)))[0].verdict, Verdict::Banned);

    for thousand in 0..300 {
        let crowd: Vec<_> = (0..1000).map(|one| [budget.check(&format!("{thousand}-{one}"), charge(1))]).collect();
        budget.store.stand_in(&crowd.iter().map(|job| &job[..]).collect::<Vec<_>>());
    }
    assert_eq!(budget.job(&[budget.check("0-0", charge(1))])[0].room, 5, "the store was never full");
    assert_eq!((budget.room(), budget.job(&of_mallory(charge(1)))[0].verdict), (0, Verdict::Banned));
}
