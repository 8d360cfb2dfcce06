//! Logs of any length.

use super::*;

const MOST: u64 = 1_000_000_000_000;

/// What is left of each charge, by its time.
fn spent(charges: &[(u64, u64, Outcome)], period: u64, now: u64) -> u64 {
    charges.iter().filter(|(time, ..)| time + period > now).map(|(_, amount, _)| amount).sum()
}

#[test]
fn refunds_anywhere_in_a_long_log_are_exact() {
    const PERIOD: u64 = 2000;
    let (budget, mut charges) = (Budget::new(terms(Algorithm::SlidingLog, 100_000, PERIOD)), Vec::new());
    let mut seed = 2028u64;
    let mut below = |bound: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) % bound
    };
    let mut now = 0;
    for step in 0..7000 {
        now += if step % 2500 == 2499 { 1900 } else { below(3) };
        let cost = 1 + below(3);
        let outcome = budget.at(now).charge(cost);
        assert_eq!(100_000 - outcome.room as u64, spent(&charges, PERIOD, now), "step {step}");
        charges.push((now, cost, outcome));

        // Several in one run, so that each works on what the others have left unwritten.
        let refunds = (0..below(3)).map(|_| {
            let index = charges.len() - 1 - below(charges.len().min(2200) as u64) as usize;
            let (_, amount, outcome) = &mut charges[index];
            let refund = below(*amount + 1);
            *amount -= refund;
            budget.check("alice", Op::Settle { receipt: outcome.receipt().unwrap(), refund, extra: 0, confirmed: 0 })
        });
        let refunds: Vec<_> = refunds.collect();
        if !refunds.is_empty() {
            budget.job(&refunds);
        }

        let total = spent(&charges, PERIOD, now);
        if step % 10 == 0 && total > 0 {
            let allowed = below(total);
            let ready = budget.run(Op::Peek { cost: 100_000 - allowed }).reset - START;
            assert!(spent(&charges, PERIOD, ready) <= allowed && spent(&charges, PERIOD, ready - 1) > allowed);
            let more_at = budget.run(Op::Peek { cost: 0 }).more_at - START;
            assert!(spent(&charges, PERIOD, more_at) < total && spent(&charges, PERIOD, more_at - 1) == total);
        }
    }
}

#[test]
fn a_log_that_could_pass_a_million_entries_rounds_time_against_the_caller() {
    // An entry stands for 100 ms.
    const PERIOD: u64 = 100_000_000;
    let budget = Budget::new(terms(Algorithm::SlidingLog, MOST, PERIOD));
    let charges: Vec<_> = (0..1000).map(|time| budget.at(time).charge(2)).collect();
    let mut keyspace = budget.store.keyspace.borrow_mut();
    let value = &keyspace.get(b"rl:{alice}:rule").unwrap().value;
    assert!(matches!(value, super::keyspace::Stored::Text(text) if text.len() == 26 + 10 * 9));
    drop(keyspace);

    [0, 150, 999].into_iter().for_each(|index| budget.refund(charges[index], 1));
    let spent = [0, 98, 99, 199, 998, 999].map(|time| MOST as i64 - budget.at(PERIOD + time).room());
    assert_eq!(spent, [1997, 1997, 1798, 1599, 199, 0]);
}

#[test]
fn a_limit_of_a_million_keeps_exact_time_on_a_key_that_a_larger_one_shares() {
    let mut budget = Budget::new(terms(Algorithm::Hybrid, MOST, DAY));
    budget.charge(1);
    budget.at(10).charge(1);
    budget.terms = terms(Algorithm::Hybrid, 1_000_000, DAY);
    budget.at(20).charge(1);
    assert_eq!([9, 10, 20].map(|time| 1_000_000 - budget.at(DAY + time).room()), [3, 1, 0]);
}
