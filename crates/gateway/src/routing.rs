//! Which provider a model's name means. With several, a model is `provider/model`; with one, its
//! bare id.

use crate::assist::search::{SearchSettings, Searcher};
use crate::assist::vision::{Describer, VisionSettings};
use crate::catalog::price::Pricing;
use crate::masking::{can_be_masked, masked};
use crate::origin::Origin;
use crate::precedents::Precedents;
use bytes::Bytes;
use secrecy::{ExposeSecret, SecretString};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::join_all;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::catalog::entries::{self, CatalogModel};
use crate::catalog::facts::Facts;
use crate::catalog::models_file::ModelsFile;
use crate::catalog::table::ModelTable;
use crate::providers::backend::Backend;
use crate::providers::base_url::{BaseUrl, is_loopback};
use crate::providers::provider::Provider;

/// Codex asks for this by itself, whatever the provider.
pub(crate) const SIDE_MODEL: &str = "codex-auto-review";

/// What the gateway is set up with.
#[derive(Default)]
pub struct GatewaySettings {
    /// The first takes the models that no other claims.
    pub providers: Vec<Provider>,
    /// Reached only as a fallback or through an alias.
    pub spares: Vec<Provider>,
    /// For requests that name none.
    pub default_model: Option<String>,
    /// The user's facts, by `provider/model` or by the bare id. The long form also adds a model to
    /// the catalog.
    pub models: IndexMap<String, Facts>,
    pub aliases: IndexMap<String, String>,
    pub models_file: ModelsFile,
    pub table: Arc<ModelTable>,
    /// Providers of the config file that cannot be used, each with the reason.
    pub left_out: IndexMap<String, String>,
    pub search: Option<SearchSettings>,
    pub vision: Option<VisionSettings>,
    /// Where to save each exchange.
    pub dump: Option<PathBuf>,
    /// Beside the providers' keys, these are masked in every request.
    pub secrets: Vec<SecretString>,
}

/// One version of the settings, with what has been learned of its providers.
pub struct Routing {
    /// Never empty.
    pub backends: Vec<Arc<Backend>>,
    spares: Vec<Arc<Backend>>,
    pub default_model: Option<String>,
    aliases: IndexMap<String, String>,
    models_file: ModelsFile,
    /// Providers that cannot be used, each with the reason.
    pub left_out: IndexMap<String, String>,
    pub(crate) search: Option<Arc<Searcher>>,
    pub(crate) vision: Option<Describer>,
    pub(crate) dump: Option<PathBuf>,
    pub(crate) precedents: Precedents,
    secrets: Vec<SecretString>,
}

/// A provider, and its own id for a model.
#[derive(Clone)]
pub struct Route {
    pub backend: Arc<Backend>,
    pub id: String,
}

/// A route in terms that outlast a change of the config.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    /// `None` for a provider that is only a URL.
    pub provider: Option<String>,
    pub url: String,
    pub model: String,
}

impl fmt::Display for Pin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.provider {
            Some(provider) => write!(formatter, "{provider}/{}", self.model),
            None => write!(formatter, "{} at {}", self.model, self.url),
        }
    }
}

impl Route {
    pub fn pin(&self) -> Pin {
        let provider = self.backend.provider();
        Pin {
            provider: provider.name.clone(),
            url: provider.base_url.to_string(),
            model: self.id.clone(),
        }
    }

    /// A plan is paid for already.
    pub fn pricing(&self) -> Pricing {
        if self.backend.provider().is_plan() {
            Pricing::Free
        } else {
            self.backend.model(&self.id).facts.pricing()
        }
    }

    /// The model of that name, if this provider has it.
    pub fn sibling(&self, name: &str) -> Option<Self> {
        let id = self.backend.bare_id(name);
        self.backend.knows_model(id).then(|| Self {
            backend: self.backend.clone(),
            id: id.to_owned(),
        })
    }

    fn long_name(&self) -> String {
        self.backend
            .provider()
            .name
            .as_ref()
            .map_or_else(|| self.id.clone(), |name| format!("{name}/{}", self.id))
    }
}

