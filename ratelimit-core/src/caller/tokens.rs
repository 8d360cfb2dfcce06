//! Claims from a bearer token.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use hashlink::LruCache;
use jsonwebtoken::crypto::{CryptoProvider, aws_lc};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::Claims;
use crate::clock::Clock;
use crate::config::{JwtOptions, RateLimiterOptions};
use crate::error::Error;

/// A signature costs many times what the rest of a request does, so each token is verified once.
const MAX_REMEMBERED: usize = 16_384;

/// A token's claims, and the epoch seconds in which it is valid.
type Verified = (Claims, Range<f64>);

pub(crate) struct Tokens {
    key: DecodingKey,
    validation: Validation,
    /// By the token's hash.
    verified: Mutex<LruCache<[u8; 32], Verified>>,
}

impl Tokens {
    /// `before` is the verifier that a reload replaces.
    pub(crate) async fn for_options(
        options: &RateLimiterOptions,
        _before: Option<&Arc<Self>>,
    ) -> Result<Option<Arc<Self>>, Error> {
        // jsonwebtoken panics if the app's features enable a second backend and nobody has chosen.
        if CryptoProvider::try_get_default().is_none() {
            let _ = aws_lc::DEFAULT_PROVIDER.install_default();
        }
        options.jwt.as_ref().map(|jwt| Self::new(jwt).map(Arc::new).map_err(Error::Options)).transpose()
    }

    fn new(options: &JwtOptions) -> Result<Self, String> {
        let key = match (&options.secret, &options.public_key_file) {
            (Some(secret), _) => DecodingKey::from_secret(secret.expose().as_bytes())
                .map_err(|error| format!("`jwt.secret`: {error}"))?,
            (None, Some(path)) => {
                public_key(path).map_err(|problem| format!("`jwt.public_key_file`: {}: {problem}", path.display()))?
            }
            (None, None) => return Err("`jwt` needs either `secret` or `public_key_file`".into()),
        };
        let family = key.family();
        let suitable = family.algorithms();
        let by_name = |name: &String| {
            let is_named = |algorithm: &&Algorithm| format!("{algorithm:?}").eq_ignore_ascii_case(name);
            let unsuitable = || format!("`jwt.algorithms`: expected any of {suitable:?} for this key, not {name:?}");
            suitable.iter().find(is_named).copied().ok_or_else(unsuitable)
        };

        let mut validation = Validation::new(suitable[0]);
        if !options.algorithms.is_empty() {
            validation.algorithms = options.algorithms.iter().map(by_name).collect::<Result<_, _>>()?;
        } else if suitable.contains(&Algorithm::ES384) {
            // The key's curve admits only one of them.
            validation.algorithms = suitable.to_vec();
        }
        // Time is checked on each use, by the limiter's clock.
        validation.validate_exp = false;
        validation.required_spec_claims.clear();
        validation.validate_aud = !options.audience.is_empty();
        if !options.audience.is_empty() {
            validation.set_audience(&options.audience);
            validation.required_spec_claims.insert("aud".into());
        }
        if !options.issuer.is_empty() {
            validation.set_issuer(&options.issuer);
            validation.required_spec_claims.insert("iss".into());
        }
        Ok(Self { key, validation, verified: Mutex::new(LruCache::new(MAX_REMEMBERED)) })
    }

    pub(crate) async fn verify(&self, token: &str, clock: &Clock) -> Option<Claims> {
        let hash = Sha256::digest(token).into();
        let remembered = self.verified.lock().get(&hash).cloned();
        let (claims, valid) = remembered.or_else(|| {
            let verified = self.decode(token)?;
            self.verified.lock().insert(hash, verified.clone());
            Some(verified)
        })?;
        valid.contains(&(clock.now() as f64 / 1000.0)).then_some(claims)
    }

    fn decode(&self, token: &str) -> Option<Verified> {
        let raw: BTreeMap<String, Box<RawValue>> =
            jsonwebtoken::decode(token, &self.key, &self.validation).ok()?.claims;
        let time = |claim, when_absent| raw.get(claim).map_or(Some(when_absent), |time| time.get().parse().ok());
        let valid = time("nbf", 0.0)?..time("exp", f64::INFINITY)?;
        // A number keeps its digits, since two long ids could round to one.
        let read = |value: &RawValue| match serde_json::from_str(value.get()).unwrap_or_default() {
            Value::Number(_) => value.get().into(),
            other => other,
        };
        Some((Value::from_iter(raw.into_iter().map(|(name, value)| (name, read(&value)))).into(), valid))
    }
}

fn public_key(path: &Path) -> Result<DecodingKey, String> {
    let pem = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    if pem.contains("PRIVATE KEY") {
        return Err("this is a private key; give the public one".into());
    }
    let pem = pem.as_bytes();
    let key = DecodingKey::from_rsa_pem(pem).or_else(|_| DecodingKey::from_ec_pem(pem));
    key.or_else(|_| DecodingKey::from_ed_pem(pem))
        .map_err(|_| "expected an RSA, EC or Ed25519 public key in PEM".into())
}
