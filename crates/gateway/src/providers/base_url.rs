//! A provider's URL.

use std::fmt;
use std::str::FromStr;

use crossdex_translate::Wire;
use serde::Deserialize;
use url::{Host, Url};

use crate::providers::presets::{Preset, presets};

const ENDPOINTS: [(&str, Wire); 3] = [
    ("/chat/completions", Wire::Chat),
    ("/messages", Wire::Anthropic),
    ("/responses", Wire::Responses),
];

/// An http or https URL. It displays without its credentials and query.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct BaseUrl {
    url: Url,
    /// The wire of the endpoint, if the user gave the whole of one.
    endpoint: Option<Wire>,
}

impl BaseUrl {
    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub(crate) fn has_path(&self) -> bool {
        self.url.path() != "/"
    }

    pub(crate) fn is_tls(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// The hosted provider that this URL belongs to. A local port says nothing about what listens
    /// on it.
    pub fn preset(&self) -> Option<&'static Preset> {
        let of_origin = presets()
            .values()
            .filter(|preset| !preset.is_plan)
            .filter_map(|preset| {
                let url = Url::parse(preset.base_url.as_ref()?)
                    .ok()
                    .filter(|url| self.is_tls() && url.origin() == self.url.origin())?;
                Some((
                    preset,
                    self.url
                        .path()
                        .starts_with(url.path().trim_end_matches("v1"))
                        .then_some(url.path().len()),
                ))
            });
        // Two services may share a host.
        of_origin
            .max_by_key(|(_, shared_path)| *shared_path)
            .map(|(preset, _)| preset)
    }

    /// Providers with several wires name them in the path.
    pub fn wire(&self) -> Option<Wire> {
        let path = self.url.path().trim_end_matches('/');
        let endings = [
            ("/openai", Wire::Chat),
            ("/anthropic", Wire::Anthropic),
            ("/anthropic/v1", Wire::Anthropic),
            ("/publishers/google", Wire::Gemini),
        ];
        let by_ending = endings
            .into_iter()
            .find_map(|(ending, wire)| path.ends_with(ending).then_some(wire));
        self.endpoint
            .or(by_ending)
            .or(path.contains("/openai/deployments/").then_some(Wire::Chat))
    }

    pub(crate) fn password(&self) -> Option<&str> {
        self.url.password()
    }

    pub(crate) fn path(&self) -> &str {
        self.url.path()
    }

    /// With its credentials, query and endpoint, so that it parses to the same URL.
    pub fn in_full(&self) -> String {
        let endpoint = ENDPOINTS
            .iter()
            .find(|(_, wire)| Some(*wire) == self.endpoint);
        match endpoint {
            Some((path, _)) => self.join(path.trim_start_matches('/')).into(),
            None => self.url.to_string(),
        }
    }

    pub(crate) fn whole(&self) -> Url {
        self.url.clone()
    }

    pub(crate) fn join(&self, path: &str) -> Url {
        self.with_path(self.url.path().trim_end_matches('/'), path)
    }

    /// Anthropic's and Google's own clients add the version, so their imitators give URLs without
    /// it.
    pub(crate) fn versioned(&self, version: &str, path: &str) -> Url {
        let last = self
            .url
            .path()
            .trim_end_matches('/')
            .rsplit('/')
            .next()
            .unwrap_or_default();
        let has_version = last
            .strip_prefix('v')
            .is_some_and(|rest| rest.starts_with(char::is_numeric));
        if has_version || self.endpoint.is_some() {
            self.join(path)
        } else {
            self.join(&format!("{version}/{path}"))
        }
    }

    /// A server's own API, which sits beside its OpenAI-style one.
    pub(crate) fn sibling(&self, path: &str) -> Url {
        let base = self.url.path().trim_end_matches('/');
        self.with_path(
            base.strip_suffix("/v1")
                .or(base.strip_suffix("/openai"))
                .unwrap_or(base),
            path,
        )
    }

    fn with_path(&self, base: &str, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{base}/{path}"));
        url
    }
}

/// Takes a host as a URL or a `Host` header spells it.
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

impl FromStr for BaseUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url
            .ok_or("a base URL starts with http:// or https://, as in http://localhost:8080/v1")?;
        // Providers' docs often show the whole endpoint.
        let path = url.path().trim_end_matches('/').to_owned();
        let of_gemini = path
            .rsplit_once("/models/")
            .filter(|(_, model)| model.to_lowercase().ends_with("generatecontent"));
        let found = ENDPOINTS
            .into_iter()
            .find_map(|(endpoint, wire)| Some((path.strip_suffix(endpoint)?, wire)))
            .or(of_gemini.map(|(base, _)| (base, Wire::Gemini)));
        if let Some((base, _)) = found {
            url.set_path(base);
        }
        Ok(Self {
            url,
            endpoint: found.map(|(_, wire)| wire),
        })
    }
}

impl TryFrom<String> for BaseUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{}{}",
            self.url.origin().ascii_serialization(),
            self.url.path().trim_end_matches('/')
        )
    }
}
