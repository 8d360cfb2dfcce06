//! From the caller that an operator names to the name of a block or an override.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net};

use crate::admission::overrides::counted_as;
use crate::admission::settings::{Resolved, Settings};
use crate::caller::key::KeyPattern;
use crate::caller::{Caller, Who};
use crate::error::Error;
use crate::rule::Scope;
use crate::store::fleet::entry::{Name, OverrideKind, Subject, parse_network};

fn mistake<T>(problem: impl Into<String>) -> Result<T, Error> {
    Err(Error::Caller(problem.into()))
}

/// A block covers all of a caller's paths.
pub(super) fn of_block(settings: &Settings, rule: Option<&str>, caller: Caller<'_>) -> Result<Name, Error> {
    let named = rule.map(|name| settings.named(name)).transpose()?.map(AsRef::as_ref);
    let Some(any_rule) = named.or(settings.rules.first().map(AsRef::as_ref)) else {
        return mistake("the limiter has no rules, so a block would refuse nothing");
    };
    let subject = match (network(any_rule, named.is_some(), caller.who)?, named) {
        (Some(network), _) => Subject::Network(network),
        (None, Some(rule)) => {
            check_global(rule, caller.who)?;
            spelled(&rule.callers, &caller)?
        }
        (None, None) => spelled(&pattern_for_all_rules(settings, any_rule, caller.who)?, &caller)?,
    };
    Ok(Name { kind: OverrideKind::Block, subject, path: None, rule: rule.map(Box::from) })
}

/// Under a `per_path` rule, an override that names no path covers each of them.
pub(super) fn of_override(rule: &Resolved, caller: Caller<'_>) -> Result<Name, Error> {
    check_global(rule, caller.who)?;
    let subject = spelled(&rule.callers, &caller)?;
    if let Some(range) = subject.to_string().strip_prefix("ip:").and_then(parse_network)
        && counted_as(rule, range.addr()) != Some(range)
    {
        return mistake("an override is for one caller, not for a range of addresses");
    }
    let listed = rule.keys.key(&caller).map(|(key, _)| key.caller()).unwrap_or_default();
    let path = listed.split_once('~').map(|(_, path)| path.into());
    Ok(Name { kind: OverrideKind::Override, subject, path, rule: Some(rule.info.name.as_str().into()) })
}

fn spelled(pattern: &KeyPattern, caller: &Caller<'_>) -> Result<Subject<'static>, Error> {
    pattern.key(caller).map(|(key, _)| Subject::Caller(key.caller().into()))
}

/// Under a `Global` rule, an entry that was meant for one caller would hit all of them.
fn check_global(rule: &Resolved, who: Who<'_>) -> Result<(), Error> {
    let is_everyone =
        matches!(who, Who::Global) || matches!(who, Who::Listed(id) if id.split('~').next() == Some("global"));
    if rule.info.scope.value == Scope::Global && !is_everyone {
        return mistake("this rule's scope is Global, so its only caller is `global`");
    }
    Ok(())
}

/// The addresses that are meant, if any are. One IPv6 address stands for all that `PerIp` counts with it.
fn network(rule: &Resolved, is_rule_named: bool, who: Who<'_>) -> Result<Option<IpNet>, Error> {
    let read = |text: &str| match text.parse::<IpAddr>() {
        Ok(address) => counted_as(rule, address),
        Err(_) => text.parse().ok().map(canonical),
    };
    Ok(match who {
        Who::Address(address) => counted_as(rule, address),
        Who::Text(text) if !is_rule_named || matches!(rule.info.scope.value, Scope::PerIp | Scope::Global) => {
            read(text)
        }
        Who::Listed(id) => match id.split('~').next().and_then(|caller| caller.strip_prefix("ip:")).map(read) {
            Some(None) => return mistake("expected an address or a CIDR range, such as `192.0.2.0/24`"),
            network => network.flatten(),
        },
        _ => None,
    })
}

/// Addresses are compared in their IPv4 form where they have one.
fn canonical(range: IpNet) -> IpNet {
    let as_v4 = match (range, range.addr().to_canonical()) {
        (IpNet::V6(_), IpAddr::V4(v4)) => {
            range.prefix_len().checked_sub(96).and_then(|bits| Ipv4Net::new(v4, bits).ok())
        }
        _ => None,
    };
    as_v4.map_or(range, IpNet::V4).trunc()
}

/// A user is named by the claim that the rules count by. Of several it is the default one, since user 7 is not team 7.
fn pattern_for_all_rules(settings: &Settings, any_rule: &Resolved, who: Who<'_>) -> Result<KeyPattern, Error> {
    let per_user = settings.rules.iter().filter(|rule| rule.info.scope.value == Scope::PerUser);
    let claims: BTreeSet<_> = per_user.map(|rule| &rule.info.claim.value).collect();
    let usual = &settings.options.default_claim;
    let claim = match (who, claims.first()) {
        (Who::Text(_), _) => {
            return mistake("with no rule, say what the text is, with `Caller::user` or `Caller::key`");
        }
        (Who::User(_), Some(only)) if claims.len() == 1 => only,
        (Who::User(_), Some(_)) if !claims.contains(usual) => {
            return mistake(format!(
                "users are counted by {claims:?}, so give a rule, or the caller as `user:CLAIM:VALUE`"
            ));
        }
        _ => usual,
    };
    let mut info = any_rule.info.clone();
    info.claim.value.clone_from(claim);
    Ok(Resolved::callers(info, &settings.options))
}
