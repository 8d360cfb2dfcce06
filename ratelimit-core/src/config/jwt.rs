//! `[rate_limiter.jwt]`.

use std::path::PathBuf;
use std::time::Duration;

use super::Secret;
use super::layers::{Change, Keys, Setting};
use super::value::{OneOrMore, Value};

const DEFAULT_LEEWAY: Duration = Duration::from_secs(60);

/// `[rate_limiter.jwt]`. Give one of `secret`, `public_key_file`, `jwks_file` and `jwks_url`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JwtOptions {
    /// The HMAC secret.
    pub secret: Option<Secret>,
    /// More secrets that are accepted. In config, they are the rest of a list under `secret`.
    pub more_secrets: Vec<Secret>,
    /// A PEM file of RSA, EC or Ed25519 public keys or certificates. It is read again when it changes.
    pub public_key_file: Option<PathBuf>,
    /// More such files. In config, they are the rest of a list under `public_key_file`.
    pub more_public_key_files: Vec<PathBuf>,
    /// A file that holds a JWKS. It is read again when it changes.
    pub jwks_file: Option<PathBuf>,
    /// Where the issuer publishes its JWKS. Needs the `jwks` feature.
    pub jwks_url: Option<String>,
    /// The accepted algorithms. If empty: the one that a JWKS names, or HS256, RS256, ES256, ES384 or EdDSA,
    /// as suits the key.
    pub algorithms: Vec<String>,
    /// If any are given, `iss` must be one of them.
    pub issuer: Vec<String>,
    /// If any are given, `aud` must hold one of them. Required with public keys; `"*"` accepts any.
    pub audience: Vec<String>,
    /// How far the issuer's clock may be from ours. Default 60 seconds.
    pub leeway: Duration,
}

impl Default for JwtOptions {
    fn default() -> Self {
        Self {
            secret: None,
            more_secrets: Vec::new(),
            public_key_file: None,
            more_public_key_files: Vec::new(),
            jwks_file: None,
            jwks_url: None,
            algorithms: Vec::new(),
            issuer: Vec::new(),
            audience: Vec::new(),
            leeway: DEFAULT_LEEWAY,
        }
    }
}

impl JwtOptions {
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.secret.iter().chain(&self.more_secrets)
    }

    pub(crate) fn public_key_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.public_key_file.iter().chain(&self.more_public_key_files)
    }

    pub(super) fn problem(&self) -> Option<&'static str> {
        let (has_secret, has_pem) = (self.secrets().next().is_some(), self.public_key_files().next().is_some());
        let sources = [has_secret, has_pem, self.jwks_file.is_some(), self.jwks_url.is_some()];
        if sources.into_iter().filter(|is_given| *is_given).count() != 1 {
            Some("`jwt` needs exactly one of `secret`, `public_key_file`, `jwks_file` and `jwks_url`")
        } else if !has_secret && self.audience.is_empty() {
            Some(
                "`jwt.audience` is required with public keys, or the issuer's tokens for any other app would count; \
                 set it to the `aud` of this app's tokens, or to \"*\" to accept them all",
            )
        } else if self.audience.len() > 1 && self.audience.iter().any(|audience| audience == "*") {
            Some("`jwt.audience`: \"*\" accepts every audience, so it must stand alone")
        } else if self.leeway > Duration::from_secs(60 * 60) {
            Some("`jwt.leeway` must be at most 1 hour; a bare number is seconds")
        } else {
            None
        }
    }
}

impl Setting for JwtOptions {
    fn update(&mut self, _: Self, change: Change) -> Result<(), String> {
        let mut keys = Keys::of(change);
        update_list(&mut keys, "secret", &mut self.secret, &mut self.more_secrets)?;
        update_list(&mut keys, "public_key_file", &mut self.public_key_file, &mut self.more_public_key_files)?;
        keys.update("jwks_file", &mut self.jwks_file, None)?;
        keys.update("jwks_url", &mut self.jwks_url, None)?;
        keys.update("algorithms", &mut self.algorithms, Vec::new())?;
        keys.update("issuer", &mut self.issuer, Vec::new())?;
        keys.update("audience", &mut self.audience, Vec::new())?;
        keys.update("leeway", &mut self.leeway, DEFAULT_LEEWAY)?;
        keys.refuse_unknown()
    }
}

/// Updates one key whose list is kept in two fields.
fn update_list<T: Value>(
    keys: &mut Keys,
    key: &'static str,
    first: &mut Option<T>,
    more: &mut Vec<T>,
) -> Result<(), String> {
    let mut all = OneOrMore(first.take().into_iter().chain(more.drain(..)).collect());
    keys.update(key, &mut all, OneOrMore(Vec::new()))?;
    let mut values = all.0.into_iter();
    *first = values.next();
    more.extend(values);
    Ok(())
}

impl Setting for Option<JwtOptions> {
    fn update(&mut self, _: Self, change: Change) -> Result<(), String> {
        *self = change.update_optional(self.take())?;
        Ok(())
    }
}
