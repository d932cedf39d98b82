//! Reads one model of a listing. Every provider has its own names for the same few facts.

use std::num::NonZeroU64;

use crossdex_translate::{Effort, Quirk, Quirks};
use serde_json::Value;

use crate::catalog::facts::Facts;
use crate::catalog::price::Price;
use crate::providers::abilities::Abilities;

/// One model of a provider's listing.
#[derive(Clone, Debug)]
pub(crate) struct Listed {
    pub id: String,
    pub aliases: Vec<String>,
    pub owner: String,
    /// It chats and calls tools, as far as the listing tells.
    pub is_usable: bool,
    pub facts: Facts,
    /// What the listing only suggests. The model table wins over it.
    pub guessed: Facts,
    pub abilities: Abilities,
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
const OUTPUT_LIMITS: [&str; 6] = [
    "/max_completion_tokens",
    "/max_output_tokens",
    "/top_provider/max_completion_tokens",
    "/model_info/max_output_tokens",
    "/outputTokenLimit",
    "/limit/output",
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
const NOT_FOR_CHAT: [&str; 15] = [
    "gpt-image",
    "chatgpt-image",
    "sora-",
    "-audio",
    "davinci-002",
    "babbage-002",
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
    let (facts, guessed) = facts(entry);
    (!id.is_empty()).then(|| Listed {
        id: id.to_owned(),
        aliases,
        owner,
        is_usable,
        facts,
        guessed,
        abilities: Abilities {
            parameters: entry["meta"]["n_params"].as_u64(),
            ..Abilities::default()
        },
    })
}

/// Those that it states, and those that it only suggests.
pub(super) fn facts(entry: &Value) -> (Facts, Facts) {
    let modalities = [
        &entry["architecture"]["input_modalities"],
        &entry["input_modalities"],
        &entry["modalities"]["input"],
    ];
    let stated = Facts {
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
        output_limit: OUTPUT_LIMITS
            .iter()
            .find_map(|path| count(entry.pointer(path)?))
            .or(count(&entry["max_tokens"]).filter(|_| entry["type"] == "model")),
        quirks: match entry["capabilities"]["thinking"]["types"]["adaptive"]["supported"].as_bool()
        {
            Some(true) => Quirks::default().with(Quirk::AdaptiveThinking),
            Some(false) => Quirks::default().without(Quirk::AdaptiveThinking),
            None => Quirks::default(),
        },
        ..Facts::default()
    };
    (
        stated,
        Facts {
            efforts: likely_efforts(entry),
            ..Facts::default()
        },
    )
}

fn efforts(entry: &Value) -> Option<Vec<Effort>> {
    let can = &entry["capabilities"];
    if entry["thinking"] == false
        || can["thinking"]["supported"] == false
        || can["reasoning"] == false
    {
        return Some(Vec::new());
    }
    if can["effort"]["supported"] == true {
        // Anthropic's listing.
        let takes = |effort: &Effort| match effort {
            Effort::None => can["thinking"]["types"]["disabled"]["supported"] != false,
            _ => can["effort"][effort.name()]["supported"] == true,
        };
        return Some(Effort::ALL.into_iter().filter(takes).collect());
    }
    let named = ["/reasoning/supported_efforts", "/effort/supported_levels"]
        .iter()
        .find_map(|path| entry.pointer(path));
    let ladder = match named {
        Some(Value::Array(names)) => names
            .iter()
            .filter_map(|name| Effort::from_name(name.as_str()?))
            .collect(),
        // OpenRouter's word for all of them.
        Some(Value::Null) => Effort::ALL[Effort::Minimal as usize..=Effort::Max as usize].to_vec(),
        _ => return (reasons(entry) == Some(false)).then(Vec::new),
    };
    Some(with_none_if_optional(entry, ladder))
}

/// For a listing that says only that the model reasons.
fn likely_efforts(entry: &Value) -> Option<Vec<Effort>> {
    if entry["capabilities"]["reasoning"] == true {
        // Mistral's listing.
        return Some(vec![Effort::None, Effort::High]);
    }
    reasons(entry)?
        .then(|| with_none_if_optional(entry, vec![Effort::Low, Effort::Medium, Effort::High]))
}

fn is_switchable(entry: &Value) -> Option<bool> {
    let flags = [&entry["reasoning_effort"], &entry["custom_reasoning"]]
        .into_iter()
        .filter_map(Value::as_bool);
    flags
        .max()
        .or_else(|| includes(&entry["capabilities"], "thinking"))
}

fn reasons(entry: &Value) -> Option<bool> {
    is_switchable(entry).or_else(|| includes(&entry["supported_parameters"], "reasoning"))
}

fn with_none_if_optional(entry: &Value, mut ladder: Vec<Effort>) -> Vec<Effort> {
    if is_switchable(entry) == Some(true) || entry["reasoning"]["mandatory"] == false {
        ladder.push(Effort::None);
    }
    ladder.sort();
    ladder.dedup();
    ladder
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
