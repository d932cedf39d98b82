//! Which connections may leave a seal.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use crossdex_session::{HostRule, Place, hint};
use hyper_util::client::proxy::matcher::Matcher;
use ipnet::IpNet;

use super::PROXY;

/// Loopback, link-local and private networks, and others that are not the internet.
const NOT_PUBLIC: [&str; 13] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "168.63.129.16/32",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.168.0.0/16",
    "224.0.0.0/3",
    "::/96",
    "64:ff9b:1::/48",
    "fc00::/6",
];
/// Its addresses end in an IPv4 address, which a router then dials.
const TRANSLATED: &str = "64:ff9b::/96";

/// The rules of one seal's network.
pub struct Gate {
    pub hosts: Vec<HostRule>,
    /// The gateway's private port. Inside, it has the same address.
    pub gateway: Option<SocketAddr>,
    /// The ports of the host's API, which no rule opens.
    pub own_ports: Vec<u16>,
    /// Hosts that the agent calls by itself and can do without. Their refusal is not worth a line in the log.
    pub unlogged: Vec<HostRule>,
    /// The user's own proxy, which the allowed connections then go through.
    pub outer_proxy: Matcher,
}

/// Where an allowed connection is dialled.
#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    /// These have been checked, and the name is not resolved again. With none, the name leads nowhere.
    Dial(Vec<SocketAddr>),
    Refuse(String),
}

impl Gate {
    /// A gate for these hosts alone.
    pub fn to(hosts: Vec<HostRule>) -> Self {
        Self {
            hosts,
            gateway: None,
            own_ports: Vec::new(),
            unlogged: Vec::new(),
            outer_proxy: Matcher::from_env(),
        }
    }

    /// The ports that the seal has on its own loopback: the proxy, the gateway, and those of the host's
    /// loopback that were allowed.
    pub(crate) fn ports(&self) -> Vec<SocketAddr> {
        let allowed = self.hosts.iter().filter_map(HostRule::on_loopback);
        let allowed = allowed.filter(|address| !self.own_ports.contains(&address.port()));
        [PROXY]
            .into_iter()
            .chain(self.gateway)
            .chain(allowed)
            .collect()
    }

    /// Judges a connection. A name is resolved only if it is allowed, since a lookup carries data too.
    pub(super) async fn judge<F: Future<Output = Vec<IpAddr>>>(
        &self,
        place: &Place,
        port: u16,
        resolve: impl FnOnce(String) -> F,
    ) -> Verdict {
        let asked = HostRule {
            place: place.clone(),
            port: Some(port),
        };
        let addresses = match place {
            Place::Address(address) if self.gateway == Some((*address, port).into()) => {
                return Verdict::Dial(Vec::from_iter(self.gateway));
            }
            Place::Address(address) if self.allows(place, port) || self.allows_all(port) => {
                vec![*address]
            }
            Place::Name(name) if self.allows(place, port) => resolve(name.clone()).await,
            _ => {
                let rule = HostRule {
                    port: Some(port).filter(|port| ![80, 443].contains(port)),
                    ..asked.clone()
                };
                return Verdict::Refuse(format!("The seal refused {asked}{}.", advice(&rule)));
            }
        };
        let addresses = addresses
            .iter()
            .map(|address| SocketAddr::new(address.to_canonical(), port));
        let (open, barred): (Vec<_>, Vec<_>) =
            addresses.partition(|address| self.obstacle(*address).is_none());
        match barred.first().and_then(|address| self.obstacle(*address)) {
            Some(reason) if open.is_empty() => {
                Verdict::Refuse(format!("The seal refused {asked}, which leads to {reason}"))
            }
            _ => Verdict::Dial(open),
        }
    }

    fn allows(&self, place: &Place, port: u16) -> bool {
        self.hosts.iter().any(|rule| rule.names(place, port))
    }

    fn allows_all(&self, port: u16) -> bool {
        let is_for_all = |rule: &HostRule| rule.place == Place::Anywhere;
        let has_the_port = |rule: &HostRule| rule.port.is_none_or(|own| own == port);
        self.hosts
            .iter()
            .any(|rule| is_for_all(rule) && has_the_port(rule))
    }

