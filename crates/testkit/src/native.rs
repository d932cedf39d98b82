//! The wires, and the rules that the providers of those other than Chat enforce.

use std::collections::HashSet;

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wire {
    Chat,
    Anthropic,
    Gemini,
    Responses,
}

/// One reply of a model, in no wire's terms.
#[derive(Clone, Default)]
pub struct Says {
    pub thought: &'static str,
    pub text: String,
    pub calls: Vec<(String, Value)>,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn first_broken(rules: impl IntoIterator<Item = (bool, &'static str)>) -> Option<&'static str> {
    rules
        .into_iter()
        .find_map(|(is_broken, rule)| is_broken.then_some(rule))
}

fn has_only(body: &Value, members: &str) -> bool {
    body.as_object()
        .unwrap()
        .keys()
        .all(|name| members.split(' ').any(|member| member == name))
}

impl Wire {
    pub const ALL: [Self; 4] = [Self::Chat, Self::Anthropic, Self::Gemini, Self::Responses];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The clouds put their own steps before these.
    pub fn of_path(path: &str) -> Option<Self> {
        let path = path
            .trim_start_matches("/anthropic")
            .trim_start_matches("/openai");
        let is_of_a_model =
            |verb| path.starts_with("/v1/") && path.contains("/models/") && path.ends_with(verb);
        match path {
            "/v1/chat/completions" => Some(Self::Chat),
            "/v1/messages" => Some(Self::Anthropic),
            "/v1/responses" => Some(Self::Responses),
            _ if is_of_a_model(":streamRawPredict") => Some(Self::Anthropic),
            _ => is_of_a_model(":streamGenerateContent").then_some(Self::Gemini),
        }
    }

    /// Only this wire's provider takes it back, and only beside that very thought. It is sound base64.
    pub fn signature(self, thought: &str) -> String {
        format!("{:A>9}Signs{:06}+/8=", self.name(), thought.len())
    }

    pub fn broken_rule(self, body: &Value) -> Option<&'static str> {
        let others = Self::ALL.into_iter().filter(|other| *other != self);
        let has_foreign = others
            .into_iter()
            .any(|other| body.to_string().contains(&format!("{}Signs", other.name())));
        first_broken([(has_foreign, "a signature is another provider's")]).or_else(|| match self {
            Self::Chat => crate::broken_rule(body),
            Self::Anthropic => anthropic_rule(body),
            Self::Gemini => gemini_rule(body),
            Self::Responses => responses_rule(body),
        })
    }
}

fn of_kind(message: &Value, kind: &str) -> Vec<Value> {
    let blocks = list(&message["content"]).iter();
    blocks
        .filter(|block| block["type"] == kind)
        .cloned()
        .collect()
}

fn anthropic_calls_are_answered(messages: &[Value]) -> bool {
    let members = |message: &Value, kind, member: &str| {
        of_kind(message, kind)
            .iter()
            .map(|block| block[member].clone())
            .collect::<Vec<_>>()
    };
    messages.windows(2).all(|pair| {
        let results = members(&pair[1], "tool_result", "tool_use_id");
        members(&pair[0], "tool_use", "id") == results
            && list(&pair[1]["content"])[..results.len()]
                .iter()
                .all(|block| block["type"] == "tool_result")
    })
}

fn anthropic_thinking_rule(body: &Value) -> Option<&'static str> {
    let messages = list(&body["messages"]);
    let thinks = body["thinking"]["type"] == "enabled" || body["thinking"]["type"] == "adaptive";
    let opening = messages
        .iter()
        .rev()
        .skip(1)
        .step_by(2)
        .take_while(|message| !of_kind(message, "tool_use").is_empty())
        .last();
    let budget = body["thinking"]["budget_tokens"].as_u64();
    first_broken([
        (
            budget.unwrap_or(0) >= body["max_tokens"].as_u64().unwrap_or(0)
                || budget.is_some_and(|budget| budget < 1024),
            "max_tokens or the budget is wrong",
        ),
        (
            thinks && !(body["temperature"].is_null() && body["top_p"].is_null()),
            "thinking takes no sampling",
        ),
        (
            budget.is_some()
                && opening.is_some_and(|message| {
                    !message["content"][0]["type"]
                        .as_str()
                        .unwrap()
                        .ends_with("thinking")
                }),
            "the turn must open with thinking",
        ),
    ])
}

fn anthropic_rule(body: &Value) -> Option<&'static str> {
    let messages = list(&body["messages"]);
    let blocks = || {
        messages
            .iter()
            .flat_map(|message| list(&message["content"]))
            .flat_map(|block| list(&block["content"]).iter().chain([block]))
    };
    let ids: Vec<_> = blocks()
        .filter(|block| block["type"] == "tool_use")
        .map(|block| block["id"].as_str().unwrap())
        .collect();
    first_broken([
        (
            !has_only(
                body,
                "model anthropic_version stream max_tokens system messages tools tool_choice thinking output_config temperature top_p stop_sequences metadata",
            ),
            "a field is unknown",
        ),
        (
            messages.len().is_multiple_of(2)
                || messages
                    .iter()
                    .zip(["user", "assistant"].iter().cycle())
                    .any(|(message, role)| message["role"] != *role),
            "roles must alternate",
        ),
        (
            !anthropic_calls_are_answered(messages), "results must open the message after their calls",
        ),
        (
            ids.iter().collect::<HashSet<_>>().len() < ids.len()
                || !ids
                    .concat()
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)),
            "a call id is wrong",
        ),
        (
            !ids.is_empty() && body["tools"].is_null(),
            "calls need tools",
        ),
        (
            blocks().any(|block| {
                block["text"]
                    .as_str()
                    .is_some_and(|text| text.trim().is_empty())
            }),
            "a text block is blank",
        ),
        (
            blocks().any(|block| {
                block["thinking"]
                    .as_str()
                    .is_some_and(|thought| block["signature"] != Wire::Anthropic.signature(thought))
            }),
            "a thinking block was changed",
        ),
        (
            body.to_string().matches("\"cache_control\":").count() > 4,
            "there are too many cache marks"), ]).or_else(|| anthropic_thinking_rule(body))
}

