//! The `store` option. No error here quotes the URL, since a slip can put a password anywhere in it.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use super::Credentials;
use super::store_settings::Settings;

const FORMS: &str = "expected redis://host:port/db, redis+unix:///path, redis+cluster://h1:p,h2:p, \
                     redis+sentinel://h1:p,h2:p/master/db, one of those with rediss for TLS, or memory://";
const SENTINEL_PORT: u16 = 26379;
/// The settings whose values may hold an `@`.
const LOGIN_SETTINGS: [&str; 4] = ["user=", "username=", "pass=", "password="];

/// Where state is kept. `Display` and `Debug` leave the credentials out.
///
/// ```
/// # use ratelimit_core::options::StoreUrl;
/// let store: StoreUrl = "redis://app:hunter2@cache.internal:6380/1".parse()?;
/// assert_eq!(store.to_string(), "redis://cache.internal:6380/1");
/// # Ok::<(), String>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct StoreUrl {
    pub(crate) topology: Topology,
    pub(crate) hosts: Vec<Address>,
    pub(crate) tls: bool,
    pub(crate) credentials: Credentials,
    pub(crate) db: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Topology {
    Memory,
    Single,
    Sentinel { master: String },
    Cluster,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Address {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
}

impl StoreUrl {
    pub(crate) fn memory() -> Self {
        Self { topology: Topology::Memory, hosts: Vec::new(), tls: false, credentials: Credentials::default(), db: 0 }
    }

    fn parse(text: &str) -> Result<Self, String> {
        match text.split_once("://") {
            Some((scheme, rest)) if !scheme.contains('=') => Self::url(&scheme.to_ascii_lowercase(), rest),
            _ if text.contains('=') => Self::connection_string(text),
            // A bare `host:port` is how .NET apps name their Redis.
            _ if text.contains([':', '.']) || text.eq_ignore_ascii_case("localhost") => Self::url("redis", text),
            _ => Err(FORMS.into()),
        }
    }

    fn url(scheme: &str, rest: &str) -> Result<Self, String> {
        let (protocol, kind) = scheme.split_once('+').unwrap_or((scheme, ""));
        let tls = match (protocol, kind) {
            ("memory", "") if rest.is_empty() => return Ok(Self::memory()),
            ("redis" | "valkey", "unix") => return Self::unix(rest),
            ("redis" | "valkey", "" | "cluster" | "sentinel") => false,
            ("rediss" | "valkeys", "" | "cluster" | "sentinel") => true,
            _ => return Err(FORMS.into()),
        };

        // At the last `@`, so that a password may hold any character but `%` unescaped.
        let (login, rest) = rest.rsplit_once('@').map_or((None, rest), |(login, rest)| (Some(login), rest));
        let has_login_settings = |(_, query): (&str, &str)| LOGIN_SETTINGS.iter().any(|name| query.contains(name));
        if login.and_then(|login| login.split_once('?')).is_some_and(has_login_settings) {
            return Err("an @ after the ? must be written %40".into());
        }
        if rest.contains('#') {
            return Err("a literal # must be written %23; for #insecure, set the option `tls.verify` instead".into());
        }
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        if rest.contains('=') {
            return Err("a URL's settings go after a ?, as in redis://host?db=1&ssl=true".into());
        }
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let usual_port = if kind == "sentinel" { SENTINEL_PORT } else { 6379 };
        let hosts = hosts.split(',').map(|host| address(host.trim(), usual_port)).collect::<Result<Vec<_>, _>>()?;
        let (topology, db) = match (kind, path.trim_end_matches('/')) {
            ("cluster", db) => (Topology::Cluster, db),
            ("sentinel", path) => match path.split_once('/').unwrap_or((path, "")) {
                ("", _) => return Err("expected the master's name, as in redis+sentinel://h1,h2/mymaster".into()),
                (master, db) => (Topology::Sentinel { master: decode(master)? }, db),
            },
            (_, db) => (Topology::Single, db),
        };
        let credentials = login.map(credentials).transpose()?.unwrap_or_default();
        Self { topology, hosts, tls, credentials, db: database(db)? }.with(settings_in(query)?)
    }

    fn unix(rest: &str) -> Result<Self, String> {
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        if !path.starts_with('/') || path.contains('=') {
            return Err(
                "expected an absolute path, as in redis+unix:///run/redis.sock?db=0&user=app&pass=secret".into()
            );
        }
        let settings = settings_in(query)?;
        if settings.tls == Some(true) {
            return Err("`ssl` does not work on a Unix socket".into());
        }
        Self { topology: Topology::Single, hosts: vec![Address::Unix(decode(path)?.into())], ..Self::memory() }
            .with(settings)
    }

    /// StackExchange.Redis's form: `host:6380,password=…,ssl=True`.
    fn connection_string(text: &str) -> Result<Self, String> {
        let (mut hosts, mut settings) = (Vec::new(), Settings::default());
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            match item.split_once('=') {
                Some((name, value)) => settings.add(name, value.trim().to_owned())?,
                // It may be the rest of the password, and hosts are shown in logs.
                None if settings.password.is_some() => {
                    return Err("hosts go before `password`; a password with a comma needs a URL".into());
                }
                None => hosts.push(item),
            }
        }
        if hosts.is_empty() {
            return Err("expected a host first, as in host:6380,password=secret,ssl=true".into());
        }
        let (topology, usual_port) = match settings.master.take() {
            Some(master) => (Topology::Sentinel { master }, SENTINEL_PORT),
            None if settings.tls == Some(true) => (Topology::Single, 6380),
            None => (Topology::Single, 6379),
        };
        let hosts = hosts.into_iter().map(|host| address(host, usual_port)).collect::<Result<_, _>>()?;
        Self { topology, hosts, ..Self::memory() }.with(settings)
    }

    /// Adds the settings, and checks that the whole makes sense.
    fn with(mut self, settings: Settings) -> Result<Self, String> {
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        let Credentials { username, password } = self.credentials.clone();
        let username = agreed("user", username, given(settings.username))?;
        let password = agreed("password", password, given(settings.password).map(Into::into))?;
        // A user with `nopass` still has to log in, or the connection would be the default user's.
        let password = password.or(username.as_ref().map(|_| String::new().into()));
        self.credentials = Credentials { username, password };

        let db = settings.db.as_deref().map(database).transpose()?;
        self.db = agreed("db", Some(self.db).filter(|db| *db != 0), db)?.unwrap_or(0);
        self.tls = agreed("ssl", self.tls.then_some(true), settings.tls)?.unwrap_or(false);

        let is_our_host = |name: &str| {
            self.hosts
                .iter()
                .all(|address| matches!(address, Address::Tcp { host, .. } if host.eq_ignore_ascii_case(name)))
        };
        let problem = match self.topology {
            _ if given(settings.tls_host).is_some_and(|name| !is_our_host(&name)) => {
                "an `sslHost` other than the host is not supported; connect by that name, or set `tls.verify` to \"ca\""
            }
            _ if settings.master.is_some() => "`serviceName` goes in the path, as in redis+sentinel://h1,h2/mymaster",
            Topology::Single if self.hosts.len() > 1 => "several hosts need redis+cluster:// or redis+sentinel://",
            Topology::Cluster if self.db != 0 => "a cluster has only database 0",
            _ => return Ok(self),
        };
        Err(problem.into())
    }
}

