//! [`RateLimiterOptions`], and the types of its fields.

#[cfg(feature = "config")]
mod file;
mod network;
mod read;
mod store_url;
mod tree;
mod value;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

pub use self::network::Network;
pub use self::store_url::StoreUrl;
pub(crate) use self::store_url::{Address, Topology};
use crate::rule::MAX_AMOUNT;
use crate::rule::spelling::named_enum;
use crate::{Algorithm, Error, OnError, Period, Quota, Rule, Scope};

/// Everything that config can say: the `[rate_limiter]` section.
///
/// Get it from [`load`](Self::load), [`from_env`](Self::from_env) or [`memory`](Self::memory), or
/// deserialize it as a field of the app's own config.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct RateLimiterOptions {
    /// Where state is kept. It has no default, so that no deployment limits per process by accident.
    pub store: StoreUrl,
    /// Starts every key. Default `rl`.
    pub key_prefix: String,
    /// For rules with no `algorithm`. Default `Hybrid`.
    pub default_algorithm: Algorithm,
    /// For rules with no `calls`. Default 100.
    pub default_calls: u64,
    /// For rules with no `period`. Default 60 seconds.
    pub default_period: Period,
    /// For rules with no `scope`. Default `PerIp`.
    pub default_scope: Scope,
    /// For rules with no `claim`. Default `sub`.
    pub default_claim: String,
    /// For rules with no `on_error`. Default local.
    pub on_error: OnError,
    /// The longest that a decision waits for Redis. Default 250 ms.
    pub timeout: Duration,
    /// How long a refusal is repeated without asking Redis. Default 1 second; zero always asks.
    pub remember_refusals: Duration,
    /// The peers whose `client_ip_header` is believed. Default none.
    pub trusted_proxies: Vec<Network>,
    /// `x-forwarded-for` (the default), `forwarded`, or a header that holds one address.
    pub client_ip_header: String,
    /// How many leading bits of an IPv6 address make one caller. Default 56.
    pub ipv6_prefix: u8,
    /// Clients that no rule applies to.
    pub exempt_ips: Vec<Network>,
    /// Which headers describe the budget. Default `x-ratelimit`.
    pub headers: Headers,
    /// False admits everything. Default true.
    pub enabled: bool,
    /// The tokens that each `Global` bucket starts with, in a store that has never seen `key_prefix`.
    pub warm_up_initial_capacity: Option<u64>,
    /// The claim that holds a caller's tier.
    pub tier_claim: Option<String>,
    /// The `detail` of a refusal.
    pub messages: Messages,
    /// How bearer tokens are verified. Needs the `jwt` feature.
    pub jwt: Option<JwtOptions>,
    /// Certificates for a `rediss` store. Needs the `tls` feature.
    pub tls: TlsOptions,
    /// The login for the sentinels themselves. The one in `store` is for the primary.
    pub sentinel: Credentials,
    /// Values for single rules, by name. They outrank the code's.
    pub rules: BTreeMap<String, RuleOptions>,
}

named_enum! {
    /// Which headers describe the budget.
    Headers {
        /// `X-RateLimit-Limit`, `-Remaining` and `-Reset`.
        XRateLimit = "x-ratelimit",
        /// `RateLimit` and `RateLimit-Policy`, from the IETF draft.
        Ietf = "ietf",
        /// Both sets.
        Both = "both",
        /// Only `Retry-After`, on a refusal.
        None = "none",
    }
}

/// The `detail` of a refusal.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Messages {
    /// For a caller who is known.
    pub user: String,
    /// For any other.
    pub guest: String,
}

/// Text that `Debug` does not show.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// `[rate_limiter.jwt]`. Give either `secret` or `public_key_file`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct JwtOptions {
    /// The HMAC secret.
    pub secret: Option<Secret>,
    /// An RSA, EC or Ed25519 public key, in PEM.
    pub public_key_file: Option<PathBuf>,
    /// The accepted algorithms. If empty: HS256, RS256, ES256 or EdDSA, as suits the key.
    pub algorithms: Vec<String>,
    /// If any are given, `iss` must be one of them.
    pub issuer: Vec<String>,
    /// If any are given, `aud` must hold one of them.
    pub audience: Vec<String>,
}

/// `[rate_limiter.tls]`. All files are PEM.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TlsOptions {
    /// The authority to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// The client certificate.
    pub cert_file: Option<PathBuf>,
    /// Its private key.
    pub key_file: Option<PathBuf>,
    /// How much of the server's certificate is checked. Default all of it.
    pub verify: TlsVerify,
}

named_enum! {
    /// How much of the server's certificate is checked.
    #[derive(Default)]
    TlsVerify {
        /// Its chain, and that it names the host.
        #[default]
        Full = "full",
        /// Its chain, but not its name.
        Ca = "ca",
        /// Nothing: anyone on the path can pose as the server.
        None = "none",
    }
}

/// A Redis login.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Credentials {
    /// The ACL user, if not `default`.
    pub username: Option<String>,
    /// The password.
    pub password: Option<Secret>,
}

/// `[rate_limiter.rules.<name>]`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RuleOptions {
    /// The fields that the section sets.
    pub rule: Rule,
    /// The claim that identifies the user.
    pub claim: Option<String>,
    /// The numbers for each value of `tier_claim`.
    pub tiers: BTreeMap<String, Quota>,
}

