//! The protocols that providers speak.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Quirk, Quirks};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Wire {
    #[default]
    Chat,
    Anthropic,
    Gemini,
    Responses,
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
            Self::Anthropic => &[Quirk::ShortCallIds, Quirk::CacheMarks],
            Self::Gemini => &[Quirk::SchemaInPromptWithTools, Quirk::SignatureRequired],
        };
        quirks.iter().copied().collect()
    }

    pub(crate) fn takes_images_in_results(self) -> bool {
        self == Self::Anthropic
    }
}

impl FromStr for Wire {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let unknown = || {
            format!(
                "unknown wire `{name}`, expected one of `chat`, `anthropic`, `gemini`, `responses`"
            )
        };
        Self::ALL
            .into_iter()
            .find(|wire| wire.name().eq_ignore_ascii_case(name.trim()))
            .ok_or_else(unknown)
    }
}

impl TryFrom<String> for Wire {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}
