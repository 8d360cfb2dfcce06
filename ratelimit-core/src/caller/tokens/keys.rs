//! Keys, from secrets, PEM and JWKS, and the check of a signature.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER;
use jsonwebtoken::jwk::{Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header};

use crate::config::{JwtOptions, Secret};

#[derive(Clone)]
pub(super) struct Key {
    /// Its `kid`. Only a JWKS gives one.
    id: Option<String>,
    material: DecodingKey,
    algorithms: Vec<Algorithm>,
}

impl Key {
    /// `None` if the key works with none of the allowed algorithms. `stated` is the one that its JWKS names.
    fn new(material: DecodingKey, stated: Option<Algorithm>, allowed: &Allowed) -> Option<Self> {
        let family = material.family();
        let mut algorithms = match (stated, family) {
            (Some(stated), _) => vec![stated],
            (None, _) if !allowed.0.is_empty() => allowed.0.clone(),
            (None, AlgorithmFamily::Hmac) => vec![Algorithm::HS256],
            (None, AlgorithmFamily::Rsa) => vec![Algorithm::RS256],
            // The key's curve admits only one of them.
            (None, _) => family.algorithms().to_vec(),
        };
        algorithms.retain(|one| one.family() == family && (allowed.0.is_empty() || allowed.0.contains(one)));
        (!algorithms.is_empty()).then_some(Self { id: None, material, algorithms })
    }

    /// Whether a token with this `kid` may mean this key. Where either has no id, it may.
    pub(super) fn has_id(&self, id: Option<&str>) -> bool {
        self.id.as_deref().zip(id).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

/// `jwt.algorithms`. If it is empty, each key has its usual one.
pub(super) struct Allowed(Vec<Algorithm>);

impl Allowed {
    pub(super) fn of(options: &JwtOptions) -> Result<Self, String> {
        use AlgorithmFamily::{Ec, Ed, Hmac, Rsa};

        let families: &[_] = if options.secrets().next().is_some() { &[Hmac] } else { &[Rsa, Ec, Ed] };
        let suitable: Vec<_> = families.iter().flat_map(AlgorithmFamily::algorithms).copied().collect();
        let by_name = |name: &String| {
            let is_named = |algorithm: &&Algorithm| format!("{algorithm:?}").eq_ignore_ascii_case(name);
            let unsuitable = || format!("`jwt.algorithms`: expected any of {suitable:?} for this key, not {name:?}");
            suitable.iter().find(is_named).copied().ok_or_else(unsuitable)
        };
        options.algorithms.iter().map(by_name).collect::<Result<_, _>>().map(Self)
    }
}

/// Calls the crypto backend itself, because `jsonwebtoken::decode` would install one for the whole process.
pub(super) fn is_signed_by_any(keys: &[Key], token: &str, header: &Header) -> bool {
    let Some((message, signature)) = token.rsplit_once('.') else { return false };
    let Ok(signature) = URL_SAFE_NO_PAD.decode(signature) else { return false };
    let may_have_signed = |key: &&Key| key.has_id(header.kid.as_deref()) && key.algorithms.contains(&header.alg);
    keys.iter().filter(may_have_signed).any(|key| {
        let verifier = (DEFAULT_PROVIDER.verifier_factory)(&header.alg, &key.material);
        verifier.is_ok_and(|verifier| verifier.verify(message.as_bytes(), &signature).is_ok())
    })
}

pub(super) fn from_secret(secret: &Secret, allowed: &Allowed) -> Result<Option<Key>, String> {
    let material = DecodingKey::from_secret(secret.expose().as_bytes()).map_err(|_| "it is empty")?;
    Ok(Key::new(material, None, allowed))
}

/// Every public key and certificate in the text.
pub(super) fn from_pem(text: &str, allowed: &Allowed) -> Result<Vec<Key>, String> {
    const EXPECTED: &str = "expected an RSA, EC or Ed25519 public key in PEM";

    if text.contains("PRIVATE KEY") {
        return Err("this is a private key; give the public one".into());
    }
    if !text.contains("-----BEGIN") {
        return Err(format!("{EXPECTED}, between -----BEGIN PUBLIC KEY----- and -----END PUBLIC KEY----- lines"));
    }
    let mut keys = Vec::new();
    for (index, (start, _)) in text.match_indices("-----BEGIN").enumerate() {
        // Each of these reads the first block that it is given.
        let pem = &text.as_bytes()[start..];
        let material = DecodingKey::from_rsa_pem(pem)
            .or_else(|_| DecodingKey::from_ec_pem(pem))
            .or_else(|_| DecodingKey::from_ed_pem(pem))
            .map_err(|_| format!("{EXPECTED}, which block {} is not", index + 1))?;
        keys.extend(Key::new(material, None, allowed));
    }
    Ok(keys)
}

/// The public signing keys of a set. Issuers list other kinds beside them, which are passed over.
pub(super) fn from_jwks(text: &str, allowed: &Allowed) -> Result<Vec<Key>, String> {
    #[derive(serde::Deserialize)]
    struct Set {
        keys: Vec<serde_json::Value>,
    }

    let Ok(Set { keys }) = serde_json::from_str(text.trim_start_matches('\u{feff}')) else {
        let advice = if text.contains("\"jwks_uri\"") { "; use the `jwks_uri` that this document names" } else { "" };
        return Err(format!("expected a JWKS, which is JSON with a list of `keys`{advice}"));
    };
    Ok(keys.into_iter().filter_map(|jwk| from_jwk(serde_json::from_value(jwk).ok()?, allowed)).collect())
}

fn from_jwk(jwk: Jwk, allowed: &Allowed) -> Option<Key> {
    // A secret that is published is no secret.
    let material = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
    let about = jwk.common;
    let is_for_signatures = about.public_key_use.is_none_or(|purpose| purpose == PublicKeyUse::Signature)
        && about.key_operations.is_none_or(|operations| operations.contains(&KeyOperations::Verify));
    let stated = about.key_algorithm.map(Algorithm::try_from).transpose().ok()?;
    let key = Key::new(material, stated, allowed).filter(|_| is_for_signatures)?;
    Some(Key { id: about.key_id, ..key })
}
