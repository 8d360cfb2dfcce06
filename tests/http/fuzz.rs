//! Random input for the parsers. `PROPTEST_CASES` makes this as long a search as is wanted.

use std::net::IpAddr;
use std::time::Duration;

use actix_web::http::header::HeaderValue;
use actix_web::test::TestRequest;
use proptest::prelude::*;
use proptest::string::{bytes_regex, string_regex};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use ratelimit_actix::Period;
use ratelimit_actix::options::StoreUrl;
use serde_json::json;

use crate::app::builder;

fn fuzz<S: Strategy>(input: S, check: impl Fn(S::Value)) {
    let mut runner =
        TestRunner::new(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() });
    let result = runner.run(&input, |value| {
        check(value);
        Ok(())
    });
    result.unwrap();
}

#[actix_web::test]
async fn nothing_that_a_client_writes_changes_its_address() {
    for (header, hops) in [("x-forwarded-for", 0), ("forwarded", 0), ("x-forwarded-for", 1), ("forwarded", 1)] {
        let section = json!({ "client_ip_header": header, "trusted_proxies": ["10.0.0.0/8"], "trusted_hops": hops });
        let limiter = builder(section).build().await.unwrap();
        let resolve = |lines: &[&[u8]]| {
            let request = TestRequest::default().peer_addr(([10, 0, 0, 1], 1).into());
            let add =
                |request: TestRequest, line| request.append_header((header, HeaderValue::from_bytes(line).unwrap()));
            limiter.client_ip(&lines.iter().copied().fold(request, add).to_http_request())
        };
        let junk = || {
            bytes_regex(r#"(?-u)([",;=\\\[\]:%. \t]|for=|6\.6\.6\.6|10\.0\.0\.2|::1|ffff|[ -~\x80-\xff]){0,12}"#)
                .unwrap()
        };
        fuzz((junk(), junk(), any::<IpAddr>(), any::<u16>()), |(forged, host, client, port)| {
            assert!(resolve(&[&forged]).is_some());
            let (socket, client) = (std::net::SocketAddr::new(client, port), client.to_canonical());
            // A proxy may also repeat the Host that the client sent, in quotes.
            let host = host.iter().flat_map(|byte| b"\"\\".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
            let added = match header {
                "forwarded" => format!("for=\"{socket}\";host=\"").bytes().chain(host).chain([b'"']).collect(),
                _ => socket.to_string().into_bytes(),
            };
            if !matches!(client, IpAddr::V4(v4) if v4.octets()[0] == 10) {
                assert_eq!(resolve(&[&[&forged[..], b", ", &added].concat()]), Some(client));
                assert_eq!(resolve(&[&forged, &added]), Some(client));
            }
        });
    }
}

#[test]
fn a_store_url_never_shows_its_password_and_reads_back_as_shown() {
    let junk = r"([:/@?#,\[\]%=&. ]|%2F|%ff|::1|db=1|a|0|6379|99999|\PC){0,7}";
    let url = format!(
        r"(rediss?(\+(cluster|sentinel))?://)?{junk}:hunter2{junk}@(a|a:1,b/m|{junk})|(redis\+unix|memory)://{junk}"
    );
    fuzz(string_regex(&url).unwrap(), |url| match url.parse::<StoreUrl>() {
        Ok(store) => {
            let shown = store.to_string();
            assert!(!shown.contains("hunter2"));
            // A path or a master's name is shown decoded.
            assert!(url.contains('%') || shown.trim().parse::<StoreUrl>().is_ok(), "{shown}");
        }
        Err(error) => assert!(!error.contains("hunter2")),
    });
}

/// Each spelling of a unit, and its length in milliseconds.
const UNITS: [(&str, u64); 12] = [
    ("ms", 1),
    ("Milliseconds", 1),
    ("s", 1000),
    ("SEC", 1000),
    ("m", 60 * 1000),
    ("minutes", 60 * 1000),
    ("H", 60 * 60 * 1000),
    ("hr", 60 * 60 * 1000),
    ("d", 24 * 60 * 60 * 1000),
    ("day", 24 * 60 * 60 * 1000),
    ("w", 7 * 24 * 60 * 60 * 1000),
    ("weeks", 7 * 24 * 60 * 60 * 1000),
];

#[test]
fn a_period_is_the_sum_of_its_parts() {
    let thousandths = prop_oneof![Just(0), Just(500), 0..1000u64];
    let part = (0..100_000u64, thousandths, prop::sample::select(&UNITS[..]), " ?");
    fuzz(prop::collection::vec(part, 1..4), |parts| {
        let (mut text, mut microseconds) = (String::new(), Vec::new());
        for (whole, thousandths, (unit, length), space) in parts {
            let fraction = if thousandths == 0 { String::new() } else { format!(".{thousandths:03}") };
            text += &format!("{whole}{fraction}{space}{unit}{space}");
            microseconds.push((whole * 1000 + thousandths) * length);
        }
        let is_whole = microseconds.iter().all(|part| part % 1000 == 0);
        let expected = is_whole.then(|| Period::Every(Duration::from_micros(microseconds.iter().sum())));
        assert_eq!(text.parse().ok(), expected, "{text}");
        assert_eq!(expected.and_then(|period| period.to_string().parse().ok()), expected);
    });
}

#[test]
fn a_period_is_refused_if_any_of_it_is_junk() {
    let junk = r"[-+,:/_%a-z&&[^dhmsw]]|[^\x00-\x7f]";
    fuzz((r"([0-9]{1,26}[smhdw] ?){0,2}", junk, r"([0-9]{1,26}[smhdw] ?){0,2}"), |(before, junk, after)| {
        let text = format!("{before}{junk}{after}");
        // The one unit that a junk letter can complete.
        assert!(text.parse::<Period>().is_err() || text.contains("hr"), "{text}");
    });
}
