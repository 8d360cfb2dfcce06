//! Reservations. Every hold here lives for 1,000 ms and lapses 250 ms later.

use super::*;
use crate::store::check::HoldId;

const HOUR: u64 = 3_600_000;

fn reserve(id: u64, units: u64) -> Op {
    Op::Reserve { cost: 1, hold: HoldId((1 << 52) - 1 - id), units, life: 1000, patience: 250 }
}

fn report(id: u64, used: u64, offset: u64) -> Op {
    Op::Report { hold: HoldId((1 << 52) - 1 - id), used, used_at: START + offset }
}

/// For each algorithm, a budget of 1,001 that hardly refills, with 1 spent and 200 held.
fn with_a_hold() -> impl Iterator<Item = (Algorithm, Budget)> {
    TIMED.into_iter().map(|algorithm| {
        let budget = Budget::new(sized(algorithm, 1001, 24 * HOUR));
        assert_eq!(budget.run(reserve(1, 200)).reserved, 200, "{algorithm}");
        (algorithm, budget)
    })
}

#[test]
fn grants_half_of_what_is_free_in_the_upper_half() {
    for algorithm in TIMED {
        let budget = Budget::new(sized(algorithm, 1000, HOUR));
        let grants: Vec<_> = (0..9).map(|id| budget.run(reserve(id, 9999)).reserved).collect();
        assert_eq!((grants, budget.room()), (vec![249, 124, 62, 30, 15, 7, 3, 1, 0], 991), "{algorithm}");
        assert_eq!(Budget::new(sized(algorithm, 199, HOUR)).run(reserve(1, 10)).reserved, 0, "{algorithm}");
    }
}

#[test]
fn a_burst_gets_exactly_its_limit() {
    for (algorithm, budget) in with_a_hold() {
        let check = [budget.check("alice", charge(10))];
        let answers = budget.store.stand_in(&[&check[..]; 100]);
        let outcomes: Vec<_> = answers.into_iter().map(|answer| answer.outcomes().unwrap()[0]).collect();
        assert!(outcomes[..80].iter().all(|outcome| outcome.receipt().is_some()), "{algorithm}");
        for outcome in [outcomes[80], outcomes[99], budget.run(Op::Judge { cost: 1 }), budget.run(reserve(2, 1))] {
            let waits = (Verdict::Reserved, 200, START + 1250);
            assert_eq!((outcome.verdict, outcome.room, outcome.reset), waits, "{algorithm}");
        }
        assert!(budget.charge(0).receipt().is_some(), "{algorithm}");

        budget.run(report(1, 150, 0));
        assert_eq!((budget.charge(51).verdict, budget.charge(50).room), (Verdict::Exceeded, 50), "{algorithm}");
    }
}

#[test]
fn nothing_is_granted_while_a_request_waits() {
    for (algorithm, budget) in with_a_hold() {
        assert_eq!(budget.run(Op::Peek { cost: 900 }).verdict, Verdict::Reserved, "{algorithm}");
        assert_eq!(budget.run(reserve(2, 5)).reserved, 5, "{algorithm}");
        assert_eq!(budget.charge(900).verdict, Verdict::Reserved, "{algorithm}");
        budget.run(report(1, 0, 0));
        budget.run(report(2, 0, 0));
        assert_eq!(budget.at(100).run(reserve(3, 5)).reserved, 0, "{algorithm}");
        assert_eq!(budget.at(600).run(reserve(4, 5)).reserved, 5, "{algorithm}");
    }
}

#[test]
fn a_refused_job_gets_no_hold_and_a_waiting_one_spends_nothing() {
    for (algorithm, budget) in with_a_hold() {
        let outcomes = budget.job(&[budget.check("bob", reserve(2, 200)), budget.check("alice", charge(900))]);
        assert_eq!((outcomes[0].reserved, outcomes[1].verdict), (0, Verdict::Reserved), "{algorithm}");
        assert!(budget.job(&[budget.check("bob", charge(1001))])[0].receipt().is_some(), "{algorithm}");

        let outcomes = budget.job(&[budget.check("carol", reserve(3, 200)), budget.check("alice", charge(1))]);
        assert_eq!(outcomes[0].reserved, 200, "{algorithm}");
    }
}

#[test]
fn a_lapse_and_a_report_stand_in_a_refused_job() {
    for (algorithm, budget) in with_a_hold() {
        budget.run(reserve(2, 50));
        let refused = budget.check("bob", charge(9999));
        budget.at(1250).job(&[budget.check("alice", charge(7)), budget.check("alice", report(2, 9, 0)), refused]);
        assert_eq!(budget.room(), 790, "{algorithm}");
    }
}

#[test]
fn a_lapsed_hold_is_charged_once_and_a_late_report_corrects_that() {
    for (algorithm, budget) in with_a_hold() {
        assert_eq!((budget.at(1249).room(), budget.at(1250).room(), budget.room()), (1000, 800, 800), "{algorithm}");
        let late = budget.at(5000).run(report(1, 30, 900));
        assert_eq!(budget.room(), 970, "{algorithm}");
        [4, 6].into_iter().for_each(|part| budget.refund(late, part));
        assert_eq!(budget.room(), 980, "{algorithm}");
    }
}

#[test]
fn use_enters_a_log_when_it_was_made_and_a_lapsed_hold_at_its_end() {
    let budget = Budget::new(terms(Algorithm::SlidingLog, 1000, 10_000));
    budget.run(reserve(1, 100));
    budget.run(reserve(2, 100));
    budget.at(900).run(report(1, 30, 400));
    let rooms = [9000, 10_399, 10_400, 10_999, 11_000].map(|time| budget.at(time).room());
    assert_eq!(rooms, [868, 870, 900, 900, 1000]);
}

#[test]
fn a_report_for_an_unknown_hold_is_charged() {
    for (algorithm, budget) in with_a_hold() {
        let reported = budget.run(report(7, 30, 0));
        budget.refund(reported, 10);
        assert_eq!((budget.room(), budget.charge(781).verdict), (980, Verdict::Reserved), "{algorithm}");
    }
}

#[test]
fn a_hold_outlives_its_budgets_key_but_not_a_reset() {
    for (algorithm, budget) in with_a_hold() {
        budget.store.keyspace.borrow_mut().remove(b"rl:{alice}:rule");
        assert_eq!(budget.charge(802).verdict, Verdict::Reserved, "{algorithm}");
        assert_eq!(budget.at(1250).room(), 801, "{algorithm}");
    }
    for (algorithm, budget) in with_a_hold() {
        let Check { key, terms, .. } = budget.check("alice", Op::Reset);
        budget.job(&[Check::reset(key, Terms { calls: 5, burst: 5, ..terms })]);
        assert!(budget.at(1250).charge(1001).receipt().is_some(), "{algorithm}");
    }
}

#[test]
fn a_fixed_windows_hold_goes_to_its_own_window_or_nowhere() {
    let budget = Budget::new(terms(Algorithm::FixedWindow, 1000, 10_000));
    budget.at(9500).run(reserve(1, 100));
    budget.run(reserve(2, 100));
    assert_eq!(budget.charge(900).reset, START + 10_000);
    assert!(budget.at(10_000).charge(990).receipt().is_some());
    let reported = budget.at(10_100).run(report(1, 100, 10_050));
    budget.refund(reported, 100);
    assert_eq!(budget.at(11_000).room(), 10);
    budget.run(report(2, 50, 10_050));
    assert_eq!(budget.room(), 10);
}
