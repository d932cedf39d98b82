//! The names under which a port is reached, and the checks that keep other people's web pages out.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use url::{Host, Url};

use crate::errors::turn_away;

/// How clients reach one port.
pub struct Site {
    pub is_loopback: bool,
    pub scheme: &'static str,
    pub public_url: Option<Url>,
}

impl Site {
    pub const LOOPBACK: Self = Self {
        is_loopback: true,
        scheme: "http",
        public_url: None,
    };

    fn objection(&self, headers: &HeaderMap) -> Option<&'static str> {
        let [host, origin] = [HOST, ORIGIN].map(|name| {
            headers
                .get(name)
                .map(|value| value.to_str().unwrap_or_default())
        });
        if host.is_some_and(|host| !self.answers_to(host)) {
            return Some(
                "this server does not answer to that Host; behind a reverse proxy, start it with --public-url",
            );
        }
        origin
            .is_some_and(|origin| !self.is_own(origin, host.unwrap_or_default()))
            .then_some("requests from other web origins are refused")
    }

    /// A foreign name that leads to loopback is a page's DNS trick.
    fn answers_to(&self, host: &str) -> bool {
        let is_public = |name: &str| {
            self.public_url
                .as_ref()
                .and_then(Url::host_str)
                .is_some_and(|public| public.eq_ignore_ascii_case(name))
        };
        !self.is_loopback
            || host
                .parse::<Authority>()
                .is_ok_and(|host| is_loopback(host.host()) || is_public(host.host()))
    }

    fn is_own(&self, origin: &str, host: &str) -> bool {
        // Anyone can point a name of theirs at us, but not an address.
        let cannot_be_rebound = |host: Authority| {
            is_loopback(host.host()) || !matches!(Host::parse(host.host()), Ok(Host::Domain(_)))
        };
        self.public_url
            .as_ref()
            .is_some_and(|public| public.origin().ascii_serialization() == origin)
            || (origin.split_once("://") == Some((self.scheme, host))
                && host.parse().is_ok_and(cannot_be_rebound))
    }
}

pub(crate) async fn same_site(
    State(site): State<Arc<Site>>,
    request: Request,
    next: Next,
) -> Response {
    match site.objection(request.headers()) {
        Some(reason) => turn_away(&request, StatusCode::FORBIDDEN, "forbidden", reason),
        None => next.run(request).await,
    }
}

/// Whether a client that names this host can only be on this machine.
pub fn is_loopback(host: &str) -> bool {
    match Host::parse(host) {
        Ok(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        Ok(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Ok(Host::Ipv6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => false,
    }
}
