//! Where requests go, and with which key.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use crossdex_translate::Wire;
use reqwest::header::{HeaderMap, HeaderName};
use secrecy::{ExposeSecret, SecretString};

use crate::catalog::facts::Facts;
use crate::providers::base_url::BaseUrl;
use crate::providers::key::Key;
use crate::providers::presets::Preset;

/// Makes the command with which Codex prints its own catalog.
pub type Lister = Box<dyn Fn() -> tokio::process::Command + Send + Sync>;

/// A provider as the user has set it up.
pub struct Provider {
    /// As in `[providers.NAME]`. A bare URL has none.
    pub name: Option<String>,
    pub base_url: BaseUrl,
    /// For its listing, and for the models that have no other.
    pub wire: Wire,
    pub key: Option<Arc<Key>>,
    /// The user's choice. In `Authorization` the key follows `Bearer`.
    pub key_header: Option<HeaderName>,
    /// Where the key came from, to tell the user what to correct.
    pub key_variable: Option<String>,
    pub preset: Option<&'static Preset>,
    /// Only the ChatGPT plan has one, since only Codex has its login.
    pub lister: Option<Lister>,
    /// Where the ChatGPT plan says which backend a workspace uses.
    pub accounts_url: Option<BaseUrl>,
    /// For all its models.
    pub facts: Facts,
    pub headers: HeaderMap,
    /// How often a passing fault is tried again.
    pub retries: u32,
    /// Further requests wait their turn. With none, a llama-server gets as many as it has slots.
    pub max_concurrent: Option<NonZeroU32>,
    pub connect_timeout: Duration,
    /// How long the provider may send nothing. Our keep-alives switch off Codex's own timer.
    pub idle_timeout: Duration,
}

impl Provider {
    pub const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(600);
    pub const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
    pub const DEFAULT_RETRIES: u32 = 2;

    /// One with no key, and the usual settings.
    pub fn at(base_url: BaseUrl) -> Self {
        Self {
            name: None,
            base_url,
            wire: Wire::default(),
            key: None,
            key_header: None,
            key_variable: None,
            preset: None,
            lister: None,
            accounts_url: None,
            facts: Facts::default(),
            headers: HeaderMap::new(),
            retries: Self::DEFAULT_RETRIES,
            max_concurrent: None,
            connect_timeout: Self::DEFAULT_CONNECT_TIMEOUT,
            idle_timeout: Self::DEFAULT_IDLE_TIMEOUT,
        }
    }

    pub fn is_plan(&self) -> bool {
        self.preset.is_some_and(|preset| preset.is_plan)
    }

    /// The key of a model's table in the config file.
    pub fn config_key(&self, model: &str) -> String {
        let key = self
            .name
            .as_ref()
            .map_or_else(|| model.to_owned(), |name| format!("{name}/{model}"));
        format!("[models.{}]", toml::Value::String(key))
    }

    /// The present key, and those that it has replaced.
    pub fn keys(&self) -> Vec<SecretString> {
        self.key.as_ref().map(|key| key.all()).unwrap_or_default()
    }

    /// Its keys, and the passwords in its URL and its headers.
    pub(crate) fn secrets(&self) -> Vec<SecretString> {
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
        let others = in_headers.chain(self.base_url.password());
        self.keys()
            .into_iter()
            .chain(others.map(SecretString::from))
            .collect()
    }

    /// Providers quote the key in their errors.
    pub(crate) fn redact(&self, text: &str) -> String {
        let secrets = self.secrets();
        // Local servers are given stand-ins such as "x", which must not riddle every message.
        let secrets = secrets
            .iter()
            .map(ExposeSecret::expose_secret)
            .filter(|secret| secret.len() > 5);
        secrets.fold(text.to_owned(), |text, secret| {
            text.replace(secret, "[key]")
                .replace(&secret.replace('/', "\\/"), "[key]")
        })
    }
}
