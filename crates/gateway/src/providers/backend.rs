//! One provider, what is known of its models, and what its refusals have taught.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use crossdex_translate::{Learner, Notices, Quirk, Target};
use indexmap::{IndexMap, IndexSet};

use crate::catalog::entries::{CAUTIOUS_WINDOW, CatalogModel};
use crate::catalog::facts::Facts;
use crate::catalog::models_file::ModelsFile;
use crate::providers::client::Client;
use crate::providers::listing::{self, Listed, Listing, ListingError};
use crate::providers::presets::{self, Server};
use crate::providers::provider::Provider;

/// Clients choose model names, so what is kept per name needs a bound.
const MOST_REMEMBERED: usize = 4096;
/// Codex's prompt, tools and context take about 4,000 tokens before any work.
const TIGHT_WINDOW: u64 = 16_000;

/// A provider at work: its client, its listing and what has been learned of it.
pub struct Backend {
    pub(crate) client: Arc<Client>,
    pub(crate) listing: Arc<Listing>,
    configured: IndexMap<String, Facts>,
    models_file: ModelsFile,
    learned: Mutex<HashMap<String, Facts>>,
    said: Mutex<HashSet<String>>,
}

impl Backend {
    /// `configured` is by `provider/model` or by the bare id, and the models file by the bare id.
    pub(crate) fn new(
        provider: Provider,
        configured: IndexMap<String, Facts>,
        models_file: ModelsFile,
    ) -> Result<Arc<Self>, reqwest::Error> {
        let (client, learned, said) = (
            Arc::new(Client::new(provider)?),
            Mutex::default(),
            Mutex::default(),
        );
        Ok(Arc::new(Self {
            listing: Listing::new(client.clone()),
            client,
            configured,
            models_file,
            learned,
            said,
        }))
    }

    pub fn provider(&self) -> &Provider {
        &self.client.provider
    }

    /// Fetches the provider's listing now, and finds out what is wrong if that fails.
    pub async fn discover(&self) -> Result<(), ListingError> {
        match self.listing.refresh().await {
            Ok(()) => self.listing.check_bare_host().await,
            Err(failure) => Err(self.listing.diagnose(failure).await),
        }
    }

    /// Has a local server load the model, if that is the only way to learn its window.
    pub async fn discover_window(&self, id: &str) {
        let server = self
            .listing
            .server(&self.listing.models())
            .filter(|_| self.model(id).facts.context_window.is_none());
        if let Some(server) = server
            && server.load(&self.client, id).await
        {
            let _ = self.listing.refresh().await;
        }
    }

    /// Whether the user or the provider vouches for this id.
    pub fn knows_model(&self, id: &str) -> bool {
        self.is_chosen(id) || listing::find(&self.listing.models(), id).is_some()
    }

    /// Why the provider cannot serve a model, as far as its listing tells. One that lacks it is
    /// fetched again first.
    pub async fn check_serves(&self, id: &str) -> Result<(), String> {
        self.listing.settle().await;
        let listed = self.listing.models();
        if listing::find(&listed, id).is_some() {
            return Ok(());
        }
        if !listed.is_empty() || self.listing.outage().is_some() {
            let _ = self.listing.refresh().await;
        }
        match self.listing.outage() {
            Some(outage) => Err(outage),
            None if self.may_have_model(id) => Ok(()),
            None => Err(format!("{} does not list it", self.provider().base_url)),
        }
    }

    /// Whether it has listed any model.
    pub fn has_listing(&self) -> bool {
        !self.listing.models().is_empty()
    }

    /// With no listing, any id may be right.
    pub fn may_have_model(&self, id: &str) -> bool {
        self.knows_model(id) || self.configured.contains_key(id) || self.listing.models().is_empty()
    }

