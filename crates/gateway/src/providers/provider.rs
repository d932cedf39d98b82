//! Where requests go, and with which key.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crossdex_translate::Wire;
use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::{Host, Url};

use crate::catalog::facts::Facts;
use crate::providers::presets::{Preset, presets};

/// A provider as the user has set it up.
pub struct Provider {
    /// As in `[providers.NAME]`. A bare URL has none.
    pub name: Option<String>,
    pub base_url: BaseUrl,
    pub wire: Wire,
    pub key: Option<SecretString>,
    /// Where the key came from, to tell the user what to correct.
    pub key_variable: Option<String>,
    pub preset: Option<&'static Preset>,
    /// For all its models.
    pub facts: Facts,
    pub headers: HeaderMap,
    /// How often a passing fault is tried again.
    pub retries: u32,
    pub connect_timeout: Duration,
    /// How long the provider may send nothing. Our keep-alives switch off Codex's own timer.
    pub idle_timeout: Duration,
}

impl Provider {
    pub const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(600);
    pub const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
    pub const DEFAULT_RETRIES: u32 = 2;

    /// The key of a model's table in the config file.
    pub fn config_key(&self, model: &str) -> String {
        let key = self
            .name
            .as_ref()
            .map_or_else(|| model.to_owned(), |name| format!("{name}/{model}"));
        format!("[models.{}]", toml::Value::String(key))
    }

    /// Providers quote the key in their errors.
    pub(crate) fn redact(&self, text: &str) -> String {
        let key = self.key.as_ref().map(ExposeSecret::expose_secret);
        let is_secret = |name: &str| {
            ["key", "token", "secret", "auth"]
                .iter()
                .any(|word| name.contains(word))
        };
        let secret_headers = self
            .headers
            .iter()
            .filter(|(name, _)| is_secret(name.as_str()));
        let in_headers =
            secret_headers.filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next());
        // Local servers are given stand-ins such as "x", which must not riddle every message.
        let secrets = [key, self.base_url.0.password()]
            .into_iter()
            .flatten()
            .chain(in_headers)
            .filter(|secret| secret.len() > 5);
        secrets.fold(text.to_owned(), |text, secret| {
            text.replace(secret, "[key]")
                .replace(&secret.replace('/', "\\/"), "[key]")
        })
    }
}

/// An http or https URL. It displays without its credentials and query.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct BaseUrl(Url);

impl BaseUrl {
    pub fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    pub(crate) fn has_path(&self) -> bool {
        self.0.path() != "/"
    }

    pub(crate) fn is_tls(&self) -> bool {
        self.0.scheme() == "https"
    }

    /// The hosted provider that this URL belongs to. A local port says nothing about what listens
    /// on it.
    pub fn preset(&self) -> Option<&'static Preset> {
        let same_origin =
            |url: &String| Url::parse(url).is_ok_and(|url| url.origin() == self.0.origin());
        presets()
            .values()
            .find(|preset| self.is_tls() && preset.base_url.as_ref().is_some_and(same_origin))
    }

    pub(crate) fn join(&self, path: &str) -> Url {
        self.with_path(self.0.path().trim_end_matches('/'), path)
    }

    /// Anthropic's and Google's own clients add the version, so their imitators give URLs without
    /// it.
    pub(crate) fn versioned(&self, version: &str, path: &str) -> Url {
        let last = self
            .0
            .path()
            .trim_end_matches('/')
            .rsplit('/')
            .next()
            .unwrap_or_default();
        let has_version = last
            .strip_prefix('v')
            .is_some_and(|rest| rest.starts_with(char::is_numeric));
        if has_version {
            self.join(path)
        } else {
            self.join(&format!("{version}/{path}"))
        }
    }

    /// A server's own API, which sits beside its OpenAI-style one.
    pub(crate) fn sibling(&self, path: &str) -> Url {
        let base = self.0.path().trim_end_matches('/');
        self.with_path(
            base.strip_suffix("/v1")
                .or(base.strip_suffix("/openai"))
                .unwrap_or(base),
            path,
        )
    }

    fn with_path(&self, base: &str, path: &str) -> Url {
        let mut url = self.0.clone();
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
        let without = |endpoint| {
            url.path()
                .trim_end_matches('/')
                .strip_suffix(endpoint)
                .map(str::to_owned)
        };
        if let Some(base) = ["/chat/completions", "/messages", "/responses"]
            .into_iter()
            .find_map(without)
        {
            url.set_path(&base);
        }
        Ok(Self(url))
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
            self.0.origin().ascii_serialization(),
            self.0.path().trim_end_matches('/')
        )
    }
}
