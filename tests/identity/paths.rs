//! Under `per_path`, one path has one budget, under the key that its usual spelling has always had.

use actix_web::web;
use ratelimit_actix::{Caller, Limit};
use serde_json::json;

use crate::app::{Client, builder, get, ok};

#[actix_web::test]
async fn every_spelling_spends_from_the_budget_of_the_routes_own() {
    // A route's pattern, the decoded path that is counted, and ways to spell it.
    let cases: [(_, _, &[_]); 9] = [
        ("/a/{rest:.*}", "/a/b", &["/a/b", "/a//b", "/a/b/", "/a/./b", "/a/%2e/b", "/a/c/../b", "/a/%2Fb", "//a/b//"]),
        ("/a/{rest:.*}", "/a/", &["/a/", "/a//", "/a/.", "/a/b/.."]),
        ("/a/{rest}*", "/a/b/c", &["/a/b/c", "/a/b//c/"]),
        ("/a/{rest:.*}/", "/a/b/c/", &["/a/b/c/", "/a//b/./c//"]),
        ("/a/{id}", "/a/b", &["/a/b", "/a/b/", "/a//b", "/../a/b"]),
        ("/a/{id}/", "/a/b/", &["/a/b/", "/a/%62/"]),
        ("/a//{id}", "/a//b", &["/a//b"]),
        ("/a/{url}", "/a/https://b/", &["/a/https%3A%2F%2Fb%2F"]),
        ("/", "/", &["/", "//", "/.", "/.."]),
    ];
    for (pattern, counted, spellings) in cases {
        let limiter = builder(json!({})).limit(Limit::named("p").calls(20).per_path()).build().await.unwrap();
        let scope = web::scope("").route(pattern, web::get().to(ok)).wrap(limiter.middleware("p"));
        let client = Client::new(&limiter, |config| _ = config.service(scope)).await;
        for (sent, spelling) in (1..).zip(spellings) {
            client.send(get(spelling)).await;
            let usage = limiter.peek("p", Caller::ip([203, 0, 113, 1].into()).path(counted)).await.unwrap();
            assert_eq!(usage.spent, sent, "{spelling} under {pattern}");
        }
    }
}
