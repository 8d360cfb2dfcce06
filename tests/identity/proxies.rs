//! `trusted_hops`, and the warning about a proxy that is counted as one caller.

use std::net::IpAddr;

use actix_web::test::TestRequest;
use actix_web::web;
use ratelimit_actix::{Limit, RateLimiter};
use serde_json::{Value, json};

use crate::app::{Client, builder, get, ok};
use crate::harness::{assert_contains, logs};

const XFF: &str = "x-forwarded-for";

/// In the headers' values, `CLIENT` stands for `192.0.2.<client>`.
fn request(peer: &str, headers: &[(&str, &str)], client: u8) -> TestRequest {
    let request = get("/").peer_addr((peer.parse::<IpAddr>().unwrap(), 1).into());
    let client = format!("192.0.2.{client}");
    headers
        .iter()
        .fold(request, |request, (name, value)| request.append_header((*name, value.replace("CLIENT", &client))))
}

fn counted(limiter: &RateLimiter, request: TestRequest) -> String {
    limiter.client_ip(&request.to_http_request()).unwrap().to_string()
}

#[actix_web::test]
async fn the_client_is_the_nth_entry_from_the_right() {
    let anyone = builder(json!({ "trusted_hops": 2 })).build().await.unwrap();
    let listed = builder(json!({ "trusted_hops": 2, "trusted_proxies": "10.0.0.0/8" })).build().await.unwrap();
    let cases: [(&[_], _); 7] = [
        (&[(XFF, "6.6.6.6, CLIENT, 198.51.100.1")], "192.0.2.1"),
        (&[(XFF, "6.6.6.6, CLIENT:80"), (XFF, "unknown")], "192.0.2.1"),
        (&[(XFF, "6.6.6.6, 10.0.0.9, 10.0.0.8")], "10.0.0.9"),
        (&[(XFF, "CLIENT")], "10.0.0.1"),
        (&[(XFF, ",CLIENT")], "10.0.0.1"),
        (&[(XFF, "6.6.6.6, unknown, 198.51.100.1")], "10.0.0.1"),
        (&[], "10.0.0.1"),
    ];
    for (headers, expected) in cases {
        for limiter in [&anyone, &listed] {
            assert_eq!(counted(limiter, request("10.0.0.1", headers, 1)), expected, "{headers:?}");
        }
    }
    let from_outside = || request("198.51.100.9", cases[0].0, 1);
    assert_eq!([counted(&anyone, from_outside()), counted(&listed, from_outside())], ["192.0.2.1", "198.51.100.9"]);
}

#[actix_web::test]
async fn too_few_entries_do_not_earn_the_peers_exemption() {
    let section = json!({ "trusted_hops": 2, "exempt_ips": "private" });
    let limiter = builder(section).limit(Limit::named("site").calls(1)).build().await.unwrap();
    let route = web::get().to(ok).wrap(limiter.middleware("site"));
    let client = Client::new(&limiter, |config| _ = config.route("/", route)).await;
    assert_eq!(client.statuses(|| request("10.0.0.1", &[(XFF, "CLIENT")], 1)).await, [200, 429]);
    assert_eq!(client.statuses(|| request("10.0.0.1", &[], 1)).await, [200; 3]);
}

/// Sends for 20 clients, and gives the addresses that were counted.
async fn visit(section: &Value, peer: &str, headers: &[(&str, &str)]) -> Vec<String> {
    let limiter = builder(section.clone()).build().await.unwrap();
    let mut addresses: Vec<_> = (0..20).map(|client| counted(&limiter, request(peer, headers, client))).collect();
    addresses.dedup();
    addresses
}

#[actix_web::test]
async fn one_address_that_forwards_for_many_is_logged_with_lines_that_cure_it() {
    // The options, the peer, its headers, the advice, and the options once it is taken.
    let cases: [(_, _, &[_], _, _); 7] = [
        (
            json!({}),
            "100.64.0.7",
            &[(XFF, "CLIENT")],
            r#"add `trusted_proxies = ["100.64.0.7"]` or"#,
            json!({ "trusted_proxies": ["100.64.0.7"] }),
        ),
        // Google's load balancer.
        (
            json!({}),
            "35.191.0.7",
            &[(XFF, "CLIENT,198.51.100.70")],
            r#"`trusted_proxies = ["35.191.0.7", "198.51.100.70"]` or"#,
            json!({ "trusted_proxies": ["35.191.0.7", "198.51.100.70"] }),
        ),
        (
            json!({ "trusted_hops": 1 }),
            "35.191.0.8",
            &[(XFF, "CLIENT,198.51.100.71")],
            "set `trusted_hops = 2`",
            json!({ "trusted_hops": 2 }),
        ),
        // Fly.
        (
            json!({ "trusted_proxies": "private" }),
            "172.16.0.7",
            &[(XFF, "CLIENT, 198.51.100.72"), ("fly-client-ip", "CLIENT")],
            r#"add `trusted_proxies = ["198.51.100.72"]` or"#,
            json!({ "trusted_proxies": ["private", "198.51.100.72"] }),
        ),
        (
            json!({ "trusted_proxies": "private" }),
            "10.7.7.7",
            &[("x-real-ip", "CLIENT")],
            r#"if it is yours, set `client_ip_header = "x-real-ip"`"#,
            json!({ "trusted_proxies": "private", "client_ip_header": "x-real-ip" }),
        ),
        (
            json!({}),
            "100.64.0.8",
            &[("forwarded", "for=CLIENT")],
            "`trusted_hops = 1`",
            json!({ "trusted_hops": 1, "client_ip_header": "forwarded" }),
        ),
        (
            json!({ "trusted_hops": 1, "trusted_proxies": "private" }),
            "100.64.0.9",
            &[(XFF, "CLIENT")],
            r#"add "100.64.0.9" to `trusted_proxies`"#,
            json!({ "trusted_hops": 1, "trusted_proxies": "100.64.0.9" }),
        ),
    ];
    for (section, peer, headers, advice, cured) in cases {
        let [shared] = &visit(&section, peer, headers).await[..] else { panic!("the warning changed who is counted") };
        assert_eq!(visit(&cured, peer, headers).await.len(), 20);
        let lines = logs::with(&[&format!(" {shared} is counted as one caller"), "if it is yours"]);
        assert_eq!(lines.len(), 1, "{peer}");
        assert_contains(&lines[0], advice);
    }
}

#[actix_web::test]
async fn a_site_that_is_set_up_well_is_not_warned() {
    let section = json!({ "trusted_proxies": ["10.0.0.0/8", "192.0.2.0/24"] });
    // One client who arrives through many of our own proxies, and an office proxy that names its desks.
    let through_many = [(XFF, "203.0.113.91, CLIENT"), ("x-real-ip", "CLIENT")];
    assert_eq!(visit(&section, "10.0.0.1", &through_many).await, ["203.0.113.91"]);
    let limiter = builder(section).build().await.unwrap();
    for desk in 0..20 {
        let header = format!("192.168.0.{desk}, 203.0.113.92");
        assert_eq!(counted(&limiter, request("10.0.0.1", &[(XFF, &header)], 0)), "203.0.113.92");
    }
    assert_eq!(logs::with(&["203.0.113.9", "if it is yours"]), [""; 0]);
}
