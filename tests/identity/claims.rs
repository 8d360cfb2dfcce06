//! Nested claims, lists of tiers, and the claims that hooks and handlers are given.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use actix_web::{HttpRequest, Result, web};
use ratelimit_actix::{Claims, Limit, Quota, RateLimiter, RateLimiterBuilder, Scope};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::app::{Client, budget, builder, get, ok, text};
use crate::harness::configured;
use crate::harness::redis::Redis;
use crate::issuer::{Signer, auth0, bearer, claims, keycloak};

/// An issuer, and the `jwt` section that trusts it.
struct Setup(Signer, tempfile::NamedTempFile);

impl Setup {
    fn new() -> Self {
        let (signer, file) = (Signer::rsa("k"), tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&file, signer.pair.public_key_pem()).unwrap();
        Self(signer, file)
    }

    fn section(&self, mut section: Value) -> Value {
        section["jwt"] = json!({ "public_key_file": self.1.path(), "audience": "api" });
        section
    }
}

async fn client(builder: RateLimiterBuilder, limit: Limit) -> Client {
    let limiter = builder.limit(limit).build().await.unwrap();
    Client::new(&limiter, |config| _ = config.route("/", web::get().to(ok).wrap(limiter.middleware("api")))).await
}

#[actix_web::test]
async fn a_nested_claim_is_a_budget_of_its_own_and_old_keys_keep_their_names() {
    let (setup, redis) = (Setup::new(), Redis::start());
    let per_user = || Limit::named("api").calls(1).scope(Scope::PerUser);
    let on_redis = |section| RateLimiter::builder(configured(&redis.url(), setup.section(section)));

    let by_org = client(on_redis(json!({ "default_claim": "https://example.com/org.id" })), per_user()).await;
    for (user, org, status) in [("a", 1, 200), ("b", 1, 429), ("c", 2, 200)] {
        assert_eq!(by_org.status(bearer(&setup.0.sign(&auth0(user, org, "pro")), "/")).await, status);
    }
    for claim in ["sub", "https://example.com/plan"] {
        let client = client(on_redis(json!({})), per_user().claim(claim)).await;
        assert_eq!(client.statuses(|| bearer(&setup.0.sign(&auth0("a", 1, "pro")), "/")).await, [200, 429]);
    }
    let keys = redis.keys();
    for caller in ["https%3A%2F%2Fexample.com%2Forg.id:2", "sub:auth0%7Ca", "https%3A%2F%2Fexample.com%2Fplan:pro"] {
        assert!(keys.contains(&format!("rl:{{user:{caller}}}:api:hy:60000")), "{caller} in {keys:?}");
    }
}

#[actix_web::test]
async fn a_token_and_a_json_value_give_the_same_claims() {
    let setup = Setup::new();
    let limiter = builder(setup.section(json!({}))).build().await.unwrap();
    let mut payload = keycloak("alice", &["pro"]);
    (payload["org"], payload["org.id"]) = (json!({ "id": "nested", "tags": [null, { "n": 1.5 }] }), json!("own"));
    let found = claims(&limiter, &setup.0.sign(&payload)).await.unwrap();
    assert_eq!(found, Claims::from(payload));
    let cases = [
        ("org.id", Some("own")),
        ("org.tags.1.n", Some("1.5")),
        ("resource_access.shop.example.com.roles.0", Some("buyer")),
        ("email_verified", Some("true")),
    ];
    let absent = ["org", "org.", ".org", "org.tags", "org.tags.0", "org.tags.2", "sub.x", ""].map(|path| (path, None));
    for (path, expected) in cases.into_iter().chain(absent) {
        assert_eq!(found.get(path), expected, "{path}");
    }

    let deep = "[".repeat(5000) + &"]".repeat(5000);
    let raw = format!(r#"{{"aud":"api","org":{{"id": 108234567890123456781}},"deep":{deep}}}"#);
    let found = claims(&limiter, &setup.0.sign(&RawValue::from_string(raw).unwrap())).await.unwrap();
    assert_eq!(found.get("org.id"), Some("108234567890123456781"));
}

#[actix_web::test]
async fn a_list_gives_the_most_generous_tier_that_it_names() {
    let setup = Setup::new();
    let tiers = json!({ "trial": { "calls": 5 }, "plain": { "burst": 4 }, "pro": { "calls": 50 } });
    let section = |claim| setup.section(json!({ "tier_claim": claim, "rules": { "api": { "tiers": tiers } } }));
    let limit = || Limit::named("api").calls(10).scope(Scope::PerUser);

    let by_roles = client(builder(section("realm_access.roles")), limit()).await;
    let cases: [(&[_], _); 5] =
        [(&[], 10), (&["trial"], 5), (&["trial", "pro"], 50), (&["PRO", "trial"], 50), (&["trial", "plain"], 10)];
    for (roles, calls) in cases {
        let token = setup.0.sign(&keycloak(&format!("{roles:?}"), roles));
        assert_eq!(budget(&by_roles.send(bearer(&token, "/")).await).1, calls, "{roles:?}");
    }
    let by_plan = client(builder(section("https://example.com/plan")), limit()).await;
    assert_eq!(budget(&by_plan.send(bearer(&setup.0.sign(&auth0("a", 1, "pro")), "/")).await).1, 50);
}

#[actix_web::test]
async fn another_apps_token_is_a_guests_unless_any_audience_will_do() {
    let setup = Setup::new();
    let mut payload = keycloak("alice", &[]);
    payload["aud"] = json!("account");
    for (audience, is_user) in [("api", false), ("account", true), ("*", true)] {
        let section = json!({ "jwt": { "public_key_file": setup.1.path(), "audience": audience } });
        let limiter = builder(section).build().await.unwrap();
        assert_eq!(claims(&limiter, &setup.0.sign(&payload)).await.is_some(), is_user, "{audience}");
    }
}

#[actix_web::test]
async fn hooks_and_handlers_get_the_claims_which_are_worked_out_once() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);

    async fn count(_: &HttpRequest) -> Result<Option<Claims>> {
        RUNS.fetch_add(1, SeqCst);
        Ok(None)
    }
    async fn org(request: &HttpRequest) -> Result<Option<u64>> {
        let claims = ratelimit_actix::claims(request).await?;
        Ok(claims.and_then(|claims| claims.get("https://example.com/org.id")?.parse().ok()))
    }

    let setup = Setup::new();
    // Under `PerIp` the hook is the first to ask, and under `PerUser` the limiter is.
    for scope in [Scope::PerUser, Scope::PerIp] {
        let limit =
            Limit::named("api").scope(scope).quota_with(async |request| Ok(org(request).await?.map(Quota::new)));
        let limiter = builder(setup.section(json!({}))).identify(count).limit(limit).build().await.unwrap();
        let handler = async |request: HttpRequest| org(&request).await.map(|org| format!("{org:?}"));
        let route = web::get().to(handler).wrap(limiter.middleware("api"));
        let client = Client::new(&limiter, |config| _ = config.route("/", route)).await;

        let response = client.send(bearer(&setup.0.sign(&auth0("a", 77, "pro")), "/")).await;
        assert_eq!((budget(&response).1, &*text(response).await, RUNS.swap(0, SeqCst)), (77, "Some(77)", 1));
        let response = client.send(get("/")).await;
        assert_eq!((budget(&response).1, &*text(response).await, RUNS.swap(0, SeqCst)), (100, "None", 1));
    }
}
