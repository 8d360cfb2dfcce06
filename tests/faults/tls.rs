//! TLS, on real certificates.

use std::path::PathBuf;

use ratelimit_core::RateLimiterOptions;
use ratelimit_core::options::TlsVerify;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::TempDir;

use crate::harness::process::free_port;
use crate::harness::proxy::Proxy;
use crate::harness::redis::Redis;
use crate::harness::{assert_contains, eventually, logs, ms, options};
use crate::load::*;
use crate::slow::with_usual_timeout;

/// A server whose certificate is for `name`, from the authority in the file "ca". "stranger" is another authority.
struct Server {
    port: u16,
    files: TempDir,
    _redis: Redis,
}

impl Server {
    fn start(name: &str, wants_client_certificate: bool) -> Self {
        let files = tempfile::tempdir().unwrap();
        let write = |file: &str, pem: String| std::fs::write(files.path().join(file), pem).unwrap();
        let authority = |file: &str| {
            let mut params = CertificateParams::default();
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.distinguished_name.push(rcgen::DnType::CommonName, file);
            let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
            write(file, authority.pem());
            authority
        };
        let (ours, _) = (authority("ca"), authority("stranger"));
        for file in ["server", "client"] {
            let key = KeyPair::generate().unwrap();
            write(file, CertificateParams::new([name.into()]).unwrap().signed_by(&key, &ours).unwrap().pem());
            write(&format!("{file}.key"), key.serialize_pem());
        }
        let (port, folder) = (free_port(), files.path().display());
        let _redis = Redis::with(&format!(
            "tls-port {port}\ntls-cert-file {folder}/server\ntls-key-file {folder}/server.key\n\
             tls-ca-cert-file {folder}/ca\ntls-auth-clients {}\n",
            if wants_client_certificate { "yes" } else { "no" }
        ));
        Self { port, files, _redis }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.files.path().join(name)
    }

    fn options(&self, verify: TlsVerify, ca: Option<&str>) -> RateLimiterOptions {
        let mut options = options(&format!("rediss://127.0.0.1:{}", self.port));
        (options.tls.verify, options.tls.ca_file) = (verify, ca.map(|name| self.file(name)));
        options
    }
}

async fn assert_works(options: RateLimiterOptions) {
    assert_eq!(admitted(&start(options).await, "closed", "alice").await, 5);
}

async fn assert_fails(options: RateLimiterOptions, parts: &[&str]) {
    let error = try_start(options).await.unwrap_err().to_string();
    parts.iter().for_each(|part| assert_contains(&error, part));
}

#[tokio::test]
async fn a_private_authority_and_a_client_certificate() {
    let server = Server::start("127.0.0.1", true);
    let with = |ca, key| {
        let mut options = server.options(TlsVerify::Full, Some(ca));
        (options.tls.cert_file, options.tls.key_file) = (Some(server.file("client")), Some(server.file(key)));
        options
    };
    assert_works(with("ca", "client.key")).await;
    assert_fails(with("stranger", "client.key"), &["invalid peer certificate", "`tls.ca_file`", "`tls.verify`"]).await;
    assert_fails(server.options(TlsVerify::Full, Some("ca")), &["CertificateRequired", "`tls.cert_file`"]).await;
    assert_fails(with("missing", "client.key"), &["`tls.ca_file`: cannot read"]).await;
    assert_fails(with("client.key", "client.key"), &["`tls.ca_file`: cannot read", "PEM"]).await;
    assert_fails(with("ca", "server.key"), &["`tls.key_file`"]).await;
}

#[tokio::test]
async fn verify_ca_checks_the_chain_and_not_the_name() {
    let server = Server::start("another.example", false);
    assert_fails(server.options(TlsVerify::Full, Some("ca")), &["`tls.verify` to \"ca\""]).await;
    assert_works(server.options(TlsVerify::Ca, Some("ca"))).await;
    assert_fails(server.options(TlsVerify::Ca, Some("stranger")), &["invalid peer certificate"]).await;
    assert_fails(server.options(TlsVerify::Ca, None), &["invalid peer certificate"]).await;
}

#[tokio::test]
async fn verify_none_takes_any_certificate_and_warns() {
    let server = Server::start("another.example", false);
    assert_works(server.options(TlsVerify::None, None)).await;
    assert_eq!(logs::with(&["WARN", "`tls.verify`", &server.port.to_string()]).len(), 1);
}

#[tokio::test]
async fn a_distant_server_connects() {
    let server = Server::start("127.0.0.1", false);
    let proxy = Proxy::to(server.port);
    proxy.set_round_trip(ms(190));
    let mut options = with_usual_timeout(&format!("rediss://127.0.0.1:{}/1", proxy.port));
    options.tls.ca_file = Some(server.file("ca"));
    let limiter = start(options).await;
    eventually("Redis decides", async || limiter.check("wide", "alice", 1).await.is_ok()).await;
}
