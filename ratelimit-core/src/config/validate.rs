//! Which options can work together, and which can change while the app runs.

use std::time::Duration;

use super::{Credentials, Network, RateLimiterOptions, TlsOptions, Topology};
use crate::error::Error;
use crate::rule::{MAX_AMOUNT, Rule};

impl RateLimiterOptions {
    /// Checks what a field's type cannot. Fields are public, so `build` and `reload` run it too.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        let defaults = [Rule::new().calls(self.default_calls), Rule::new().period(self.default_period)];
        if let Some(flaw) = defaults.iter().find_map(Rule::flaw) {
            return Err(Error::Options(flaw.message.replacen('`', "`default_", 1)));
        }
        let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let is_prefix = |byte: u8| byte.is_ascii_graphic() && !b"{}".contains(&byte);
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
                Network::cover_every_address(&self.trusted_proxies),
                "`trusted_proxies` covers every address, as a /0 does, so any client could choose its own; list your \
                 proxies, or if their addresses are not known, set `trusted_hops` to how many there are",
            ),
            (self.trusted_hops > 16, "`trusted_hops` must be from 0 to 16"),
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
        let problem = problems.into_iter().find_map(|(applies, problem)| applies.then_some(problem));
        match problem.or_else(|| self.jwt.as_ref()?.problem()) {
            Some(problem) => Err(Error::Options(problem.into())),
            None => Ok(()),
        }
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
