//! Seeded random traffic across outages, held to the bounds in docs/failures.md. `SEED` picks other traffic.

use std::collections::HashMap;

use futures_util::future::join_all;
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use ratelimit_core::{Algorithm, Limit};

use crate::harness::ms;
use crate::servers::{Fleet, SERVERS};

const L: u64 = 24;
const B: u64 = 8;
const N: u64 = SERVERS as u64;
const CALLERS: u64 = 6;
const STEPS_IN_A_PERIOD: u64 = 8;

/// Each rule, and the most that it may admit in one period: with one outage in it, and with several.
fn rules(period: u64, is_quota: bool) -> Vec<(Limit, [u64; 2])> {
    use Algorithm::*;
    let rule =
        |algorithm: Algorithm| Limit::named(algorithm.to_string()).algorithm(algorithm).calls(L).period(ms(period));
    let bounds = |rate, quota| if is_quota { [quota; 2] } else { rate };
    vec![
        (rule(SlidingLog), bounds([3 * L + N, 4 * L + N], 2 * L + N)),
        (rule(Hybrid).burst(B), bounds([3 * L + N, 4 * L + N], 2 * L + N)),
        (rule(FixedWindow), bounds([4 * L + N, 5 * L + N], 2 * L + N)),
        (rule(SlidingWindow), bounds([4 * L + N, 5 * L + N], 2 * L + N)),
        (rule(TokenBucket).burst(B), bounds([3 * L + 4 * B + 2 * N, 4 * L + 5 * B + 2 * N], 2 * (L + B + N))),
    ]
}

async fn holds(period: u64, is_quota: bool, is_flapping: bool) {
    let seed: u64 = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let rules = rules(period, is_quota);
    let mut fleet = Fleet::start(SERVERS, rules.iter().map(|(limit, _)| limit.clone())).await;
    fleet.clock.set(std::time::UNIX_EPOCH + ms(1_900_000_000_000_u64.next_multiple_of(period)));

    let mut admitted = HashMap::<(usize, u64), Vec<u64>>::new();
    let mut step = 0;
    for phase in 0..7 {
        let is_outage = phase % 2 == 1;
        match phase {
            0 => {}
            _ if is_outage => fleet.lose_redis().await,
            _ => fleet.recover().await,
        }
        let least = if is_outage || is_flapping { 1 } else { STEPS_IN_A_PERIOD + 1 };
        for _ in 0..random.random_range(least..least + STEPS_IN_A_PERIOD / 2 + 1) {
            let mut requests = Vec::new();
            for (rule, caller) in (0..rules.len()).flat_map(|rule| (0..CALLERS).map(move |caller| (rule, caller))) {
                // Each caller floods one server, a few or all, which is how own use and shares add up to the most.
                let (first, width) =
                    (random.random_range(0..SERVERS), if is_outage { SERVERS } else { 1 + caller as usize });
                let count = [0, L / 2, L + 2][random.random_range(0..3)] as usize * if is_outage { 4 } else { 1 };
                requests.extend((0..count).map(|index| (rule, caller, (first + index % width) % SERVERS)));
            }
            let send = async |&(rule, caller, server): &(usize, u64, usize)| {
                fleet.servers[server].check(rules[rule].0.name(), &caller.to_string(), 1).await.is_ok()
            };
            let results = join_all(requests.iter().map(send)).await;
            for ((rule, caller, _), _) in requests.iter().zip(results).filter(|(_, is_admitted)| *is_admitted) {
                admitted.entry((*rule, *caller)).or_default().push(step);
            }
            fleet.clock.advance(ms(period / STEPS_IN_A_PERIOD));
            step += 1;
        }
    }

    for (index, (limit, bounds)) in rules.iter().enumerate() {
        // The two window algorithms promise their limit for each window, and the others for any span.
        let stride = if limit.name().ends_with("Window") { STEPS_IN_A_PERIOD } else { 1 };
        let in_span = |steps: &Vec<u64>, start: u64| {
            steps.iter().filter(|at| (start..start + STEPS_IN_A_PERIOD).contains(at)).count()
        };
        let of_caller =
            |caller| (0..step).step_by(stride as usize).map(|start| in_span(&admitted[&(index, caller)], start)).max();
        let (most, bound) =
            ((0..CALLERS).filter_map(of_caller).max().unwrap() as u64, bounds[usize::from(is_flapping)]);
        println!("{}: at most {most} admitted in a period, of a bound of {bound}", limit.name());
        assert!((L..=bound).contains(&most), "{}: {most} is not within {L} and {bound}", limit.name());
    }
}

#[tokio::test]
async fn for_rates_with_one_outage_in_a_period() {
    holds(80_000, false, false).await;
}

#[tokio::test]
async fn for_rates_while_redis_flaps() {
    holds(80_000, false, true).await;
}

#[tokio::test]
async fn for_quotas_while_redis_flaps() {
    holds(86_400_000, true, true).await;
}
