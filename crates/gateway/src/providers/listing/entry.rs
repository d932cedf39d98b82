//! Reads one model of a listing. Every provider has its own names for the same few facts.

use std::num::NonZeroU64;

use crossdex_translate::{Effort, Quirk};
use serde_json::Value;

use crate::catalog::facts::Facts;
use crate::catalog::price::Price;

/// One model of a provider's listing.
#[derive(Clone, Debug)]
pub(crate) struct Listed {
    pub id: String,
    pub aliases: Vec<String>,
    pub owner: String,
    /// It chats and calls tools, as far as the listing tells.
    pub is_usable: bool,
    pub facts: Facts,
}

/// What is loaded comes before what the model was trained for. `meta.n_ctx_train` is left out for
/// that reason.
const WINDOWS: [&str; 13] = [
    "/loaded_instances/0/config/context_length",
    "/loaded_context_length",
    "/meta/n_ctx",
    "/max_model_len",
    "/max_input_tokens",
    "/model_info/max_input_tokens",
    "/max_prompt_length",
    "/inputTokenLimit",
    "/context_length",
    "/context_window",
    "/max_context_length",
    "/top_provider/context_length",
    "/limit/context",
];
const VISION_FLAGS: [&str; 7] = [
    "/capabilities/image_input/supported",
    "/capabilities/vision",
    "/modalities/vision",
    "/supports_image_in",
    "/supports_image_input",
    "/supports_vision",
    "/model_info/supports_vision",
];
const NOT_FOR_CHAT: [&str; 9] = [
    "embed",
    "rerank",
    "whisper",
    "tts",
    "dall-e",
    "moderation",
    "transcribe",
    "realtime",
    "imagen",
];

pub(super) fn entries(listing: &Value) -> Option<&Vec<Value>> {
    [&listing["data"], &listing["models"], listing]
        .into_iter()
        .find_map(Value::as_array)
}

/// Also by the spellings that providers accept beside the listed one: aliases, `:latest`, and
/// routing suffixes.
pub(crate) fn find<'m>(models: &'m [Listed], id: &str) -> Option<&'m Listed> {
    let base = id.rsplit_once(':').map(|(base, _)| base);
    models.iter().find(|model| model.id == id).or_else(|| {
        models.iter().find(|model| {
            model.aliases.iter().any(|alias| alias == id)
                || model.id.strip_suffix(":latest") == Some(id)
                || Some(&*model.id) == base
        })
    })
}

pub(super) fn read(entry: &Value) -> Option<Listed> {
    let id = ["id", "key", "model_name", "name"]
        .iter()
        .find_map(|key| entry[key].as_str())
        .or(entry.as_str())?;
    let id = id
        .strip_prefix("models/")
        .filter(|name| name.starts_with("gem"))
        .unwrap_or(id);
    let kind = entry["type"].as_str().unwrap_or_default();
    let lacks = |paths: &[&str]| {
        paths
            .iter()
            .any(|path| entry.pointer(path) == Some(&Value::Bool(false)))
    };
    let is_usable = !NOT_FOR_CHAT
        .iter()
        .any(|word| id.to_lowercase().contains(word) || kind.contains(word))
        && !["image", "audio", "video"].contains(&kind)
        && !lacks(&[
            "/capabilities/completion_chat",
            "/capabilities/function_calling",
            "/supports_tools",
            "/supports_chat",
        ])
        && includes(&entry["supportedGenerationMethods"], "generateContent") != Some(false)
        && includes(&entry["supported_parameters"], "tools") != Some(false);
    let aliases = entry["aliases"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect();
    let owner = entry["owned_by"].as_str().unwrap_or_default().to_owned();
    (!id.is_empty()).then(|| Listed {
        id: id.to_owned(),
        aliases,
        owner,
        is_usable,
        facts: facts(entry),
    })
}

pub(super) fn facts(entry: &Value) -> Facts {
    let modalities = [
        &entry["architecture"]["input_modalities"],
        &entry["input_modalities"],
        &entry["modalities"]["input"],
    ];
    Facts {
        context_window: WINDOWS.iter().find_map(|path| count(entry.pointer(path)?)),
        images: (modalities
            .into_iter()
            .find_map(|list| includes(list, "image")))
        .or_else(|| {
            VISION_FLAGS
                .iter()
                .find_map(|path| entry.pointer(path)?.as_bool())
        })
        .or_else(|| includes(&entry["capabilities"], "vision")),
        efforts: efforts(entry),
        price: Price::listed(&entry["pricing"]),
        // Only Anthropic's listing, whose wire needs a cap. A default is safe unless the model's is
        // lower.
        max_output_tokens: count(&entry["max_tokens"])
            .filter(|cap| entry["type"] == "model" && cap.get() < 32_000),
        quirks: (entry["capabilities"]["thinking"]["types"]["adaptive"]["supported"] == true)
            .then_some(Quirk::AdaptiveThinking)
            .into_iter()
            .collect(),
        ..Facts::default()
    }
}

fn efforts(entry: &Value) -> Option<Vec<Effort>> {
    if entry["thinking"] == false || entry["capabilities"]["thinking"]["supported"] == false {
        return Some(Vec::new());
    }
    let named = ["/reasoning/supported_efforts", "/effort/supported_levels"]
        .iter()
        .find_map(|path| entry.pointer(path)?.as_array());
    let flags = [
        entry["reasoning_effort"].as_bool(),
        entry["custom_reasoning"].as_bool(),
    ];
    let switchable = flags
        .into_iter()
        .flatten()
        .max()
        .or_else(|| includes(&entry["capabilities"], "thinking"));
    let mut ladder: Vec<_> = match (
        named,
        switchable.or_else(|| includes(&entry["supported_parameters"], "reasoning")),
    ) {
        (Some(names), _) => names
            .iter()
            .filter_map(|name| Effort::from_name(name.as_str()?))
            .collect(),
        (None, reasons) if reasons? => vec![Effort::Low, Effort::Medium, Effort::High],
        (None, _) => return Some(Vec::new()),
    };
    if switchable == Some(true) || entry["reasoning"]["mandatory"] == false {
        ladder.push(Effort::None);
    }
    ladder.sort();
    ladder.dedup();
    Some(ladder)
}

pub(super) fn count(value: &Value) -> Option<NonZeroU64> {
    NonZeroU64::new(value.as_f64().or_else(|| value.as_str()?.parse().ok())? as u64)
        .filter(|count| count.get() <= u64::from(u32::MAX))
}

/// `None` if there is no list to ask.
fn includes(list: &Value, word: &str) -> Option<bool> {
    Some(
        list.as_array()
            .filter(|list| !list.is_empty())?
            .iter()
            .any(|entry| entry == word),
    )
}
