//! Built-in providers, read from `data/presets.toml`.

use std::sync::LazyLock;

use crossdex_translate::{Quirks, Wire};
use indexmap::IndexMap;
use serde::Deserialize;

use crate::catalog::facts::Facts;

/// What is built in about a known provider.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preset {
    /// `None` where every account has its own.
    pub base_url: Option<String>,
    pub wire: Wire,
    /// For `--wire chat`, if that is not the wire above.
    pub chat_url: Option<String>,
    /// What all its models need on the Chat wire only.
    chat_quirks: Quirks,
    pub key_variables: Vec<String>,
    pub key_is_optional: bool,
    /// Prints the key, if nothing else gives one.
    pub key_command: Vec<String>,
    /// Its key is often set for other programs, so that alone does not choose it.
    pub must_be_named: bool,
    /// It runs on the user's own machines, at no price and with any window.
    pub is_local: bool,
    /// The user's ChatGPT plan, which Codex signs in to.
    pub is_plan: bool,
    /// Its name in the model table, which by default is the preset's.
    pub(crate) table: String,
    pub cloud: Option<Cloud>,
    /// In place of `Authorization: Bearer`.
    pub(crate) key_header: Option<String>,
    pub(crate) server: Option<Server>,
    /// The listing does not name what requests must ask for.
    pub(crate) skip_listing: bool,
    /// Offered if the provider lists nothing. The first that exists is the default.
    pub known_models: Vec<String>,
    /// By a part of the model id; `*` is every model. Later entries win.
    models: IndexMap<String, Facts>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Data {
    anywhere: Preset,
    wires: IndexMap<String, Preset>,
    providers: IndexMap<String, Preset>,
}

static DATA: LazyLock<Data> = LazyLock::new(|| {
    let mut data: Data = toml::from_str(include_str!("../../data/presets.toml"))
        .expect("the built-in presets are valid");
    for (name, preset) in &mut data.providers {
        if preset.table.is_empty() {
            preset.table.clone_from(name);
        }
    }
    data
});

pub fn presets() -> &'static IndexMap<String, Preset> {
    &DATA.providers
}

/// What the presets say of a model, wherever it is hosted, on this wire, and then at this provider.
pub(crate) fn facts(preset: Option<&Preset>, wire: Wire, model: &str) -> Facts {
    let model = model.to_lowercase();
    let rules = [&DATA.anywhere]
        .into_iter()
        .chain(DATA.wires.get(wire.name()))
        .chain(preset)
        .flat_map(|preset| &preset.models);
    let mut of_the_wire = Facts::default();
    if let (Some(preset), Wire::Chat) = (preset, wire) {
        of_the_wire.quirks = preset.chat_quirks;
    }
    rules
        .filter(|(part, _)| *part == "*" || model.contains(*part))
        .fold(of_the_wire, |facts, (_, rule)| facts.overlaid(rule))
}

/// A kind of server that tells more of its models than the usual listing does.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Server {
    LlamaCpp,
    Ollama,
    #[serde(rename = "ollama-cloud")]
    OllamaCloud,
    LmStudio,
    LiteLlm,
    Xai,
    Gemini,
}

/// A cloud has a URL for each region, and under it a path for each wire.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cloud {
    Bedrock,
    Vertex,
}
