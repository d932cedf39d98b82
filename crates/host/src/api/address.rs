//! The address that the host puts into the URLs which it gives out.

use axum::http::HeaderMap;
use axum::http::header::HOST;

/// How clients reach this host, for the URLs that it hands out.
#[derive(Clone)]
pub enum Address {
    /// The scheme, with the host that the request names.
    Scheme(&'static str),
    Public(String),
}

impl Address {
    /// The address at which the sender of these headers has reached the host.
    pub fn base(&self, headers: &HeaderMap) -> String {
        let host = headers
            .get(HOST)
            .and_then(|host| host.to_str().ok())
            .unwrap_or_default();
        match self {
            Self::Scheme(scheme) => format!("{scheme}://{host}"),
            Self::Public(url) => url.trim_end_matches('/').to_owned(),
        }
    }
}