    /// Why an allowed name may not lead to this address.
    fn obstacle(&self, address: SocketAddr) -> Option<String> {
        let is_this_machine = is_this_machine(address.ip());
        if is_this_machine && self.own_ports.contains(&address.port()) {
            return Some("the host's own API. Nothing allows that.".to_owned());
        }
        let rule = HostRule {
            place: Place::Address(address.ip()),
            port: Some(address.port()),
        };
        let is_open = is_public(address.ip()) && !is_this_machine;
        (!is_open && !self.allows(&rule.place, address.port()))
            .then(|| format!("a local or private address{}.", advice(&rule)))
    }
}

fn advice(rule: &HostRule) -> String {
    hint(format!(
        "`--allow-host {rule}` allows it, and so does `hosts` under [sandbox] in the config file"
    ))
}

fn is_public(address: IpAddr) -> bool {
    let is_in = |network: &str| {
        network
            .parse()
            .is_ok_and(|network: IpNet| network.contains(&address))
    };
    match address {
        IpAddr::V6(address) if is_in(TRANSLATED) => {
            is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into())
        }
        _ => !NOT_PUBLIC.into_iter().any(is_in),
    }
}

/// Only a machine's own address can be bound.
fn is_this_machine(address: IpAddr) -> bool {
    address.is_loopback() || UdpSocket::bind((address, 0)).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Judges a connection to `target`, whose name has these addresses. No packet is sent.
    async fn verdict(rules: &str, target: &str, addresses: &str) -> String {
        let gate = Gate {
            own_ports: vec![4444],
            ..Gate::to(
                rules
                    .split_whitespace()
                    .map(|rule| rule.parse().unwrap())
                    .collect(),
            )
        };
        let HostRule { place, port } = target.parse().unwrap();
        let resolve = async |_| {
            let addresses = addresses.split_whitespace();
            addresses.map(|address| address.parse().unwrap()).collect()
        };
        match gate.judge(&place, port.unwrap(), resolve).await {
            Verdict::Dial(addresses) => format!("{addresses:?}"),
            Verdict::Refuse(words) => words.split('`').nth(1).unwrap_or("never").to_owned(),
        }
    }

    #[tokio::test]
    async fn a_name_leads_to_a_private_address_only_if_that_is_allowed_too() {
        let public = "203.0.113.7";
        for (rules, target, addresses, expected) in [
            ("a.test", "a.test:443", public, "[203.0.113.7:443]"),
            (
                "a.test",
                "b.test:443",
                "never resolved",
                "--allow-host b.test",
            ),
            (
                "a.test:443",
                "a.test:22",
                "never resolved",
                "--allow-host a.test:22",
            ),
            ("a.test", "203.0.113.7:443", "", "--allow-host 203.0.113.7"),
            (
                "a.test",
                "a.test:80",
                "10.0.0.5 203.0.113.7",
                "[203.0.113.7:80]",
            ),
            (
                "a.test",
                "a.test:80",
                "10.0.0.5",
                "--allow-host 10.0.0.5:80",
            ),
            ("a.test 10.0.0.5", "a.test:80", "10.0.0.5", "[10.0.0.5:80]"),
            (
                "a.test 10.0.0.5:81",
                "a.test:80",
                "10.0.0.5",
                "--allow-host 10.0.0.5:80",
            ),
            ("*", "203.0.113.7:22", "", "[203.0.113.7:22]"),
            ("*", "127.0.0.1:80", "", "--allow-host 127.0.0.1:80"),
            ("127.0.0.1", "127.0.0.1:4444", "", "never"),
            ("0.0.0.0", "0.0.0.0:4444", "", "never"),
            ("a.test 127.0.0.1:4444", "a.test:4444", "127.0.0.1", "never"),
        ] {
            assert_eq!(
                verdict(rules, target, addresses).await,
                expected,
                "{rules} {target}"
            );
        }
        let private = "0.0.0.0 127.9.9.9 169.254.1.1 172.31.0.1 192.168.0.1 100.100.0.1 :: ::1 \
            ::ffff:10.0.0.1 64:ff9b::a00:1 fd00::1 fe80::1 ff02::1";
        for address in private.split_whitespace() {
            assert!(
                verdict("*", "a.test:80", address)
                    .await
                    .starts_with("--allow-host"),
                "{address}"
            );
        }
    }
}
