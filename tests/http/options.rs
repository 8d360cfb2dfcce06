//! Options from files and the environment.

use ratelimit_actix::options::{Credentials, StoreUrl, TlsVerify};
use ratelimit_actix::{Algorithm, Error, OnError, Period, RateLimiterOptions};

use crate::harness::{assert_contains, example, ms, secs};

fn load(name: &str, contents: impl AsRef<[u8]>) -> Result<RateLimiterOptions, Error> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join(name), contents).unwrap();
    RateLimiterOptions::load(directory.path().join(name))
}

const CLEAN: &str = r#"
[server]
port = 8080
built = 2027-01-01

[rate_limiter]
store = "redis://cache:6380/2"
default_algorithm = "TokenBucket"
default_calls = 60
default_period = 60
on_error = "closed"
timeout = "500ms"
enabled = true
trusted_proxies = ["10.0.0.0/8", "private"]
client_ip_header = "x-real-ip"

[rate_limiter.rules.search]
count = [401, "5xx"]
tiers = { pro = { calls = 500 } }
"#;

#[test]
fn a_file_as_people_save_it_gives_the_same_options() {
    let clean = load("a.toml", CLEAN).unwrap();
    assert_eq!((clean.default_calls, clean.timeout, clean.on_error), (60, ms(500), OnError::Closed));
    assert_eq!(clean.rules["search"].rule.count.unwrap().to_list(), ["401", "5xx"]);
    assert_eq!(clean.rules["search"].tiers["pro"].calls, Some(500));

    let changes = [
        ("\n[server]", "\u{feff}[server]"),
        ("\n", "\r\n"),
        ("rate_limiter", "RateLimiter"),
        ("rate_limiter", "rate-limiter"),
        ("default_calls", "DEFAULT_CALLS"),
        ("default_period", "defaultPeriod"),
        ("TokenBucket", "token_bucket"),
        ("closed", " Closed "),
        ("= 60", "= \"60\""),
        ("= 60", "= 60.0"),
        ("period = 60", "period = \"1m\""),
        ("period = 60", "period = \"1 Minute\""),
        ("\"500ms\"", "0.5"),
        ("true", "\"True\""),
        ("x-real-ip", "X-Real-IP"),
        ("redis://cache", "REDIS://Cache"),
        ("[\"10.0.0.0/8\", \"private\"]", "\"10.0.0.0/8, Private\""),
        ("5xx", "5XX"),
    ];
    for (from, to) in changes {
        assert_eq!(load("a.toml", CLEAN.replace(from, to)), Ok(clean.clone()), "{to}");
    }
    let utf16: Vec<_> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(load("A.TOML", utf16), Ok(clean));
}

const YAML: &str = "
404: ignored
shared: &shared
  default_calls: 60
rate_limiter:
  <<: *shared
  store: redis://cache:6380/2
  default_algorithm: TokenBucket
  default_period: 1m
  on_error: closed
  timeout: 500ms
  enabled: yes
  trusted_proxies:
    - 10.0.0.0/8
    - private
  client_ip_header: x-real-ip
  rules:
    search:
      count: [401, 5xx]
      tiers: { pro: { calls: 500 } }
";

