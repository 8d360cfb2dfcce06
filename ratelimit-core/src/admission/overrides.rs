//! What the operator's blocks and overrides say of a request. They outrank all that is known of a budget.

use std::net::IpAddr;

use super::Shared;
use super::charge::Charge;
use super::conclude::report;
use super::settings::Resolved;
use super::status::Refusal;
use crate::caller::Caller;
use crate::engine::overrides::Overrides;
use crate::rule::{Quota, Scope};
use crate::store::fleet::entry::{Entry, OverrideKind, Subject, parse_network};

/// The address, or for IPv6 the network or the translated address, by which `PerIp` counts a client.
pub(crate) fn counted_as(rule: &Resolved, address: IpAddr) -> Option<ipnet::IpNet> {
    let (key, _) = rule.callers.key(&Caller::ip(address)).ok()?;
    parse_network(key.tag().strip_prefix("ip:")?)
}

/// The end of the entry, if it is a block that covers this rule.
fn block_end(entry: &Entry, rule: &Resolved) -> Option<u64> {
    let is_covered = entry.name.rule.as_deref().is_none_or(|name| name == rule.info.name);
    (entry.name.kind == OverrideKind::Block && is_covered).then_some(entry.until)
}

impl Overrides {
    /// When the last block on this address under this rule ends.
    pub(super) fn address_block(&self, rule: &Resolved, address: IpAddr, now: u64) -> Option<u64> {
        // An IPv4 client may arrive inside an IPv6 address.
        let inner = address.is_ipv6().then(|| counted_as(rule, address)).flatten().map(|network| network.addr());
        let mut until = None;
        for address in [address].into_iter().chain(inner.filter(IpAddr::is_ipv4)) {
            self.visit_networks(address, now, |entry| until = until.max(block_end(entry, rule)));
        }
        until
    }

    /// When the last block on the charge's caller or address ends, and the caller's override.
    fn ruling(&self, charge: &Charge, now: u64) -> (Option<u64>, Option<Quota>) {
        let (rule, caller) = (&charge.rule, charge.key.tag());
        let address = || charge.address.or_else(|| Some(parse_network(caller.strip_prefix("ip:")?)?.addr()));
        let address = self.has_networks().then(address).flatten();
        let mut until = address.and_then(|address| self.address_block(rule, address, now));

        let (mut for_all_paths, mut for_this_path) = (None, None);
        self.visit(&Subject::Caller(caller.into()), now, |entry| {
            until = until.max(block_end(entry, rule));
            if entry.name.kind == OverrideKind::Override && entry.name.rule.as_deref() == Some(&rule.info.name) {
                match &entry.name.path {
                    None => for_all_paths = entry.details.quota,
                    Some(path) if charge.key.path() == Some(path) => for_this_path = entry.details.quota,
                    Some(_) => {}
                }
            }
        });
        (until, for_this_path.or(for_all_paths))
    }

    /// Holds the charge to the caller's override, and gives the refusal if they are blocked.
    pub(crate) fn apply(&self, charge: &mut Charge) -> Option<Refusal> {
        if self.is_empty() {
            charge.hold_to(None);
            return None;
        }
        let now = self.now();
        let (until, quota) = self.ruling(charge, now);
        charge.hold_to(quota);
        until.map(|until| Refusal::blocked(charge, now, until))
    }

    /// Whether [`enforce`] would refuse this charge, or change it.
    pub(super) fn would_change(&self, charge: &Charge) -> bool {
        let (until, quota) = if self.is_empty() { (None, None) } else { self.ruling(charge, self.now()) };
        until.is_some() || quota != charge.overridden
    }

    pub(super) fn blocks(&self, charge: &Charge) -> bool {
        !self.is_empty() && self.ruling(charge, self.now()).0.is_some()
    }
}

/// Applies the overrides to the charges, and refuses them if a block does. One in shadow is only reported, and dropped.
pub(super) fn enforce(shared: &Shared, charges: &mut Vec<Charge>) -> Result<(), Refusal> {
    let mut longest = None::<Refusal>;
    charges.retain_mut(|charge| {
        let Some(refusal) = shared.engine.overrides().apply(charge) else { return true };
        report_block(shared, charge, &refusal);
        if !charge.rule.info.shadow.value
            && longest.as_ref().is_none_or(|so_far| so_far.retry_after() < refusal.retry_after())
        {
            longest = Some(refusal);
        }
        false
    });
    longest.map_or(Ok(()), Err)
}

pub(super) fn report_block(shared: &Shared, charge: &mut Charge, refusal: &Refusal) {
    // An unlimited plan is counted as in shadow, but its block is real.
    charge.terms.shadow = charge.rule.info.shadow.value;
    // One address's block is no refusal of everyone.
    if charge.rule.info.scope.value != Scope::Global {
        shared.budgets.count_refusal(charge.budget(), shared.clock.ticks());
    }
    report(charge, Some(refusal), false);
}
