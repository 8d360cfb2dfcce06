//! Write-backs.

use super::*;

fn write_back(units: u64, offset: u64) -> Op {
    Op::WriteBack { units, spent_at: START + offset }
}

#[test]
fn is_charged_as_of_its_time_and_refunded_in_parts() {
    for algorithm in TIMED {
        let (late, punctual) = (Budget::new(sized(algorithm, 100, 1000)), Budget::new(sized(algorithm, 100, 1000)));
        let written = late.at(300).run(write_back(80, 100));
        punctual.at(100).charge(80);
        for time in [300, 999, 1099, 1100, 1500] {
            assert_eq!(late.at(time).room(), punctual.at(time).room(), "{algorithm} at {time}");
        }
        let room = late.at(300).room();
        [10, 20].into_iter().for_each(|part| late.refund(written, part));
        assert_eq!(late.room(), room + 30, "{algorithm}");
    }
}

#[test]
fn is_never_later_than_now_nor_earlier_than_the_latest_change() {
    let budget = Budget::new(terms(Algorithm::SlidingLog, 100, 1000));
    budget.at(500).run(write_back(1, 9000));
    budget.at(600).run(write_back(10, 100));
    assert_eq!((budget.at(1499).room(), budget.at(1500).room()), (89, 100));
}

#[test]
fn is_dropped_once_its_period_has_passed_and_then_refunds_nothing() {
    for algorithm in TIMED {
        let budget = Budget::new(sized(algorithm, 100, 1000));
        budget.at(1100).charge(30);
        let dropped = budget.run(write_back(50, 100));
        assert_eq!(budget.room(), 70, "{algorithm}");
        budget.refund(dropped, 50);
        assert_eq!(budget.room(), 70, "{algorithm}");
    }
    for spent_since in [0, 1] {
        let budget = Budget::new(terms(Algorithm::FixedWindow, 100, 1000));
        budget.at(1000).charge(spent_since);
        budget.run(write_back(50, 999));
        assert_eq!(budget.room(), 100 - spent_since as i64);
    }
}

#[test]
fn starts_no_ban_and_its_overdraft_ends_within_a_period() {
    for algorithm in TIMED {
        let budget = Budget::new(Terms { ban: DAY, ..sized(algorithm, 100, 1000) });
        budget.at(100).charge(90);
        let written = budget.run(write_back(5000, 100));
        assert!(budget.room() <= 0, "{algorithm}");
        // What is left of it is still far more than the limit.
        budget.refund(written, 1000);
        assert!(budget.room() <= 0, "{algorithm}");
        assert!(budget.at(1100).charge(1).receipt().is_some(), "{algorithm}");
    }
}
