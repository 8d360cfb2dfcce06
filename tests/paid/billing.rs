//! Anchors, through the attribute, `Limit`, the config and a caller's quota.

use std::time::{SystemTime, UNIX_EPOCH};

use actix_web::get;
use ratelimit_actix::{Algorithm, Anchor, Caller, Limit, Period, Quota, RateLimiterOptions, TestClock, rate_limit};
use serde_json::json;

use crate::app::{Client, builder, get, header};
use crate::harness::{ms, secs};
use crate::on_both_stores;

fn time(text: &str) -> SystemTime {
    let Ok(Anchor::At { millis, .. }) = text.parse() else { panic!("{text}") };
    UNIX_EPOCH + ms(millis as u64)
}

#[test]
fn an_anchor_is_read_as_rfc_3339_and_reads_back_as_shown() {
    assert_eq!(time("2026-01-31T09:00:00Z"), UNIX_EPOCH + secs(1_769_850_000));
    assert_eq!(time("2026-02-01t00:00:00.25+15:00"), UNIX_EPOCH + secs(1_769_850_000) + ms(250));
    for text in [
        "first",
        "2028-02-29T23:59:59Z",
        "1969-12-31T00:00:00.001-08:30",
        "0001-01-01T00:00:00Z",
        "9999-12-31T00:00:00+09:00",
    ] {
        assert_eq!(text.parse::<Anchor>().unwrap().to_string(), text);
    }
    for text in [
        "",
        "2026-01-31",
        "2026-13-01T00:00:00Z",
        "2026-04-31T00:00:00Z",
        "2026-01-01T24:00:00Z",
        "31/01/2026 09:00:00Z",
    ] {
        assert!(text.parse::<Anchor>().is_err(), "{text}");
    }
}

#[actix_web::test]
async fn each_customer_renews_on_their_own_day_and_a_changed_anchor_gains_nothing() {
    on_both_stores(&[Limit::named("month").period(Period::Month)], async |limiter, clock| {
        let spend = async |anchor: &str| {
            let caller = Caller::key("ada").quota(Quota::new(2).anchor(time(anchor)));
            limiter.check("month", caller, 1).await.map(|permit| permit.status().unwrap().reset()).ok()
        };
        let subscribed = "2026-01-31T09:00:00Z";
        clock.set(time("2027-02-10T00:00:00Z"));
        assert_eq!(spend(subscribed).await, Some(time("2027-02-28T09:00:00Z")));
        assert_eq!(spend("2027-02-09T00:00:00Z").await, Some(time("2027-02-28T09:00:00Z")));
        assert_eq!(spend("2027-02-10T00:00:00Z").await, None);
        clock.set(time("2027-02-28T09:00:00Z"));
        assert_eq!(spend(subscribed).await, Some(time("2027-03-31T09:00:00Z")));
        clock.set(time("2027-04-01T00:00:00Z"));
        assert_eq!(spend("2031-07-15T12:00:00Z").await, Some(time("2027-04-15T12:00:00Z")));
    })
    .await;
}

#[get("/tokyo")]
#[rate_limit(name = "tokyo", calls = 1, period = "1d", anchor = "2026-01-01T00:00:00+09:00")]
async fn tokyo() -> &'static str {
    "ok"
}

#[actix_web::test]
async fn the_attribute_takes_an_anchor_and_the_config_outranks_it() {
    for (section, wait) in [(json!({}), 15 * 3600), (json!({ "anchor": "First" }), 24 * 3600)] {
        let clock = TestClock::at(time("2027-05-05T00:00:00Z"));
        let limiter = builder(json!({ "rules": { "tokyo": section } })).clock(clock).build().await.unwrap();
        assert_eq!(limiter.rule("tokyo").unwrap().algorithm.value, Algorithm::FixedWindow);
        let client = Client::new(&limiter, |config| _ = config.service(tokyo)).await;
        client.send(get("/tokyo")).await;
        assert_eq!(header(&client.send(get("/tokyo")).await, "retry-after"), Some(&*wait.to_string()));
    }
}

#[actix_web::test]
async fn a_bare_toml_time_is_an_anchor_and_the_new_fields_are_listed() {
    let file = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
    let rule = "anchor = 2026-03-01T00:00:00+09:00\nwait = '2s'\ntiers.max.calls = 'Unlimited'";
    std::fs::write(
        &file,
        format!("[rate_limiter]\nstore = 'memory://'\ntier_claim = 'plan'\n[rate_limiter.rules.tokyo]\n{rule}"),
    )
    .unwrap();
    let limiter = ratelimit_actix::RateLimiter::new(RateLimiterOptions::load(&file).unwrap()).await.unwrap();
    let listed = json!(limiter.rule("tokyo").unwrap());
    assert_eq!(listed["anchor"], json!({ "value": "2026-03-01T00:00:00+09:00", "from": "config" }));
    assert_eq!(
        (&listed["wait"]["value"], &listed["tiers"]),
        (&json!("2s"), &json!({ "max": { "calls": "unlimited" } }))
    );
}
