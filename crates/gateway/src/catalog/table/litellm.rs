//! Makes a table from LiteLLM's list of models and prices.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

pub const SOURCE_URL: &str =
    "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json";

const HEAD: &str = "\
# Generated from LiteLLM's model_prices_and_context_window.json: Copyright (c) 2023 Berri AI, MIT licence.
# provider/model, window, output limit, images, efforts, thinking, wire, prices in US dollars.
";

/// LiteLLM's names for the providers that have a preset. Where two are ours, the first wins.
const PROVIDERS: [(&str, &str); 23] = [
    ("anthropic", "anthropic"),
    ("openai", "openai"),
    ("gemini", "gemini"),
    ("deepseek", "deepseek"),
    ("moonshot", "moonshot"),
    ("zai", "zai"),
    ("dashscope", "dashscope"),
    ("minimax", "minimax"),
    ("xai", "xai"),
    ("mistral", "mistral"),
    ("groq", "groq"),
    ("cerebras", "cerebras"),
    ("together_ai", "together"),
    ("fireworks_ai", "fireworks"),
    ("azure", "azure"),
    ("azure_ai", "azure"),
    ("bedrock_converse", "bedrock"),
    ("bedrock_mantle", "bedrock"),
    ("vertex_ai-language-models", "vertex"),
    ("vertex_ai-anthropic_models", "vertex"),
    ("vertex_ai-mistral_models", "vertex"),
    ("vertex_ai", "vertex"),
    ("opencode_go", "opencode-go"),
];
/// In the order of a table's rates.
const COSTS: [&[&str]; 6] = [
    &["input_cost_per_token"],
    &["output_cost_per_token"],
    &["cache_read_input_token_cost"],
    &["cache_creation_input_token_cost"],
    &[
        "cache_creation_input_token_cost_above_1hr",
        "cache_creation_input_token_cost_above_12hr",
    ],
    &["output_cost_per_reasoning_token"],
];
/// Endings of LiteLLM's rates that belong to other endpoints, and are no service tier.
const NO_TIERS: [&str; 3] = ["batches", "cache_hit", "decisions"];
const LEVELS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];
/// The order in which LiteLLM means Bedrock's ceiling on effort: `xhigh` came after `max`.
const BEDROCK_LEVELS: [&str; 5] = ["low", "medium", "high", "max", "xhigh"];

/// The efforts that some provider's entry gives a model, by the model's own name.
type KnownEfforts<'m> = BTreeSet<(&'m str, &'static str)>;

/// `day` is today, as in 2026-12-31.
pub fn convert(json: &str, day: &str) -> Result<String, String> {
    let models: Map<String, Value> = serde_json::from_str(json.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("it is not a JSON object: {error}"))?;
    let known = known_efforts(&models);
    let mut rows = BTreeMap::new();
    for (theirs, ours) in PROVIDERS {
        let of_provider = models
            .iter()
            .filter(|(_, model)| model["litellm_provider"] == theirs);
        for (name, model) in
            of_provider.filter(|(_, model)| model["mode"] == "chat" || model["mode"] == "responses")
        {
            let id = name
                .split_once('/')
                .map_or(&**name, |(_, id)| id)
                .to_lowercase();
            let is_regional = ["azure", "bedrock"].contains(&ours) && id.contains('/');
            if !is_regional && id.bytes().all(|byte| byte.is_ascii_graphic()) {
                rows.entry(format!("{ours}/{id}"))
                    .or_insert_with(|| cells(ours, &id, model, &known).join("\t"));
            }
        }
    }
    if rows.is_empty() {
        return Err("it lists no chat model of a known provider".to_owned());
    }
    let lines = rows.iter().map(|(key, cells)| format!("{key}\t{cells}\n"));
    Ok(format!(
        "# Model table, format 2, of {day}\n{HEAD}{}",
        lines.collect::<String>()
    ))
}

fn flag(model: &Value, level: &str) -> Option<bool> {
    model[format!("supports_{level}_reasoning_effort")].as_bool()
}

/// Without a provider's folder, and without the region and maker that Bedrock puts first.
fn own_name(id: &str) -> &str {
    let name = id.rsplit('/').next().unwrap_or(id);
    let makers = ["openai.", "anthropic."];
    makers
        .iter()
        .find_map(|maker| name.split_once(maker))
        .map_or(name, |(_, name)| name)
}

fn known_efforts(models: &Map<String, Value>) -> KnownEfforts<'_> {
    let is_ours = |model: &Value| {
        PROVIDERS
            .iter()
            .any(|(theirs, _)| model["litellm_provider"] == *theirs)
    };
    let mut known = KnownEfforts::new();
    for (name, model) in models.iter().filter(|(_, model)| is_ours(model)) {
        let levels = LEVELS
            .into_iter()
            .filter(|level| flag(model, level) == Some(true));
        known.extend(levels.map(|level| (own_name(name), level)));
    }
    known
}

fn cells(provider: &str, id: &str, model: &Value, known: &KnownEfforts<'_>) -> [String; 7] {
    let count = |name: &str| {
        model[name]
            .as_u64()
            .map(|count| count.to_string())
            .unwrap_or_default()
    };
    let is_claude = id.contains("claude");
    let thinking = match model["supports_adaptive_thinking"] == true {
        true => "adaptive",
        false if is_claude => "budget",
        false if model["reasoning_effort_levels"].is_array() => "levels",
        false => "",
    };
    let wire = match model["supported_endpoints"][0]
        .as_str()
        .filter(|_| provider == "opencode-go")
    {
        Some("/v1/responses") => "responses",
        Some("/v1/messages") => "anthropic",
        Some("/v1beta/models") => "gemini",
        Some(_) => "chat",
        None => "",
    };
    [
        count("max_input_tokens"),
        count("max_output_tokens"),
        model["supports_vision"]
            .as_bool()
            .map(|sees| sees.to_string())
            .unwrap_or_default(),
        efforts(provider, id, model, known),
        thinking.to_owned(),
        wire.to_owned(),
        prices(provider, id, model),
    ]
}

