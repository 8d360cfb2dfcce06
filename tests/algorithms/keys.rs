//! Key names.

use std::collections::HashSet;
use std::net::IpAddr;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use ratelimit_core::{Algorithm, Caller, Error, Limit, Period, Scope, TestClock};

use crate::harness::redis::Redis;
use crate::harness::{options, secs};
use crate::limiter;

#[tokio::test]
async fn are_as_documented() {
    let redis = Redis::start();
    let mut options = options(&redis.url());
    options.key_prefix = "rl".into();
    let limits = [
        Limit::named("search").period(secs(10)).claim("sub"),
        Limit::named("app::files/{x}").algorithm(Algorithm::TokenBucket).per_path().ban(secs(1)),
        Limit::named("all").period(Period::Month).scope(Scope::Global),
    ];
    let limiter = limiter(options, &TestClock::new(), limits).await;
    let (long, longest_plain) = ("x".repeat(65), "x".repeat(64));
    let callers = [
        "alice".into(),
        Caller::user("a b:{c}"),
        Caller::user(&long),
        Caller::user(&longest_plain),
        Caller::named("Al"),
    ];
    let others = [Caller::authenticated(), Caller::unknown(), Caller::key("abc"), Caller::ip([192, 0, 2, 1].into())];
    for caller in callers.into_iter().chain(others).chain(["2001:db8:1:2ff::1".parse::<IpAddr>().unwrap().into()]) {
        limiter.check("search", caller, 1).await.unwrap();
    }
    let _pending = limiter.check("app::files/{x}", Caller::from("192.0.2.1").path("abc"), 1).await.unwrap();
    limiter.check("all", "alice", 1).await.unwrap();

    // SHA-256 of "abc" begins with ba7816bf8f01cfea414140de5dae2223.
    let expected = [
        "rl:{authenticated}:search:hy:10000",
        "rl:{global}:all:fw:month",
        "rl:{ip:192.0.2.1}:app::files%2F%7Bx%7D/ba7816bf8f01cfea414140de5dae2223:ban",
        "rl:{ip:192.0.2.1}:app::files%2F%7Bx%7D/ba7816bf8f01cfea414140de5dae2223:tb:60000",
        "rl:{ip:192.0.2.1}:search:hy:10000",
        "rl:{ip:2001:db8:1:200::/56}:search:hy:10000",
        "rl:{key:ba7816bf8f01cfea414140de5dae2223}:search:hy:10000",
        "rl:{name:Al}:search:hy:10000",
        "rl:{unknown}:search:hy:10000",
        "rl:{user:sub:#9537c5fdf120482f7d58d25e9ed583f5}:search:hy:10000",
        "rl:{user:sub:a%20b%3A%7Bc%7D}:search:hy:10000",
        "rl:{user:sub:alice}:search:hy:10000",
        &format!("rl:{{user:sub:{longest_plain}}}:search:hy:10000"),
    ];
    assert_eq!(redis.keys(), expected);
}

#[tokio::test]
async fn one_client_is_one_caller_however_its_address_is_wrapped() {
    let limiter = limiter(options("memory://"), &TestClock::new(), [Limit::named("rule")]).await;
    let wrapped =
        ["::ffff:192.0.2.33", "64:ff9b::c000:221", "2002:c000:221:7::1", "2001:0:4136:e378:8000:63bf:3fff:fdde"];
    for address in wrapped.into_iter().chain(["192.0.2.33"]) {
        assert_eq!(limiter.peek("rule", address).await.unwrap().caller, "ip:192.0.2.33");
    }
}

#[tokio::test]
async fn a_listed_caller_names_its_key_and_nothing_else() {
    let limiter = limiter(options("memory://"), &TestClock::new(), [Limit::named("rule").calls(1).per_path()]).await;
    let long = "é".repeat(99);
    for caller in [
        Caller::user("a~b"),
        Caller::named(&long),
        Caller::key("k"),
        "::1".into(),
        Caller::unknown(),
        Caller::authenticated(),
    ] {
        limiter.check("rule", caller.path("/a"), 1).await.unwrap();
        let id = limiter.peek("rule", caller.path("/a")).await.unwrap().caller;
        assert_eq!(limiter.peek("rule", Caller::listed(&id)).await.unwrap().spent, 1, "{id}");
    }
    let [short_hash, bad_hash] = ["0".repeat(31), "g".repeat(32)].map(|hash| format!("unknown~{hash}"));
    for id in
        ["", "alice", "meta", "probe:1", "user:a}:other", &short_hash, &bad_hash, &format!("user:{}", "x".repeat(130))]
    {
        assert!(matches!(limiter.peek("rule", Caller::listed(id).path("/")).await, Err(Error::Caller(_))), "{id}");
    }
    assert!(matches!(limiter.peek("rule", "alice").await, Err(Error::Caller(_))));
}

#[tokio::test]
async fn no_two_callers_or_rules_share_one_and_all_stay_short() {
    // Built from the pieces of keys themselves, which is what would collide if anything did.
    let pieces = "(a|:|\\{|\\}|%|3A|#|/|~|hy|60000|ban|user|sub|global|ip|é|\\x00| ){1,4}";
    let text = prop_oneof![8 => pieces, 1 => "\\PC{1,40}", 1 => "x{60,70}", 1 => "y{9000}."];
    let mut runner = TestRunner::deterministic();
    let mut some = |count| {
        let texts = (0..count).map(|_| text.new_tree(&mut runner).unwrap().current());
        texts.filter(|text| !text.trim().is_empty()).collect::<HashSet<_>>()
    };
    let (names, ids, claims) = (some(60), some(150), Vec::from_iter(some(60)));
    let limits = names.iter().zip(claims.iter().cycle()).enumerate().map(|(index, (name, claim))| {
        let limit = Limit::named(name).claim(claim).calls(1).ban(secs(9));
        if index % 2 == 0 { limit.per_path() } else { limit }
    });
    let redis = Redis::start();
    let limiter = limiter(options(&redis.url()), &TestClock::new(), limits).await;

    let mut permits = Vec::new();
    for name in &names {
        let callers = ids.iter().flat_map(|id| [Caller::user(id), Caller::named(id), Caller::key(id)]);
        let checks =
            callers.chain([Caller::unknown(), Caller::authenticated()]).map(|c| limiter.check(name, c.path(name), 1));
        permits.extend(futures_util::future::join_all(checks).await.into_iter().map(Result::unwrap));
    }
    let keys = crate::budget_keys(&redis);
    assert_eq!(keys.len(), 2 * permits.len());
    assert!(keys.iter().all(|key| key.len() <= 260 && key.bytes().all(|byte| byte.is_ascii_graphic())));
    assert!(keys.iter().all(|key| key.matches(['{', '}']).count() == 2));
}