/// The value that the URL itself or its setting gives, if they do not differ.
fn agreed<T: PartialEq>(name: &str, in_url: Option<T>, setting: Option<T>) -> Result<Option<T>, String> {
    match (in_url, setting) {
        (Some(first), Some(second)) if first != second => Err(format!("`{name}` disagrees with the rest of the URL")),
        (in_url, setting) => Ok(in_url.or(setting)),
    }
}

fn settings_in(query: &str) -> Result<Settings, String> {
    let mut settings = Settings::default();
    for setting in query.split('&').filter(|setting| !setting.is_empty()) {
        let (name, value) = setting.split_once('=').ok_or("expected name=value after the ?; a literal & is %26")?;
        settings.add(name, decode(value)?)?;
    }
    Ok(settings)
}

fn decode(text: &str) -> Result<String, &'static str> {
    percent_decode_str(text).decode_utf8().map(Into::into).map_err(|_| "a literal % must be written %25")
}

fn database(text: &str) -> Result<u32, &'static str> {
    if text.is_empty() { Ok(0) } else { text.parse().map_err(|_| "the database must be a number, as in /0") }
}

fn credentials(login: &str) -> Result<Credentials, &'static str> {
    let (username, password) = login.split_once(':').ok_or("expected user:password@ or :password@ before the host")?;
    let given = |text: &str| decode(text).map(|text| Some(text).filter(|text| !text.is_empty()));
    Ok(Credentials { username: given(username)?, password: given(password)?.map(Into::into) })
}

fn address(text: &str, usual_port: u16) -> Result<Address, &'static str> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, port.parse().unwrap_or(0)),
        _ => (text, usual_port),
    };
    let is_name =
        |host: &str| !host.is_empty() && host.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_".contains(&b));
    let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(v6) if v6.parse::<Ipv6Addr>().is_ok() => v6,
        None if is_name(host) => host,
        _ => return Err("expected a host name, an IPv4 address, or an IPv6 address in brackets"),
    };
    if port == 0 {
        return Err("the port must be a number from 1 to 65535");
    }
    Ok(Address::Tcp { host: host.to_ascii_lowercase(), port })
}

impl FromStr for StoreUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text.trim())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

impl fmt::Display for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "rediss" } else { "redis" };
        let hosts = self.hosts.iter().map(Address::to_string).collect::<Vec<_>>().join(",");
        match (&self.topology, self.hosts.as_slice()) {
            (Topology::Memory, _) => f.write_str("memory://"),
            (Topology::Single, [Address::Unix(_)]) => write!(f, "redis+unix://{hosts}?db={}", self.db),
            (Topology::Single, _) => write!(f, "{scheme}://{hosts}/{}", self.db),
            (Topology::Sentinel { master }, _) => write!(f, "{scheme}+sentinel://{hosts}/{master}/{}", self.db),
            (Topology::Cluster, _) => write!(f, "{scheme}+cluster://{hosts}"),
        }
    }
}

impl fmt::Debug for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
