//! The members that a request has no place for, and that are more than a hint or have a form on another wire.
//!
//! Any member that is not here is a hint with no other form.

use crate::conversation::Wire::{self, Anthropic, Chat, Gemini, Responses};
use crate::json::Field;

/// How much a member matters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Weight {
    /// It may be left out, and is then declared.
    Hint,
    /// Only an agent goes without it, and its user is told.
    Demand,
    /// No request goes without it: caps, storage, residency, routing and safety.
    Strict,
    /// It points at a conversation that the provider keeps, so it needs the client's own history.
    State,
}

/// What is known of one member of one wire. It holds for all members inside that one too.
pub(crate) struct Rule {
    wire: Wire,
    path: &'static str,
    pub weight: Weight,
    /// The values that ask for nothing, in lower case and without blanks.
    idle: &'static [&'static str],
    /// Its path on each other wire that takes the same value.
    elsewhere: &'static [(Wire, &'static str)],
}

const fn rule(wire: Wire, path: &'static str, weight: Weight) -> Rule {
    Rule {
        wire,
        path,
        weight,
        idle: &[],
        elsewhere: &[],
    }
}

impl Rule {
    const fn idle(mut self, values: &'static [&'static str]) -> Self {
        self.idle = values;
        self
    }

    const fn to(mut self, places: &'static [(Wire, &'static str)]) -> Self {
        self.elsewhere = places;
        self
    }
}

use Weight::{Demand, Hint, State, Strict};

const USUAL_TIERS: &[&str] = &[
    r#""auto""#,
    r#""default""#,
    r#""standard""#,
    r#""standard_only""#,
    r#""unspecified""#,
];

