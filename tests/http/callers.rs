//! Who a request counts as.

use std::process::Command;

use actix_web::http::header::HeaderValue;
use actix_web::test::TestRequest;
use actix_web::{App, HttpMessage, HttpRequest, HttpServer, Result, get, web};
use ratelimit_actix::{Claims, Limit, RateLimiter, Scope, rate_limit};
use serde_json::json;

use crate::app::{Client, as_user, aside, budget, builder, get, ok, plain, serve};
use crate::harness::process::{Process, free_port};
use crate::harness::{logs, wait_until};

async fn resolved(header: &str, peer: Option<&str>, lines: &[&[u8]]) -> String {
    let section = json!({ "client_ip_header": header, "trusted_proxies": ["10.0.0.0/8", "2001:db8:f::1", "unix"] });
    let limiter = builder(section).build().await.unwrap();
    let mut request = TestRequest::default().insert_header(("x-other", "192.0.2.99"));
    if let Some(peer) = peer {
        request = request.peer_addr((peer.parse::<std::net::IpAddr>().unwrap(), 1).into());
    }
    for line in lines {
        request = request.append_header((header, HeaderValue::from_bytes(line).unwrap()));
    }
    limiter.client_ip(&request.to_http_request()).map_or("none".into(), |address| address.to_string())
}

#[actix_web::test]
async fn x_forwarded_for_is_read_from_the_right_and_only_behind_trusted_proxies() {
    let proxy = Some("10.0.0.1");
    let cases: [(_, &[&[u8]], _); 21] = [
        (Some("198.51.100.1"), &[b"192.0.2.1"], "198.51.100.1"),
        // 6to4 around a trusted address is not that address.
        (Some("2002:a00:1::"), &[b"192.0.2.1"], "2002:a00:1::"),
        (Some("::ffff:10.0.0.1"), &[b"192.0.2.1"], "192.0.2.1"),
        (None, &[b"192.0.2.1"], "192.0.2.1"),
        (None, &[], "none"),
        (proxy, &[], "10.0.0.1"),
        (proxy, &[b"6.6.6.6, 192.0.2.1, 10.0.0.2,[2001:db8:f::1]:80"], "192.0.2.1"),
        (proxy, &[b"6.6.6.6", b"192.0.2.1", b"10.0.0.2"], "192.0.2.1"),
        (proxy, &[b"10.0.0.3, 10.0.0.2"], "10.0.0.3"),
        (proxy, &[b"192.0.2.1:5678"], "192.0.2.1"),
        (proxy, &[b"\t192.0.2.1 ,, "], "192.0.2.1"),
        (proxy, &[b"::ffff:192.0.2.1:5678"], "192.0.2.1"),
        (proxy, &[b"\"[::FFFF:C000:201]:443\""], "192.0.2.1"),
        (proxy, &[b"2001:DB8:0:0::1"], "2001:db8::1"),
        (proxy, &[b"2001:db8::1:54321"], "2001:db8::1"),
        (proxy, &[b"[fe80::1%eth0]:80"], "fe80::1"),
        (proxy, &[b"\xff\xfe\", 192.0.2.1"], "192.0.2.1"),
        (proxy, &[b"6.6.6.6, unknown"], "10.0.0.1"),
        (proxy, &[b"6.6.6.6, \xff, 10.0.0.2"], "10.0.0.2"),
        (proxy, &[b"6.6.6.6, 010.0.0.1"], "10.0.0.1"),
        (proxy, &[b"6.6.6.6", b"["], "10.0.0.1"),
    ];
    for (peer, lines, expected) in cases {
        assert_eq!(resolved("X-Forwarded-For", peer, lines).await, expected, "{peer:?} {lines:?}");
    }
}

