//! [`RateLimiterOptions`], and the types of its fields.

mod dotnet;
#[cfg(feature = "config")]
mod file;
mod layers;
mod load;
mod network;
mod store_settings;
mod store_url;
mod tree;
mod value;
#[cfg(feature = "config")]
pub(crate) mod watch;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use self::layers::{Change, Keys, Setting, table};
pub use self::network::Network;
pub use self::store_url::StoreUrl;
pub(crate) use self::store_url::{Address, Topology};
use crate::rule::MAX_AMOUNT;
use crate::rule::spelling::named_enum;
use crate::{Algorithm, Error, OnError, Period, Quota, Rule, Scope};

table! {
    /// Everything that config can say: the `[rate_limiter]` section.
    ///
    /// Get it from [`load`](Self::load), [`from_env`](Self::from_env) or [`memory`](Self::memory), or
    /// deserialize it as a field of the app's own config.
    RateLimiterOptions {
        /// Where state is kept. It has no default, so that no deployment limits per process by accident.
        store: StoreUrl = StoreUrl::memory(),
        /// Starts every key. Default `rl`.
        key_prefix: String = "rl".into(),
        /// For rules with no `algorithm`. Default `Hybrid`.
        default_algorithm: Algorithm = Algorithm::Hybrid,
        /// For rules with no `calls`. Default 100.
        default_calls: u64 = 100,
        /// For rules with no `period`. Default 60 seconds.
        default_period: Period = Period::Every(Duration::from_secs(60)),
        /// For rules with no `scope`. Default `PerIp`.
        default_scope: Scope = Scope::PerIp,
        /// For rules with no `claim`. Default `sub`.
        default_claim: String = "sub".into(),
        /// For rules with no `on_error`. Default local.
        on_error: OnError = OnError::Local,
        /// The longest that a decision waits for Redis. Default 250 ms.
        timeout: Duration = Duration::from_millis(250),
        /// How long a refusal is repeated without asking Redis. Default 1 second; zero always asks.
        remember_refusals: Duration = Duration::from_secs(1),
        /// The fewest servers that a share is reckoned for in an outage, whatever Redis last said. Default 1.
        min_instances: u64 = 1,
        /// Whether busy callers are admitted from units that the store has set aside for this server. Default true.
        reserve: bool = true,
        /// The peers whose `client_ip_header` is believed. Default none.
        trusted_proxies: Vec<Network> = Vec::new(),
        /// `x-forwarded-for` (the default), `forwarded`, or a header that holds one address.
        client_ip_header: String = "x-forwarded-for".into(),
        /// How many leading bits of an IPv6 address make one caller. Default 56.
        ipv6_prefix: u8 = 56,
        /// Clients that no rule applies to.
        exempt_ips: Vec<Network> = Vec::new(),
        /// Which headers describe the budget. Default `x-ratelimit`.
        headers: Headers = Headers::XRateLimit,
        /// Whether `X-RateLimit-Reset` is a time or a wait. Default `epoch`.
        reset_header: ResetHeader = ResetHeader::Epoch,
        /// False admits everything. Default true.
        enabled: bool = true,
        /// The tokens that each `Global` bucket starts with, in a store that has never seen `key_prefix`.
        warm_up_initial_capacity: Option<u64> = None,
        /// The claim that holds a caller's tier.
        tier_claim: Option<String> = None,
        /// The `detail` of a refusal.
        messages: Messages = Messages::defaults(),
        /// How bearer tokens are verified. Needs the `jwt` feature.
        jwt: Option<JwtOptions> = None,
        /// Certificates for a `rediss` store. Needs the `tls` feature.
        tls: TlsOptions = TlsOptions::default(),
        /// The login for the sentinels themselves. The one in `store` is for the primary.
        sentinel: Credentials = Credentials::default(),
        /// Values for single rules, by name. They outrank the code's.
        rules: BTreeMap<String, RuleOptions> = BTreeMap::new(),
    }
}