impl Routing {
    pub(crate) fn new(settings: GatewaySettings) -> Result<Arc<Self>, reqwest::Error> {
        let GatewaySettings {
            providers,
            spares,
            secrets,
            default_model,
            models,
            aliases,
            models_file,
            table,
            left_out,
            search,
            vision,
            dump,
        } = settings;
        let names: Vec<_> = providers
            .iter()
            .filter_map(|provider| provider.name.clone())
            .filter(|_| providers.len() > 1)
            .collect();
        let backend = |(place, provider): (usize, Provider)| {
            let own_models = models_file.of_provider(names.get(place), place == 0, &names);
            Backend::new(provider, models.clone(), own_models, table.clone())
        };
        let backends = providers
            .into_iter()
            .enumerate()
            .map(backend)
            .collect::<Result<_, _>>()?;
        let spares = spares
            .into_iter()
            .map(|spare| Backend::new(spare, models.clone(), ModelsFile::default(), table.clone()))
            .collect::<Result<_, _>>()?;
        Ok(Arc::new(Self {
            backends,
            spares,
            default_model,
            aliases,
            models_file,
            left_out,
            search: search.map(Searcher::new).transpose()?.map(Arc::new),
            vision: vision.map(Describer::new),
            dump,
            secrets,
            precedents: Precedents::default(),
        }))
    }

