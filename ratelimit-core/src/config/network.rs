//! An entry of `trusted_proxies` or `exempt_ips`.

use std::net::IpAddr;
use std::str::FromStr;

use ipnet::{IpNet, Ipv4Net};

/// An address, a CIDR range, `"private"` or `"unix"`.
///
/// ```
/// # use ratelimit_core::options::Network;
/// let office: Network = "192.0.2.0/24".parse()?;
/// assert!(office.contains(Some([192, 0, 2, 7].into())));
/// # Ok::<(), String>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Network(Kind);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Range(IpNet),
    Private,
    Unix,
}

impl Network {
    /// Loopback, link-local, RFC 1918 and unique local addresses.
    pub const PRIVATE: Self = Self(Kind::Private);
    /// Peers on a Unix socket.
    pub const UNIX: Self = Self(Kind::Unix);

    /// Whether the address is in this network. `None` is a peer that has none, as on a Unix socket.
    pub fn contains(&self, address: Option<IpAddr>) -> bool {
        match (self.0, address.map(|address| address.to_canonical())) {
            (Kind::Range(range), Some(address)) => range.contains(&address),
            (Kind::Private, Some(IpAddr::V4(v4))) => v4.is_private() || v4.is_loopback() || v4.is_link_local(),
            (Kind::Private, Some(IpAddr::V6(v6))) => {
                v6.is_unique_local() || v6.is_loopback() || v6.is_unicast_link_local()
            }
            (kind, address) => kind == Kind::Unix && address.is_none(),
        }
    }

    /// Whether they hold all of IPv4 or all of IPv6, in one range or in pieces.
    pub(super) fn cover_every_address(networks: &[Self]) -> bool {
        let range = |network: &Self| if let Kind::Range(range) = network.0 { Some(range) } else { None };
        IpNet::aggregate(&networks.iter().filter_map(range).collect()).iter().any(|range| range.prefix_len() == 0)
    }
}

impl FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = match &*text.to_lowercase() {
            "private" => return Ok(Self::PRIVATE),
            "unix" => return Ok(Self::UNIX),
            text => text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)),
        };
        let range = range.map_err(|_| "expected an address, a CIDR range, \"private\" or \"unix\"")?;
        // Addresses are compared in their IPv4 form where they have one.
        let as_v4 = match (range, range.addr().to_canonical()) {
            (IpNet::V6(_), IpAddr::V4(v4)) => {
                range.prefix_len().checked_sub(96).and_then(|bits| Ipv4Net::new(v4, bits).ok())
            }
            _ => None,
        };
        Ok(Self(Kind::Range(as_v4.map_or(range, IpNet::V4))))
    }
}
