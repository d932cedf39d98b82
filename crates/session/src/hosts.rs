//! The hosts that a sealed session may reach.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const FORM: &str =
    "give a host, as in example.com, *.example.com, example.com:8443 or 10.0.0.5:5432";

/// A name, a family of names or an address, with one port or with all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    pub place: Place,
    pub port: Option<u16>,
}

/// Where a connection leads.
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    Name(String),
    /// Every name that ends in a dot and then this.
    Below(String),
    Address(IpAddr),
    /// Every name, and every public address.
    Anywhere,
}

impl Place {
    /// Reads a name or an address as a URL has it.
    pub fn of(host: &str) -> Option<Self> {
        Some(match url::Host::parse(host).ok()? {
            url::Host::Ipv4(address) => Self::Address(address.into()),
            url::Host::Ipv6(address) => Self::Address(address.to_canonical()),
            url::Host::Domain(name) => {
                let name = name.strip_suffix('.').unwrap_or(&name);
                let is_plain = |sign: char| sign.is_ascii_alphanumeric() || "-_".contains(sign);
                let is_a_label = |label: &str| !label.is_empty() && label.chars().all(is_plain);
                if name.len() > 253 || !name.split('.').all(is_a_label) {
                    return None;
                }
                Self::Name(name.to_owned())
            }
        })
    }
}

impl HostRule {
    /// The rule for the server of a URL. `localhost` stands for this machine there.
    pub fn of_url(url: &str) -> Option<Self> {
        let url = url::Url::parse(url.trim()).ok()?;
        let host = match url.host_str()? {
            "localhost" => "127.0.0.1",
            host => host,
        };
        Some(Self {
            place: Place::of(host)?,
            port: Some(url.port_or_known_default()?),
        })
    }

    /// Whether it names this place and port. `Anywhere` names no address.
    pub fn names(&self, place: &Place, port: u16) -> bool {
        let fits = match (&self.place, place) {
            (Place::Anywhere, Place::Name(_)) => true,
            (Place::Below(parent), Place::Name(name)) => name
                .strip_suffix(parent)
                .is_some_and(|start| start.ends_with('.')),
            (own, other) => own == other,
        };
        fits && self.port.is_none_or(|own| own == port)
    }

    /// Its address and port, if it names one port on this machine's loopback.
    pub fn on_loopback(&self) -> Option<SocketAddr> {
        match self.place {
            Place::Address(address) if address.is_loopback() => Some((address, self.port?).into()),
            _ => None,
        }
    }
}

impl FromStr for HostRule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if let Ok(address) = text.parse::<IpAddr>() {
            return Ok(Self {
                place: Place::Address(address.to_canonical()),
                port: None,
            });
        }
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => {
                let port = port.parse().ok().filter(|port| *port > 0);
                (host, Some(port.ok_or(FORM)?))
            }
            None => (text, None),
        };
        let place = match (host, host.strip_prefix("*.").map(Place::of)) {
            ("*", _) => Place::Anywhere,
            (_, Some(Some(Place::Name(parent)))) => Place::Below(parent),
            _ => Place::of(host).ok_or(FORM)?,
        };
        Ok(Self { place, port })
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Name(name) => write!(formatter, "{name}"),
            Place::Below(parent) => write!(formatter, "*.{parent}"),
            Place::Address(IpAddr::V6(address)) => write!(formatter, "[{address}]"),
            Place::Address(address) => write!(formatter, "{address}"),
            Place::Anywhere => write!(formatter, "*"),
        }?;
        self.port
            .map_or(Ok(()), |port| write!(formatter, ":{port}"))
    }
}

impl TryFrom<String> for HostRule {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        rule.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_are_read_as_people_type_them() {
        for (typed, meant) in [
            (" Example.COM. ", "example.com"),
            ("*.Example.org:443", "*.example.org:443"),
            ("::1", "[::1]"),
            ("[::ffff:10.0.0.5]:80", "10.0.0.5:80"),
            ("bücher.example", "xn--bcher-kva.example"),
            ("*", "*"),
        ] {
            assert_eq!(typed.parse::<HostRule>().unwrap().to_string(), meant);
            assert_eq!(typed.parse::<HostRule>(), meant.parse());
        }
        for wrong in [
            "",
            "https://example.com",
            "example.com/path",
            "a.com,b.com",
            "a*.com",
            "*.10.0.0.1",
            "10.0.0.0/8",
            "a.com:0",
            "a.com:99999",
        ] {
            assert!(wrong.parse::<HostRule>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_rule_names_only_its_own_hosts_and_ports() {
        for (rule, host, port, is_named) in [
            ("example.com", "EXAMPLE.com.", 22, true),
            ("example.com", "www.example.com", 443, false),
            ("example.com:443", "example.com", 80, false),
            ("*.example.com", "a.b.example.com", 443, true),
            ("*.example.com", "example.com", 443, false),
            ("*.example.com", "badexample.com", 443, false),
            ("127.0.0.1", "2130706433", 80, true),
            ("*", "example.com", 80, true),
            ("*", "10.0.0.1", 80, false),
        ] {
            let rule: HostRule = rule.parse().unwrap();
            let place = Place::of(host).unwrap();
            assert_eq!(rule.names(&place, port), is_named, "{rule} {host}");
        }
    }
}
