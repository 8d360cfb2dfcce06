//! Notices one counted address that forwards for many clients: a proxy that the options do not trust.
//!
//! It reads headers that anyone can write, so it only warns, and never changes who is counted.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::client_ip::{HeaderLines, hops, is_listed};
use crate::clock::millis;
use crate::config::{Network, RateLimiterOptions};

/// Where proxies name their clients.
const USUAL_HEADERS: [&str; 5] = ["x-forwarded-for", "forwarded", "x-real-ip", "cf-connecting-ip", "fly-client-ip"];
/// How many clients behind one address make the symptom.
const MANY: usize = 8;
/// The other requests of each second cost one look at the clock.
const LOOKS_EACH_SECOND: u32 = 100;
const MAX_SUSPECTS: usize = 1024;
/// How far into a header, from the right, a client is looked for.
const MAX_HOPS: usize = 8;
/// How long a warning stands after the symptom was last seen, and the least time between two in the log.
const WARNING_LIFE: Duration = Duration::from_secs(60 * 60);

pub(crate) struct ProxyWatch {
    started: Instant,
    /// In milliseconds since `started`.
    paused_until: AtomicU64,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The options that all this was seen under: `trusted_proxies`, `trusted_hops` and `client_ip_header`.
    under: (Vec<Network>, u64, String),
    looks: u32,
    clients: HashMap<Suspect, Vec<IpAddr>>,
    warning: Option<(String, Instant)>,
    logged_at: Option<Instant>,
    has_logged_private_peer: bool,
}

/// A counted address, and a place in a header where it may be naming its clients.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Suspect {
    counted: Option<IpAddr>,
    /// A second proxy, between that one and the clients. Fly and Google put the app's public address there.
    between: Option<IpAddr>,
    header: String,
    /// The place, as `trusted_hops` counts it.
    hops: usize,
}

impl Default for ProxyWatch {
    fn default() -> Self {
        Self { started: Instant::now(), paused_until: AtomicU64::new(0), seen: Mutex::default() }
    }
}

impl ProxyWatch {
    /// The symptom and the lines to add, if it has been seen within the last hour.
    pub(crate) fn warning(&self) -> Option<String> {
        let warning = self.seen.lock().warning.clone();
        warning.filter(|(_, at)| at.elapsed() < WARNING_LIFE).map(|(text, _)| text)
    }

    pub(super) fn observe(
        &self,
        peer: Option<IpAddr>,
        counted: Option<IpAddr>,
        headers: &impl HeaderLines,
        options: &RateLimiterOptions,
    ) {
        let now = millis(self.started.elapsed());
        if now < self.paused_until.load(Relaxed) {
            return;
        }
        let Some(mut seen) = self.seen.try_lock() else { return };
        seen.forget_if_changed(options);
        seen.looks = (seen.looks + 1) % LOOKS_EACH_SECOND;
        if seen.looks == 0 {
            self.paused_until.store(now + 1000, Relaxed);
        }

        let configured = options.client_ip_header.as_str();
        // Once the configured header has been believed, another may well name our own proxies, and not clients.
        let others =
            USUAL_HEADERS.into_iter().filter(|usual| counted == peer && !usual.eq_ignore_ascii_case(configured));
        for header in std::iter::once(configured).chain(others) {
            let named: Vec<_> = hops(headers, header).take(MAX_HOPS).map_while(|hop| hop).collect();
            // Entries up to the counted address have been believed. The two after it have not.
            let believed = named.iter().position(|hop| Some(*hop) == counted).map_or(0, |index| index + 1);
            let mut between = None;
            for (index, &client) in named.iter().enumerate().skip(believed).take(2) {
                let suspect = Suspect { counted, between, header: header.to_owned(), hops: index + 1 };
                if seen.note(suspect, client, options) {
                    return;
                }
                between = Some(client);
            }
        }
    }
}

impl Seen {
    /// A reload may have cured the symptom.
    fn forget_if_changed(&mut self, options: &RateLimiterOptions) {
        let RateLimiterOptions { trusted_proxies, trusted_hops, client_ip_header, .. } = options;
        if (&self.under.0, &self.under.1, &self.under.2) != (trusted_proxies, trusted_hops, client_ip_header) {
            let under = (trusted_proxies.clone(), *trusted_hops, client_ip_header.clone());
            *self = Self { under, ..Self::default() };
        }
    }

