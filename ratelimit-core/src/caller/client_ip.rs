//! The client's address: the peer's, or what trusted proxies report.

use std::net::IpAddr;

pub(crate) use super::proxy_watch::ProxyWatch;
use crate::config::{Network, RateLimiterOptions};

/// A request's headers.
pub(crate) trait HeaderLines {
    /// The lines of the header with this name, in order.
    fn lines(&self, name: &str) -> impl DoubleEndedIterator<Item = &[u8]>;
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

/// The client, as far as the options' proxies vouch for it.
pub(crate) fn resolve(
    peer: Option<IpAddr>,
    headers: &impl HeaderLines,
    options: &RateLimiterOptions,
    watch: &ProxyWatch,
) -> Client {
    let peer = peer.map(|peer| peer.to_canonical());
    let hops = || hops(headers, &options.client_ip_header);
    let is_any_peer_trusted = options.trusted_hops > 0 && options.trusted_proxies.is_empty();
    let client = match options.trusted_hops {
        _ if !is_any_peer_trusted && !is_listed(peer, options) => Client::At(peer),
        0 => first_unlisted(peer, hops(), options),
        count => at_place(peer, hops(), count),
    };
    watch.observe(peer, client.address(), headers, options);
    client
}

pub(super) fn is_listed(address: Option<IpAddr>, options: &RateLimiterOptions) -> bool {
    options.trusted_proxies.iter().any(|network| network.contains(address))
}

/// Walks back from the peer while each hop is trusted, since only then did a proxy of ours write the
/// next entry. Whatever lies further left is the client's own text, and is never believed.
fn first_unlisted(
    peer: Option<IpAddr>,
    hops: impl Iterator<Item = Option<IpAddr>>,
    options: &RateLimiterOptions,
) -> Client {
    let mut client = peer;
    for hop in hops {
        if hop.is_none() {
            return Client::Behind(client);
        }
        client = hop;
        if !is_listed(client, options) {
            break;
        }
    }
    Client::At(client)
}

/// The entry that is `count` from the right. With no header at all, the peer itself is calling.
fn at_place(peer: Option<IpAddr>, hops: impl Iterator<Item = Option<IpAddr>>, count: u64) -> Client {
    let mut hops = hops.peekable();
    if hops.peek().is_none() {
        return Client::At(peer);
    }
    match hops.nth(count as usize - 1).flatten() {
        Some(client) => Client::At(Some(client)),
        None => Client::Behind(peer),
    }
}

/// The header's entries, from the right. One that is not an address is `None`.
pub(super) fn hops(headers: &impl HeaderLines, header: &str) -> impl Iterator<Item = Option<IpAddr>> {
    let is_forwarded = header.eq_ignore_ascii_case("forwarded");
    let entries = headers.lines(header).rev().flat_map(|line| split_from_right(line, b','));
    entries
        .filter(|entry| !entry.is_empty())
        .map(move |entry| if is_forwarded { address(for_parameter(entry)?) } else { address(entry) })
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
