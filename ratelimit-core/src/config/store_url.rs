//! The `store` option. No error here quotes the URL, since a slip can put a password anywhere in it.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use super::Credentials;

const FORMS: &str = "expected redis://host:port/db, redis+unix:///path, redis+cluster://h1:p,h2:p, \
                     redis+sentinel://h1:p,h2:p/master/db, one of those with rediss for TLS, or memory://";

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

    fn unix(rest: &str) -> Result<Self, &'static str> {
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        if !path.starts_with('/') || path.contains('=') {
            return Err("expected an absolute path, as in redis+unix:///run/redis.sock?db=0&user=app&pass=secret");
        }
        let mut url =
            Self { topology: Topology::Single, hosts: vec![Address::Unix(decode(path)?.into())], ..Self::memory() };
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("db", db)) => url.db = database(db)?,
                Some(("user", user)) => url.credentials.username = Some(decode(user)?),
                Some(("pass", password)) => url.credentials.password = Some(decode(password)?.into()),
                _ => return Err("a Unix socket takes only the parameters db, user and pass"),
            }
        }
        Ok(Self { credentials: with_login(url.credentials), ..url })
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        // A bare `host:port` is how .NET apps name their Redis.
        let (scheme, rest) = match text.split_once("://") {
            Some(parts) => parts,
            None if text.contains('=') => {
                return Err("a .NET connection string must become a URL, as in rediss://:password@host:6380");
            }
            None if text.contains(':') || text.contains('.') || text.eq_ignore_ascii_case("localhost") => {
                ("redis", text)
            }
            None => return Err(FORMS),
        };
        let scheme = scheme.to_ascii_lowercase();
        let (protocol, kind) = scheme.split_once('+').unwrap_or((&scheme, ""));
        let tls = match (protocol, kind) {
            ("memory", "") if rest.is_empty() => return Ok(Self::memory()),
            ("redis", "unix") => return Self::unix(rest),
            ("redis" | "rediss", "" | "cluster" | "sentinel") => protocol == "rediss",
            _ => return Err(FORMS),
        };

        // At the last `@`, so that a password may hold any character but `%` unescaped.
        let (login, rest) = rest.rsplit_once('@').map_or((None, rest), |(login, rest)| (Some(login), rest));
        if rest.contains(['?', '#', '=']) {
            return Err("the URL takes no parameters; `timeout`, `tls` and `sentinel` are options of their own");
        }
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let usual_port = if kind == "sentinel" { 26379 } else { 6379 };
        let hosts = hosts.split(',').map(|host| address(host.trim(), usual_port)).collect::<Result<Vec<_>, _>>()?;
        let (topology, db) = match (kind, path.trim_end_matches('/')) {
            ("cluster", "" | "0") => (Topology::Cluster, ""),
            ("cluster", _) => return Err("a cluster has only database 0"),
            ("sentinel", path) => match path.split_once('/').unwrap_or((path, "")) {
                ("", _) => return Err("expected the master's name, as in redis+sentinel://h1:26379,h2:26379/mymaster"),
                (master, db) => (Topology::Sentinel { master: decode(master)? }, db),
            },
            _ if hosts.len() > 1 => return Err("several hosts need redis+cluster:// or redis+sentinel://"),
            (_, db) => (Topology::Single, db),
        };
        let credentials = login.map(credentials).transpose()?.unwrap_or_default();
        Ok(Self { topology, hosts, tls, credentials, db: database(db)? })
    }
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
    Ok(with_login(Credentials { username: given(username)?, password: given(password)?.map(Into::into) }))
}

/// A user with `nopass` still has to log in, or the connection would be the default user's.
fn with_login(Credentials { username, password }: Credentials) -> Credentials {
    Credentials { password: password.or(username.as_ref().map(|_| String::new().into())), username }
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
        Ok(Self::parse(text.trim())?)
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