    /// Notes one client behind a suspect, and tells whether that has made many.
    fn note(&mut self, suspect: Suspect, client: IpAddr, options: &RateLimiterOptions) -> bool {
        let is_inside = suspect.counted.is_none() || Network::PRIVATE.contains(suspect.counted);
        if !is_inside && Network::PRIVATE.contains(Some(client)) {
            // An office's own proxy, which names its desks.
            return false;
        }
        if is_inside && options.trusted_hops == 0 && !is_listed(suspect.counted, options) {
            self.log_private_peer(&suspect);
        }
        if self.clients.len() >= MAX_SUSPECTS {
            self.clients.clear();
        }
        let clients = self.clients.entry(suspect.clone()).or_default();
        if !clients.contains(&client) {
            clients.push(client);
        }
        if clients.len() < MANY {
            return false;
        }
        self.clients.retain(|other, _| other.counted != suspect.counted);
        let warning = suspect.warning(options);
        if self.logged_at.is_none_or(|at| at.elapsed() >= WARNING_LIFE) {
            self.logged_at = Some(Instant::now());
            tracing::warn!(target: "ratelimit", "{warning}");
        }
        self.warning = Some((warning, Instant::now()));
        true
    }

    /// A private address that forwards is almost surely the app's own proxy, so one request is enough to say so.
    fn log_private_peer(&mut self, Suspect { counted, header, .. }: &Suspect) {
        if !std::mem::replace(&mut self.has_logged_private_peer, true) {
            let peer = name(*counted);
            tracing::warn!(
                target: "ratelimit",
                "`{header}` came from {peer}, which is not a trusted proxy, so all clients behind it share its budget, \
                 or its place in `exempt_ips`; if it is yours, add \"{peer}\" to `trusted_proxies`"
            );
        }
    }
}

impl Suspect {
    fn warning(&self, options: &RateLimiterOptions) -> String {
        let Self { counted, between, header, hops } = self;
        let proxies = std::iter::once(*counted).chain(between.map(Some));
        let unlisted: Vec<_> = proxies.filter(|proxy| !is_listed(*proxy, options)).map(name).collect();

        let mut lines = Vec::new();
        if !header.eq_ignore_ascii_case(&options.client_ip_header) {
            lines.push(format!("set `client_ip_header = \"{header}\"`"));
        }
        if options.trusted_hops > 0 && options.trusted_hops != *hops as u64 {
            lines.push(format!("set `trusted_hops = {hops}`"));
        } else if options.trusted_hops == 0 && !unlisted.is_empty() {
            lines.push(format!(
                "add `trusted_proxies = {unlisted:?}` or, if your proxies' addresses change and nothing else can \
                 reach the app, `trusted_hops = {hops}`"
            ));
        } else if lines.is_empty() {
            // The count of hops is right, so it is the peer that was not believed.
            lines.push(format!("add \"{}\" to `trusted_proxies`", name(*counted)));
        }
        let also = between.map(|between| format!(", and so is {between}")).unwrap_or_default();
        format!(
            "{} is counted as one caller, but its `{header}` names many clients, who all share its budget; if it is \
             yours{also}, {}",
            name(*counted),
            lines.join(", and ")
        )
    }
}

/// As `trusted_proxies` spells it.
fn name(address: Option<IpAddr>) -> String {
    address.map_or("unix".into(), |address| address.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    struct RealIp(String);

    impl HeaderLines for RealIp {
        fn lines(&self, name: &str) -> impl DoubleEndedIterator<Item = &[u8]> {
            (name == "x-real-ip").then_some(self.0.as_bytes()).into_iter()
        }
    }

    #[test]
    fn the_warning_stands_until_the_options_change() {
        let (watch, mut options) = (ProxyWatch::default(), RateLimiterOptions::memory());
        let proxy = Some([100, 64, 0, 1].into());
        for client in 0..MANY {
            assert_eq!(watch.warning(), None);
            watch.observe(proxy, proxy, &RealIp(format!("192.0.2.{client}")), &options);
        }
        assert!(watch.warning().is_some_and(|warning| warning.starts_with("100.64.0.1 is counted as one caller")));
        options.trusted_hops = 1;
        watch.observe(proxy, proxy, &RealIp(String::new()), &options);
        assert_eq!(watch.warning(), None);
    }

    #[test]
    fn memory_is_bounded() {
        let (watch, options) = (ProxyWatch::default(), RateLimiterOptions::memory());
        for peer in 0..3000_u32 {
            let peer = Some(std::net::Ipv4Addr::from_bits(1 << 24 | peer).into());
            watch.paused_until.store(0, Relaxed);
            watch.observe(peer, peer, &RealIp("192.0.2.1".into()), &options);
            assert!((1..=MAX_SUSPECTS).contains(&watch.seen.lock().clients.len()));
        }
    }
}
