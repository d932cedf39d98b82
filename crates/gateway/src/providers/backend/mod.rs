//! One provider, what is known of its models, and what its refusals have taught.

pub(crate) mod local;

use super::spent::Spent;
use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use crossdex_translate::{Cure, Learner, Lesson, Notices, Quirk, Request, Target};
use indexmap::{IndexMap, IndexSet};

use self::local::Local;
use crate::catalog::entries::{CAUTIOUS_WINDOW, CatalogModel, PROMPT};
use crate::catalog::facts::Facts;
use crate::catalog::models_file::ModelsFile;
use crate::catalog::price::Price;
use crate::catalog::table::ModelTable;
use crate::providers::client::Client;
use crate::providers::lessons::{Lessons, config_lines};
use crate::providers::listing::{self, Listed, Listing, ListingError};
use crate::providers::presets::{self, Server};
use crate::providers::provider::Provider;

/// Clients choose model names, so what is kept per name needs a bound.
const MOST_REMEMBERED: usize = 4096;
/// Codex's prompt, tools and context take about 4,000 tokens before any work.
const TIGHT_WINDOW: u64 = 16_000;
const GUESSED: &str = "inferred";
const TABLE: &str = "table";
const LATEST: &str = ":latest";

/// A provider at work: its client, its listing and what has been learned of it.
pub struct Backend {
    pub(crate) client: Arc<Client>,
    pub(crate) listing: Arc<Listing>,
    configured: IndexMap<String, Facts>,
    models_file: ModelsFile,
    table: Arc<ModelTable>,
    lessons: Lessons,
    pub(crate) spent: Spent,
    local: Local,
    said: Mutex<HashSet<String>>,
}

impl Backend {
    /// `configured` is by `provider/model` or by the bare id, and the models file by the bare id.
    pub(crate) fn new(
        provider: Provider,
        configured: IndexMap<String, Facts>,
        models_file: ModelsFile,
        table: Arc<ModelTable>,
    ) -> Result<Arc<Self>, reqwest::Error> {
        let client = Arc::new(Client::new(provider)?);
        Ok(Arc::new(Self {
            listing: Listing::new(client.clone()),
            client,
            configured,
            models_file,
            table,
            lessons: Lessons::default(),
            spent: Spent::default(),
            local: Local::default(),
            said: Mutex::default(),
        }))
    }

    pub fn provider(&self) -> &Provider {
        &self.client.provider
    }

    /// Fetches the provider's listing now, and finds out what is wrong if that fails.
    pub async fn discover(&self) -> Result<(), ListingError> {
        match self.listing.refresh().await {
            outcome if self.provider().is_plan() => outcome.map_err(ListingError::NoCatalog),
            Ok(()) => self.listing.check_bare_host().await,
            Err(failure) => Err(self.listing.diagnose(failure).await),
        }
    }

    /// Whether the model's window stays unknown, or a guess, until Ollama has loaded it.
    pub fn must_load_to_tell(&self, id: &str) -> bool {
        let is_known =
            |(source, facts): &(&str, Facts)| *source != GUESSED && facts.context_window.is_some();
        self.server() == Some(Server::Ollama) && !self.sources(id).iter().any(is_known)
    }

    /// Has a local server load the model, if that is the only way to learn its window.
    pub async fn discover_window(&self, id: &str) {
        if let Some(server) = self.server()
            && self.must_load_to_tell(id)
            && server.load(&self.client, id).await
        {
            let _ = self.listing.refresh().await;
        }
    }

