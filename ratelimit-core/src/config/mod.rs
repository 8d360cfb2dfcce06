//! [`RateLimiterOptions`], and the types of its fields.

mod dotnet;
#[cfg(feature = "config")]
mod file;
mod jwt;
mod layers;
mod load;
mod network;
mod store_settings;
mod store_url;
mod tree;
mod validate;
mod value;
#[cfg(feature = "config")]
pub(crate) mod watch;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

pub use self::jwt::JwtOptions;
use self::layers::{Change, Keys, Setting, table};
pub use self::network::Network;
pub use self::store_url::StoreUrl;
pub(crate) use self::store_url::{Address, Topology};
use crate::rule::spelling::named_enum;
use crate::rule::{Algorithm, OnError, Period, Quota, Rule, Scope};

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
        /// If not zero, the client is this many entries from the right of `client_ip_header`. Default 0.
        trusted_hops: u64 = 0,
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
        /// The claim that holds a caller's tier, or a list of them. Dots lead into nested claims.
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

impl Credentials {
    /// A login. An empty `username` is the default user.
    pub fn new(username: impl Into<String>, password: impl Into<String>) -> Self {
        let username = Some(username.into()).filter(|name| !name.is_empty());
        Self { username, password: Some(Secret(password.into())) }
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

impl RateLimiterOptions {
    /// The defaults, on this store.
    pub fn new(store: StoreUrl) -> Self {
        Self { store, ..Self::defaults() }
    }

    /// The defaults, on `memory://`. Each limiter built from it has a store of its own.
    pub fn memory() -> Self {
        Self::new(StoreUrl::memory())
    }
}
