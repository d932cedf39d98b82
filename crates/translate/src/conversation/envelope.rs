//! Provider state that rides in an item's `encrypted_content`.
//!
//! This is a stored format: it ends up in users' Codex histories. See `docs/architecture.md`.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Wire;
use crate::json::to_json;

const VERSION_1: &str = "crossdex1.";

/// What a provider must get back with a reply. The client keeps it in its history, so it is a
/// stored format.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Envelope {
    /// It comes first, so that such an envelope is known by its start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search: Option<Search>,
    pub issuer: Issuer,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thought: Option<Thought>,
    /// Opaque reasoning records, in the provider's order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<Box<RawValue>>,
    /// The signature of the message as a whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<Box<RawValue>>,
    /// By the call id that the client saw.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub call_signatures: IndexMap<String, Box<RawValue>>,
    /// Of a compacted history. Any model can read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
}

/// A web search that the gateway ran. Codex keeps no results, and any model can read these.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Search {
    pub call_id: String,
    pub query: String,
    pub result: String,
    /// The reply had no later call, so what follows is the next reply.
    pub ends_step: bool,
}

impl Search {
    /// `None` for any other envelope, without opening it.
    pub fn sealed_in(sealed: &str) -> Option<Self> {
        // `{"search"` in base64.
        sealed
            .strip_prefix(VERSION_1)?
            .strip_prefix("eyJzZWFyY2gi")?;
        Envelope::open(sealed)?.search
    }
}

/// Who wrote an envelope's contents, and may be sent them again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Issuer {
    pub wire: Wire,
    pub host: String,
    /// The whole id, so that a later release may draw family lines differently.
    pub model: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Thought {
    pub origin: ThoughtOrigin,
    pub text: String,
}

/// Where reasoning text arrived, which is where the provider expects it back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ThoughtOrigin {
    ReasoningContent,
    Reasoning,
    ReasoningText,
    ThinkTags,
    /// A `thinking` part of the content, as Mistral sends it.
    ContentPart,
    /// Shown to the user, with no field to return it in.
    Display,
}

impl Envelope {
    pub fn new(issuer: Issuer) -> Self {
        Self {
            search: None,
            issuer,
            thought: None,
            details: Vec::new(),
            signature: None,
            call_signatures: IndexMap::new(),
            summary: None,
        }
    }

    pub fn has_opaque_state(&self) -> bool {
        !self.details.is_empty() || self.signature.is_some() || !self.call_signatures.is_empty()
    }

    pub fn seal(&self) -> String {
        let mut sealed = VERSION_1.to_owned();
        URL_SAFE_NO_PAD.encode_string(to_json(self), &mut sealed);
        sealed
    }

    /// Whether the text is one of ours, without opening it.
    pub fn is_sealed(text: &str) -> bool {
        text.starts_with(VERSION_1)
    }

    /// `None` for anything that we did not write.
    pub fn open(sealed: &str) -> Option<Self> {
        serde_json::from_slice(
            &URL_SAFE_NO_PAD
                .decode(sealed.strip_prefix(VERSION_1)?)
                .ok()?,
        )
        .ok()
    }
}

impl Issuer {
    pub fn accepts_state_of(&self, other: &Self) -> bool {
        self.wire == other.wire
            && self.host == other.host
            && family(&self.model).eq_ignore_ascii_case(family(&other.model))
    }
}

/// `google/gemini-3-pro` is of the family `gemini`, and `us.anthropic.claude-opus-5` of
/// `us.anthropic.claude`.
fn family(model: &str) -> &str {
    let name = model.rsplit('/').next().unwrap_or(model);
    name.split(|letter: char| !letter.is_alphabetic() && letter != '.')
        .next()
        .unwrap_or(name)
}

/// The text for a compaction item that we made.
pub(crate) fn summary_in(sealed: &str) -> Option<String> {
    Some(format!(
        "[A summary of the conversation so far]\n{}",
        Envelope::open(sealed)?.summary?
    ))
}