    /// The provider's own id for `provider/model`. Some providers have ids that start with their
    /// name.
    pub fn bare_id<'i>(&self, id: &'i str) -> &'i str {
        self.without_provider(id)
            .filter(|_| listing::find(&self.listing.models(), id).is_none())
            .unwrap_or(id)
    }

    pub(crate) fn without_provider<'i>(&self, id: &'i str) -> Option<&'i str> {
        let (prefix, bare) = id.split_once('/')?;
        prefix
            .eq_ignore_ascii_case(self.provider().name.as_ref()?)
            .then_some(bare)
    }

    /// The models that the user named for this provider.
    fn chosen(&self) -> impl Iterator<Item = &str> {
        let declared = self
            .configured
            .keys()
            .filter_map(|key| self.without_provider(key));
        self.models_file
            .0
            .keys()
            .map(String::as_str)
            .chain(declared)
    }

    fn is_chosen(&self, id: &str) -> bool {
        self.chosen().any(|chosen| chosen == id)
    }

    pub fn model(&self, id: &str) -> CatalogModel {
        self.describe(id, listing::find(&self.listing.models(), id))
    }

    /// What each source says of a model. Later ones win.
    pub fn sources(&self, id: &str) -> [(&'static str, Facts); 6] {
        self.layers(id, listing::find(&self.listing.models(), id))
    }

    fn layers(&self, id: &str, listed: Option<&Listed>) -> [(&'static str, Facts); 6] {
        let provider = self.provider();
        let declared = self
            .configured
            .iter()
            .find(|(key, _)| self.without_provider(key) == Some(id));
        [
            ("preset", presets::facts(provider.preset, provider.wire, id)),
            (
                "listing",
                listed
                    .map(|listed| listed.facts.clone())
                    .unwrap_or_default(),
            ),
            ("config", provider.facts.clone()),
            (
                "config",
                self.configured.get(id).cloned().unwrap_or_default(),
            ),
            (
                "config",
                declared.map(|(_, facts)| facts.clone()).unwrap_or_default(),
            ),
            ("models file", self.models_file.facts(id)),
        ]
    }

    fn describe(&self, id: &str, listed: Option<&Listed>) -> CatalogModel {
        let facts = self
            .layers(id, listed)
            .iter()
            .fold(Facts::default(), |facts, (_, layer)| facts.overlaid(layer));
        // A models file is the user's own pick of the provider's models.
        let is_offered = self.is_chosen(id)
            || (self.models_file.0.is_empty() && listed.is_none_or(|listed| listed.is_usable));
        CatalogModel {
            id: id.to_owned(),
            facts,
            is_offered,
        }
    }

    /// The user's models, the preset's favourites, then the rest of the listing.
    pub fn models(&self) -> Vec<CatalogModel> {
        let listed = self.listing.models();
        let known = self
            .provider()
            .preset
            .into_iter()
            .flat_map(|preset| &preset.known_models);
        let favourites = known
            .map(String::as_str)
            .filter(|id| self.may_have_model(id));
        let ids: IndexSet<_> = self
            .chosen()
            .chain(favourites)
            .chain(listed.iter().map(|listed| listed.id.as_str()))
            .collect();
        ids.into_iter()
            .map(|id| self.describe(id, listing::find(&listed, id)))
            .collect()
    }

    /// One line for the user, if a model's window is unknown or too small to work in.
    pub fn window_warning(&self, model: &CatalogModel) -> Option<String> {
        let id = &model.id;
        let advice = self
            .listing
            .server(&self.listing.models())
            .and_then(Server::window_advice);
        match model.facts.context_window.map(u64::from) {
            None => Some(format!(
                "the context window of {id} is unknown, so {CAUTIOUS_WINDOW} tokens are assumed; set `context_window` under {} in the config file",
                self.provider().config_key(id)
            )),
            Some(window) if window < TIGHT_WINDOW => Some(format!(
                "{id} has a window of only {window} tokens; {}",
                advice.unwrap_or("expect frequent compaction")
            )),
            Some(_) => None,
        }
    }

    pub(crate) fn target(&self, id: &str) -> Target {
        let provider = self.provider();
        let model = self.model(id);
        if let Some(warning) = self.window_warning(&model) {
            self.warn_once(warning);
        }
        let Facts {
            context_window,
            images,
            efforts,
            max_output_tokens,
            quirks,
            extra_body,
            ..
        } = model.facts.overlaid(&self.learned(id));
        let quirks = if images == Some(false) {
            quirks.with(Quirk::NoImages)
        } else {
            quirks
        };
        Target {
            wire: provider.wire,
            host: provider.base_url.host().to_owned(),
            model: model.id,
            quirks,
            efforts,
            context_window: context_window.map(u64::from),
            max_output_tokens: max_output_tokens.map(u64::from),
            extra_body,
        }
    }

    /// What refusals have taught of a model.
    pub fn learned(&self, id: &str) -> Facts {
        self.learned
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(id)
            .cloned()
            .unwrap_or_default()
    }

    /// Keeps the cures that got a request accepted.
    pub(crate) fn learn(&self, model: &str, learner: &Learner) {
        for quirk in learner.cures().iter().filter(|quirk| quirk.is_lasting()) {
            let lesson = Facts {
                quirks: [quirk].into_iter().collect(),
                ..Facts::default()
            };
            let name = quirk.name();
            self.remember(
                model,
                &lesson,
                &format!("needs the quirk {name}"),
                &format!("quirks = [\"{name}\"]"),
            );
        }
        if let Some(ladder) = learner.ladder() {
            let lesson = Facts {
                efforts: Some(ladder.to_vec()),
                ..Facts::default()
            };
            self.remember(
                model,
                &lesson,
                "takes only some efforts",
                &format!("efforts = {}", serde_json::json!(ladder)),
            );
        }
    }

    fn remember(&self, model: &str, lesson: &Facts, finding: &str, config_line: &str) {
        let mut learned = self.learned.lock().unwrap_or_else(PoisonError::into_inner);
        if learned.len() < MOST_REMEMBERED {
            let known = learned.entry(model.to_owned()).or_default();
            *known = known.clone().overlaid(lesson);
        }
        let table = self.provider().config_key(model);
        self.warn_once(format!(
            "{model} {finding}; to skip the refused request, add {config_line} under {table} in the config file"
        ));
    }

    /// A history is sent again at every step, and with it the same repairs.
    pub(crate) fn report_once(&self, model: &str, notices: &Notices) {
        notices
            .iter()
            .for_each(|notice| self.warn_once(format!("{model}: {notice}")));
    }

    fn warn_once(&self, message: String) {
        let mut said = self.said.lock().unwrap_or_else(PoisonError::into_inner);
        if said.contains(&message) {
            return tracing::debug!(target: "gateway", "{message}");
        }
        tracing::warn!(target: "gateway", "{message}");
        if said.len() == MOST_REMEMBERED {
            said.clear();
        }
        said.insert(message);
    }
}
