//! Keys in PEM and JWKS files, and their rotation.

use ratelimit_actix::TestClock;
use serde_json::json;

use crate::harness::{assert_contains, eventually, logs};
use crate::issuer::{Signer, accepts, jwks, limiter};

#[actix_web::test]
async fn every_key_of_every_pem_file_is_used_and_followed() {
    let signers = [Signer::rsa("a"), Signer::ec("b"), Signer::rsa("c"), Signer::ec("d")];
    let [first, second, certified, stranger] = &signers;
    let directory = tempfile::tempdir().unwrap();
    let paths = ["two, keys.pem", "auth0.pem"].map(|name| directory.path().join(name));
    let two = format!("\u{feff}{}# the old key\n{}", first.pair.public_key_pem(), second.pair.public_key_pem());
    std::fs::write(&paths[0], two.replace('\n', "\r\n")).unwrap();
    // Auth0 offers its key as a certificate.
    let certificate = rcgen::CertificateParams::new(["shop.eu.auth0.com".into()]).unwrap().self_signed(&certified.pair);
    std::fs::write(&paths[1], certificate.unwrap().pem()).unwrap();

    let one_file = limiter("public_key_file", &paths[0], &TestClock::new()).await.unwrap();
    assert!(accepts(&one_file, &second.token()).await && !accepts(&one_file, &certified.token()).await);
    let limiter = limiter("public_key_file", &paths, &TestClock::new()).await.unwrap();
    for signer in &signers {
        assert_eq!(accepts(&limiter, &signer.token()).await, signer.id != stranger.id, "{}", signer.id);
    }
    std::fs::write(&paths[1], stranger.pair.public_key_pem()).unwrap();
    eventually("the new key is used", async || accepts(&limiter, &stranger.token()).await).await;
    assert!(!accepts(&limiter, &certified.token()).await);
}

#[actix_web::test]
async fn a_jwks_file_is_read_again_and_a_broken_one_changes_nothing() {
    let (old, new, file) = (Signer::rsa("old"), Signer::ec("new"), tempfile::NamedTempFile::new().unwrap());
    let (old_token, new_token, path) = (old.token(), new.token(), file.path().to_str().unwrap());
    std::fs::write(&file, format!("\u{feff}{}", jwks(&[&old]))).unwrap();
    let limiter = limiter("jwks_file", path, &TestClock::new()).await.unwrap();
    assert!(accepts(&limiter, &old_token).await && !accepts(&limiter, &new_token).await);

    std::fs::write(&file, "{ \"keys\": [").unwrap();
    eventually("it is logged", async || !logs::with(&[path, "the last good keys stay in use"]).is_empty()).await;
    assert!(accepts(&limiter, &old.sign(&json!({ "aud": "api" }))).await);

    std::fs::write(&file, jwks(&[&new])).unwrap();
    eventually("the new key is used", async || accepts(&limiter, &new_token).await).await;
    assert!(!accepts(&limiter, &old_token).await, "a remembered token goes with its key");

    std::fs::write(&file, jwks(&[])).unwrap();
    eventually("the last key is withdrawn", async || !accepts(&limiter, &new_token).await).await;
}

#[actix_web::test]
async fn a_key_is_chosen_by_its_id_and_only_for_what_it_is_meant() {
    let (mut signer, other, file) = (Signer::rsa("a"), Signer::ec("b"), tempfile::NamedTempFile::new().unwrap());
    let cases = [("x5t", json!("ignored"), true), ("alg", json!(null), true), ("kid", json!(null), true)];
    let unsuitable =
        [("kid", json!("z")), ("use", json!("enc")), ("alg", json!("PS256")), ("key_ops", json!(["sign"]))];
    for (name, value, is_used) in cases.into_iter().chain(unsuitable.map(|(name, value)| (name, value, false))) {
        let mut jwk = signer.jwk();
        jwk[name] = value;
        std::fs::write(&file, json!({ "keys": [other.jwk(), jwk] }).to_string()).unwrap();
        let limiter = limiter("jwks_file", file.path(), &TestClock::new()).await.unwrap();
        assert_eq!(accepts(&limiter, &signer.token()).await, is_used, "{name}");
    }
    std::fs::write(&file, jwks(&[&signer, &other])).unwrap();
    signer.id = other.id;
    assert!(!accepts(&limiter("jwks_file", file.path(), &TestClock::new()).await.unwrap(), &signer.token()).await);
}

#[actix_web::test]
async fn a_file_that_cannot_work_stops_start_up() {
    let (pem, file) = (Signer::ec("a").pair.public_key_pem(), tempfile::NamedTempFile::new().unwrap());
    let cases = [
        ("public_key_file", format!("{pem}{}", &pem[..60]), "which block 2 is not"),
        ("public_key_file", "MIIBIjANBgkqhkiG9w0BAQEFAAOC".into(), "between -----BEGIN PUBLIC KEY-----"),
        ("jwks_file", pem, "expected a JWKS"),
        ("jwks_file", json!({ "jwks_uri": "certs" }).to_string(), "use the `jwks_uri`"),
        ("jwks_file", json!({ "keys": [{ "kty": "oct", "k": "AQAB" }] }).to_string(), "no RSA, EC or Ed25519 signing"),
        ("jwks_file", " ".repeat(2 << 20), "over 1 MiB"),
    ];
    for (key, contents, problem) in cases {
        std::fs::write(&file, contents).unwrap();
        let error = limiter(key, file.path(), &TestClock::new()).await.unwrap_err();
        assert_contains(&error, &format!("`jwt.{key}`: {}", file.path().display()));
        assert_contains(&error, problem);
    }
}