#[test]
fn a_yaml_file_gives_the_same_options() {
    let clean = load("a.toml", CLEAN).unwrap();
    assert_eq!(load("a.yaml", YAML).as_ref(), Ok(&clean));
    assert_eq!(load("A.YML", format!("\u{feff}---{}", YAML.replace('\n', "\r\n"))), Ok(clean));
    for secret in ["0123", "no"] {
        let options = load("a.yaml", format!("{YAML}  jwt:\n    secret: {secret}")).unwrap();
        assert_eq!(options.jwt.unwrap().secret, Some(secret.into()));
    }
    let mistakes = [
        ("  jwt: { secret: *hunter2 }", "invalid YAML at line 21"),
        ("  jwt: { secret:hunter2 }", "unknown key `jwt.secret:`"),
        ("  store: redis://:hunter2@a", "line 21: a key is given twice"),
        ("---\na: 1", "one document"),
    ];
    for (line, problem) in mistakes {
        let error = load("a.yaml", format!("{YAML}{line}")).unwrap_err().to_string();
        assert!(error.contains(problem) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_file_past_the_limits_is_refused_in_every_format() {
    let formats = [
        ("a.toml", "rate_limiter.store = 'memory://'\nother = LIST"),
        ("a.json", "{ rate_limiter: { store: 'memory://' }, other: LIST }"),
        ("a.yaml", "rate_limiter: { store: 'memory://' }\nother: LIST"),
    ];
    for (name, text) in formats {
        let nested = |depth| text.replace("LIST", &("[".repeat(depth) + &"]".repeat(depth)));
        assert_eq!(load(name, nested(63)), Ok(RateLimiterOptions::memory()), "{name}");
        assert_contains(load(name, nested(64)).unwrap_err(), "nested more than 64 deep");
        // TOML's parser meets a limit of its own first.
        let problem = if name == "a.toml" { "max recursion depth" } else { "nested more than 64 deep" };
        assert_contains(load(name, nested(20_000)).unwrap_err(), problem);
        assert_contains(load(name, nested(1) + &" ".repeat(4 << 20)).unwrap_err(), "over 4 MiB");
    }
    assert_contains(load("a.toml", "a.".repeat(20_000) + "a = 1").unwrap_err(), "recursion");
    let doubling = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect::<String>();
    assert_contains(load("a.yaml", format!("a0: &a0 x\n{doubling}")).unwrap_err(), "aliases repeat too much");
}

const DOTNET: &str = r#"{
  "AllowedHosts": "*",
  /* The limiter. */
  "RateLimiter": {
    "RedisConfiguration": "cache:6380", // no scheme
    "DefaultAlgorithm": "SlidingLog",
    "DefaultCalls": 7,
    "DefaultPeriodSeconds": 90,
    "FailOpen": true,
    "WarmUpInitialCapacity": 3,
    "TierClaim": null,
  }
}"#;

#[test]
fn a_dotnet_file_loads_as_it_is() {
    let mut expected = RateLimiterOptions::new("redis://cache:6380".parse().unwrap());
    (expected.default_algorithm, expected.default_calls, expected.default_period) =
        (Algorithm::SlidingLog, 7, secs(90).into());
    (expected.on_error, expected.warm_up_initial_capacity) = (OnError::Open, Some(3));
    assert_eq!(load("appsettings.JSON", format!("\u{feff}{DOTNET}")), Ok(expected));
    assert_contains(load("a.json", DOTNET.replace("7,", "null,")).unwrap_err(), "`default_calls`: it is null");
    assert_contains(
        load("a.json", DOTNET.replace("AllowedHosts", "RateLimiter:Headers")).unwrap_err(),
        "inside the section",
    );
    assert_eq!(load("a.json", DOTNET.replace("true", "false")).unwrap().on_error, OnError::Closed);
    assert_contains(
        load("a.json", DOTNET.replace("TierClaim\": null", "DefaultCalls\": 8")).unwrap_err(),
        "`default_calls` is given twice",
    );
}

#[test]
fn a_mistake_names_the_key_and_what_is_allowed() {
    let cases = [
        (
            "defualt_calls = 1",
            "unknown key `defualt_calls`; did you mean `default_calls`? the keys here are store, key_prefix",
        ),
        ("rules.a.key_with = 'f'", "unknown key `rules.a.key_with`"),
        ("rules.a.tiers.pro.period = 1", "`rules.a.tiers.pro.period`; the keys here are calls, burst"),
        ("rules.a = 5", "`rules.a` must be a table"),
        (
            "default_algorithm = 'Leaky'",
            "`default_algorithm`: expected one of FixedWindow, SlidingLog, TokenBucket, Hybrid",
        ),
        ("default_calls = 0", "`default_calls` must be from 1 to 1000000000000"),
        ("default_calls = -1", "`default_calls`: expected a whole number"),
        ("default_calls = '1,000'", "not \"1,000\""),
        ("default_calls = [1]", "`default_calls`: expected a single value"),
        ("default_period = '1y'", "`default_period`: expected seconds"),
        ("default_period = '367d'", "`default_period` must be"),
        ("default_period = '1M'", "`default_period`: `M` could be minutes or months"),
        ("default_calls = 1.5", "`default_calls`: expected a whole number"),
        ("default_calls = 2027-01-01T00:00:00Z", "not \"2027-01-01T00:00:00Z\""),
        ("tls.verify = false", "`tls.verify`: expected one of full, ca, none"),
        ("timeout = 250", "a bare number is seconds"),
        ("remember_refusals = 1000", "a bare number is seconds"),
        ("enabled = 'maybe'", "`enabled`: expected true or false"),
        ("trusted_proxies = ['10.0.0.0/33']", "`trusted_proxies`: expected an address, a CIDR range"),
        ("ipv6_prefix = 129", "`ipv6_prefix` must be from 1 to 128"),
        ("key_prefix = 'a{b}'", "`key_prefix` must be"),
        ("client_ip_header = 'a, b'", "the name of one header"),
        ("on_error = 'open'\nFailOpen = true", "one option"),
        ("jwt.issuer = 'us'", "exactly one of `secret`, `public_key_file`, `jwks_file` and `jwks_url`"),
        ("jwt = { secret = 'hunter2', jwks_file = 'a', audience = 'a' }", "exactly one of"),
        ("jwt.secret = []", "exactly one of"),
        ("jwt.secret = ['hunter2', '']", "`jwt.secret`: it is empty"),
        ("jwt.public_key_file = 'a.pem'", "`jwt.audience` is required with public keys"),
        ("jwt.jwks_file = 'a.json'", "`jwt.audience` is required with public keys"),
        ("jwt.jwks_url = 'https://localhost'", "`jwt.audience` is required with public keys"),
        ("jwt = { jwks_file = 'a', audience = ['*', 'api'] }", "must stand alone"),
        ("jwt = { secret = 'hunter2', leeway = 5000 }", "`jwt.leeway` must be at most 1 hour"),
        ("trusted_proxies = ['0.0.0.0/0']", "set `trusted_hops`"),
        ("trusted_proxies = ['unix', '::/0']", "set `trusted_hops`"),
        ("trusted_proxies = ['::ffff:0:0/96']", "set `trusted_hops`"),
        ("trusted_proxies = ['0.0.0.0/1', '128.0.0.0/1']", "set `trusted_hops`"),
        ("trusted_hops = 17", "`trusted_hops` must be from 0 to 16"),
        ("jwt.secret = ''", "`jwt.secret`: it is empty"),
        ("jwt.audience = ''", "`jwt.audience`: it is empty"),
        ("jwt.issuer = 'CN=a, O=b'", "goes in a list"),
        ("tls.key_file = '-----BEGIN PRIVATE KEY----- hunter2'", "not its contents"),
        ("trusted_proxies.2 = 'unix'", "number its items from 0"),
        ("tls.ca_file = 'ca.pem'", "starts with rediss"),
        ("sentinel.password = 'x'", "redis+sentinel://"),
        ("jwt.secret = hunter2", "invalid TOML at line 3"),
    ];
    for (line, problem) in cases {
        let error = load("a.toml", format!("[rate_limiter]\nstore = 'memory://'\n{line}")).unwrap_err().to_string();
        assert_contains(&error, problem);
        assert!(!error.contains("hunter2"));
    }
    assert_contains(load("a.toml", "[rate_limiter]").unwrap_err(), "`store` is required");
    assert_contains(load("a.toml", "[ratelimit]").unwrap_err(), "no `rate_limiter` section");
    assert_contains(load("a.toml", b"# caf\xe9").unwrap_err(), "save it as UTF-8");
    assert_contains(RateLimiterOptions::load("/nowhere.toml").unwrap_err(), "/nowhere.toml");
}

#[test]
fn the_environment_outranks_the_file() {
    let directory = tempfile::tempdir().unwrap();
    let printed = |file: Option<(&str, &str)>, variables: &[(&str, &str)]| {
        let path =
            file.map(|(name, contents)| std::fs::write(directory.path().join(name), contents).map(|()| name).unwrap());
        let mut command = example::command("check-config");
        let output = command.current_dir(&directory).args(path).envs(variables.iter().copied()).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let variables = [
        ("RATE_LIMITER__DEFAULT_CALLS", "7"),
        ("RateLimiter:FailOpen", "true"),
        ("RateLimiter__TrustedProxies__0", "unix"),
        ("RATE_LIMITER__RULES__SEARCH__TIERS__PRO__CALLS", "9"),
        ("RATE_LIMITER_OTHER", "ignored"),
    ];
    let edited = CLEAN.replace("calls = 60", "calls = 7").replace("closed", "open").replace("500 }", "9 }");
    let edited = edited.replace("\"10.0.0.0/8\", \"private\"", "\"unix\"");
    assert_eq!(printed(Some(("a.toml", CLEAN)), &variables), printed(Some(("b.toml", &edited)), &[]));
    assert_contains(printed(Some(("a.json", DOTNET)), &[("RATE_LIMITER__STORE", "memory://")]), "store: memory://");

    let tiers = CLEAN.replace("500 }", "500 }, 'pro+' = { calls = 700 }");
    assert_eq!(
        printed(Some(("a.toml", &tiers)), &variables[3..]),
        printed(Some(("b.toml", &tiers.replace("500 }", "9 }"))), &[])
    );
    let unclear = [("RATE_LIMITER__RULES__SEARCH__TIERS__P_R_O__CALLS", "9")];
    assert_contains(printed(Some(("a.toml", &tiers)), &unclear), "could mean any of");

    let secrets =
        printed(None, &[("RATE_LIMITER__STORE", "redis://me:hunter2@cache"), ("RATE_LIMITER__JWT__SECRET", "hunter2")]);
    assert!(secrets.contains("redis://cache:6379/0") && !secrets.contains("hunter2"), "{secrets}");
    assert_contains(printed(None, &[]), "`store` is required");
    assert_contains(printed(None, &[("RATE_LIMITER__STOER", "memory://")]), "did you mean `store`?");
}

#[test]
fn an_empty_username_is_the_default_user() {
    let login = Credentials::new("", "hunter2");
    assert_eq!((&login.username, &login.password), (&None, &Some("hunter2".into())));
    assert_eq!(Credentials::new("me", String::from("pw")).username.as_deref(), Some("me"));
    assert!(!format!("{login:?}").contains("hunter2"));
}

#[test]
fn store_urls() {
    let valid = [
        ("localhost", "redis://localhost:6379/0"),
        ("10.0.0.1:6380", "redis://10.0.0.1:6380/0"),
        ("rediss://me:hunter2/#?@:@[::1]:1/3/", "rediss://[::1]:1/3"),
        ("redis://[::1]", "redis://[::1]:6379/0"),
        ("redis+unix:///run/r.sock?db=2&user=me&pass=hunter2", "redis+unix:///run/r.sock?db=2"),
        ("rediss+cluster://:hunter2@a:1, b", "rediss+cluster://a:1,b:6379"),
        ("redis+sentinel://a,b:2/main/4", "redis+sentinel://a:26379,b:2/main/4"),
    ];
    for (url, shown) in valid {
        assert_eq!(format!("{:?}", url.parse::<StoreUrl>().unwrap()), shown);
    }
    assert_eq!("redis+unix:///r?user=me".parse::<StoreUrl>(), "redis+unix:///r?user=me&pass=".parse());
    let invalid = [
        ("http://:hunter2@a", "expected redis://"),
        ("memory", "memory://"),
        ("redis://hunter2@a", "user:password@"),
        ("redis://me:hunter2", "the port"),
        ("redis://:hunter2@", "a host name"),
        ("redis://a,b", "several hosts"),
        ("redis://a/hunter2", "the database"),
        ("redis://a?password=x@hunter2", "%40"),
        ("redis://a?password=x&hunter2=y", "after the password"),
        ("redis://:x@a?password=hunter2", "`password` disagrees"),
        ("redis://a/1?db=2", "`db` disagrees"),
        ("rediss://a?ssl=false", "`ssl` disagrees"),
        (
            "rediss://:hunter2@a?ssl_cert_reqs=none",
            "`ssl_cert_reqs` is not supported here; set the option `tls.verify`",
        ),
        ("rediss://a/#insecure", "`tls.verify`"),
        ("redis://:hunter2@a?read_only=true", "`read_only` is not supported"),
        ("redis+cluster://a?db=1", "only database 0"),
        ("redis+cluster://a/1", "only database 0"),
        ("redis+sentinel://a", "the master's name"),
        ("redis+unix:///r.sock&pass=hunter2", "absolute path"),
        ("redis+sentinel://a/main,password=hunter2", "go after a ?"),
        ("redis+unix://relative", "absolute path"),
        ("a,password=hunter2,proxy=Twemproxy", "`proxy` is not supported"),
        ("a,password=x,hunter2", "a password with a comma"),
        ("a,password:hunter2=x", "`password` is not supported"),
        ("a,hunter2==", "write password= before it"),
        ("a,ssl=true,sslHost=b", "`sslHost`"),
        ("a,ssl=maybe", "`ssl` must be true or false"),
        ("a,b,password=hunter2", "several hosts"),
        ("password=hunter2", "a host first"),
    ];
    for (url, problem) in invalid {
        let error = url.parse::<StoreUrl>().unwrap_err();
        assert!(error.contains(problem) && !error.contains("hunter2"), "{url}: {error}");
    }
}

#[test]
fn what_a_provider_prints_is_the_same_store_as_its_plain_url() {
    let forms = [
        ("valkey://a", "redis://a"),
        ("valkeys://me:pw@a:1/2", "rediss://me:pw@a:1/2"),
        ("valkeys+cluster://a,b", "rediss+cluster://a,b"),
        ("redis://:pw@a?family=0&protocol=3", "redis://:pw@a"),
        ("rediss://:pw@a/0?ssl_cert_reqs=CERT_REQUIRED", "rediss://:pw@a"),
        ("redis://a?ssl=true&db=3&username=me&password=p%26w", "rediss://me:p&w@a/3"),
        ("a:6380,password=p%41@://w=,ssl=True,abortConnect=False,defaultDatabase=2", "rediss://:p%2541@://w=@a:6380/2"),
        ("a, user=me, password=pw, ssl=true, sslHost=A,", "rediss://me:pw@a:6380"),
        ("a,b:2,serviceName=main", "redis+sentinel://a,b:2/main"),
    ];
    for (printed, plain) in forms {
        assert_eq!(printed.parse(), Ok(plain.parse::<StoreUrl>().unwrap()), "{printed}");
    }
    let verify = |line| load("a.toml", format!("[rate_limiter]\nstore = 'valkeys://a'\n{line}")).unwrap().tls.verify;
    assert_eq!(
        ["", "tls.verify = 'CA'", "tls.verify = 'none'"].map(verify),
        [TlsVerify::Full, TlsVerify::Ca, TlsVerify::None]
    );
}

#[test]
fn periods() {
    let valid = [
        ("60", 60_000),
        ("500ms", 500),
        ("1.5h", 5_400_000),
        (" 1h 30M ", 5_400_000),
        ("2 weeks", 1_209_600_000),
        (".001", 1),
    ];
    for (text, length) in valid {
        assert_eq!(text.parse(), Ok(Period::Every(ms(length))), "{text}");
    }
    assert_eq!("Month".parse(), Ok(Period::Month));
    for text in ["1M", "3 M", "1M 2d"] {
        assert_contains(text.parse::<Period>().unwrap_err(), "write \"1m\" for a minute, or \"month\"");
    }
    for text in ["", "s", "-1", "1h30", "0.0001", "1.2.3", "1 month", "00:01:00", "1e3", "999999999999999999999w", "١"]
    {
        assert!(text.parse::<Period>().is_err(), "{text}");
    }
}
