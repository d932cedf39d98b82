//! The protocols that providers speak. Each is an encoder and a decoder around the shared repairs.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::conversation::Conversation;
use crate::delta::{Ending, Piece};
use crate::tools::Toolbox;
use crate::{Effort, Failure, Quirk, Quirks, Request, Target, anthropic, chat, gemini, responses};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Wire {
    #[default]
    Chat,
    Anthropic,
    Gemini,
    Responses,
}

/// A request after its repairs.
pub(crate) struct Prepared<'p, 'a> {
    pub request: &'p Request<'a>,
    pub conversation: &'p Conversation<'a>,
    pub tools: &'p Toolbox,
    pub effort: Option<Effort>,
    pub target: &'p Target,
}

pub(crate) trait Decode: Send {
    fn event(&mut self, data: &str, out: &mut dyn FnMut(Piece)) -> Result<(), Failure>;
    /// Only usage can still follow.
    fn is_whole(&self) -> bool;
    /// Nothing can still follow.
    fn has_terminator(&self) -> bool;
    fn has_calls(&self) -> bool;
    fn finish(&mut self) -> Result<Ending, Failure>;
}

impl Wire {
    pub const ALL: [Self; 4] = [Self::Chat, Self::Anthropic, Self::Gemini, Self::Responses];

    pub fn name(self) -> &'static str {
        ["chat", "anthropic", "gemini", "responses"][self as usize]
    }

    /// What every provider on this wire needs, unless it is switched off.
    pub(crate) fn quirks(self) -> Quirks {
        let quirks: &[_] = match self {
            Self::Chat | Self::Responses => &[],
            Self::Anthropic => &[Quirk::ShortCallIds, Quirk::CacheMarks, Quirk::SchemaInPrompt],
            Self::Gemini => &[Quirk::PlainSchemas, Quirk::SchemaInPromptWithTools, Quirk::SignatureRequired],
        };
        quirks.iter().copied().collect()
    }

    pub(crate) fn takes_images_in_results(self) -> bool {
        self == Self::Anthropic
    }

    pub(crate) fn encode(self, prepared: &Prepared<'_, '_>) -> Vec<u8> {
        match self {
            Self::Chat => chat::encode(prepared),
            Self::Anthropic => anthropic::encode(prepared),
            Self::Gemini => gemini::encode(prepared),
            Self::Responses => responses::encode(prepared),
        }
    }

    pub(crate) fn decoder(self) -> Box<dyn Decode> {
        match self {
            Self::Chat => Box::<chat::Decoder>::default(),
            Self::Anthropic => Box::<anthropic::Decoder>::default(),
            Self::Gemini => Box::<gemini::Decoder>::default(),
            Self::Responses => Box::<responses::Decoder>::default(),
        }
    }
}

impl FromStr for Wire {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let unknown = || format!("unknown wire `{name}`, expected one of `chat`, `anthropic`, `gemini`, `responses`");
        Self::ALL.into_iter().find(|wire| wire.name().eq_ignore_ascii_case(name.trim())).ok_or_else(unknown)
    }
}

impl TryFrom<String> for Wire {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl Prepared<'_, '_> {
    pub fn has(&self, quirk: Quirk) -> bool {
        self.target.quirks.has(quirk)
    }

    pub fn output_cap(&self) -> Option<u64> {
        self.request.max_output_tokens.or(self.target.max_output_tokens)
    }

    /// The temperature and `top_p` that are to be sent, under this wire's names.
    pub fn sampling(&self, names: [&'static str; 2]) -> impl Iterator<Item = (&'static str, f64)> {
        let values = names.into_iter().zip([self.request.temperature, self.request.top_p]);
        values.filter_map(|(name, value)| Some((name, value.filter(|_| !self.has(Quirk::NoSampling))?)))
    }

    /// The demand for JSON, unless the prompt states it.
    pub fn format(&self) -> Option<&crate::request::Format<'_>> {
        self.request.format.as_ref().filter(|_| !self.target.quirks.schema_in_prompt(!self.tools.is_empty()))
    }
}

/// An event of a wire that sends nothing but JSON objects. `None` for a keep-alive.
pub(crate) fn parse_event(data: &str) -> Result<Option<serde_json::Value>, Failure> {
    match serde_json::from_str(data) {
        Ok(event @ serde_json::Value::Object(_)) => Ok(Some(event)),
        _ if matches!(data.trim(), "" | "null" | "ping" | "keep-alive" | "[DONE]") => Ok(None),
        _ => Err(Failure::in_stream(data)),
    }
}
