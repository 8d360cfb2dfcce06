//! Keys from an issuer's URL.

use std::process::Command;
use std::time::Instant;

use futures_util::future::join_all;
use ratelimit_actix::TestClock;

use crate::harness::example::{self, Example};
use crate::harness::process::{Process, free_port};
use crate::harness::{assert_contains, eventually, logs, secs, wait_until};
use crate::issuer::{Answer, Server, Signer, accepts, jwks, keycloak, limiter};

#[actix_web::test]
async fn an_unknown_key_id_causes_one_fetch_in_30_seconds() {
    let (old, new, mut stranger) = (Signer::rsa("old"), Signer::rsa("new"), Signer::ec("x"));
    let (server, clock) = (Server::start(Answer::Body(jwks(&[&old]))), TestClock::new());
    let limiter = limiter("jwks_url", &server.url, &clock).await.unwrap();
    let (old_token, new_token) = (old.token(), new.token());
    assert!(accepts(&limiter, &old_token).await);
    assert_eq!(server.fetches(), 1);

    server.answer(Answer::Body(jwks(&[&new])));
    let first_logins = join_all((0..10).map(|_| accepts(&limiter, &new_token))).await;
    assert_eq!((first_logins, server.fetches()), (vec![true; 10], 2));
    assert!(!accepts(&limiter, &old_token).await, "a remembered token goes with its key");

    for (wait, fetches) in [(29, 2), (1, 3), (29, 3)] {
        clock.advance(secs(wait));
        for id in 0..20 {
            stranger.id = id.to_string();
            assert!(!accepts(&limiter, &stranger.token()).await);
        }
        assert_eq!(server.fetches(), fetches);
    }
    limiter.reload(limiter.options()).await.unwrap();
    assert_eq!((accepts(&limiter, &new_token).await, server.fetches()), (true, 3));
}

#[actix_web::test]
async fn the_last_good_set_outlasts_any_bad_answer() {
    let (signer, stranger) = (Signer::ec("a"), Signer::ec("b"));
    let elsewhere = Server::start(Answer::Body(jwks(&[&stranger])));
    let answers = [
        (Answer::Status("503 Unavailable".into()), "503"),
        (Answer::Status(format!("302 Found\r\nLocation: {}", elsewhere.url)), "302"),
        (Answer::Body("<html>".into()), "expected a JWKS"),
        (Answer::Body(jwks(&[&stranger]) + &" ".repeat(1 << 20)), "over 1 MiB"),
        (Answer::Stall, "timeout"),
    ];
    for (answer, problem) in answers {
        let server = Server::start(Answer::Body(jwks(&[&signer])));
        let limiter = limiter("jwks_url", &server.url, &TestClock::new()).await.unwrap();
        server.answer(answer);
        let started = Instant::now();
        assert!(!accepts(&limiter, &stranger.token()).await);
        assert!(started.elapsed() < secs(20));
        assert_eq!(logs::with(&[&server.url, problem, "the last good keys stay in use"]).len(), 1, "{problem}");
        assert!(accepts(&limiter, &signer.token()).await);
    }
    assert_eq!(elsewhere.fetches(), 0);
}

#[actix_web::test]
async fn a_reload_while_the_issuer_is_down_keeps_its_keys_and_applies_the_change() {
    let signer = Signer::ec("a");
    let (server, token) = (Server::start(Answer::Body(jwks(&[&signer]))), signer.token());
    let limiter = limiter("jwks_url", &server.url, &TestClock::new()).await.unwrap();
    server.answer(Answer::Status("503 Unavailable".into()));
    for (audience, is_user) in [("account", true), ("other", false)] {
        let mut options = limiter.options();
        options.jwt.as_mut().unwrap().audience = vec![audience.into()];
        limiter.reload(options).await.unwrap();
        assert_eq!(accepts(&limiter, &token).await, is_user);
    }
}

#[test]
fn an_issuer_that_is_down_at_start_up_is_followed_on_any_runtime_until_the_limiter_goes() {
    let (signer, server) = (Signer::ec("a"), Server::start(Answer::Status("502 Bad Gateway".into())));
    // No timers and no I/O, and each ends at once.
    let bare = || tokio::runtime::Builder::new_current_thread().build().unwrap();
    let (clock, down) = (TestClock::new(), Server::start(Answer::Status("502 Bad Gateway".into())));
    let [kept, dropped] = [&server, &down].map(|at| bare().block_on(limiter("jwks_url", &at.url, &clock)).unwrap());
    assert_eq!(logs::with(&[&server.url, "every token counts as a guest's"]).len(), 1);
    drop(dropped);

    // No token asks for these fetches.
    wait_until("it is tried again", || server.fetches() >= 2);
    let fetches_after_drop = down.fetches();
    server.answer(Answer::Body(jwks(&[&signer])));
    let before = server.fetches();
    wait_until("it is tried once more", || server.fetches() > before);
    wait_until("the keys are in force", || bare().block_on(accepts(&kept, &signer.token())));
    std::thread::sleep(secs(1));
    assert_eq!(down.fetches(), fetches_after_drop);
}

#[actix_web::test]
async fn plain_http_is_only_for_loopback() {
    // Each is refused before anything is sent.
    for url in
        ["http://id.invalid/certs", "http://127.0.0.1.invalid/", "https://me:hunter2@localhost/", "localhost", "/"]
    {
        let error = limiter("jwks_url", url, &TestClock::new()).await.unwrap_err().to_string();
        assert_contains(&error, "http:// is only for loopback");
        assert!(!error.contains("hunter2"));
    }
}

#[actix_web::test]
async fn https_needs_a_certificate_that_the_system_trusts() {
    let (signer, directory, port) = (Signer::rsa("a"), tempfile::tempdir().unwrap(), free_port());
    let site = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}}
         http {{ access_log off; {temporary}
           server {{ listen 127.0.0.1:{port} ssl; ssl_certificate cert; ssl_certificate_key key; root .; }} }}"
    );
    let (cert, key) = (site.cert.pem(), site.signing_key.serialize_pem());
    for (name, contents) in [("nginx.conf", config), ("cert", cert), ("key", key), ("jwks.json", jwks(&[&signer]))] {
        std::fs::write(directory.path().join(name), contents).unwrap();
    }
    let _nginx =
        Process::start(Command::new("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(directory.path()));
    eventually("nginx listens", async || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()).await;

    let url = format!("https://127.0.0.1:{port}/jwks.json");
    assert!(!accepts(&limiter("jwks_url", &url, &TestClock::new()).await.unwrap(), &signer.token()).await);
    assert_eq!(logs::with(&[&url, "certificate"]).len(), 1);

    let mut command = example::command("server");
    command.env("SSL_CERT_FILE", directory.path().join("cert"));
    let app = Example::start(command.env("RATE_LIMITER__JWT__JWKS_URL", url).env("RATE_LIMITER__JWT__AUDIENCE", "api"));
    for user in ["alice", "bob"] {
        let header = format!("Authorization: Bearer {}", signer.sign(&keycloak(user, &[])));
        assert_eq!(example::send(app.port, "GET /search", &[&header], "").header("x-ratelimit-remaining"), Some("4"));
    }
}
