//! TLS: whom to trust, how closely to check, and which setting a failure points to.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::fault::Fault;
use crate::config::{RateLimiterOptions, TlsVerify};
use crate::error::Error;

#[derive(Clone)]
pub(super) struct Tls(TlsConnector);

impl Tls {
    pub(super) fn new(options: &RateLimiterOptions) -> Result<Self, Error> {
        let tls = &options.tls;
        // The app's provider if it has chosen one. Ours is never installed, so that the app still can.
        let provider = CryptoProvider::get_default().cloned();
        let provider = provider.unwrap_or_else(|| Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| Error::Options(format!("`tls`: {error}")))?;

        let lenient = |authorities| Arc::new(AnyName { authorities, algorithms });
        let builder = match tls.verify {
            TlsVerify::Full => builder.with_root_certificates(authorities(tls.ca_file.as_deref())?),
            TlsVerify::Ca => builder
                .dangerous()
                .with_custom_certificate_verifier(lenient(Some(authorities(tls.ca_file.as_deref())?))),
            TlsVerify::None => {
                tracing::warn!(
                    target: "ratelimit", store = %options.store,
                    "`tls.verify` is \"none\", so anyone on the network can pose as Redis and read its password"
                );
                builder.dangerous().with_custom_certificate_verifier(lenient(None))
            }
        };
        let config = match (&tls.cert_file, &tls.key_file) {
            (Some(cert_file), Some(key_file)) => {
                let chain = certificates("cert_file", cert_file)?;
                let key =
                    PrivateKeyDer::from_pem_file(key_file).map_err(|error| bad_pem("key_file", key_file, error))?;
                builder.with_client_auth_cert(chain, key).map_err(|error| bad_file("key_file", key_file, error))?
            }
            _ => builder.with_no_client_auth(),
        };
        Ok(Self(Arc::new(config).into()))
    }

    pub(super) async fn handshake(&self, host: &str, stream: TcpStream) -> Result<TlsStream<TcpStream>, Fault> {
        let name = ServerName::try_from(host.to_owned());
        let name = name.map_err(|_| Fault::Lasting(format!("`{host}` is not a name that TLS accepts")))?;
        Ok(self.0.connect(name, stream).await?)
    }
}

fn authorities(ca_file: Option<&Path>) -> Result<RootCertStore, Error> {
    let mut authorities = RootCertStore::empty();
    let Some(path) = ca_file else {
        authorities.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        return Ok(authorities);
    };
    for certificate in certificates("ca_file", path)? {
        authorities.add(certificate).map_err(|error| bad_file("ca_file", path, error))?;
    }
    Ok(authorities)
}

fn certificates(option: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(certificates) if certificates.is_empty() => Err(bad_pem(option, path, pem::Error::NoItemsFound)),
        result => result.map_err(|error| bad_pem(option, path, error)),
    }
}

fn bad_pem(option: &str, path: &Path, error: pem::Error) -> Error {
    match error {
        pem::Error::Io(error) => bad_file(option, path, error),
        // The parser's own errors quote the file, which may hold a key.
        _ => bad_file(option, path, "it is not in PEM format, or holds something else"),
    }
}

fn bad_file(option: &str, path: &Path, problem: impl Display) -> Error {
    Error::Options(format!("`tls.{option}`: cannot read {}: {problem}", path.display()))
}

pub(super) fn fault(error: &rustls::Error) -> Fault {
    use CertificateError::{NotValidForName, NotValidForNameContext};

    let advice = match error {
        rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            "connect by a name that it has, or set `tls.verify` to \"ca\""
        }
        rustls::Error::InvalidCertificate(_) => "name its authority in `tls.ca_file`, or set `tls.verify` to \"none\"",
        rustls::Error::AlertReceived(alert) if *alert != AlertDescription::InternalError => {
            "if the server wants a client certificate, check `tls.cert_file` and `tls.key_file`"
        }
        _ => return Fault::Passing(error.to_string()),
    };
    Fault::Lasting(format!("{error}; {advice}"))
}

/// Accepts a certificate whatever name it is for.
#[derive(Debug)]
struct AnyName {
    /// Who must have signed it. With `None` it is not even parsed, since many home-made ones would not pass that.
    authorities: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.authorities {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, intermediates, now, self.algorithms.all)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.authorities {
            Some(_) => verify_tls12_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.authorities {
            Some(_) => verify_tls13_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
