//! What the last release wrote is read whole.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{ms, secs};
use crate::releases::{CALLER, RULE, Releases, TIMED, spent};

/// The old release makes `charges` charges, `gap` apart. Both then read alike for as long as any of them counts.
async fn reads_alike_until_it_is_over(rule: Value, charges: u64, gap: Duration, step: Duration) -> bool {
    let releases = Releases::new(rule.clone(), json!({}));
    let old = releases.start_old().await;
    for charge in 0..charges {
        releases.advance(gap);
        old.check(RULE, CALLER, 1 + charge % 3).await.unwrap();
    }
    let (was_long, new) = (releases.has_a_long_log(), releases.start_new(true).await);
    for steps in 0.. {
        let (by_old, by_new) = (old.peek(RULE, CALLER).await.unwrap(), new.peek(RULE, CALLER).await.unwrap());
        assert_eq!(
            (by_old.spent, by_old.status.remaining(), by_old.status.reset()),
            (by_new.spent, by_new.status.remaining(), by_new.status.reset()),
            "{rule}, after {steps} steps"
        );
        if by_new.spent == 0 {
            assert!(steps >= 3, "{rule} had nothing to read");
            break;
        }
        releases.advance(step);
    }
    was_long
}

#[tokio::test]
async fn every_algorithm_is_read_to_its_end() {
    let rules = TIMED.map(|algorithm| json!({ "algorithm": algorithm, "calls": 50, "period": 60 }));
    for rule in rules.into_iter().chain([json!({ "algorithm": "Hybrid", "calls": 50, "burst": 40, "period": 60 })]) {
        reads_alike_until_it_is_over(rule, 20, ms(333), ms(1777)).await;
    }
}

#[tokio::test]
async fn a_long_log_is_read_to_its_end() {
    let log = json!({ "algorithm": "SlidingLog", "calls": 5000, "period": 60 });
    for rule in [log, json!({ "algorithm": "Hybrid", "calls": 5000, "burst": 4000, "period": 60 })] {
        assert!(reads_alike_until_it_is_over(rule, 1000, ms(20), ms(333)).await);
    }
}

#[tokio::test]
async fn a_month_is_read_to_its_end() {
    let rule = json!({ "algorithm": "FixedWindow", "calls": 1_000_000, "period": "month" });
    reads_alike_until_it_is_over(rule, 20, secs(3600), secs(86_400)).await;
}

#[tokio::test]
async fn the_new_release_admits_exactly_what_the_old_one_left() {
    let rules = TIMED.map(|algorithm| json!({ "algorithm": algorithm, "calls": 500, "period": "30d" }));
    for rule in rules.into_iter().chain([json!({ "calls": 500, "period": "month" })]) {
        let releases = Releases::new(rule.clone(), json!({}));
        let old = releases.start_old().await;
        for _ in 0..130 {
            releases.advance(ms(1));
            old.check(RULE, CALLER, 1).await.unwrap();
        }
        let (new, mut admitted) = (releases.start_new(true).await, 0);
        while new.check(RULE, CALLER, 1).await.is_ok() {
            admitted += 1;
        }
        assert_eq!((admitted, spent(&old, &new).await), (370, (500, 500)), "{rule}");
    }
}

#[tokio::test]
async fn places_count_until_the_old_release_frees_them() {
    let releases = Releases::new(json!({ "algorithm": "Concurrency", "calls": 2, "period": 60 }), json!({}));
    let (old, new) = (releases.start_old().await, releases.start_new(true).await);
    let places = old.check(RULE, CALLER, 2).await.unwrap();
    new.check(RULE, CALLER, 1).await.unwrap_err();
    drop(places);
    assert_eq!(spent(&old, &new).await, (0, 0));
    new.check(RULE, CALLER, 2).await.unwrap();
}

#[tokio::test]
async fn a_ban_by_either_release_holds_on_the_other_until_it_ends() {
    let releases = Releases::new(json!({ "calls": 1, "period": 10, "ban": "1h" }), json!({}));
    let (old, new) = (releases.start_old().await, releases.start_new(true).await);
    old.check(RULE, "banned by old", 1).await.unwrap();
    old.check(RULE, "banned by old", 1).await.unwrap_err();
    new.check(RULE, "banned by new", 1).await.unwrap();
    new.check(RULE, "banned by new", 1).await.unwrap_err();

    releases.advance(secs(600));
    let by_new = new.check(RULE, "banned by old", 1).await.unwrap_err();
    let by_old = old.check(RULE, "banned by new", 1).await.unwrap_err();
    assert_eq!(by_new.refusal().unwrap().retry_after(), Some(secs(3000)));
    assert!(matches!(by_old, last_release::CheckError::Refused(ban) if ban.retry_after() == Some(secs(3000))));

    releases.advance(secs(3000));
    new.check(RULE, "banned by old", 1).await.unwrap();
    old.check(RULE, "banned by new", 1).await.unwrap();
}

#[tokio::test]
async fn an_upgrade_does_not_start_the_warm_up_again() {
    let rule = json!({ "algorithm": "TokenBucket", "scope": "Global", "calls": 10, "period": 10 });
    let releases = Releases::new(rule, json!({ "warm_up_initial_capacity": 3 }));
    let old = releases.start_old().await;
    assert_eq!(old.peek(RULE, CALLER).await.unwrap().status.remaining(), 3);
    let marker = || releases.redis.get::<Vec<u8>>("GET rl:{meta}:warm-up");
    let written = marker();

    releases.advance(secs(4));
    let new = releases.start_new(true).await;
    assert_eq!(new.peek(RULE, CALLER).await.unwrap().status.remaining(), 7);
    assert_eq!((marker().len(), marker()), (7, written));
}