/// Google's SDK sends a streamed reply back as one turn for each chunk, and Gemini takes them as one.
fn gemini_turns(body: &Value) -> Vec<Value> {
    let turns =
        list(&body["contents"]).chunk_by(|a, b| a["role"] == "model" && b["role"] == "model");
    let joined = |run: &[Value]| {
        let parts: Vec<_> = run.iter().flat_map(|turn| list(&turn["parts"])).collect();
        json!({ "role": run[0]["role"], "parts": parts })
    };
    turns.map(joined).collect()
}

fn gemini_rule(body: &Value) -> Option<&'static str> {
    let contents = &gemini_turns(body)[..];
    let named = |content: &Value, kind: &str| {
        list(&content["parts"])
            .iter()
            .filter_map(|part| Some([part.get(kind)?["name"].clone(), part[kind]["id"].clone()]))
            .collect::<Vec<_>>()
    };
    let is_unsigned = |content: &Value| {
        list(&content["parts"])
            .iter()
            .find(|part| part["functionCall"].is_object())
            .is_some_and(|first| first["thoughtSignature"].is_null())
    };
    let schemas = list(&body["tools"][0]["functionDeclarations"])
        .iter()
        .map(|function| &function["parameters"]);
    let has_odd_schema = schemas.into_iter().any(|schema| {
        schema["properties"] == json!({})
            || [
                "\"additionalProperties\":",
                "\"$ref\":",
                "\"const\":",
                "\"oneOf\":",
            ]
            .iter()
            .any(|keyword| schema.to_string().contains(keyword))
    });
    first_broken([
        (
            !has_only(
                body,
                "systemInstruction contents tools toolConfig generationConfig",
            ),
            "a field is unknown",
        ),
        (
            [contents.first(), contents.last()]
                .iter()
                .any(|end| end.is_none_or(|end| end["role"] != "user")),
            "the user must begin and end",
        ),
        (
            contents
                .iter()
                .any(|content| list(&content["parts"]).is_empty()),
            "a turn has no parts",
        ),
        (
            contents
                .windows(2)
                .any(|pair| named(&pair[0], "functionCall") != named(&pair[1], "functionResponse")),
            "responses must match the calls before them",
        ),
        (
            contents.iter().any(is_unsigned),
            "a function call is missing a thought_signature",
        ),
        (has_odd_schema, "a schema is outside the subset"),
    ])
}

/// Those of endpoints that know only plain functions.
fn responses_rule(body: &Value) -> Option<&'static str> {
    let (items, mut waiting, mut is_parted) = (list(&body["input"]), Vec::new(), false);
    for item in items {
        match item["type"].as_str() {
            Some("function_call") => waiting.push(&item["call_id"]),
            Some("function_call_output") => {
                is_parted |= waiting.is_empty() || *waiting.remove(0) != item["call_id"]
            }
            _ => is_parted |= !waiting.is_empty(),
        }
    }
    let kinds = [
        "message",
        "reasoning",
        "function_call",
        "function_call_output",
    ];
    first_broken([
        (
            list(&body["tools"])
                .iter()
                .any(|tool| tool["type"] != "function"),
            "only tools of type function exist",
        ),
        (
            items
                .iter()
                .any(|item| kinds.iter().all(|kind| item["type"] != *kind)),
            "an item is of an unknown type",
        ),
        (
            items.iter().any(|item| {
                item["role"] == "developer"
                    || item.get("content") == Some(&Value::Null)
                    || item["output"].is_array()
            }),
            "an item has an odd member",
        ),
        (is_parted || !waiting.is_empty(), "no tool output found"),
    ])
}