/// Empty if the source does not say. A flag that this entry lacks is taken from another provider's.
fn efforts(provider: &str, id: &str, model: &Value, known: &KnownEfforts<'_>) -> String {
    let is_claude = id.contains("claude");
    let is_gpt = provider == "openai"
        || ["gpt-4", "gpt-5", "gpt-6"]
            .iter()
            .any(|family| id.starts_with(family));
    if let Some(levels) = model["reasoning_effort_levels"].as_array() {
        let names = levels
            .iter()
            .filter_map(Value::as_str)
            .filter(|name| name.bytes().all(|byte| byte.is_ascii_lowercase()));
        return names.collect::<Vec<_>>().join(",");
    }
    let flag =
        |level| flag(model, level).or(known.contains(&(own_name(id), level)).then_some(true));
    if model["supports_reasoning"] != true {
        return if is_claude || is_gpt { "no" } else { "" }.to_owned();
    }
    if !is_claude
        && !is_gpt
        && ["none", "minimal", "xhigh", "max"]
            .iter()
            .all(|level| flag(level) != Some(true))
    {
        return String::new();
    }
    let is_usual = |level| match level {
        // These two think within a budget, which may be nothing.
        "none" => (is_claude || id.contains("gemini-2.5")) && model["thinking_always_on"] != true,
        _ => ["low", "medium", "high"].contains(&level),
    };
    let rank = |level: &str| BEDROCK_LEVELS.iter().position(|other| *other == level);
    let ceiling = model["bedrock_output_config_effort_ceiling"]
        .as_str()
        .and_then(rank);
    LEVELS
        .into_iter()
        .filter(|level| flag(level).unwrap_or(is_usual(level)))
        .filter(|level| ceiling.is_none() || rank(level) <= ceiling)
        .collect::<Vec<_>>()
        .join(",")
}

/// As `Price::in_table` reads them.
fn prices(provider: &str, id: &str, model: &Value) -> String {
    let mut bands = BTreeMap::new();
    for band in model["tiered_pricing"].as_array().into_iter().flatten() {
        if let Some((above, rates)) = band["range"][0].as_f64().zip(rates(band, "")) {
            bands.insert(("", above as u64), rates);
        }
    }
    let names = model.as_object().into_iter().flat_map(Map::keys);
    for ending in names.filter_map(|name| name.strip_prefix("input_cost_per_token")) {
        if let Some((band, rates)) = band_of(ending).zip(rates(model, ending)) {
            bands.entry(band).or_insert(rates);
        }
    }
    let Some(usual) = bands.remove(&("", 0)) else {
        return String::new();
    };
    let mut parts = vec![usual];
    parts.extend(
        bands
            .iter()
            .map(|((tier, above), rates)| format!("{tier}>{above}:{rates}")),
    );
    let factors = &model["provider_specific_entry"];
    parts.extend(
        factors["fast"]
            .as_f64()
            .map(|factor| format!("fast*{factor}")),
    );
    let regional = [
        &factors["us"],
        &model["regional_endpoint_uplift_multiplier"],
        &model["regional_processing_uplift_multiplier_us"],
    ];
    parts.extend(
        regional
            .into_iter()
            .find_map(Value::as_f64)
            .map(|factor| format!("regional={factor}")),
    );
    let search = if provider == "openai" && id.contains("-search-") {
        "search_always"
    } else if id.contains("gemini") && model["web_search_billing_unit"] != "per_query" {
        "search_once"
    } else {
        "search"
    };
    let fee = model["search_context_cost_per_query"]["search_context_size_medium"].as_f64();
    parts.extend(fee.map(|fee| format!("{search}={fee}")));
    parts.join(";")
}

/// The tier and the length of prompt in a rate's ending, such as `_above_272k_tokens_flex`.
fn band_of(ending: &str) -> Option<(&str, u64)> {
    let (thousands, tier) = match ending.strip_prefix("_above_") {
        Some(rest) => rest.split_once("k_tokens")?,
        None => ("0", ending),
    };
    let tier = tier.trim_start_matches('_');
    let is_tier = !NO_TIERS.contains(&tier) && tier.bytes().all(|byte| byte.is_ascii_lowercase());
    is_tier.then_some((tier, u64::from(thousands.parse::<u32>().ok()?) * 1000))
}

fn rates(costs: &Value, ending: &str) -> Option<String> {
    let per_million = |names: &[&str]| {
        let cost = names
            .iter()
            .find_map(|name| costs[format!("{name}{ending}")].as_f64())?;
        Some((cost * 1e12).round() / 1e6)
    };
    let mut amounts = COSTS.map(per_million);
    let [input, output, .., reasoning] = &mut amounts;
    input.and(*output)?;
    reasoning.take_if(|rate| *rate == 0.0 || Some(*rate) == *output);
    let cells = amounts.map(|amount| amount.map(|amount| amount.to_string()).unwrap_or_default());
    Some(cells.join(",").trim_end_matches(',').to_owned())
}
