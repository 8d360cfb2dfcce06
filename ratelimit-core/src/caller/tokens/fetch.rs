//! Fetches an issuer's JWKS.

use std::io::Read;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

/// For the whole of one fetch, from the name's look-up to the body's end.
const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Issuer {
    url: Uri,
    agent: Agent,
}

impl Issuer {
    /// Checks the URL, and fetches nothing.
    pub(super) fn at(url: &str) -> Result<Self, String> {
        let expected = "`jwt.jwks_url`: expected an https:// URL with no login in it; http:// is only for loopback";
        let url: Uri = url.parse().map_err(|_| expected)?;
        let authority = url.authority().filter(|authority| !authority.as_str().contains('@')).ok_or(expected)?;
        let is_local = is_loopback(authority.host());

        // The provider is named here, so that none is installed for the whole process.
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let config = Agent::config_builder().timeout_global(Some(TIMEOUT)).tls_config(tls.build());
        // Fetches are minutes apart, and by then a kept connection is likely to be dead.
        let config = config.max_idle_connections(0);
        let config = if is_local { config.proxy(None) } else { config };
        // A redirect must not lead to plain text on a network.
        let config = match url.scheme_str() {
            Some("https") => config.https_only(true).max_redirects(3),
            Some("http") if is_local => config.max_redirects(0),
            _ => return Err(expected.into()),
        };
        Ok(Self { url, agent: config.build().into() })
    }

    /// The body of the answer.
    pub(super) fn get(&self) -> Result<impl Read, String> {
        let response = self.agent.get(&self.url).call().map_err(|error| error.to_string())?;
        if !response.status().is_success() {
            return Err(format!("http status: {}", response.status().as_u16()));
        }
        Ok(response.into_body().into_reader())
    }
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// Leaves out the query, which may hold an API key.
impl std::fmt::Display for Issuer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.url.to_string().split('?').next().unwrap_or_default())
    }
}
