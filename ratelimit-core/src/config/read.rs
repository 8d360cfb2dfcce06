//! Reads each option from the tree, with errors that name the key and what is allowed.

use std::collections::BTreeMap;

use super::tree::Node;
use super::value::Value;
use super::{RateLimiterOptions, RuleOptions};
use crate::rule::spelling::{closest, fold};
use crate::{Error, OnError, Quota};

/// Applies each layer over the last.
pub(super) fn layers<const N: usize>(layers: [Node; N]) -> Result<RateLimiterOptions, Error> {
    let (mut options, mut has_store) = (RateLimiterOptions::memory(), false);
    for layer in layers {
        has_store |= apply(&mut options, layer)?;
    }
    if !has_store {
        return Err(Error::Options(
            "`store` is required: set it, or RATE_LIMITER__STORE, to a URL such as \"redis://127.0.0.1:6379\", \
             or to \"memory://\" to limit in this process alone"
                .into(),
        ));
    }
    options.validate().map(|()| options)
}

/// Returns whether the layer names a store.
pub(super) fn apply(options: &mut RateLimiterOptions, layer: Node) -> Result<bool, Error> {
    Section::read("", layer, |top| {
        top.rename("RedisConfiguration", "store");
        top.rename("DefaultPeriodSeconds", "default_period");
        let store = top.take("store")?;
        let has_store = store.map(|store| options.store = store).is_some();
        top.set("key_prefix", &mut options.key_prefix)?;
        top.set("default_algorithm", &mut options.default_algorithm)?;
        top.set("default_calls", &mut options.default_calls)?;
        top.set("default_period", &mut options.default_period)?;
        top.set("default_scope", &mut options.default_scope)?;
        top.set("default_claim", &mut options.default_claim)?;
        options.on_error = match (top.take("on_error")?, top.take("fail_open")?) {
            (Some(_), Some::<bool>(_)) => return Err("`on_error` and `FailOpen` are one option; keep one".into()),
            (None, Some(is_open)) => [OnError::Closed, OnError::Open][usize::from(is_open)],
            (on_error, None) => on_error.unwrap_or(options.on_error),
        };
        top.set("timeout", &mut options.timeout)?;
        top.set("remember_refusals", &mut options.remember_refusals)?;
        top.set("trusted_proxies", &mut options.trusted_proxies)?;
        top.set("client_ip_header", &mut options.client_ip_header)?;
        options.client_ip_header.make_ascii_lowercase();
        top.set("ipv6_prefix", &mut options.ipv6_prefix)?;
        top.set("exempt_ips", &mut options.exempt_ips)?;
        top.set("headers", &mut options.headers)?;
        top.set("enabled", &mut options.enabled)?;
        top.set("warm_up_initial_capacity", &mut options.warm_up_initial_capacity)?;
        top.set("tier_claim", &mut options.tier_claim)?;
        top.section("messages", |messages| {
            messages.set("user", &mut options.messages.user)?;
            messages.set("guest", &mut options.messages.guest)
        })?;
        top.section("jwt", |section| {
            let jwt = options.jwt.get_or_insert_default();
            section.set("secret", &mut jwt.secret)?;
            section.set("public_key_file", &mut jwt.public_key_file)?;
            section.set("algorithms", &mut jwt.algorithms)?;
            section.set("issuer", &mut jwt.issuer)?;
            section.set("audience", &mut jwt.audience)
        })?;
        top.section("tls", |tls| {
            tls.set("ca_file", &mut options.tls.ca_file)?;
            tls.set("verify", &mut options.tls.verify)?;
            tls.set("cert_file", &mut options.tls.cert_file)?;
            tls.set("key_file", &mut options.tls.key_file)
        })?;
        top.section("sentinel", |sentinel| {
            sentinel.set("username", &mut options.sentinel.username)?;
            sentinel.set("password", &mut options.sentinel.password)
        })?;
        top.section("rules", |rules| rules.each(&mut options.rules, rule))?;
        Ok(has_store)
    })
    .map_err(Error::Options)
}

