//! The model that a request is for.

use serde_json::{Map, Value};

use super::envelope::Issuer;
use super::{Change, Client, Effort, Help, Quirk, Quirks, Request, Toolset, Wire};
use crate::json::{Object, to_json};

/// Anthropic's wire needs a cap. It covers thinking, so a small one gives empty answers.
const REQUIRED_CAP: u64 = 32_000;
const SMALL_CAP: u64 = 8192;

/// All that translation knows of the model that will get a request.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub wire: Wire,
    pub host: String,
    pub model: String,
    pub quirks: Quirks,
    pub changes: Vec<Change>,
    /// `None` if unknown; empty if the model has no such setting.
    pub efforts: Option<Vec<Effort>>,
    /// `efforts` come from our table, so the provider may take more.
    pub are_efforts_in_doubt: bool,
    /// Only our table says that the model takes no images.
    pub are_images_in_doubt: bool,
    pub context_window: Option<u64>,
    /// The user's cap.
    pub max_output_tokens: Option<u64>,
    /// The most that the model can write.
    pub output_limit: Option<u64>,
    /// Laid over the body.
    pub extra_body: Map<String, Value>,
    pub help: Help,
    /// The sections that the provider has refused as the client wrote them.
    pub rebuilt: Vec<Section>,
    pub toolset: Toolset,
    /// The prompt that our catalog gives Codex, which a toolset replaces.
    pub stock_prompt: &'static str,
}

/// A part of a request that can be written anew while the rest stays as the client wrote it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Section {
    /// The instructions and the messages.
    History,
    Tools,
    Thinking,
}

impl Section {
    pub fn name(self) -> &'static str {
        match self {
            Self::History => "the history",
            Self::Tools => "the tools",
            Self::Thinking => "the thinking setting",
        }
    }
}

impl Target {
    /// The provider understands all that Codex sends.
    pub fn passes_through(&self) -> bool {
        self.wire == Wire::Responses && self.quirks.has(Quirk::PassThrough)
    }

    /// The provider can read whatever the client writes, also where the request is written anew.
    pub(crate) fn speaks_as(&self, request: &Request<'_>) -> bool {
        self.wire == request.wire && request.client != Client::Codex
    }

    /// The provider is sent the client's own bytes, and the client the provider's.
    pub(crate) fn carries(&self, request: &Request<'_>) -> bool {
        let is_codexs = request.client == Client::Codex || request.is_in_codexs_terms;
        self.wire == request.wire
            && !self.quirks.forbids(Quirk::PassThrough)
            && (self.passes_through() || !is_codexs)
    }

    pub(crate) fn issuer(&self) -> Issuer {
        Issuer {
            wire: self.wire,
            host: self.host.clone(),
            model: self.model.clone(),
        }
    }

    /// The paths of the members that this provider must not get.
    pub(crate) fn left_out(&self) -> impl Iterator<Item = &str> {
        self.changes.iter().filter_map(|change| match change {
            Change::NoField(path) => Some(path.as_str()),
            _ => None,
        })
    }

    /// Takes those out of a body. The user's own members come last, so that no cure takes one out.
    pub(crate) fn edit(&self, request: &Request<'_>, body: &mut Object<'_>) {
        for path in self.left_out() {
            body.remove(path);
            if path == "stream" {
                body.remove("stream_options");
            }
        }
        if self.extra_body.is_empty() {
            return;
        }
        // They may lower a cap or forbid storage, and not the reverse.
        let caps = super::Member::Cap.paths(self.wire);
        let cap_at = |body: &Object<'_>, path: &str| body.get(path)?.parse::<u64>().ok();
        let cap = caps.iter().filter_map(|path| cap_at(body, path)).min();
        let is_unstored = request.body.get("store") == Some("false");
        body.overlay(&Object::of(&to_json(&self.extra_body)).unwrap_or_default());
        for path in caps {
            if let Some(cap) = cap.filter(|_| request.max_output_tokens.is_some())
                && cap_at(body, path) > Some(cap)
            {
                body.set(path, &cap.to_string());
            }
        }
        if is_unstored && request.client != Client::Codex && body.has("store") {
            body.set("store", "false");
        }
    }

