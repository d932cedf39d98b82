//! What servers on small machines need: a wait while they load, a look at each model's template, and a line to stand in.

mod line;
mod rendering;
mod window;

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crossdex_translate::template::{self, Verdict};
use crossdex_translate::{Class, Failure};

use self::line::Line;
pub(crate) use self::line::Place;
use super::Backend;
use crate::catalog::facts::Facts;
use crate::providers::abilities::Abilities;
use crate::providers::base_url::is_loopback;
use crate::providers::listing::{self, Listed};
use crate::providers::presets::Server;

const LOADING_POLL: Duration = Duration::from_millis(500);

/// What a backend keeps for these.
#[derive(Default)]
pub(crate) struct Local {
    line: Line,
    /// By the model and its template.
    verdicts: Mutex<HashMap<(String, Option<u64>), Verdict>>,
    /// Held while a template is examined, so that requests which come together do it once.
    examining: tokio::sync::Mutex<()>,
}

impl Local {
    fn verdict(&self, model: &Listed) -> Option<Verdict> {
        let verdicts = self.verdicts.lock().unwrap_or_else(PoisonError::into_inner);
        verdicts
            .get(&(model.id.clone(), model.abilities.template))
            .copied()
    }

    /// The layer of a local model's facts that comes from its server.
    pub fn facts(&self, model: &Listed) -> Facts {
        let verdict = self.verdict(model).unwrap_or(Verdict::Unknown);
        let window = model.facts.context_window.or(model.guessed.context_window);
        model.abilities.facts(verdict, window)
    }
}

impl Backend {
    /// Whether the model runs on the user's own hardware.
    pub(crate) fn is_local(&self, id: &str) -> bool {
        self.provider().preset.is_some_and(|preset| preset.is_local)
            || (self.server().is_some_and(Server::is_local) && !id.ends_with("cloud"))
    }

    fn abilities(&self, id: &str) -> Abilities {
        let models = self.listing.models();
        let listed = self.listed(&models, id);
        listed
            .map(|model| model.abilities.clone())
            .unwrap_or_default()
    }

    /// A llama-server with one model answers to any name.
    pub(crate) fn listed<'m>(&self, models: &'m [Listed], id: &str) -> Option<&'m Listed> {
        match models {
            [only] if self.listing.server(models) == Some(Server::LlamaCpp) => Some(only),
            _ => listing::find(models, id),
        }
    }

    /// It said so when it was last asked for its models.
    pub fn is_loading(&self) -> bool {
        self.listing.is_loading()
    }

    /// Waits for as long as the provider may be silent. False if it is loading still.
    pub async fn wait_until_loaded(&self) -> bool {
        let loaded = async {
            while self.listing.refresh().await.is_err() && self.is_loading() {
                tokio::time::sleep(LOADING_POLL).await;
            }
        };
        tokio::time::timeout(self.provider().idle_timeout, loaded)
            .await
            .is_ok()
    }

    /// The same, for a request. It is said in the log.
    pub(crate) async fn wait_out_loading(&self) -> Result<(), Failure> {
        let url = &self.provider().base_url;
        tracing::warn!(target: "upstream", "{url} is still loading its model; waiting for it");
        if self.wait_until_loaded().await {
            return Ok(());
        }
        let words = format!("{url} is still loading its model");
        Err(Failure::new(Class::Overload, words))
    }

    /// Learns what must be known before a request is written. True if the model's facts may have changed.
    pub(crate) async fn prepare(&self, id: &str) -> Result<bool, Failure> {
        let was_down =
            self.listing.outage().is_some() && is_loopback(self.provider().base_url.host());
        if !self.is_local(id) && !was_down && !self.is_loading() {
            return Ok(false);
        }
        // It may have been started after crossdex, or have been given this model since.
        let is_unlisted = self.server().is_some_and(Server::is_local)
            && self.listed(&self.listing.models(), id).is_none();
        if is_unlisted || was_down {
            let _ = self.listing.refresh().await;
        }
        if self.is_loading() {
            self.wait_out_loading().await?;
        }
        if self.server() == Some(Server::Ollama)
            && self.is_news(format!("asked for the window of {id}"))
        {
            self.discover_window(id).await;
        }
        self.examine_template(id).await;
        Ok(true)
    }

    /// Whether to examine a template costs the server nothing, as its one model is loaded.
    pub fn is_quick_to_examine(&self) -> bool {
        self.server() == Some(Server::LlamaCpp) && self.listing.models().len() == 1
    }

    /// Has the server render a few sample threads, once for each model, to see what its template leaves out.
    pub async fn examine_template(&self, id: &str) {
        let models = self.listing.models();
        let (Some(server), Some(model)) = (self.server(), self.listed(&models, id)) else {
            return;
        };
        let abilities = &model.abilities;
        let is_done = || self.local.verdict(model).is_some();
        if abilities.template.is_none()
            || abilities.refuses_tools
            || !self.is_local(id)
            || is_done()
        {
            return;
        }
        let _alone = self.local.examining.lock().await;
        if is_done() {
            return;
        }
        let render = |body: Vec<u8>| {
            let request = serde_json::from_slice(&body).unwrap_or_default();
            rendering::render(&self.client, server, request)
        };
        let verdict = template::examine(&model.id, abilities.flagged, render).await;
        if verdict == Verdict::Hopeless {
            tracing::warn!(target: "catalog", "the chat template of {id} refuses or leaves out part of a thread with tools, however that is written");
        }
        let mut verdicts = self
            .local
            .verdicts
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        verdicts.insert((model.id.clone(), abilities.template), verdict);
    }

    /// Waits for one of the provider's places, if it has only so many.
    pub(crate) async fn take_place(&self, id: &str, is_aside: bool) -> Option<Place> {
        let slots = || self.is_local(id).then(|| self.abilities(id).slots)?;
        let limit = self.provider().max_concurrent.or_else(slots)?;
        Some(self.local.line.enter(limit, is_aside).await)
    }
}
