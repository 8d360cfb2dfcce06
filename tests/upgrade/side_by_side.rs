//! With both releases on the same keys, as in a rolling deploy, neither erases the other's counts.

use serde_json::json;

use crate::harness::{eventually, ms};
use crate::releases::{CALLER, RULE, Releases, TIMED, spent};

/// Numbers below a bound, the same on each run.
fn dice(mut state: u64) -> impl FnMut(u64) -> u64 {
    move |bound| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) % bound
    }
}

#[tokio::test]
async fn charges_in_turn_add_up_with_holds_and_without() {
    // So long a period that nothing comes back meanwhile.
    let rules = TIMED.map(|algorithm| json!({ "algorithm": algorithm, "calls": 100_000, "period": "300d" }));
    let two_parts = json!({ "algorithm": "Hybrid", "calls": 100_000, "burst": 90_000, "period": "300d" });
    for rule in rules.into_iter().chain([two_parts, json!({ "calls": 100_000, "period": "month" })]) {
        let releases = Releases::new(rule.clone(), json!({}));
        let old = releases.start_old().await;
        let new = [releases.start_new(true).await, releases.start_new(false).await];
        let (mut roll, mut charged, mut most_keys) = (dice(1), 0, 0);
        for turn in 0..900 {
            let cost = 1 + roll(3);
            match roll(3) as usize {
                2 => drop(old.check(RULE, CALLER, cost).await.unwrap()),
                server => drop(new[server].check(RULE, CALLER, cost).await.unwrap()),
            }
            charged += cost;
            releases.advance(ms(roll(10)));
            if turn % 100 == 50 {
                most_keys = most_keys.max(releases.redis.keys().iter().filter(|key| !key.contains("{meta}")).count());
            }
        }
        assert_eq!(most_keys, 2, "{rule} has a budget's key, and one for its holds");
        // A server that shuts down reports its holds.
        drop(new);
        assert_eq!(spent(&old, &releases.start_new(false).await).await, (charged, charged), "{rule}");
    }
}

/// A charge that is still in its log.
struct Entry {
    at: u64,
    cost: u64,
    /// Its permit, until it is refunded.
    refund: Option<Box<dyn FnOnce()>>,
}

#[tokio::test]
async fn late_refunds_in_a_long_log_may_be_lost_but_no_charge_is() {
    const PERIOD: u64 = 10_000;
    let log = json!({ "algorithm": "SlidingLog", "calls": 100_000, "period": PERIOD / 1000 });
    let hybrid = json!({ "algorithm": "Hybrid", "calls": 100_000, "period": PERIOD / 1000 });
    // The old release takes one turn in this many. When it is rare, the new one's notes of refunds pile up.
    for (rule, one_in) in [(&log, 2), (&log, 40), (&hybrid, 10)] {
        let releases = Releases::new(rule.clone(), json!({}));
        let (old, new) = (releases.start_old().await, releases.start_new(false).await);
        let (mut roll, mut entries, mut now) = (dice(one_in), Vec::<Entry>::new(), 0);
        for turn in 0..2500 {
            let gap = 1 + roll(20);
            releases.advance(ms(gap));
            now += gap;
            entries.retain(|entry| now - entry.at < PERIOD);

            // The last turns only watch the log empty.
            let cost = 1 + roll(9);
            if turn < 1500 && roll(one_in) == 0 {
                let permit = old.check(RULE, CALLER, cost).await.unwrap();
                entries.push(Entry { at: now, cost, refund: Some(Box::new(move || permit.settle(0))) });
            } else if turn < 1500 {
                let permit = new.check(RULE, CALLER, cost).await.unwrap();
                entries.push(Entry { at: now, cost, refund: Some(Box::new(move || permit.settle(0))) });
            }
            let chosen = roll(4 * entries.len() as u64 + 1) as usize;
            if let Some(refund) = entries.get_mut(chosen).and_then(|entry| entry.refund.take()) {
                refund();
            } else if turn % 10 != 0 {
                continue;
            }
            let owed: u64 = entries.iter().filter(|entry| entry.refund.is_some()).map(|entry| entry.cost).sum();
            let charged: u64 = entries.iter().map(|entry| entry.cost).sum();
            let (by_old, by_new) = spent(&old, &new).await;
            assert!(
                [by_old, by_new].iter().all(|spent| (owed..=charged).contains(spent)),
                "{rule}, turn {turn}: old reads {by_old} and new {by_new}, outside {owed} to {charged}"
            );
            assert!(turn != 1000 || releases.has_a_long_log() && by_new < charged);
        }
    }
}

#[tokio::test]
async fn the_old_release_spends_past_a_hold_that_it_cannot_see_and_all_is_counted() {
    for algorithm in ["FixedWindow", "SlidingLog", "TokenBucket"] {
        // A hold lasts a second of real time, so on a busy machine it may be over before the old release spends.
        eventually("the limit is passed", async || {
            let rule = json!({ "algorithm": algorithm, "calls": 1000, "period": "300d" });
            let releases = Releases::new(rule, json!({}));
            let (old, new) = (releases.start_old().await, releases.start_new(true).await);
            for _ in 0..100 {
                new.check(RULE, CALLER, 1).await.unwrap();
            }
            let seems_left = old.peek(RULE, CALLER).await.unwrap().status.remaining();
            let mut admitted = 100 + old.check(RULE, CALLER, seems_left).await.map_or(0, |_| seems_left);
            while new.check(RULE, CALLER, 1).await.is_ok() {
                admitted += 1;
            }
            // All holds together are under half of the limit.
            assert!((1000..1500).contains(&admitted), "{algorithm} admitted {admitted}");
            drop(new);
            assert_eq!(spent(&old, &releases.start_new(false).await).await, (admitted, admitted), "{algorithm}");
            admitted > 1000
        })
        .await;
    }
}

#[tokio::test]
async fn the_old_release_neither_sees_nor_frees_the_new_ones_places() {
    let releases = Releases::new(json!({ "algorithm": "Concurrency", "calls": 3, "period": 60 }), json!({}));
    let (old, new) = (releases.start_old().await, releases.start_new(true).await);
    let of_new = new.check(RULE, CALLER, 2).await.unwrap();
    let of_old = old.check(RULE, CALLER, 3).await.unwrap();
    assert_eq!(spent(&old, &new).await, (3, 5));
    drop(of_old);
    assert_eq!(spent(&old, &new).await, (0, 2));

    let _of_old = old.check(RULE, CALLER, 1).await.unwrap();
    drop(of_new);
    assert_eq!(spent(&old, &new).await, (1, 1));
}
