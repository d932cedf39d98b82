//! The settings that a response repeats from its request, as the Open Responses spec demands.

use std::sync::LazyLock;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::conversation::{Effort, Request, Shape, ToolChoice, ToolRef};
use crate::json::{Writer, may_have_surrogates};

type Checked = Option<Box<RawValue>>;

/// JSON text that is checked when it is first written. The reply to a carried request never writes it.
struct LongJson(LazyLock<Checked, Box<dyn FnOnce() -> Checked + Send>>);

impl LongJson {
    fn new(json: Vec<u8>) -> Self {
        let check = move || RawValue::from_string(String::from_utf8(json).ok()?).ok();
        Self(LazyLock::new(Box::new(check)))
    }
}

impl Serialize for LongJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

/// The members of a response that repeat its request.
#[derive(Serialize)]
pub struct Echo {
    /// The client is not Codex, and may read all that the spec has.
    #[serde(skip)]
    pub(super) is_full: bool,
    /// These two are long, and several events repeat them.
    instructions: Option<LongJson>,
    tools: LongJson,
    tool_choice: Value,
    parallel_tool_calls: bool,
    text: Value,
    reasoning: Value,
    temperature: f64,
    top_p: f64,
    presence_penalty: f64,
    frequency_penalty: f64,
    max_output_tokens: Option<u64>,
    metadata: Value,
    prompt_cache_key: Option<String>,
    // The rest are of features that a translated request does not have.
    previous_response_id: (),
    max_tool_calls: (),
    safety_identifier: (),
    top_logprobs: u8,
    store: bool,
    background: bool,
    truncation: &'static str,
    service_tier: &'static str,
}

impl Default for Echo {
    fn default() -> Self {
        Self::brief(&Request::default())
    }
}

impl Echo {
    /// Without the prompt and the tools, which Codex never reads and which would be most of each reply.
    pub fn brief(request: &Request<'_>) -> Self {
        let is_in_the_spec =
            |effort: &Effort| *effort != Effort::Minimal && *effort <= Effort::XHigh;
        Self {
            is_full: false,
            instructions: None,
            tools: LongJson::new(b"[]".to_vec()),
            tool_choice: tool_choice(request),
            parallel_tool_calls: request.parallel_tool_calls.unwrap_or(true),
            text: json!({ "format": format(request) }),
            reasoning: json!({ "effort": request.effort.filter(is_in_the_spec), "summary": null }),
            temperature: request.temperature.unwrap_or(1.0),
            top_p: request.top_p.unwrap_or(1.0),
            presence_penalty: request.presence_penalty.unwrap_or(0.0),
            frequency_penalty: request.frequency_penalty.unwrap_or(0.0),
            max_output_tokens: request.max_output_tokens,
            metadata: request.metadata.parse().unwrap_or(json!({})),
            prompt_cache_key: request.cache_key.as_deref().map(str::to_owned),
            previous_response_id: (),
            max_tool_calls: (),
            safety_identifier: (),
            top_logprobs: 0,
            store: false,
            background: false,
            truncation: "disabled",
            service_tier: "default",
        }
    }

    /// The spec wants null in place of an output schema, where OpenAI's types want the schema.
    pub fn hide_schema(&mut self) {
        if let Some(schema) = self.text.pointer_mut("/format/schema") {
            *schema = Value::Null;
        }
    }

    /// The spec knows only function tools.
    pub fn full(request: &Request<'_>) -> Self {
        let functions = request
            .tools
            .iter()
            .filter_map(|declared| match declared.shape {
                Shape::Function { parameters, strict } => Some((
                    declared,
                    parameters
                        .0
                        .filter(|json| json.starts_with('{'))
                        .unwrap_or("null"),
                    strict,
                )),
                _ => None,
            });
        let mut tools = Writer::with_capacity(request.tools.len() << 10);
        tools.array(functions, |tools, (declared, parameters, strict)| {
            tools.object(|tool| {
                tool.key("type").word("function");
                tool.key("name").word(&declared.tool.name);
                tool.key("description")
                    .text(&declared.description.well_formed());
                // A line break would end the event.
                if parameters.contains(['\n', '\r']) || may_have_surrogates(parameters) {
                    tool.key("parameters")
                        .value(&serde_json::from_str::<Value>(parameters).ok());
                } else {
                    tool.key("parameters").raw(parameters);
                }
                tool.key("strict").value(&strict);
            })
        });
        let instructions = request.instructions.as_ref().map(|text| {
            let quoted = ["\"", text.well_formed().escaped(), "\""].concat();
            LongJson::new(quoted.into_bytes())
        });
        Self {
            is_full: true,
            instructions,
            tools: LongJson::new(tools.finish()),
            ..Self::brief(request)
        }
    }
}

fn tool_choice(request: &Request<'_>) -> Value {
    let function = |tool: &ToolRef<'_>| json!({ "type": "function", "name": tool.name });
    let mode = match &request.tool_choice {
        ToolChoice::Auto => "auto",
        ToolChoice::None => "none",
        ToolChoice::Required => "required",
        ToolChoice::Named(tool) => return function(tool),
    };
    match &request.allowed_tools {
        Some(tools) => {
            json!({ "type": "allowed_tools", "mode": mode, "tools": Value::from_iter(tools.iter().map(function)) })
        }
        None => json!(mode),
    }
}

fn format(request: &Request<'_>) -> Value {
    match &request.format {
        None => json!({ "type": "text" }),
        Some(format) if format.schema.is_none() => json!({ "type": "json_object" }),
        Some(format) => json!({
            "type": "json_schema",
            "name": format.name.as_deref().unwrap_or("output"),
            "description": null,
            "schema": format.schema.as_ref().and_then(|schema| serde_json::from_str::<Value>(schema.get()).ok()),
            "strict": format.strict.unwrap_or(false),
        }),
    }
}