#[rustfmt::skip]
const RULES: &[Rule] = &[
    // Output that a reply of another wire has no place for.
    rule(Chat, "n", Strict).idle(&["1"]),
    rule(Chat, "modalities", Strict).idle(&[r#"["text"]"#]),
    rule(Chat, "audio", Strict),
    rule(Chat, "logprobs", Demand),
    rule(Chat, "top_logprobs", Demand).idle(&["0"]),
    rule(Responses, "top_logprobs", Demand).idle(&["0"]),
    rule(Responses, "include", Demand),
    rule(Responses, "image", Strict),
    rule(Gemini, "generationConfig.candidateCount", Strict).idle(&["0", "1"]),
    rule(Gemini, "generationConfig.responseModalities", Strict).idle(&[r#"["text"]"#]),
    rule(Gemini, "generationConfig.speechConfig", Strict),
    rule(Gemini, "generationConfig.imageConfig", Strict),
    rule(Gemini, "generationConfig.responseLogprobs", Demand),
    rule(Gemini, "generationConfig.logprobs", Demand).idle(&["0"]),

    // Tools, and the choice of tool in a form that we do not know.
    rule(Chat, "functions", Demand),
    rule(Chat, "function_call", Demand).idle(&[r#""auto""#, r#""none""#]),
    rule(Chat, "messages.function_call", Demand),
    rule(Chat, "tool_choice", Demand),
    rule(Chat, "web_search_options", Demand),
    rule(Chat, "search_parameters", Demand),
    rule(Chat, "enable_search", Demand),
    rule(Chat, "plugins", Demand),
    rule(Anthropic, "tool_choice.type", Demand),
    rule(Anthropic, "mcp_servers", Demand),
    rule(Anthropic, "container", Demand),
    rule(Anthropic, "compaction", Strict),
    rule(Responses, "tool_choice", Demand),

    // Schemas in a form that we do not know.
    rule(Chat, "response_format", Demand),
    rule(Chat, "grammar", Demand),
    rule(Chat, "json_schema", Demand),
    rule(Chat, "guided_json", Demand),
    rule(Chat, "guided_regex", Demand),
    rule(Chat, "guided_choice", Demand),
    rule(Chat, "guided_grammar", Demand),
    rule(Chat, "structured_outputs", Demand),
    rule(Anthropic, "output_config.format", Demand),
    rule(Anthropic, "output_format", Demand),
    rule(Responses, "text.format", Demand),
    rule(Gemini, "generationConfig.responseMimeType", Demand),
    rule(Gemini, "generationConfig.responseSchema", Demand),
    rule(Gemini, "generationConfig.responseJsonSchema", Demand),

    // What the model reads.
    rule(Chat, "messages.audio", Demand),
    rule(Chat, "messages.prefix", Demand),
    rule(Chat, "messages.partial", Demand),
    rule(Chat, "continue_final_message", Demand),
    rule(Chat, "data_sources", Demand),
    rule(Chat, "documents", Demand),
    rule(Anthropic, "messages.clear_at", Demand).idle(&[r#""never""#]),
    rule(Responses, "instructions", Demand),
    rule(Gemini, "contents.parts.videoMetadata", Demand),

    // Caps and stops.
    rule(Chat, "n_predict", Strict).idle(&["-1"]),
    rule(Chat, "max_new_tokens", Strict),
    rule(Chat, "stop_token_ids", Demand),
    rule(Responses, "max_tool_calls", Strict),

    // What a provider keeps.
    rule(Anthropic, "thread", State),
    rule(Anthropic, "resumption", State),
    rule(Responses, "previous_response_id", State),
    rule(Responses, "conversation", State),
    rule(Responses, "prompt", State),
    rule(Responses, "background", State),
    rule(Responses, "input.item_reference", State),
    rule(Gemini, "cachedContent", State),
    rule(Gemini, "continuationToken", State),
    rule(Gemini, "generationConfig.continuationToken", State),

    // Storage, residency, routing and safety.
    rule(Chat, "store", Strict).to(&[(Responses, "store")]),
    rule(Responses, "store", Strict),
    rule(Gemini, "store", Strict),
    rule(Responses, "storage_routing", Strict),
    rule(Anthropic, "inference_geo", Strict).idle(&[r#""global""#]),
    rule(Anthropic, "billing_policy", Strict),
    rule(Anthropic, "fallbacks", Strict),
    rule(Chat, "service_tier", Strict).idle(USUAL_TIERS).to(&[(Responses, "service_tier")]),
    rule(Responses, "service_tier", Strict).idle(USUAL_TIERS).to(&[(Chat, "service_tier")]),
    rule(Anthropic, "service_tier", Strict).idle(USUAL_TIERS),
    rule(Gemini, "serviceTier", Strict).idle(USUAL_TIERS),
    rule(Chat, "provider", Strict).to(&[(Responses, "provider")]),
    rule(Responses, "provider", Strict).to(&[(Chat, "provider")]),
    rule(Anthropic, "provider", Strict),
    rule(Chat, "models", Strict),
    rule(Chat, "route", Strict),
    rule(Responses, "models", Strict),
    rule(Gemini, "generationConfig.routingConfig", Strict),
    rule(Gemini, "generationConfig.modelConfig", Strict),
    rule(Chat, "moderation", Strict).to(&[(Responses, "moderation")]),
    rule(Responses, "moderation", Strict).to(&[(Chat, "moderation")]),
    rule(Chat, "safety_identifier", Strict).to(&[(Responses, "safety_identifier"), (Anthropic, "metadata.user_id")]),
    rule(Responses, "safety_identifier", Strict).to(&[(Chat, "safety_identifier"), (Anthropic, "metadata.user_id")]),
    rule(Chat, "safe_prompt", Strict),
    rule(Chat, "guardrails", Strict),
    rule(Responses, "access_programs", Strict),
    rule(Gemini, "safetySettings", Strict),
    rule(Gemini, "modelArmorConfig", Strict),

    // Hints that another wire has too.
    rule(Chat, "user", Hint).to(&[(Responses, "user")]),
    rule(Chat, "metadata", Hint).to(&[(Responses, "metadata")]),
    rule(Chat, "verbosity", Hint).to(&[(Responses, "text.verbosity")]),
    rule(Chat, "prompt_cache_retention", Hint).to(&[(Responses, "prompt_cache_retention")]),
    rule(Chat, "prompt_cache_options", Hint).to(&[(Responses, "prompt_cache_options")]),
    rule(Chat, "seed", Hint).to(&[(Gemini, "generationConfig.seed")]),
];

/// Whether `path` is `outer`, or a member inside it.
pub(super) fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

pub(super) fn rule_for(wire: Wire, path: &str) -> Option<&'static Rule> {
    RULES
        .iter()
        .find(|rule| rule.wire == wire && is_within(path, rule.path))
}

impl Rule {
    /// Whether a provider that never hears of this value does what it asks.
    pub fn is_idle(&self, json: &str) -> bool {
        let value = Field(Some(json));
        let plain = json.replace(char::is_whitespace, "").to_lowercase();
        match self.path {
            // An empty object turns the search on.
            "web_search_options" => false,
            // The rest is about reasoning, or about tools that are refused by their own names.
            "include" => !plain.contains("logprobs"),
            "safetySettings" => value.entries().into_iter().all(|setting| {
                let [threshold] = setting.fields(["threshold"]);
                matches!(threshold.0, Some(r#""BLOCK_NONE""# | r#""OFF""#))
            }),
            _ => ["false", "[]", "{}", r#""""#].contains(&&*plain) || self.idle.contains(&&*plain),
        }
    }

    pub fn path_on(&self, wire: Wire) -> Option<&'static str> {
        let place = self.elsewhere.iter().find(|(other, _)| *other == wire);
        place.map(|(_, path)| *path)
    }
}