    /// A quirk stands in for the model's own list of efforts.
    pub(crate) fn has_a_narrowed_ladder(&self) -> bool {
        self.quirks.has(Quirk::EffortHighOnly) || self.quirks.has(Quirk::EffortLowToHigh)
    }

    pub(crate) fn is_claude(&self) -> bool {
        self.model.to_ascii_lowercase().contains("claude")
    }

    /// The demand for JSON goes into the prompt, in place of the wire's own member.
    pub(crate) fn has_schema_in_prompt(&self, request: &Request<'_>) -> bool {
        let Some(format) = &request.format else {
            return false;
        };
        let has_tools = !request.tools.is_empty() && !request.compacts;
        self.quirks.has(Quirk::SchemaInPrompt)
            || (has_tools && self.quirks.has(Quirk::SchemaInPromptWithTools))
            || (self.wire == Wire::Anthropic && format.schema.is_none())
    }

    /// The level to send for the one that is wanted. `None` if the model has no such setting.
    pub(crate) fn effort_for(&self, wanted: Effort) -> Option<Effort> {
        let ladder = self.ladder();
        let nearest = wanted.clamp_to(ladder)?;
        let is_the_tables = self.are_efforts_in_doubt && !self.has_a_narrowed_ladder();
        let is_past_the_top = ladder.iter().all(|rung| *rung < wanted) && wanted != Effort::Ultra;
        if is_the_tables && (is_past_the_top || wanted == Effort::None) {
            return Some(wanted);
        }
        Some(nearest)
    }

    /// The cap to send. By default there is none: a cap narrows routing and counts against rate limits.
    pub(crate) fn output_cap(&self, request: &Request<'_>) -> Option<u64> {
        let cap = request
            .max_output_tokens
            .or(self.max_output_tokens)
            .or_else(|| self.own_cap(request))?;
        let limits = self.changes.iter().filter_map(|change| match change {
            Change::MostOutput(most) => Some(*most),
            _ => None,
        });
        let small = self.quirks.has(Quirk::SmallOutputCap).then_some(SMALL_CAP);
        Some(limits.chain(small).fold(cap, u64::min))
    }

    fn own_cap(&self, request: &Request<'_>) -> Option<u64> {
        let wanted = self
            .changes
            .iter()
            .filter_map(|change| match change {
                Change::OutputCap(cap) => Some(*cap),
                _ => None,
            })
            .max();
        let cap = match (self.wire, self.output_limit) {
            (Wire::Anthropic, Some(limit)) => limit,
            (Wire::Anthropic, None) => wanted.unwrap_or(
                REQUIRED_CAP
                    .min(self.context_window.unwrap_or(u64::MAX) / 4)
                    .max(1),
            ),
            _ if self.quirks.has(Quirk::NoOutputCap) => return None,
            (_, limit) => wanted?.min(limit.unwrap_or(u64::MAX)),
        };
        // Servers refuse a prompt and a cap that together pass the window.
        let Some(window) = self.context_window else {
            return Some(cap);
        };
        let room = window.saturating_sub(request.tokens() * 4 / 3);
        Some(cap.min(room.max(window / 16).max(1)))
    }

    pub(crate) fn ladder(&self) -> &[Effort] {
        if self.quirks.has(Quirk::EffortHighOnly) {
            &[Effort::None, Effort::High]
        } else if self.quirks.has(Quirk::EffortLowToHigh) {
            &[Effort::Low, Effort::Medium, Effort::High]
        } else {
            // `ultra` is Codex's own word.
            self.efforts
                .as_deref()
                .unwrap_or(&Effort::ALL[..Effort::Ultra as usize])
        }
    }
}