impl RateLimiterOptions {
    /// The defaults, on this store.
    pub fn new(store: StoreUrl) -> Self {
        Self {
            store,
            key_prefix: "rl".into(),
            default_algorithm: Algorithm::Hybrid,
            default_calls: 100,
            default_period: Period::Every(Duration::from_secs(60)),
            default_scope: Scope::PerIp,
            default_claim: "sub".into(),
            on_error: OnError::Local,
            timeout: Duration::from_millis(250),
            remember_refusals: Duration::from_secs(1),
            trusted_proxies: Vec::new(),
            client_ip_header: "x-forwarded-for".into(),
            ipv6_prefix: 56,
            exempt_ips: Vec::new(),
            headers: Headers::XRateLimit,
            enabled: true,
            warm_up_initial_capacity: None,
            tier_claim: None,
            messages: Messages {
                user: "You have used up your allowance of requests. Please try again later.".into(),
                guest: "Too many requests. Please try again later.".into(),
            },
            jwt: None,
            tls: TlsOptions::default(),
            sentinel: Credentials::default(),
            rules: BTreeMap::new(),
        }
    }

    /// The defaults, on `memory://`. Each limiter built from it has a store of its own.
    pub fn memory() -> Self {
        Self::new(StoreUrl::memory())
    }

    /// Reads the environment alone, such as `RATE_LIMITER__STORE` and `RATE_LIMITER__JWT__SECRET`.
    ///
    /// # Errors
    /// If `store` is missing, a key is unknown or a value is bad.
    pub fn from_env() -> Result<Self, Error> {
        read::layers([tree::environment()])
    }

    /// These options, overridden by the environment.
    ///
    /// # Errors
    /// If a key is unknown or a value is bad.
    pub fn with_env(mut self) -> Result<Self, Error> {
        read::apply(&mut self, tree::environment())?;
        self.validate().map(|()| self)
    }

    /// Checks what a field's type cannot. Fields are public, so `build` and `reload` run it too.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        let defaults = [Rule::new().calls(self.default_calls), Rule::new().period(self.default_period)];
        if let Some(flaw) = defaults.iter().find_map(Rule::flaw) {
            return Err(Error::Options(flaw.message.replacen('`', "`default_", 1)));
        }
        let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let is_prefix = |byte: u8| byte.is_ascii_graphic() && !b"{}".contains(&byte);
        let jwt_keys = self.jwt.as_ref().map(|jwt| (jwt.secret.is_some(), jwt.public_key_file.is_some()));
        let is_sentinel = matches!(self.store.topology, Topology::Sentinel { .. });
        let problems = [
            (
                !(1..=64).contains(&self.key_prefix.len()) || !self.key_prefix.bytes().all(is_prefix),
                "`key_prefix` must be 1 to 64 ASCII characters, with no spaces or braces",
            ),
            (self.default_claim.is_empty(), "`default_claim` cannot be empty"),
            (
                !(Duration::from_millis(1)..=Duration::from_secs(30)).contains(&self.timeout),
                "`timeout` must be from 1 ms to 30 s; a bare number is seconds, so write \"250ms\"",
            ),
            (
                self.remember_refusals > Duration::from_secs(60),
                "`remember_refusals` must be at most 60 s; a bare number is seconds, so write \"500ms\"",
            ),
            (
                self.client_ip_header.is_empty() || !self.client_ip_header.bytes().all(is_token),
                "`client_ip_header` must be the name of one header, such as \"x-forwarded-for\"",
            ),
            (!(1..=128).contains(&self.ipv6_prefix), "`ipv6_prefix` must be from 1 to 128"),
            (
                self.warm_up_initial_capacity > Some(MAX_AMOUNT),
                "`warm_up_initial_capacity` must be from 0 to 1000000000000",
            ),
            (
                jwt_keys.is_some_and(|(secret, file)| secret == file),
                "`jwt` needs either `secret` or `public_key_file`, and not both",
            ),
            (
                self.tls.cert_file.is_some() != self.tls.key_file.is_some(),
                "`tls.cert_file` and `tls.key_file` go together",
            ),
            (self.tls != TlsOptions::default() && !self.store.tls, "`tls` needs a `store` that starts with rediss"),
            (self.sentinel != Credentials::default() && !is_sentinel, "`sentinel` needs a redis+sentinel:// `store`"),
            (
                self.sentinel.username.is_some() && self.sentinel.password.is_none(),
                "`sentinel.username` needs `sentinel.password`",
            ),
            (self.store.tls && !cfg!(feature = "tls"), "a rediss `store` needs the `tls` cargo feature"),
            (
                self.store.topology == Topology::Memory && self.enabled && !cfg!(feature = "local"),
                "the memory:// `store` needs the `local` cargo feature",
            ),
        ];
        problems
            .iter()
            .find(|(applies, _)| *applies)
            .map_or(Ok(()), |(_, problem)| Err(Error::Options((*problem).into())))
    }

    /// The first option that differs and that the engine reads only once.
    pub(crate) fn needs_restart(&self, new: &Self) -> Option<&'static str> {
        let options = [
            ("store", self.store != new.store),
            ("key_prefix", self.key_prefix != new.key_prefix),
            ("timeout", self.timeout != new.timeout),
            ("tls", self.tls != new.tls),
            ("sentinel", self.sentinel != new.sentinel),
            ("warm_up_initial_capacity", self.warm_up_initial_capacity != new.warm_up_initial_capacity),
        ];
        options.into_iter().find_map(|(option, differs)| differs.then_some(option))
    }
}

impl<'de> serde::Deserialize<'de> for RateLimiterOptions {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read::layers([tree::Node::deserialize(deserializer)?]).map_err(serde::de::Error::custom)
    }
}