#[actix_web::test]
async fn other_headers_are_read_when_they_are_named() {
    let cases: [(_, &[u8], _); 9] = [
        ("forwarded", b"for=6.6.6.6, For=192.0.2.1;proto=https, by=x;for=10.0.0.2", "192.0.2.1"),
        ("forwarded", b"for=\"[2001:db8::1]:4711\"", "2001:db8::1"),
        ("forwarded", b"for=\"6.6.6.6, for=192.0.2.1", "192.0.2.1"),
        ("forwarded", b"for=192.0.2.1;host=\"a,for=6.6.6.6;for=6.6.6.7\"", "192.0.2.1"),
        ("forwarded", br#"for=192.0.2.1;host="a\";for=6.6.6.6;x=\"""#, "192.0.2.1"),
        ("forwarded", br#"for=192.0.2.1;host=";for=6.6.6.6;\\""#, "192.0.2.1"),
        ("forwarded", b"for=6.6.6.6, for=_hidden", "10.0.0.1"),
        ("forwarded", b"for=6.6.6.6, proto=https", "10.0.0.1"),
        ("cf-connecting-ip", b"192.0.2.1", "192.0.2.1"),
    ];
    for (header, line, expected) in cases {
        assert_eq!(resolved(header, Some("10.0.0.1"), &[line]).await, expected, "{}", line.escape_ascii());
    }
}

#[get("/ip")]
#[rate_limit(calls = 1, scope = PerIp)]
async fn by_address(request: HttpRequest) -> String {
    format!("{:?}", request.app_data::<RateLimiter>().unwrap().client_ip(&request))
}

fn from(peer: &str) -> TestRequest {
    get("/ip").peer_addr((peer.parse::<std::net::IpAddr>().unwrap(), 1).into())
}

#[actix_web::test]
async fn addresses_share_a_budget_by_prefix_and_exempt_ones_have_none() {
    let section = json!({ "ipv6_prefix": 64, "exempt_ips": "192.0.2.0/24, ::ffff:198.51.100.0/120" });
    let client = Client::new(&builder(section).build().await.unwrap(), |config| _ = config.service(by_address)).await;
    for (peer, status) in
        [("2001:db8::1", 200), ("2001:db8::ffff:0:0:2", 429), ("2001:db8:0:1::1", 200), ("192.0.3.1", 200)]
    {
        assert_eq!(client.status(from(peer)).await, status, "{peer}");
    }
    for exempt in ["192.0.2.9", "198.51.100.9"] {
        assert_eq!(client.statuses(|| from(exempt)).await, [200; 3]);
    }
    assert_eq!(client.statuses(|| TestRequest::get().uri("/ip")).await, [200, 429]);
}

#[actix_web::test]
async fn an_exempt_proxy_does_not_exempt_a_client_that_it_cannot_name() {
    let section = json!({ "exempt_ips": "private", "trusted_proxies": "private" });
    let client = Client::new(&builder(section).build().await.unwrap(), |config| _ = config.service(by_address)).await;
    assert_eq!(client.statuses(|| from("10.0.0.1").insert_header(("x-forwarded-for", "unknown"))).await, [200, 429]);
    assert_eq!(client.statuses(|| from("10.0.0.1")).await, [200; 3]);
}

#[actix_web::test]
async fn a_forwarding_header_from_an_untrusted_private_peer_is_logged_once() {
    let client = Client::new(&plain().await, |config| _ = config.service(by_address)).await;
    for (peer, claimed, status) in
        [("198.51.100.77", "1.1.1.1", 200), ("172.16.0.77", "1.1.1.1", 200), ("172.16.0.77", "2.2.2.2", 429)]
    {
        assert_eq!(client.status(from(peer).insert_header(("x-forwarded-for", claimed))).await, status);
    }
    assert_eq!(logs::with(&["198.51.100.77", "trusted_proxies"]).len(), 0);
    assert_eq!(logs::with(&["add \"172.16.0.77\" to `trusted_proxies`"]).len(), 1);
}

#[actix_web::test]
async fn behind_a_real_nginx_a_forged_header_earns_nothing() {
    let limiter = builder(json!({ "trusted_proxies": ["127.0.0.1", "unix"] })).build().await.unwrap();
    let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
    let socket = directory.path().join("app.sock");
    let app = serve(&limiter, |config| _ = config.service(by_address));
    let on_socket = HttpServer::new(move || App::new().app_data(limiter.clone()).service(by_address));
    actix_web::rt::spawn(on_socket.workers(1).disable_signals().bind_uds(&socket).unwrap().run());

    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}}
         http {{ access_log off; {temporary}
           server {{ listen 127.0.0.1:{port}; proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
             location /tcp {{ proxy_pass http://127.0.0.1:{app}/ip; }}
             location /unix {{ proxy_pass http://unix:{}:/ip; }} }} }}",
        socket.display()
    );
    std::fs::write(directory.path().join("nginx.conf"), config).unwrap();
    let _nginx =
        Process::start(Command::new("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(directory.path()));
    wait_until("nginx listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());

    // Linux gives all of 127.0.0.0/8 to loopback, so a client can have an address that is not the proxy's.
    let ask = async |client: &'static str, path: &'static str, forged: &'static str| {
        let arguments =
            ["-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}", "--interface", client, "-H", forged];
        let output =
            aside(move || Command::new("curl").args(arguments).arg(format!("127.0.0.1:{port}{path}")).output()).await;
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert_eq!(ask("127.0.0.2", "/tcp", "X-Forwarded-For: 1.1.1.1").await, "200");
    assert_eq!(ask("127.0.0.2", "/tcp", "X-Forwarded-For: 2.2.2.2, 127.0.0.1").await, "429");
    assert_eq!(ask("127.0.0.2", "/unix", "Forwarded: for=3.3.3.3").await, "429");
    assert_eq!(ask("127.0.0.3", "/unix", "X-Forwarded-For: 127.0.0.2").await, "200");
}

#[get("/user")]
#[rate_limit(calls = 1, claim = "id")]
async fn by_user() -> &'static str {
    "ok"
}

#[actix_web::test]
async fn a_user_is_the_claim_or_else_the_name_or_else_one_of_a_crowd() {
    let client = Client::new(&plain().await, |config| _ = config.service(by_user)).await;
    let cases = [
        (json!({ "id": 7, "name": "a" }), 200),
        (json!({ "id": "7", "name": "b" }), 429),
        (json!({ "name": "7" }), 200),
        (json!({ "id": "", "name": 7 }), 429),
        (json!({ "id": ["x"] }), 200),
        (json!({}), 429),
        (json!({ "id": "203.0.113.1" }), 200),
    ];
    for (claims, status) in cases {
        assert_eq!(client.status(as_user(&claims.to_string(), "/user")).await, status, "{claims}");
    }
    assert_eq!(client.statuses(|| get("/user")).await, [200, 429]);
}

#[actix_web::test]
async fn claims_from_middleware_outrank_the_hook() {
    let authenticate = |request: actix_web::dev::ServiceRequest, next: &_| {
        request.extensions_mut().insert(Claims::new().with("id", "from-middleware"));
        actix_web::dev::Service::call(next, request)
    };
    let scope = web::scope("").service(by_user).wrap_fn(authenticate);
    let client = Client::new(&plain().await, |config| _ = config.service(scope)).await;
    assert_eq!(client.status(as_user(r#"{"id":1}"#, "/user")).await, 200);
    assert_eq!(client.status(as_user(r#"{"id":2}"#, "/user")).await, 429);
}

#[actix_web::test]
async fn credentials_that_never_become_claims_are_logged_once() {
    let [unfed, fed] = ["unfed", "is-fed"].map(|name| Limit::named(name).scope(Scope::PerUser));
    let limiter = builder(json!({})).limit(unfed).limit(fed).build().await.unwrap();
    let client = Client::new(&limiter, |config| {
        config.route("/unfed", web::get().to(ok).wrap(limiter.middleware("unfed")));
        config.route("/fed", web::get().to(ok).wrap(limiter.middleware("is-fed")));
    })
    .await;
    client.send(get("/unfed")).await;
    assert_eq!(logs::with(&["\"unfed\""]).len(), 0);
    client.send(as_user("alice", "/fed")).await;
    for path in ["/unfed", "/fed"] {
        client.statuses::<2>(|| get(path).insert_header(("authorization", "Bearer t0ps3cret"))).await;
    }
    assert_eq!(logs::with(&["\"unfed\"", "builder.identify"]).len(), 1);
    assert_eq!(logs::with(&["is-fed"]).len() + logs::with(&["t0ps3cret"]).len(), 0);
}

async fn api_key(request: &HttpRequest) -> Result<Option<String>> {
    match request.query_string() {
        "" => Ok(None),
        "wrong" => Err(actix_web::error::ErrorUnauthorized("unknown key")),
        key => Ok(Some(key.into())),
    }
}

async fn is_internal(request: &HttpRequest) -> Result<bool> {
    Ok(request.query_string() == "internal")
}

#[get("/key")]
#[rate_limit(calls = 2, key_with = api_key, skip_if = is_internal, count = [200])]
async fn by_key() -> &'static str {
    "ok"
}

#[actix_web::test]
async fn hooks_give_keys_exempt_requests_and_fail_at_a_guests_expense() {
    let client = Client::new(&plain().await, |config| _ = config.service(by_key)).await;
    assert_eq!(client.statuses(|| get("/key?one")).await, [200, 200, 429]);
    assert_eq!(client.statuses(|| get("/key?internal")).await, [200; 4]);
    assert_eq!(budget(&client.send(get("/key?wrong")).await), (401, 2, 1));
    assert_eq!(budget(&client.send(get("/key")).await), (200, 2, 0));
    assert_eq!(client.status(get("/key?wrong")).await, 429);
    assert_eq!(client.status(get("/key?two")).await, 200);
}

#[get("/files/{name}")]
#[rate_limit(calls = 1, per_path)]
async fn by_path() -> &'static str {
    "ok"
}

#[actix_web::test]
async fn each_path_has_one_budget_however_it_is_spelled() {
    let client = Client::new(&plain().await, |config| _ = config.service(by_path)).await;
    for (path, status) in [("a", 200), ("%61", 429), ("a?page=2", 429), ("b", 200), ("%ff", 200), ("%FF", 429)] {
        assert_eq!(client.status(get(&format!("/files/{path}"))).await, status, "{path}");
    }
}
