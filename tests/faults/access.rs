//! Passwords, ACLs, sockets and TLS.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use crate::harness::process::free_port;
use crate::harness::redis::Redis;
use crate::harness::{assert_contains, logs, ms, options};
use crate::load::*;

/// The rights in the documented `ACL SETUSER` line, so that the docs are what is tested.
pub fn documented_rights() -> &'static str {
    let line = include_str!("../../docs/redis.md")
        .lines()
        .find_map(|line| line.strip_prefix("ACL SETUSER limiter on >secret "));
    line.unwrap()
}

fn with_usual_prefix(url: &str) -> ratelimit_core::RateLimiterOptions {
    let mut options = options(url);
    options.key_prefix = "rl".into();
    options
}

#[tokio::test]
async fn the_documented_acl_is_enough_and_none_of_it_is_spare() {
    let redis = Redis::start();
    let url = format!("redis://limiter:secret@{}", redis.address());
    let grant = |rights: &str| redis.run(&format!("ACL SETUSER limiter reset on >secret {rights}"));
    grant(documented_rights());
    let limiter = start(with_usual_prefix(&url)).await;
    let ((), tally) = under_load(&limiter, &["alice"], tokio::time::sleep(ms(900))).await;
    limiter.check("wide", "alice", 2).await.unwrap().settle(1);
    tokio::time::sleep(ms(600)).await;
    assert_eq!((tally.unavailable, limiter.peek("wide", "alice").await.unwrap().spent), (0, tally.admitted + 1));
    limiter.reset("wide", "alice").await.unwrap();
    drop(limiter);

    let rights: Vec<_> = documented_rights().split(' ').collect();
    for missing in &rights {
        grant(&rights.iter().filter(|right| *right != missing).copied().collect::<Vec<_>>().join(" "));
        let error = try_start(with_usual_prefix(&url)).await.expect_err(missing).to_string().to_lowercase();
        let command = missing.strip_prefix('+').unwrap_or("key");
        assert!(error.contains(command), "without {missing}: {error}");
    }
}

#[tokio::test]
async fn a_setting_that_can_never_work_stops_start_up_and_no_password_shows() {
    let (locked, open) = (Redis::with("requirepass r1ght\n"), Redis::with("rename-command AUTH \"\"\n"));
    let cases = [
        (format!("redis://:wr0ng@{}", locked.address()), "WRONGPASS"),
        (format!("redis://nobody:wr0ng@{}", locked.address()), "WRONGPASS"),
        (locked.url(), "NOAUTH"),
        (format!("redis://:r1ght@{}/99", locked.address()), "DB index is out of range"),
        (format!("redis+cluster://:r1ght@{}", locked.address()), "cluster support disabled"),
        (format!("redis+sentinel://{}/main", open.address()), "unknown command"),
        (format!("redis://:wr0ng@{}", open.address()), "unknown command"),
    ];
    for (url, cause) in cases {
        let error = format!("{:?}", try_start(options(&url)).await.unwrap_err());
        assert!(error.contains(cause) && !error.contains("wr0ng") && !error.contains("r1ght"), "{error}");
    }
    let away = start(options(&format!("redis://:wr0ng@127.0.0.1:{}", free_port()))).await;
    assert!(!format!("{away:?} {:?}", away.health()).contains("wr0ng"));
    assert_eq!(logs::with(&["wr0ng"]).len() + logs::with(&["r1ght"]).len(), 0);
}

#[tokio::test]
async fn a_unix_socket_with_a_user_and_a_database() {
    let redis = Redis::with("user app on >p@ss ~* +@all\n");
    let limiter = start(options(&format!("redis+unix://{}?db=3&user=app&pass=p%40ss", redis.socket().display()))).await;
    assert_eq!(admitted(&limiter, "closed", "alice").await, 5);
    assert_contains(redis.get::<String>("INFO keyspace"), "db3:keys=1");
}

#[tokio::test]
async fn tls_with_a_private_authority_and_a_client_certificate() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    let authority = |name: &str| {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, name);
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        std::fs::write(path(name), authority.pem()).unwrap();
        authority
    };
    let (ours, _) = (authority("ca"), authority("stranger"));
    for name in ["server", "client"] {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &ours).unwrap();
        std::fs::write(path(name), certificate.pem()).unwrap();
        std::fs::write(path(&format!("{name}.key")), key.serialize_pem()).unwrap();
    }
    let (port, files) = (free_port(), directory.path().display());
    let _redis = Redis::with(&format!(
        "tls-port {port}\ntls-cert-file {files}/server\ntls-key-file {files}/server.key\ntls-ca-cert-file {files}/ca\n"
    ));
    let connect = |ca: &str, has_certificate: bool| {
        let mut options = options(&format!("rediss://127.0.0.1:{port}"));
        options.tls.ca_file = Some(path(ca));
        options.tls.cert_file = has_certificate.then(|| path("client"));
        options.tls.key_file = has_certificate.then(|| path("client.key"));
        try_start(options)
    };
    assert_eq!(admitted(&connect("ca", true).await.unwrap(), "closed", "alice").await, 5);
    assert_contains(connect("stranger", true).await.unwrap_err(), "invalid peer certificate");
    assert_contains(connect("ca", false).await.unwrap_err(), "CertificateRequired");
    assert_contains(connect("missing", true).await.unwrap_err(), "`tls.ca_file`: cannot read");
}
