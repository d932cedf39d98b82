//! Servers that keep the facts about their models outside `/models`.

use std::num::NonZeroU64;
use std::time::Duration;

use crossdex_translate::Wire;
use futures_util::StreamExt;
use serde_json::{Value, json};
use url::Url;

use super::entry::{self, Listed};
use crate::catalog::facts::Facts;
use crate::providers::abilities::Abilities;
use crate::providers::client::Client;
use crate::providers::presets::Server;

const MOST_MODELS_SHOWN: usize = 200;
const FIRST_OLLAMA_TO_RENDER: [u32; 2] = [0, 12];

impl Server {
    pub fn recognise(models: &[Listed]) -> Option<Self> {
        models.iter().find_map(|model| match model.owner.as_str() {
            "llamacpp" => Some(Self::LlamaCpp),
            "library" => Some(Self::Ollama),
            "organization_owner" => Some(Self::LmStudio),
            _ => None,
        })
    }

    pub fn is_local(self) -> bool {
        matches!(self, Self::LlamaCpp | Self::Ollama | Self::LmStudio)
    }

    /// How to give a model a larger window.
    pub fn window_advice(self) -> Option<&'static str> {
        match self {
            Self::LlamaCpp => Some("start llama-server with a larger --ctx-size"),
            Self::Ollama => Some(
                "start Ollama with OLLAMA_CONTEXT_LENGTH=65536, since it drops old messages silently",
            ),
            Self::LmStudio => Some("load the model in LM Studio with a larger context length"),
            _ => None,
        }
    }

    /// Ollama settles a model's window only when it loads it. Returns whether the listing is now
    /// out of date.
    pub async fn load(self, client: &Client, model: &str) -> bool {
        let request = client.post(
            client.provider.base_url.sibling("api/generate"),
            json!({ "model": model }).to_string().into(),
        );
        self == Self::Ollama
            && client
                .send(
                    client.provider.wire,
                    request.timeout(Duration::from_secs(120)),
                )
                .await
                .is_ok()
    }

    /// The window that Ollama has the model loaded with just now.
    pub async fn loaded_window(self, client: &Client, model: &str) -> Option<NonZeroU64> {
        let running = get(client, client.provider.base_url.sibling("api/ps")).await;
        let loaded: Vec<_> = entry::entries(&running)?
            .iter()
            .filter_map(entry::read)
            .collect();
        entry::find(&loaded, model)?.facts.context_window
    }

    pub async fn add_facts(self, client: &Client, models: &mut [Listed], earlier: &[Listed]) {
        let base = &client.provider.base_url;
        match self {
            Self::LlamaCpp => {
                let properties = get(client, base.sibling("props")).await;
                let context_window =
                    entry::count(&properties["default_generation_settings"]["n_ctx"]);
                let facts = Facts {
                    context_window,
                    ..entry::facts(&properties).0
                };
                for model in models {
                    model.facts = model.facts.clone().overlaid(&facts);
                    model.abilities = model.abilities.clone().with_properties(&properties);
                }
            }
            Self::Ollama | Self::OllamaCloud => {
                let can_render = self == Self::Ollama && can_render(client).await;
                let shown = models.iter_mut().take(MOST_MODELS_SHOWN);
                futures_util::stream::iter(shown)
                    .for_each_concurrent(8, |model| self.show(client, model, can_render))
                    .await;
                let has_own: Vec<_> = models
                    .iter()
                    .map(|model| model.facts.context_window.is_some())
                    .collect();
                merge(models, &get(client, base.sibling("api/ps")).await);
                infer_windows(models, &has_own, earlier);
            }
            Self::LmStudio => {
                let mut listing = get(client, base.sibling("api/v1/models")).await;
                // A model that is loaded on demand gets a much smaller window than its maximum.
                for entry in listing
                    .get_mut("models")
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .flatten()
                {
                    entry
                        .as_object_mut()
                        .map(|entry| entry.shift_remove("max_context_length"));
                }
                merge(models, &listing);
            }
            Self::LiteLlm => merge(models, &get(client, base.sibling("model/info")).await),
            Self::Xai => merge(models, &get(client, base.join("language-models")).await),
            Self::Gemini if client.provider.wire == Wire::Gemini => {}
            Self::Gemini => {
                let mut url = base.sibling("models");
                url.set_query(Some("pageSize=1000"));
                merge(
                    models,
                    &super::json_on(client, Wire::Gemini, client.get(url))
                        .await
                        .unwrap_or_default(),
                );
            }
        }
    }

    async fn show(self, client: &Client, model: &mut Listed, can_render: bool) {
        let request = client.post(
            client.provider.base_url.sibling("api/show"),
            json!({ "model": model.id }).to_string().into(),
        );
        let shown = super::json(client, request).await.unwrap_or_default();
        model.abilities = Abilities::shown(&shown, can_render);
        let parameters = shown["parameters"].as_str().unwrap_or_default();
        let configured = parameters
            .lines()
            .find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
        let trained = shown["model_info"]
            .as_object()
            .into_iter()
            .flatten()
            .find(|(key, _)| key.ends_with(".context_length"));
        let trained = trained.and_then(|(_, size)| entry::count(size));
        let (facts, guessed) = entry::facts(&shown);
        model.guessed = Facts {
            context_window: trained,
            ..guessed
        };
        let trained = trained.filter(|_| self == Self::OllamaCloud || model.id.ends_with("cloud"));
        model.facts = Facts {
            context_window: configured.or(trained),
            ..facts
        };
    }
}

/// Whether this Ollama renders a prompt on request. An older one would run the model on it.
async fn can_render(client: &Client) -> bool {
    let answer = get(client, client.provider.base_url.sibling("api/version")).await;
    let numbers = answer["version"].as_str().unwrap_or_default().split('.');
    let version: Vec<u32> = numbers.map_while(|number| number.parse().ok()).collect();
    version[..] >= FIRST_OLLAMA_TO_RENDER[..]
}

/// These endpoints only add to a listing, so their absence is no error.
async fn get(client: &Client, url: Url) -> Value {
    super::json(client, client.get(url))
        .await
        .unwrap_or_default()
}

fn merge(models: &mut [Listed], listing: &Value) {
    for more in entry::entries(listing)
        .into_iter()
        .flatten()
        .filter_map(entry::read)
    {
        if let Some(model) = models.iter_mut().find(|model| model.id == more.id) {
            model.facts = model.facts.clone().overlaid(&more.facts);
            model.guessed = model.guessed.clone().overlaid(&more.guessed);
            model.aliases.extend(more.aliases);
        }
    }
}

/// Ollama tells a window only while the model is loaded. It gives the same one to every model that
/// sets none, unless that was trained for less.
fn infer_windows(models: &mut [Listed], has_own: &[bool], earlier: &[Listed]) {
    for model in models.iter_mut() {
        let known = entry::find(earlier, &model.id).and_then(|known| known.facts.context_window);
        model.facts.context_window = model.facts.context_window.or(known);
    }
    let by_the_server = models.iter().zip(has_own).filter(|(_, has_own)| !**has_own);
    let usual = by_the_server
        .filter_map(|(model, _)| model.facts.context_window)
        .max();
    for model in models {
        let trained = model.guessed.context_window;
        model.guessed.context_window = usual.map(|usual| trained.unwrap_or(usual).min(usual));
    }
}
