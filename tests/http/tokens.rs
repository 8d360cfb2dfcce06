//! Claims from JWTs.

use std::collections::BTreeMap;
use std::time::SystemTime;

use actix_web::get;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use ratelimit_actix::{RateLimiter, TestClock, rate_limit};
use serde_json::{Value, json};

use crate::app::{Client, body, get};
use crate::harness::{assert_contains, configured, secs};

const SECRET: &str = "a secret of at least thirty-two bytes, and also of forty-eight";
const NOW: u64 = 1_900_000_000;

#[get("/")]
#[rate_limit(calls = 1, scope = PerUser)]
async fn once() -> &'static str {
    "ok"
}

struct Judge(Client, TestClock);

impl Judge {
    async fn new(jwt: Value) -> Self {
        let clock = TestClock::at(SystemTime::UNIX_EPOCH + secs(NOW));
        let section = json!({ "jwt": jwt, "messages": { "user": "user", "guest": "guest" } });
        let limiter =
            RateLimiter::builder(configured("memory://", section)).clock(clock.clone()).build().await.unwrap();
        Self(Client::new(&limiter, |config| _ = config.service(once)).await, clock)
    }

    /// "user" or "guest", as the refusal of a second request tells.
    async fn of(&self, token: &str) -> Value {
        let request = || get("/").insert_header(("authorization", format!("bearer {token}")));
        self.0.send(request()).await;
        body(self.0.send(request()).await).await["detail"].take()
    }
}

fn sign(algorithm: Algorithm, secret: &[u8], claims: &Value) -> String {
    jsonwebtoken::encode(&Header::new(algorithm), claims, &EncodingKey::from_secret(secret).unwrap()).unwrap()
}

fn signed(claims: Value) -> String {
    sign(Algorithm::HS256, SECRET.as_bytes(), &claims)
}

#[actix_web::test]
async fn only_a_verified_and_current_token_makes_a_user() {
    let judge = Judge::new(json!({ "secret": SECRET, "leeway": 0 })).await;
    let alice = json!({ "sub": "alice" });
    let payload = signed(alice.clone()).split('.').nth(1).unwrap().to_owned();
    let cases = [
        (signed(alice.clone()), "user"),
        (signed(json!({ "sub": 42, "aud": "anyone", "nbf": NOW, "exp": NOW + 1 })), "user"),
        (signed(json!({ "sub": "a", "exp": NOW })), "guest"),
        (signed(json!({ "sub": "a", "exp": "never" })), "guest"),
        (signed(json!({ "sub": "a", "nbf": NOW + 1 })), "guest"),
        (sign(Algorithm::HS384, SECRET.as_bytes(), &alice), "guest"),
        (sign(Algorithm::HS256, SECRET.to_uppercase().as_bytes(), &alice), "guest"),
        // {"alg":"none"}
        (format!("eyJhbGciOiJub25lIn0.{payload}."), "guest"),
        ("junk".into(), "guest"),
    ];
    for (token, expected) in cases {
        assert_eq!(judge.of(&token).await, expected, "{token}");
    }

    let brief = signed(json!({ "sub": "bob", "exp": NOW + 5 }));
    assert_eq!(judge.of(&brief).await, "user");
    judge.1.advance(secs(5));
    assert_eq!(judge.of(&brief).await, "guest");
}

#[actix_web::test]
async fn the_issuers_clock_may_be_a_minute_out() {
    let judge = Judge::new(json!({ "secret": SECRET })).await;
    let cases = [("nbf", NOW + 2, "user"), ("nbf", NOW + 60, "user"), ("nbf", NOW + 61, "guest")];
    for (claim, time, expected) in cases.into_iter().chain([("exp", NOW - 59, "user"), ("exp", NOW - 60, "guest")]) {
        assert_eq!(judge.of(&signed(json!({ "sub": "a", claim: time }))).await, expected, "{claim} {time}");
    }
}

#[actix_web::test]
async fn a_list_has_several_secrets_and_a_string_has_one() {
    let by = |secret: &str| sign(Algorithm::HS256, secret.as_bytes(), &json!({ "sub": "a" }));
    let (old, both) = (SECRET.to_uppercase(), format!("{SECRET},{SECRET}"));
    let judge = Judge::new(json!({ "secret": [SECRET, old] })).await;
    for (secret, expected) in [(SECRET, "user"), (&old, "user"), (&both, "guest")] {
        assert_eq!(judge.of(&by(secret)).await, expected);
    }
    let judge = Judge::new(json!({ "secret": both })).await;
    assert_eq!([judge.of(&by(&both)).await, judge.of(&by(SECRET)).await], ["user", "guest"]);
}

