//! A Responses request, parsed without copying its text.

mod content;
mod items;
mod tools;

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use self::items::Input;
pub(crate) use self::items::summary_in;
pub(crate) use self::tools::{Declared, Shape};
use crate::conversation::{Item, ToolRef};
use crate::json::{Field, Text};
use crate::{Effort, Notices};

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the request is not UTF-8")]
    Encoding,
    #[error("the request is not a Responses request: {0}")]
    Shape(#[from] serde_json::Error),
    #[error("`{0}` is not supported: no conversation is stored here, so send the whole history in `input`")]
    NeedsState(&'static str),
    #[error("`input` is missing")]
    NoInput,
}

pub struct Request<'a> {
    pub model: Option<Cow<'a, str>>,
    pub stream: bool,
    pub effort: Option<Effort>,
    pub cache_key: Option<Cow<'a, str>>,
    /// The member that asks for state which only a provider that is passed the request could have.
    pub needs_state: Option<&'static str>,
    /// This turn's history has [the note of a fallback](crate::Reply::answer_as) already.
    pub knows_of_fallback: bool,
    pub(crate) source: &'a str,
    /// It asks for a summary that will stand for the history.
    pub(crate) compacts: bool,
    pub(crate) size: usize,
    pub(crate) instructions: Option<Text<'a>>,
    pub(crate) items: Vec<Item<'a>>,
    pub(crate) tools: Vec<Declared<'a>>,
    pub(crate) tool_choice: ToolChoice<'a>,
    pub(crate) parallel_tool_calls: Option<bool>,
    pub(crate) format: Option<Format<'a>>,
    pub(crate) temperature: Option<f64>,
    pub(crate) top_p: Option<f64>,
    pub(crate) max_output_tokens: Option<u64>,
    pub(crate) notices: Notices,
}

pub(crate) enum ToolChoice<'a> {
    Auto,
    None,
    Required,
    Named(ToolRef<'a>),
}

/// A demand for JSON; for any object if there is no schema.
#[derive(Deserialize)]
pub(crate) struct Format<'a> {
    #[serde(rename = "type")]
    kind: String,
    pub name: Option<String>,
    pub strict: Option<bool>,
    #[serde(borrow)]
    pub schema: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"), expecting = "a JSON object")]
struct Body<'a> {
    model: Option<String>,
    instructions: Field<'a>,
    input: Option<Input<'a>>,
    tools: Option<Vec<tools::RawTool<'a>>>,
    tool_choice: Field<'a>,
    parallel_tool_calls: Option<bool>,
    reasoning: Option<Reasoning>,
    text: Option<TextOptions<'a>>,
    stream: Option<bool>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    max_output_tokens: Option<u64>,
    prompt_cache_key: Field<'a>,
    previous_response_id: Field<'a>,
    conversation: Field<'a>,
}

#[derive(Deserialize)]
struct Reasoning {
    effort: Option<String>,
}

#[derive(Deserialize)]
struct TextOptions<'a> {
    #[serde(borrow)]
    format: Option<Format<'a>>,
}

impl<'a> Request<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, RequestError> {
        let json = simdutf8::basic::from_utf8(bytes).map_err(|_| RequestError::Encoding)?;
        let source = json.trim_start_matches('\u{feff}');
        let body: Body = serde_json::from_str(source)?;
        let stateful = [
            ("previous_response_id", body.previous_response_id.string().is_some()),
            ("conversation", body.conversation.0.is_some()),
        ];
        let mut notices = Notices::default();
        let effort = body.reasoning.and_then(|reasoning| reasoning.effort).and_then(|name| {
            let effort = Effort::from_name(&name);
            if effort.is_none() {
                notices.add(format!("left out the unknown reasoning effort {name:.40}"));
            }
            effort
        });
        let mut request = Self {
            model: body.model.filter(|model| !model.is_empty()).map(Cow::Owned),
            stream: body.stream.unwrap_or(false),
            effort,
            cache_key: body.prompt_cache_key.string(),
            needs_state: stateful.into_iter().find_map(|(member, is_set)| is_set.then_some(member)),
            knows_of_fallback: false,
            source,
            compacts: false,
            size: bytes.len(),
            instructions: body.instructions.text().filter(|text| !text.is_blank()),
            items: Vec::new(),
            tools: Vec::new(),
            tool_choice: tools::choice(body.tool_choice),
            parallel_tool_calls: body.parallel_tool_calls,
            format: body.text.and_then(|text| text.format).filter(|format| format.kind != "text"),
            temperature: body.temperature,
            top_p: body.top_p,
            max_output_tokens: body.max_output_tokens,
            notices,
        };
        request.declare(body.tools.unwrap_or_default(), false);
        request.read_input(body.input.ok_or(RequestError::NoInput)?);
        Ok(request)
    }

    /// A person, and no program, reads the reply.
    pub fn wants_prose(&self) -> bool {
        self.format.is_none() && !self.compacts && !self.tools.is_empty()
    }
}
