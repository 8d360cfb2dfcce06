//! Which of a config's rules a log can be played through, and the options to play them with.

use std::time::Duration;

use ratelimit_core::options::Headers;
use ratelimit_core::{Algorithm, Limit, OnError, RateLimiter, RateLimiterOptions, RuleInfo, Scope};

use crate::Result;

pub struct Choice {
    /// As the config has them.
    pub played: Vec<RuleInfo>,
    /// Each with its name and the reason.
    pub skipped: Vec<String>,
    pub options: RateLimiterOptions,
}

pub async fn choose(config: &RateLimiterOptions) -> Result<Choice> {
    // Only what bears on a decision is copied, so the config's Redis and its token issuer are never contacted.
    let mut options = RateLimiterOptions::memory();
    options.default_algorithm = config.default_algorithm;
    options.default_calls = config.default_calls;
    options.default_period = config.default_period;
    options.default_scope = config.default_scope;
    options.ipv6_prefix = config.ipv6_prefix;
    options.exempt_ips = config.exempt_ips.clone();
    options.rules = config.rules.clone();

    let declare = |builder: ratelimit_core::RateLimiterBuilder, name| builder.limit(Limit::named(name));
    let resolved = config.rules.keys().fold(RateLimiter::builder(options.clone()), declare).build().await?.rules();
    let (mut played, mut skipped) = (Vec::new(), Vec::new());
    for rule in resolved {
        if let Some(reason) = reason_to_skip(&rule) {
            options.rules.remove(&rule.name);
            skipped.push(format!("{}: skipped, because {reason}", rule.name));
        } else {
            played.push(rule);
        }
    }
    if played.is_empty() {
        let problem = "the config has no [rate_limiter.rules.NAME] section with the PerIp or the Global scope to play";
        return Err([problem.to_owned()].into_iter().chain(skipped).collect::<Vec<_>>().join("\n").into());
    }

    // Every request is decided by the script, at once, and a refusal is seen as one.
    for section in options.rules.values_mut() {
        (section.rule.shadow, section.rule.wait, section.rule.on_error) = (None, None, Some(OnError::Closed));
        section.tiers.clear();
    }
    (options.reserve, options.headers, options.timeout) = (false, Headers::None, Duration::from_secs(30));
    Ok(Choice { played, skipped, options })
}

fn reason_to_skip(rule: &RuleInfo) -> Option<String> {
    match (rule.algorithm.value, rule.scope.value) {
        (Algorithm::Concurrency, _) => Some("it is Concurrency, and a log does not tell how long requests ran".into()),
        (_, Scope::PerIp | Scope::Global) => None,
        (_, scope) => Some(format!("it is {scope}, and a log tells callers apart only by address")),
    }
}
