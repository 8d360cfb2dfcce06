//! The client's address: the peer's, or what trusted proxies report.

use std::net::IpAddr;
use std::sync::Once;

use crate::config::{Network, RateLimiterOptions};

/// A request's headers.
pub(crate) trait HeaderLines {
    /// The lines of the header with this name, in order.
    fn lines(&self, name: &str) -> impl DoubleEndedIterator<Item = &[u8]>;
}

/// Notices a proxy that the options do not trust.
pub(crate) struct ProxyWatch {
    warning: Once,
}

impl Default for ProxyWatch {
    fn default() -> Self {
        Self { warning: Once::new() }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Client {
    At(Option<IpAddr>),
    /// A trusted proxy could not name its client, who gets the proxy's budget but not its exemption.
    Behind(Option<IpAddr>),
}

impl Client {
    pub(crate) fn address(self) -> Option<IpAddr> {
        let (Self::At(address) | Self::Behind(address)) = self;
        address
    }

    pub(crate) fn is_in(self, network: &Network) -> bool {
        matches!(self, Self::At(address) if network.contains(address))
    }
}

/// Walks back from the peer while each hop is trusted, since only then did a proxy of ours write the
/// next entry. Whatever lies further left is the client's own text, and is never read.
pub(crate) fn resolve(
    peer: Option<IpAddr>,
    headers: &impl HeaderLines,
    options: &RateLimiterOptions,
    ProxyWatch { warning }: &ProxyWatch,
) -> Client {
    let is_trusted = |hop| options.trusted_proxies.iter().any(|network| network.contains(hop));
    let (header, mut client) = (&*options.client_ip_header, peer.map(|peer| peer.to_canonical()));
    if !is_trusted(client) {
        if !warning.is_completed() && (client.is_none() || Network::PRIVATE.contains(client)) {
            warn_of_untrusted_proxy(headers, header, client, warning);
        }
        return Client::At(client);
    }

    let is_forwarded = header.eq_ignore_ascii_case("forwarded");
    let lines = headers.lines(header).rev();
    for entry in lines.flat_map(|line| split_from_right(line, b',')).filter(|entry| !entry.is_empty()) {
        let Some(hop) = (if is_forwarded { for_parameter(entry) } else { Some(entry) }).and_then(address) else {
            return Client::Behind(client);
        };
        client = Some(hop);
        if !is_trusted(client) {
            break;
        }
    }
    Client::At(client)
}

fn warn_of_untrusted_proxy(headers: &impl HeaderLines, header: &str, peer: Option<IpAddr>, warning: &Once) {
    let usual = [header, "x-forwarded-for", "forwarded", "x-real-ip"];
    let Some(header) = usual.into_iter().find(|header| headers.lines(header).next().is_some()) else { return };
    let peer = peer.map_or("unix".into(), |peer| peer.to_string());
    warning.call_once(|| {
        tracing::warn!(
            target: "ratelimit",
            "`{header}` came from {peer}, which is not a trusted proxy, so all clients behind it share its budget, \
             or its place in `exempt_ips`; if it is yours, add \"{peer}\" to `trusted_proxies`"
        );
    });
}

/// Splits outside quotes. From the right, so that a quote left open by the client cannot swallow
/// what a proxy added after it.
fn split_from_right(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let (mut is_quoted, mut at) = (false, text.len());
    let is_separator = move |byte: &u8| {
        at -= 1;
        if *byte == b'"' {
            let backslashes = text[..at].iter().rev().take_while(|byte| **byte == b'\\').count();
            is_quoted ^= !is_quoted || backslashes % 2 == 0;
        }
        *byte == separator && !is_quoted
    };
    text.rsplit(is_separator).map(<[u8]>::trim_ascii)
}

/// The `for` of one element of a `Forwarded` header.
fn for_parameter(element: &[u8]) -> Option<&[u8]> {
    split_from_right(element, b';').find_map(|pair| {
        pair.split_at_checked(4).filter(|(name, _)| name.eq_ignore_ascii_case(b"for=")).map(|(_, value)| value)
    })
}

/// An address, however a proxy spells it: quoted, in brackets, with a port or with a zone.
fn address(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?.trim_matches('"');
    let parse = |host: &str| host.parse().ok().or_else(|| host.split_once('%')?.0.parse().ok());
    let address: IpAddr = match text.strip_prefix('[') {
        Some(bracketed) => parse(bracketed.split_once(']')?.0),
        None => parse(text).or_else(|| parse(text.rsplit_once(':')?.0)),
    }?;
    Some(address.to_canonical())
}