    fn with_prefix<'b>(
        mut backends: impl Iterator<Item = &'b Arc<Backend>>,
        name: &str,
    ) -> Option<Route> {
        backends.find_map(|backend| {
            backend.without_provider(name).map(|_| Route {
                backend: backend.clone(),
                id: backend.bare_id(name).to_owned(),
            })
        })
    }

    fn direct(&self, name: &str) -> Route {
        Self::with_prefix(self.backends.iter(), name).unwrap_or_else(|| {
            let backend = self
                .backends
                .iter()
                .find(|backend| backend.knows_model(name))
                .unwrap_or(&self.backends[0]);
            Route {
                backend: backend.clone(),
                id: name.to_owned(),
            }
        })
    }

    /// For a name in the config file, which may mean a spare.
    fn configured(&self, name: &str) -> Route {
        let name = self.aliases.get(name).map_or(name, String::as_str).trim();
        Self::with_prefix(self.spares.iter(), name).unwrap_or_else(|| self.direct(name))
    }

    /// For a name in the config file. It must leave no doubt about the provider, so the first one
    /// does not get what nobody claims. `beside` is the provider of the model that it stands in for.
    fn meant(&self, name: &str, beside: Option<&Arc<Backend>>) -> Result<Route, String> {
        let name = self.aliases.get(name).map_or(name, String::as_str).trim();
        if let Some(route) = Self::with_prefix(self.spares.iter().chain(&self.backends), name) {
            return Ok(route);
        }
        let on = |backend: &Arc<Backend>| Route {
            backend: backend.clone(),
            id: name.to_owned(),
        };
        let prefix = name.split_once('/').map(|(prefix, _)| prefix.trim());
        if let Some(prefix) = prefix
            && let Some(reason) = self.left_out.get(&prefix.to_lowercase())
        {
            return Err(format!("the provider {prefix} cannot be used: {reason}"));
        }
        if let Some(own) = beside.filter(|own| own.knows_model(name)) {
            return Ok(on(own));
        }
        let listers: Vec<_> = self
            .backends
            .iter()
            .filter(|backend| backend.knows_model(name))
            .collect();
        // The conversation is there already, and without a listing any id may be right.
        if let Some(own) = beside
            && listers.is_empty()
            && !own.has_listing()
        {
            return Ok(on(own));
        }
        match (&listers[..], &self.backends[..]) {
            ([only], _) => Ok(on(only)),
            ([], [only]) if self.left_out.is_empty() => Ok(on(only)),
            ([], _) => Err(format!(
                "no provider in the config file has `{name:.100}`; name it as provider/model"
            )),
            _ => Err(format!(
                "several providers have `{name:.100}`; name it as provider/model"
            )),
        }
    }

    pub fn route(&self, name: &str) -> Route {
        if self.is_alias(name) {
            self.configured(name)
        } else {
            self.direct(name)
        }
    }

    pub fn is_alias(&self, name: &str) -> bool {
        self.aliases.contains_key(name)
    }

    /// Refuses a name that is meant for a provider which is not here. The first provider would
    /// otherwise get it.
    pub fn checked_route(&self, name: &str) -> Result<Route, String> {
        let is_the_default = self.default_model.as_deref() == Some(name);
        let route = self.route(name);
        if self.is_alias(name) {
            return self.meant(name, None);
        }
        let Some((prefix, _)) = name.split_once('/') else {
            return Ok(route);
        };
        if route.backend.without_provider(name).is_some() || route.backend.knows_model(name) {
            return Ok(route);
        }
        if let Some(reason) = self.left_out.get(&prefix.to_lowercase()) {
            return Err(format!("the provider {prefix} cannot be used: {reason}"));
        }
        let listed = route.backend.listing.models();
        let has_such_ids = listed.is_empty() || listed.iter().any(|model| model.id.contains('/'));
        if self.backends.len() > 1 && (is_the_default || !has_such_ids) {
            return Err(format!(
                "there is no provider {prefix:.100}, and no other lists `{name:.100}`"
            ));
        }
        Ok(route)
    }

    /// For a name that a conversation is about to be tied to. It must leave no doubt about the
    /// provider.
    pub async fn find(&self, name: &str) -> Result<Route, String> {
        self.settle(name).await;
        let route = self.checked_route(name)?;
        if self.is_alias(name)
            || self.backends.len() == 1
            || route.backend.without_provider(name).is_some()
        {
            return Ok(route);
        }
        match self
            .backends
            .iter()
            .filter(|backend| backend.knows_model(name))
            .count()
        {
            1 => Ok(route),
            0 => Err("no provider lists it".to_owned()),
            _ => Err("several providers have it; name it as provider/model".to_owned()),
        }
    }

    /// The same provider as before: the one of that name on that machine or, if either has no name,
    /// at that URL.
    pub fn pinned(&self, pin: &Pin) -> Result<Route, String> {
        let is_same = |backend: &&Arc<Backend>| match (&backend.provider().name, &pin.provider) {
            (Some(name), Some(pinned)) => name.eq_ignore_ascii_case(pinned),
            _ => backend.provider().base_url.to_string() == pin.url,
        };
        if let Some(backend) = self.backends.iter().chain(&self.spares).find(is_same) {
            let url = &backend.provider().base_url;
            let is_in_place = |was: BaseUrl| {
                was.host() == url.host() || (is_loopback(was.host()) && is_loopback(url.host()))
            };
            if !pin.url.parse().is_ok_and(is_in_place) {
                return Err(format!(
                    "its provider was at {}, and is now at {url}; choose the model again to follow it",
                    pin.url
                ));
            }
            return Ok(Route {
                backend: backend.clone(),
                id: pin.model.clone(),
            });
        }
        let provider = pin.provider.as_ref().unwrap_or(&pin.url);
        let reason = self
            .left_out
            .get(provider)
            .map_or("it is not among the host's providers", String::as_str);
        Err(format!("the provider {provider} cannot be used: {reason}"))
    }

    /// Where there is only one provider, every thread is on it. Its default model answers a name
    /// that it does not have.
    pub(crate) fn sole_provider(&self, name: &str) -> Option<Route> {
        let [only] = &self.backends[..] else {
            return None;
        };
        if !self.spares.is_empty() || !self.left_out.is_empty() {
            return None;
        }
        let usual = self
            .models()
            .into_iter()
            .find(|model| model.is_offered)
            .filter(|_| !only.knows_model(name));
        Some(self.route(usual.as_ref().map_or(name, |model| &model.id)))
    }

    /// Gives the providers that `name` may mean a moment to list their models.
    pub(crate) async fn settle(&self, name: &str) {
        let name = self.aliases.get(name).map_or(name, String::as_str);
        match Self::with_prefix(self.backends.iter().chain(&self.spares), name) {
            Some(route) => route.backend.listing.settle().await,
            None => {
                drop(join_all(self.backends.iter().map(|backend| backend.listing.settle())).await)
            }
        }
    }

    /// A fallback that leads to no provider for certain is passed over.
    pub(crate) fn fallbacks_of(&self, route: &Route) -> Vec<Route> {
        let names = route
            .backend
            .model(&route.id)
            .facts
            .fallback
            .unwrap_or_default();
        let usable = |name: &String| {
            let meant = self.meant(name, Some(&route.backend));
            if let Err(reason) = &meant
                && route.backend.is_news(reason.clone())
            {
                tracing::warn!(target: "gateway", "passing over the fallback {name}: {reason}");
            }
            meant.ok()
        };
        names
            .iter()
            .filter_map(usable)
            // A list for a whole provider may name one of its own models.
            .filter(|other| other.pin() != route.pin())
            .collect()
    }

    /// The model that the config file names for searching or seeing. No other provider stands in for a missing one.
    pub async fn helper(&self, name: &str) -> Result<Route, String> {
        self.settle(name).await;
        let route = self.meant(name, None)?;
        route.backend.listing.settle().await;
        let meant = self.aliases.get(name).map_or(name, String::as_str);
        if route.backend.without_provider(meant).is_some() || route.backend.knows_model(&route.id) {
            return Ok(route);
        }
        Err(format!("no provider in the config file has {name}"))
    }

    pub fn has_plan(&self) -> bool {
        self.providers().any(Provider::is_plan)
    }

    pub fn has_search(&self) -> bool {
        self.search.is_some()
    }

    /// All that must reach no model, as far as it can be told from ordinary text.
    pub fn secrets(&self) -> Vec<SecretString> {
        let of_search = self
            .search
            .iter()
            .filter_map(|searcher| searcher.provider());
        let of_providers = self
            .providers()
            .chain(of_search)
            .flat_map(Provider::secrets);
        let mut secrets: Vec<SecretString> = Vec::new();
        for secret in self
            .secrets
            .iter()
            .cloned()
            .chain(of_providers)
            .filter(can_be_masked)
        {
            if !secrets
                .iter()
                .any(|known| known.expose_secret() == secret.expose_secret())
            {
                secrets.push(secret);
            }
        }
        secrets
    }

    /// A request's body with those secrets masked, and the asker's own token too. `None` if it has none.
    pub(crate) fn masked(&self, body: &[u8], origin: &Origin) -> Option<Bytes> {
        masked(body, self.secrets().iter().chain(&origin.pass))
    }

    /// Every key in use, the search service's too.
    pub fn keys(&self) -> Vec<SecretString> {
        let of_search = self
            .search
            .iter()
            .filter_map(|searcher| searcher.provider());
        self.providers()
            .chain(of_search)
            .flat_map(Provider::keys)
            .collect()
    }

    /// The name by which clients know a model.
    pub fn name_of(&self, route: &Route) -> String {
        let is_the_only_provider =
            matches!(&self.backends[..], [only] if Arc::ptr_eq(only, &route.backend));
        if is_the_only_provider {
            route.id.clone()
        } else {
            route.long_name()
        }
    }

    /// Under its alias, or else its usual name.
    pub fn model(&self, name: &str) -> CatalogModel {
        let route = self.route(name);
        let id = if self.aliases.contains_key(name) {
            name.to_owned()
        } else {
            self.name_of(&route)
        };
        CatalogModel {
            id,
            is_offered: true,
            ..route.backend.model(&route.id)
        }
    }

    /// Whether a name in the config file leads to a model that its provider does not list.
    pub fn is_dangling(&self, name: &str) -> bool {
        let route = self.configured(name);
        !route.backend.knows_model(&route.id) && !route.backend.listing.models().is_empty()
    }

    /// Whether the user or a provider vouches for this name.
    pub fn knows_model(&self, name: &str) -> bool {
        let route = self.route(name);
        self.aliases.contains_key(name) || route.backend.knows_model(&route.id)
    }

    /// The first is Codex's default.
    pub fn models(&self) -> Vec<CatalogModel> {
        let listed = self.backends.iter().flat_map(|backend| {
            let named = |model: CatalogModel| CatalogModel {
                id: self.name_of(&Route {
                    backend: backend.clone(),
                    id: model.id,
                }),
                ..model
            };
            backend.models().into_iter().map(named)
        });
        let aliases = self
            .aliases
            .keys()
            .filter(|alias| *alias != SIDE_MODEL)
            .map(|alias| self.model(alias));
        let mut all = IndexMap::new();
        for model in self
            .default_model
            .iter()
            .map(|name| self.model(name))
            .chain(listed)
            .chain(aliases)
        {
            all.entry(model.id.clone()).or_insert(model);
        }
        all.into_values().collect()
    }

    /// Fetches the listings that are old.
    pub async fn freshen(&self) {
        join_all(
            self.backends
                .iter()
                .map(|backend| backend.listing.freshen()),
        )
        .await;
    }

    pub fn catalog(&self, models: &[CatalogModel]) -> Value {
        let owner = |model: &CatalogModel| {
            let route = self.route(&model.id);
            let provider = route.backend.provider();
            provider
                .name
                .clone()
                .unwrap_or_else(|| provider.base_url.host().to_owned())
        };
        entries::body(models, &self.models_file, self.vision.is_some(), owner)
    }

    pub fn providers(&self) -> impl Iterator<Item = &Provider> {
        self.backends
            .iter()
            .chain(&self.spares)
            .map(|backend| backend.provider())
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.providers()
            .fold(text.to_owned(), |text, provider| provider.redact(&text))
    }
}