fn rule(section: &mut Section, RuleOptions { rule, claim, tiers }: &mut RuleOptions) -> Result<(), String> {
    section.set("algorithm", &mut rule.algorithm)?;
    section.set("calls", &mut rule.calls)?;
    section.set("period", &mut rule.period)?;
    section.set("burst", &mut rule.burst)?;
    section.set("scope", &mut rule.scope)?;
    section.set("claim", claim)?;
    section.set("per_path", &mut rule.per_path)?;
    section.set("cost", &mut rule.cost)?;
    section.set("count", &mut rule.count)?;
    section.set("ban", &mut rule.ban)?;
    section.set("shadow", &mut rule.shadow)?;
    section.set("on_error", &mut rule.on_error)?;
    section.section("tiers", |section| {
        section.each(tiers, |tier, Quota { calls, burst }| {
            tier.set("calls", calls)?;
            tier.set("burst", burst)
        })
    })
}

/// A table that is being read. What is left of it at the end is unknown.
struct Section {
    path: String,
    entries: Vec<(String, Node)>,
    known: Vec<&'static str>,
}

impl Section {
    fn read<T>(path: &str, node: Node, read: impl FnOnce(&mut Self) -> Result<T, String>) -> Result<T, String> {
        let Node::Table(entries) = node else {
            let name = path.strip_suffix('.').unwrap_or("rate_limiter");
            return Err(format!("`{name}` must be a table of keys and values"));
        };
        let mut section = Self { path: path.to_owned(), entries, known: Vec::new() };
        let result = read(&mut section)?;
        let Some((key, _)) = section.entries.first() else { return Ok(result) };
        let guess = closest(key, section.known.iter().copied()).map(|known| format!(" did you mean `{known}`?"));
        let (guess, known) = (guess.unwrap_or_default(), section.known.join(", "));
        Err(format!("unknown key `{path}{}`;{guess} the keys here are {known}", key.escape_debug()))
    }

    fn rename(&mut self, alias: &str, key: &str) {
        let aliased = self.entries.iter_mut().filter(|(name, _)| fold(name) == fold(alias));
        aliased.for_each(|(name, _)| key.clone_into(name));
    }

    fn node(&mut self, key: &'static str) -> Result<Option<Node>, String> {
        self.known.push(key);
        let folded = fold(key);
        let mut found: Vec<_> = self.entries.extract_if(.., |(name, _)| fold(name) == folded).collect();
        if found.len() > 1 {
            return Err(format!("`{}{key}` is given twice", self.path));
        }
        Ok(found.pop().map(|(_, node)| node))
    }

    fn take<T: Value>(&mut self, key: &'static str) -> Result<Option<T>, String> {
        self.node(key)?.map(T::read).transpose().map_err(|problem| format!("`{}{key}`: {problem}", self.path))
    }

    fn set<T: Value>(&mut self, key: &'static str, target: &mut T) -> Result<(), String> {
        self.take(key).map(|value| value.into_iter().for_each(|value| *target = value))
    }

    fn section(&mut self, key: &'static str, read: impl FnOnce(&mut Self) -> Result<(), String>) -> Result<(), String> {
        self.node(key)?
            .filter(|node| !matches!(node, Node::Absent))
            .map_or(Ok(()), |node| Self::read(&format!("{}{key}.", self.path), node, read))
    }

    /// Reads a table whose keys the user chooses, over what an earlier layer gave.
    fn each<T: Default>(
        &mut self,
        target: &mut BTreeMap<String, T>,
        read: impl Fn(&mut Self, &mut T) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut earlier = BTreeMap::<_, Vec<_>>::new();
        target.keys().for_each(|name| earlier.entry(fold(name)).or_default().push(name.clone()));
        let mut seen = std::collections::HashSet::new();
        for (name, node) in std::mem::take(&mut self.entries) {
            let path = format!("{}{}", self.path, name.escape_debug());
            if !seen.insert(name.clone()) {
                return Err(format!("`{path}` is given twice"));
            }
            let alike = earlier.get(&fold(&name)).map_or(&[][..], Vec::as_slice);
            let name = match (alike.iter().find(|known| known.eq_ignore_ascii_case(&name)), alike) {
                _ if alike.is_empty() || alike.contains(&name) => name,
                (Some(known), _) | (None, [known]) => known.clone(),
                _ => return Err(format!("`{path}` could mean any of {alike:?}")),
            };
            let entry = target.entry(name).or_default();
            Self::read(&format!("{path}."), node, |section| read(section, entry))?;
        }
        Ok(())
    }
}