#[actix_web::test]
async fn a_token_over_16_kib_or_with_an_unknown_extension_is_a_guests() {
    let judge = Judge::new(json!({ "secret": SECRET })).await;
    let padded = |length| signed(json!({ "sub": "a", "padding": "x".repeat(length) }));
    let first_too_long = (12_000..).find(|length| padded(*length).len() > 16_384).unwrap();
    assert_eq!(judge.of(&padded(first_too_long - 1)).await, "user");
    assert_eq!(judge.of(&padded(first_too_long)).await, "guest");

    let header = Header { crit: Some(vec!["unknown".into()]), ..Header::default() };
    let key = EncodingKey::from_secret(SECRET.as_bytes()).unwrap();
    assert_eq!(judge.of(&jsonwebtoken::encode(&header, &json!({ "sub": "a" }), &key).unwrap()).await, "guest");
}

#[actix_web::test]
async fn numeric_ids_too_long_for_a_double_stay_apart() {
    let Judge(client, _) = Judge::new(json!({ "secret": SECRET })).await;
    let key = EncodingKey::from_secret(SECRET.as_bytes()).unwrap();
    for sub in [108_234_567_890_123_456_781_u128, 108_234_567_890_123_456_782] {
        let token = jsonwebtoken::encode(&Header::default(), &BTreeMap::from([("sub", sub)]), &key).unwrap();
        let request = || get("/").insert_header(("authorization", format!("Bearer {token}")));
        assert_eq!(client.statuses(request).await, [200, 429]);
    }
}

#[actix_web::test]
async fn issuer_and_audience_are_required_once_they_are_set() {
    let judge =
        Judge::new(json!({ "secret": SECRET, "issuer": "us", "audience": ["api", "web"], "algorithms": "hs256" }))
            .await;
    assert_eq!(judge.of(&signed(json!({ "iss": "us", "aud": ["web"] }))).await, "user");
    for claims in [
        json!({ "iss": "us" }),
        json!({ "aud": "api" }),
        json!({ "iss": "x", "aud": "api" }),
        json!({ "iss": "us", "aud": "x" }),
    ] {
        assert_eq!(judge.of(&signed(claims.clone())).await, "guest", "{claims}");
    }
}

#[actix_web::test]
async fn public_keys_verify_and_cannot_be_used_as_secrets() {
    type Read = fn(&[u8]) -> jsonwebtoken::errors::Result<EncodingKey>;
    let kinds: [(_, _, Read); 4] = [
        (&rcgen::PKCS_RSA_SHA256, Algorithm::RS256, EncodingKey::from_rsa_pem),
        (&rcgen::PKCS_ECDSA_P256_SHA256, Algorithm::ES256, EncodingKey::from_ec_pem),
        (&rcgen::PKCS_ECDSA_P384_SHA384, Algorithm::ES384, EncodingKey::from_ec_pem),
        (&rcgen::PKCS_ED25519, Algorithm::EdDSA, EncodingKey::from_ed_pem),
    ];
    for (kind, algorithm, read) in kinds {
        let (pair, file) = (rcgen::KeyPair::generate_for(kind).unwrap(), tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&file, pair.public_key_pem()).unwrap();
        let judge = Judge::new(json!({ "public_key_file": file.path(), "audience": "*" })).await;
        let claims = json!({ "sub": "alice" });
        let token =
            jsonwebtoken::encode(&Header::new(algorithm), &claims, &read(pair.serialize_pem().as_bytes()).unwrap());
        assert_eq!(judge.of(&token.unwrap()).await, "user", "{algorithm:?}");
        assert_eq!(judge.of(&sign(Algorithm::HS256, pair.public_key_pem().as_bytes(), &claims)).await, "guest");
    }
}

#[actix_web::test]
async fn a_key_that_cannot_work_stops_start_up() {
    let private = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&private, rcgen::KeyPair::generate().unwrap().serialize_pem()).unwrap();
    let cases = [
        (
            json!({ "secret": SECRET, "algorithms": ["RS256"] }),
            "`jwt.algorithms`: expected any of [HS256, HS384, HS512]",
        ),
        (json!({ "public_key_file": private.path(), "audience": "api" }), "this is a private key"),
        (json!({ "public_key_file": "/nowhere.pem", "audience": "api" }), "`jwt.public_key_file`: /nowhere.pem"),
    ];
    for (jwt, problem) in cases {
        assert_contains(RateLimiter::new(configured("memory://", json!({ "jwt": jwt }))).await.unwrap_err(), problem);
    }
}
