//! Which provider a model's name means. With several, a model is `provider/model`; with one, its bare id.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::future::join_all;
use indexmap::IndexMap;
use serde_json::Value;

use crate::{Backend, Model, ModelsFile, Provider, Settings, catalog};

/// Codex asks for these by itself, whatever the provider.
const SIDE_MODELS: [&str; 1] = ["codex-auto-review"];

pub struct Routing {
    /// Never empty.
    pub backends: Vec<Arc<Backend>>,
    spares: Vec<Arc<Backend>>,
    pub default_model: Option<String>,
    aliases: IndexMap<String, String>,
    models_file: ModelsFile,
    last_asked_for: Mutex<Option<String>>,
    pub(crate) dump: Option<PathBuf>,
}

/// A provider, and its own id for a model.
#[derive(Clone)]
pub struct Route {
    pub backend: Arc<Backend>,
    pub id: String,
}

impl Route {
    fn long_name(&self) -> String {
        self.backend.provider().name.as_ref().map_or_else(|| self.id.clone(), |name| format!("{name}/{}", self.id))
    }
}

impl Routing {
    pub(crate) fn new(settings: Settings) -> Result<Arc<Self>, reqwest::Error> {
        let Settings { providers, spares, default_model, models, aliases, models_file, dump } = settings;
        let names: Vec<_> =
            providers.iter().filter_map(|provider| provider.name.clone()).filter(|_| providers.len() > 1).collect();
        let backend = |(place, provider): (usize, Provider)| {
            let own_models = models_file.of_provider(names.get(place), place == 0, &names);
            Backend::new(provider, models.clone(), own_models)
        };
        let backends = providers.into_iter().enumerate().map(backend).collect::<Result<_, _>>()?;
        let spares = spares
            .into_iter()
            .map(|spare| Backend::new(spare, models.clone(), ModelsFile::default()))
            .collect::<Result<_, _>>()?;
        Ok(Arc::new(Self {
            backends,
            spares,
            default_model,
            aliases,
            models_file,
            last_asked_for: Mutex::default(),
            dump,
        }))
    }

    fn with_prefix<'b>(mut backends: impl Iterator<Item = &'b Arc<Backend>>, name: &str) -> Option<Route> {
        backends.find_map(|backend| {
            backend
                .without_provider(name)
                .map(|_| Route { backend: backend.clone(), id: backend.bare_id(name).to_owned() })
        })
    }

    fn direct(&self, name: &str) -> Route {
        Self::with_prefix(self.backends.iter(), name).unwrap_or_else(|| {
            let backend = self.backends.iter().find(|backend| backend.knows_model(name)).unwrap_or(&self.backends[0]);
            Route { backend: backend.clone(), id: name.to_owned() }
        })
    }

    /// For a name in the config file, which may mean a spare.
    fn configured(&self, name: &str) -> Route {
        let name = self.aliases.get(name).map_or(name, String::as_str).trim();
        Self::with_prefix(self.spares.iter(), name).unwrap_or_else(|| self.direct(name))
    }

    pub fn route(&self, name: &str) -> Route {
        if self.aliases.contains_key(name) {
            return self.configured(name);
        }
        let route = self.direct(name);
        if !SIDE_MODELS.contains(&name) || route.backend.knows_model(name) {
            return route;
        }
        let last = self.last_asked_for.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let first = || self.backends[0].models().into_iter().find(|model| model.is_offered).map(|model| model.id);
        self.default_model.clone().or(last).or_else(first).map_or(route, |main| self.configured(&main))
    }

    /// The model and then its fallbacks, once their providers have had a moment to list their models.
    pub(crate) async fn routes(&self, name: &str) -> Vec<Route> {
        match Self::with_prefix(self.backends.iter(), name) {
            Some(route) => route.backend.listing.settle().await,
            None => drop(join_all(self.backends.iter().map(|backend| backend.listing.settle())).await),
        }
        let route = self.route(name);
        if !SIDE_MODELS.contains(&name) {
            *self.last_asked_for.lock().unwrap_or_else(PoisonError::into_inner) = Some(name.to_owned());
        }
        let fallbacks = route.backend.model(&route.id).facts.fallback.unwrap_or_default();
        std::iter::once(route).chain(fallbacks.iter().map(|name| self.configured(name))).collect()
    }

    /// The name by which clients know a model.
    pub fn name_of(&self, route: &Route) -> String {
        let is_the_only_provider = matches!(&self.backends[..], [only] if Arc::ptr_eq(only, &route.backend));
        if is_the_only_provider { route.id.clone() } else { route.long_name() }
    }

    /// Under its alias, or else its usual name.
    pub fn model(&self, name: &str) -> Model {
        let route = self.route(name);
        let id = if self.aliases.contains_key(name) { name.to_owned() } else { self.name_of(&route) };
        Model { id, is_offered: true, ..route.backend.model(&route.id) }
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
    pub fn models(&self) -> Vec<Model> {
        let listed = self.backends.iter().flat_map(|backend| {
            let named =
                |model: Model| Model { id: self.name_of(&Route { backend: backend.clone(), id: model.id }), ..model };
            backend.models().into_iter().map(named)
        });
        let aliases =
            self.aliases.keys().filter(|alias| !SIDE_MODELS.contains(&alias.as_str())).map(|alias| self.model(alias));
        let mut all = IndexMap::new();
        for model in self.default_model.iter().map(|name| self.model(name)).chain(listed).chain(aliases) {
            all.entry(model.id.clone()).or_insert(model);
        }
        all.into_values().collect()
    }

    /// Fetches the listings that are old.
    pub async fn freshen(&self) {
        join_all(self.backends.iter().map(|backend| backend.listing.freshen())).await;
    }

    pub fn catalog(&self, models: &[Model]) -> Value {
        let owner = |model: &Model| {
            let route = self.route(&model.id);
            let provider = route.backend.provider();
            provider.name.clone().unwrap_or_else(|| provider.base_url.host().to_owned())
        };
        catalog::body(models, &self.models_file, owner)
    }

    pub fn providers(&self) -> impl Iterator<Item = &Provider> {
        self.backends.iter().chain(&self.spares).map(|backend| backend.provider())
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.providers().fold(text.to_owned(), |text, provider| provider.redact(&text))
    }
}
