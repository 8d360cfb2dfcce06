//! An identity provider: its keys, its tokens, and a server that publishes its JWKS.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use actix_web::test::TestRequest;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use ratelimit_actix::{Claims, Error, RateLimiter, TestClock};
use serde::Serialize;
use serde_json::{Value, json};

use crate::app::{builder, get};

pub struct Signer {
    pub id: String,
    pub pair: rcgen::KeyPair,
    algorithm: Algorithm,
    key: EncodingKey,
}

impl Signer {
    pub fn rsa(id: &str) -> Self {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
        let key = EncodingKey::from_rsa_pem(pair.serialize_pem().as_bytes()).unwrap();
        Self { id: id.into(), pair, algorithm: Algorithm::RS256, key }
    }

    pub fn ec(id: &str) -> Self {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let key = EncodingKey::from_ec_pem(pair.serialize_pem().as_bytes()).unwrap();
        Self { id: id.into(), pair, algorithm: Algorithm::ES256, key }
    }

    pub fn sign(&self, claims: &impl Serialize) -> String {
        let header = Header { kid: Some(self.id.clone()), ..Header::new(self.algorithm) };
        jsonwebtoken::encode(&header, claims, &self.key).unwrap()
    }

    /// An access token for the audience `api`.
    pub fn token(&self) -> String {
        self.sign(&keycloak("alice", &[]))
    }

    pub fn jwk(&self) -> Value {
        let mut jwk = json!(Jwk::from_encoding_key(&self.key, self.algorithm).unwrap());
        (jwk["kid"], jwk["use"]) = (json!(self.id), json!("sig"));
        jwk
    }
}

/// The signers' keys, after others that cannot verify, as Keycloak lists a key for encryption.
pub fn jwks(signers: &[&Signer]) -> String {
    let others = [
        json!({ "kid": "enc", "kty": "RSA", "alg": "RSA-OAEP", "use": "enc", "n": "AQAB", "e": "AQAB" }),
        json!({ "kid": "new", "kty": "AKP", "alg": "ML-DSA-44", "pub": "AQAB" }),
        json!({ "kid": 7 }),
    ];
    json!({ "keys": others.into_iter().chain(signers.iter().map(|signer| signer.jwk())).collect::<Vec<_>>() })
        .to_string()
}

pub fn keycloak(user: &str, roles: &[&str]) -> Value {
    let now = jsonwebtoken::get_current_timestamp();
    json!({
        "exp": now + 3600, "iat": now, "jti": "onrtro:6f1c", "iss": "https://id.example.com/realms/shop",
        "aud": ["api", "account"], "sub": user, "typ": "Bearer", "azp": "web", "acr": "1",
        "allowed-origins": ["https://shop.example.com"],
        "realm_access": { "roles": ([&["offline_access", "default-roles-shop"], roles].concat()) },
        "resource_access": { "shop.example.com": { "roles": ["buyer"] } },
        "scope": "openid profile email", "email_verified": true, "preferred_username": user,
    })
}

pub fn auth0(user: &str, org: u64, plan: &str) -> Value {
    let now = jsonwebtoken::get_current_timestamp();
    json!({
        "https://example.com/plan": plan, "https://example.com/org": { "id": org, "parent": null },
        "iss": "https://shop.eu.auth0.com/", "sub": format!("auth0|{user}"),
        "aud": ["api", "https://shop.eu.auth0.com/userinfo"], "iat": now, "exp": now + 86_400,
        "scope": "openid profile", "azp": "Xb7c", "permissions": ["read:orders"],
    })
}

pub fn bearer(token: &str, path: &str) -> TestRequest {
    get(path).insert_header(("authorization", format!("Bearer {token}")))
}

/// A limiter for the audience `api`, with this key under `jwt`.
pub async fn limiter(key: &str, value: impl Serialize, clock: &TestClock) -> Result<RateLimiter, Error> {
    builder(json!({ "jwt": { key: value, "audience": "api" } })).clock(clock.clone()).build().await
}

pub async fn claims(limiter: &RateLimiter, token: &str) -> Option<Claims> {
    limiter.claims(&bearer(token, "/").to_http_request()).await.unwrap()
}

pub async fn accepts(limiter: &RateLimiter, token: &str) -> bool {
    claims(limiter, token).await.is_some()
}

#[derive(Clone)]
pub enum Answer {
    Body(String),
    /// A status line's end, and any headers.
    Status(String),
    /// The start of a response, and then nothing.
    Stall,
}

pub struct Server {
    pub url: String,
    answer: Arc<Mutex<Answer>>,
    fetches: Arc<AtomicUsize>,
}

impl Server {
    pub fn start(first: Answer) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/realms/shop/protocol/openid-connect/certs", listener.local_addr().unwrap());
        let server = Self { url, answer: Arc::new(Mutex::new(first)), fetches: Arc::default() };
        let (answer, fetches) = (Arc::clone(&server.answer), Arc::clone(&server.fetches));
        std::thread::spawn(move || {
            let mut stalled = Vec::new();
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                fetches.fetch_add(1, SeqCst);
                let response = match answer.lock().unwrap().clone() {
                    Answer::Body(body) => format!("200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()),
                    Answer::Status(status) => format!("{status}\r\nContent-Length: 0\r\n\r\n"),
                    Answer::Stall => {
                        stalled.push(stream.try_clone().unwrap());
                        "200 OK\r\nContent-Length: 9\r\n\r\n{".into()
                    }
                };
                let _ = stream.write_all(format!("HTTP/1.1 {response}").as_bytes());
            }
        });
        server
    }

    pub fn answer(&self, answer: Answer) {
        *self.answer.lock().unwrap() = answer;
    }

    pub fn fetches(&self) -> usize {
        self.fetches.load(SeqCst)
    }
}