named_enum! {
    /// What `X-RateLimit-Reset` holds.
    ResetHeader {
        /// The time, in seconds since the epoch.
        Epoch = "epoch",
        /// The wait, in seconds.
        Seconds = "seconds",
    }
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

table! {
    /// The `detail` of a refusal.
    Messages {
        /// For a caller who is known.
        user: String = "You have used up your allowance of requests. Please try again later.".into(),
        /// For any other.
        guest: String = "Too many requests. Please try again later.".into(),
    }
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

table! {
    /// `[rate_limiter.jwt]`. Give either `secret` or `public_key_file`.
    JwtOptions: Default {
        /// The HMAC secret.
        secret: Option<Secret> = None,
        /// An RSA, EC or Ed25519 public key, in PEM.
        public_key_file: Option<PathBuf> = None,
        /// The accepted algorithms. If empty: HS256, RS256, ES256 or EdDSA, as suits the key.
        algorithms: Vec<String> = Vec::new(),
        /// If any are given, `iss` must be one of them.
        issuer: Vec<String> = Vec::new(),
        /// If any are given, `aud` must hold one of them.
        audience: Vec<String> = Vec::new(),
    }
}

table! {
    /// `[rate_limiter.tls]`. All files are PEM.
    TlsOptions: Default {
        /// The authority to trust instead of the system's.
        ca_file: Option<PathBuf> = None,
        /// The client certificate.
        cert_file: Option<PathBuf> = None,
        /// Its private key.
        key_file: Option<PathBuf> = None,
        /// How much of the server's certificate is checked. Default all of it.
        verify: TlsVerify = TlsVerify::Full,
    }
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

table! {
    /// A Redis login.
    Credentials: Default {
        /// The ACL user, if not `default`.
        username: Option<String> = None,
        /// The password.
        password: Option<Secret> = None,
    }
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

impl Setting for RuleOptions {
    fn update(&mut self, _: Self, change: Change) -> Result<(), String> {
        let mut keys = Keys::of(change);
        keys.update("algorithm", &mut self.rule.algorithm, None)?;
        keys.update("calls", &mut self.rule.calls, None)?;
        keys.update("period", &mut self.rule.period, None)?;
        keys.update("burst", &mut self.rule.burst, None)?;
        keys.update("anchor", &mut self.rule.anchor, None)?;
        keys.update("scope", &mut self.rule.scope, None)?;
        keys.update("claim", &mut self.claim, None)?;
        keys.update("per_path", &mut self.rule.per_path, None)?;
        keys.update("cost", &mut self.rule.cost, None)?;
        keys.update("count", &mut self.rule.count, None)?;
        keys.update("ban", &mut self.rule.ban, None)?;
        keys.update("wait", &mut self.rule.wait, None)?;
        keys.update("shadow", &mut self.rule.shadow, None)?;
        keys.update("on_error", &mut self.rule.on_error, None)?;
        keys.update("tiers", &mut self.tiers, BTreeMap::new())?;
        keys.refuse_unknown()
    }
}

impl Setting for Quota {
    fn update(&mut self, _: Self, change: Change) -> Result<(), String> {
        let mut keys = Keys::of(change);
        let mut calls = self.calls.map(value::TierCalls);
        keys.update("calls", &mut calls, None)?;
        self.calls = calls.map(|calls| calls.0);
        keys.update("burst", &mut self.burst, None)?;
        keys.refuse_unknown()
    }
}

impl Setting for Option<JwtOptions> {
    fn update(&mut self, _: Self, change: Change) -> Result<(), String> {
        *self = change.update_optional(self.take())?;
        Ok(())
    }
}

impl RateLimiterOptions {
    /// The defaults, on this store.
    pub fn new(store: StoreUrl) -> Self {
        Self { store, ..Self::defaults() }
    }

    /// The defaults, on `memory://`. Each limiter built from it has a store of its own.
    pub fn memory() -> Self {
        Self::new(StoreUrl::memory())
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
            (!(1..=1_000_000).contains(&self.min_instances), "`min_instances` must be from 1 to 1000000"),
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