    fn server(&self) -> Option<Server> {
        self.listing.server(&self.listing.models())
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

    /// What it said when it was last asked for its models, if it refused the key.
    pub fn key_refusal(&self) -> Option<String> {
        self.listing.key_refusal()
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
        self.describe(id, self.listed(&self.listing.models(), id))
    }

    /// What each source says of a model. Later ones win.
    pub fn sources(&self, id: &str) -> [(&'static str, Facts); 9] {
        self.layers(id, self.listed(&self.listing.models(), id))
    }

    fn layers(&self, id: &str, listed: Option<&Listed>) -> [(&'static str, Facts); 9] {
        let provider = self.provider();
        // To Ollama, `name` and `name:latest` are one model.
        let twin = match id.strip_suffix(LATEST) {
            Some(bare) => Some(bare),
            None => listed
                .map(|listed| &*listed.id)
                .filter(|full| full.strip_suffix(LATEST) == Some(id)),
        };
        let names = || std::iter::once(id).chain(twin);
        let by_id = names().find_map(|name| self.configured.get(name));
        let declared = names().find_map(|name| {
            let mut entries = self.configured.iter();
            entries.find(|(key, _)| self.without_provider(key) == Some(name))
        });
        let is_local = self.is_local(id);
        let is_free = is_local || provider.is_plan();
        let in_table = match is_free {
            true => Facts::default(),
            false => self
                .table
                .facts(provider.preset.map(|preset| &*preset.table), id),
        };
        let mut layers = [
            ("preset", presets::facts(provider.preset, provider.wire, id)),
            (
                GUESSED,
                listed
                    .map(|listed| listed.guessed.clone())
                    .unwrap_or_default(),
            ),
            (TABLE, in_table),
            (
                "listing",
                listed
                    .map(|listed| listed.facts.clone())
                    .unwrap_or_default(),
            ),
            (
                "server",
                listed
                    .filter(|_| is_local)
                    .map(|listed| self.local.facts(listed))
                    .unwrap_or_default(),
            ),
            ("config", provider.facts.clone()),
            ("config", by_id.cloned().unwrap_or_default()),
            (
                "config",
                declared.map(|(_, facts)| facts.clone()).unwrap_or_default(),
            ),
            ("models file", self.models_file.facts(id)),
        ];
        // Some of a preset's facts go by the wire, which any source may have set.
        if let Some(wire) = layers.iter().rev().find_map(|(_, facts)| facts.wire)
            && wire != provider.wire
        {
            layers[0].1 = presets::facts(provider.preset, wire, id);
        }
        if is_free {
            layers[0].1.price = Some(Price::FREE);
        }
        layers
    }

    fn describe(&self, id: &str, listed: Option<&Listed>) -> CatalogModel {
        let facts = merged(&self.layers(id, listed));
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
        let advice = self.server().and_then(Server::window_advice);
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
        let layers = self.sources(id);
        let model = CatalogModel {
            id: id.to_owned(),
            facts: merged(&layers),
            is_offered: true,
        };
        if let Some(warning) = self.window_warning(&model) {
            self.warn_once(warning);
        }
        let facts = model.facts;
        // The last layer that says something is the one that counts.
        let is_in_doubt = |says: fn(&Facts) -> bool| {
            let source = layers.iter().rfind(|(_, facts)| says(facts));
            source.is_some_and(|(source, _)| [GUESSED, TABLE].contains(source))
        };
        Target {
            are_efforts_in_doubt: is_in_doubt(|facts| facts.efforts.is_some()),
            are_images_in_doubt: is_in_doubt(|facts| facts.images.is_some())
                && !facts.quirks.has(Quirk::NoImages),
            rebuilt: Vec::new(),
            toolset: facts.toolset.unwrap_or_default(),
            stock_prompt: PROMPT,
            wire: facts.wire.unwrap_or(provider.wire),
            host: provider.base_url.host().to_owned(),
            model: model.id,
            quirks: if facts.images == Some(false) {
                facts.quirks.with(Quirk::NoImages)
            } else {
                facts.quirks
            },
            changes: facts.changes,
            efforts: facts.efforts,
            context_window: facts.context_window.map(u64::from),
            max_output_tokens: facts.max_output_tokens.map(u64::from),
            output_limit: facts.output_limit.map(u64::from),
            extra_body: facts.extra_body,
            help: Default::default(),
        }
    }

    /// One that knows what refusals have taught of this model.
    pub(crate) fn learner(&self, target: Target, request: &Request<'_>) -> Learner {
        let lessons = self.lessons.of(&target.model);
        let mut learner = Learner::new(target);
        for lesson in &lessons {
            learner.recall(lesson, request);
        }
        learner
    }

    pub fn learned(&self, id: &str) -> Vec<Cure> {
        self.lessons
            .of(id)
            .into_iter()
            .map(|lesson| lesson.cure)
            .collect()
    }

    /// Keeps a cure that got a request accepted, and says in a few words what it is.
    pub(crate) fn learn(&self, model: &str, lesson: Lesson) -> String {
        let name = match &lesson.cure {
            Cure::Quirk(quirk) => format!("the quirk {}", quirk.name()),
            Cure::Change(change) => format!("the change {:.200}", change.to_string()),
            Cure::Efforts(_) => "a shorter list of efforts".to_owned(),
            Cure::Rebuild(section) => format!("to write {} anew", section.name()),
            Cure::Translate => "translation".to_owned(),
        };
        if lesson.is_worth_keeping()
            && let Some(line) = config_lines([&lesson.cure]).pop()
        {
            let (needs, table) = (
                if lesson.is_guess {
                    "seems to need"
                } else {
                    "needs"
                },
                self.provider().config_key(model),
            );
            self.warn_once(format!("{model} {needs} {name}; to skip the refused request, add {line} under {table} in the config file"));
        }
        self.lessons.add(model, lesson);
        name
    }

    /// A history is sent again at every step, and with it the same repairs.
    pub(crate) fn report_once(&self, model: &str, notices: &Notices) {
        notices
            .iter()
            .for_each(|notice| self.warn_once(format!("{model}: {notice}")));
    }

    fn warn_once(&self, message: String) {
        if self.is_news(message.clone()) {
            tracing::warn!(target: "gateway", "{message}");
        } else {
            tracing::debug!(target: "gateway", "{message}");
        }
    }

    /// True only the first time.
    pub(crate) fn is_news(&self, words: String) -> bool {
        let mut said = self.said.lock().unwrap_or_else(PoisonError::into_inner);
        if said.len() == MOST_REMEMBERED {
            said.clear();
        }
        said.insert(words)
    }
}

fn merged(layers: &[(&str, Facts)]) -> Facts {
    layers
        .iter()
        .fold(Facts::default(), |facts, (_, layer)| facts.overlaid(layer))
}
