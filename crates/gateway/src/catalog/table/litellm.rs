//! Makes a table from LiteLLM's list of models and prices.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

pub const SOURCE_URL: &str =
    "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json";

const HEAD: &str = "\
# Generated from LiteLLM's model_prices_and_context_window.json: Copyright (c) 2023 Berri AI, MIT licence.
# provider/model, window, output limit, images, efforts, thinking, wire, US dollars for a million tokens.
";

/// LiteLLM's names for the providers that have a preset. Where two are ours, the first wins.
const PROVIDERS: [(&str, &str); 22] = [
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
    ("vertex_ai", "vertex"),
    ("opencode_go", "opencode-go"),
];
const COSTS: [&str; 4] = [
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
];

/// `day` is today, as in 2026-12-31.
pub fn convert(json: &str, day: &str) -> Result<String, String> {
    let models: Map<String, Value> = serde_json::from_str(json.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("it is not a JSON object: {error}"))?;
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
                    .or_insert_with(|| cells(ours, &id, model).join("\t"));
            }
        }
    }
    if rows.is_empty() {
        return Err("it lists no chat model of a known provider".to_owned());
    }
    let lines = rows.iter().map(|(key, cells)| format!("{key}\t{cells}\n"));
    Ok(format!(
        "# Model table, format 1, of {day}\n{HEAD}{}",
        lines.collect::<String>()
    ))
}

fn cells(provider: &str, id: &str, model: &Value) -> [String; 7] {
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
        efforts(
            model,
            is_claude,
            provider == "openai"
                || id.starts_with("gpt-4")
                || id.starts_with("gpt-5")
                || id.starts_with("gpt-6"),
        ),
        thinking.to_owned(),
        wire.to_owned(),
        prices(model),
    ]
}

/// Empty if the source does not say. For Claude and GPT it is complete, and a missing flag means no.
fn efforts(model: &Value, is_claude: bool, is_gpt: bool) -> String {
    if let Some(levels) = model["reasoning_effort_levels"].as_array() {
        let names = levels
            .iter()
            .filter_map(Value::as_str)
            .filter(|name| name.bytes().all(|byte| byte.is_ascii_lowercase()));
        return names.collect::<Vec<_>>().join(",");
    }
    let flag = |level: &str| model[format!("supports_{level}_reasoning_effort")].as_bool();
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
        "none" => is_claude && model["thinking_always_on"] != true,
        _ => ["low", "medium", "high"].contains(&level),
    };
    let levels = ["none", "minimal", "low", "medium", "high", "xhigh", "max"].into_iter();
    levels
        .filter(|level| flag(level).unwrap_or(is_usual(level)))
        .collect::<Vec<_>>()
        .join(",")
}

/// The usual price, then `;TOKENS:PRICE` for each that applies to a longer prompt.
fn prices(model: &Value) -> String {
    let mut tiers = BTreeMap::new();
    tiers.extend(price(model, "").map(|price| (0, price)));
    for tier in model["tiered_pricing"].as_array().into_iter().flatten() {
        tiers.extend(
            tier["range"][0]
                .as_f64()
                .map(|above| above as u64)
                .zip(price(tier, "")),
        );
    }
    let names = model.as_object().into_iter().flat_map(Map::keys);
    let thresholds = names.filter_map(|name| {
        name.strip_prefix("input_cost_per_token_above_")?
            .strip_suffix("k_tokens")?
            .parse::<u32>()
            .ok()
    });
    for thousands in thresholds {
        tiers.extend(
            price(model, &format!("_above_{thousands}k_tokens"))
                .map(|price| (u64::from(thousands) * 1000, price)),
        );
    }
    let Some(usual) = tiers.remove(&0) else {
        return String::new();
    };
    tiers.iter().fold(usual, |all, (above, price)| {
        format!("{all};{above}:{price}")
    })
}

fn price(costs: &Value, suffix: &str) -> Option<String> {
    let per_million =
        |name| Some((costs[format!("{name}{suffix}")].as_f64()? * 1e12).round() / 1e6);
    let amounts = COSTS.map(per_million);
    amounts[0].and(amounts[1])?;
    let cells = amounts.map(|amount| amount.map(|amount| amount.to_string()).unwrap_or_default());
    Some(cells.join(",").trim_end_matches(',').to_owned())
}
