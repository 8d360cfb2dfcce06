//! Where a fixed window ends.

use super::*;
use crate::rule::Anchor;

fn epoch(time: &str) -> u64 {
    let Ok(Anchor::At { millis, .. }) = Anchor::parse(time) else { panic!("{time}") };
    millis as u64
}

#[rustfmt::skip]
#[test]
fn a_window_ends_at_the_next_renewal() {
    let (month, day) = (Period::Month, Period::Every(Duration::from_millis(DAY)));
    for (period, anchor, now, end) in [
        (month, "2026-01-31T09:00:00Z", "2028-01-31T08:59:59.999Z", "2028-01-31T09:00:00Z"),
        (month, "2026-01-31T09:00:00Z", "2028-01-31T09:00:00Z", "2028-02-29T09:00:00Z"),
        (month, "2026-01-31T09:00:00Z", "2028-02-29T09:00:00Z", "2028-03-31T09:00:00Z"),
        (month, "2026-01-31T09:00:00Z", "2029-02-01T00:00:00Z", "2029-02-28T09:00:00Z"),
        (month, "2026-03-01T00:00:00+09:00", "2028-02-10T00:00:00Z", "2028-03-01T00:00:00+09:00"),
        (month, "2026-03-01T00:00:00+09:00", "2028-02-29T16:00:00Z", "2028-04-01T00:00:00+09:00"),
        (month, "2026-01-30T23:00:00-08:00", "2028-03-01T00:00:00Z", "2028-02-29T23:00:00-08:00"),
        (month, "9999-12-15T00:00:00Z", "2028-12-20T00:00:00Z", "2029-01-15T00:00:00Z"),
        (month, "0000-01-31T12:00:00Z", "2028-04-01T00:00:00Z", "2028-04-30T12:00:00Z"),
        (month, "first", "2028-01-31T07:08:09Z", "2028-02-29T07:08:09Z"),
        (day, "1969-07-20T20:17:00Z", "2028-01-01T21:00:00Z", "2028-01-02T20:17:00Z"),
        (day, "2090-01-01T00:00:00-05:00", "2028-01-01T04:00:00Z", "2028-01-01T05:00:00Z"),
        (day, "first", "2028-01-01T04:05:06Z", "2028-01-02T04:05:06Z"),
    ] {
        let terms = Terms { period, anchor: anchor.parse().ok(), ..terms(Algorithm::FixedWindow, 1, 1) };
        let (budget, end) = (Budget::new(terms), epoch(end));
        assert_eq!(budget.at(epoch(now) - START).charge(1).reset, end, "{anchor} at {now}");
        assert_eq!((budget.at(end - START - 1).room(), budget.at(end - START).room()), (0, 1), "{anchor} at {now}");
    }
}

#[test]
fn a_running_window_keeps_its_count_and_its_end_when_the_anchor_changes() {
    let mut budget = Budget::new(terms(Algorithm::FixedWindow, 5, DAY));
    budget.charge(5);
    budget.terms.anchor = "2028-01-01T06:00:00Z".parse().ok();
    let refusal = budget.at(DAY / 2).charge(1);
    assert_eq!((refusal.verdict, refusal.reset), (Verdict::Exceeded, START + DAY));
    assert_eq!(budget.at(DAY).charge(1).reset, START + DAY + DAY / 4);
}
