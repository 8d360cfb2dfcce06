//! Claims from a bearer token.

mod cache;
#[cfg(feature = "jwks")]
mod fetch;
mod keyring;
mod keys;
mod payload;
mod source;

use std::sync::Arc;

use jsonwebtoken::Header;
use sha2::{Digest, Sha256};

use self::keyring::Keyring;
use self::payload::Payload;
use super::Claims;
use crate::clock::Clock;
use crate::config::{JwtOptions, RateLimiterOptions};
use crate::error::Error;

/// A longer token is a guest's, and is not read.
const MAX_TOKEN_BYTES: usize = 16 << 10;

/// Verifies tokens as `[rate_limiter.jwt]` says.
pub(crate) struct Tokens {
    options: JwtOptions,
    keyring: Keyring,
}

impl Tokens {
    /// `before` is the verifier that a reload replaces. It stays, with its keys and its cache, unless `jwt` changed.
    pub(crate) async fn for_options(
        options: &RateLimiterOptions,
        before: Option<&Arc<Self>>,
    ) -> Result<Option<Arc<Self>>, Error> {
        let Some(options) = &options.jwt else { return Ok(None) };
        if let Some(unchanged) = before.filter(|before| before.options == *options) {
            return Ok(Some(Arc::clone(unchanged)));
        }
        // A change to `leeway`, say, must not lose the keys of an issuer that is down just now.
        let has_same_issuer = |before: &&Arc<Self>| {
            let JwtOptions { jwks_url, algorithms, .. } = &before.options;
            jwks_url.is_some() && *jwks_url == options.jwks_url && *algorithms == options.algorithms
        };
        let last_good = before.filter(has_same_issuer).map(|before| before.keyring.current().keys.clone());
        let keyring = Keyring::open(options, last_good.unwrap_or_default()).await.map_err(Error::Options)?;
        Ok(Some(Arc::new(Self { options: options.clone(), keyring })))
    }

    /// Why the keys could not be read or fetched, if the last try failed.
    pub(crate) fn warning(&self) -> Option<String> {
        self.keyring.problem()
    }

    /// The token's claims, if it is signed by a current key, is meant for this app, and is valid now.
    pub(crate) async fn verify(&self, token: &str, clock: &Clock) -> Option<Claims> {
        if token.len() > MAX_TOKEN_BYTES {
            return None;
        }
        let hash = Sha256::digest(token).into();
        let remembered = self.keyring.current().verified.get(&hash);
        let payload = match remembered {
            Some(payload) => payload,
            // Boxed, so that every request's future does not carry the room for it.
            None => Box::pin(self.verify_anew(token, hash, clock)).await?,
        };
        payload.is_valid_at(clock.now(), self.options.leeway).then_some(payload.claims)
    }

    async fn verify_anew(&self, token: &str, hash: cache::Hash, clock: &Clock) -> Option<Payload> {
        let header = read_header(token)?;
        if !self.keyring.current().keys.iter().any(|key| key.has_id(header.kid.as_deref())) {
            self.keyring.look_for_new_keys(clock).await;
        }
        let current = self.keyring.current();
        if !keys::is_signed_by_any(&current.keys, token, &header) {
            return None;
        }
        let payload = Payload::read(token).filter(|payload| payload.is_meant_for(&self.options))?;
        current.verified.insert(hash, payload.clone());
        Some(payload)
    }
}

/// A token that demands an extension must be refused by a reader that knows none (RFC 7515, 4.1.11).
fn read_header(token: &str) -> Option<Header> {
    jsonwebtoken::decode_header(token).ok().filter(|header| header.crit.is_none())
}

#[cfg(all(test, feature = "jwks"))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_failed_fetch_is_a_warning_and_tls_installs_no_provider() -> Result<(), Box<dyn std::error::Error>> {
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        let url = format!("https://{}/certs", listener.local_addr()?);
        std::thread::spawn(move || drop(listener.accept()));
        let mut options = RateLimiterOptions::memory();
        options.jwt = Some(JwtOptions { jwks_url: Some(format!("{url}?key=hunter2")), ..JwtOptions::default() });

        let warning = Tokens::for_options(&options, None).await?.and_then(|tokens| tokens.warning()).ok_or("none")?;
        assert!(warning.starts_with(&format!("`jwt.jwks_url`: {url}: ")) && !warning.contains("hunter2"), "{warning}");
        assert!(rustls::crypto::CryptoProvider::get_default().is_none());
        Ok(())
    }
}
