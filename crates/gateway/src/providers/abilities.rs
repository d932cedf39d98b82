//! What a local server says of a model, and the toolset and quirks that follow from it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::{NonZeroU32, NonZeroU64};
use std::ops::Range;

use crossdex_translate::template::Verdict;
use crossdex_translate::{Quirk, Quirks, Toolset};
use serde::Deserialize;
use serde_json::Value;

use crate::catalog::facts::Facts;

/// Models with this many parameters are lost among Codex's tools. Smaller ones do no work under any toolset.
const SMALL_MODELS: Range<u64> = 500_000_000..5_000_000_000;
/// Codex's prompt and tools would take half of a smaller window.
const SMALLEST_NATIVE_WINDOW: u64 = 8192;

/// What a local server says of one model.
#[derive(Clone, Debug, Default)]
pub(crate) struct Abilities {
    pub parameters: Option<u64>,
    /// How many requests the server works on at once.
    pub slots: Option<NonZeroU32>,
    /// A hash of the chat template, if the server can render prompts with it.
    pub template: Option<u64>,
    /// What the server's flags say that the template needs.
    pub flagged: Quirks,
    /// The server refuses any request that has tools.
    pub refuses_tools: bool,
    pub has_thinking_switch: bool,
}

fn hash(template: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    template.hash(&mut hasher);
    hasher.finish()
}

impl Abilities {
    /// From llama-server's `/props`.
    pub fn with_properties(self, properties: &Value) -> Self {
        let lacks = |name: &str| properties["chat_template_caps"][name] == false;
        let mut flagged = Quirks::default();
        if lacks("supports_tools") {
            flagged = flagged.with(Quirk::BareSchemas);
        }
        if lacks("supports_tool_calls") {
            flagged = flagged.with(Quirk::CallsAsText);
        } else if lacks("supports_parallel_tool_calls") {
            flagged = flagged.with(Quirk::OneCallPerStep);
        }
        let template = properties["chat_template"].as_str();
        Self {
            slots: NonZeroU32::deserialize(&properties["total_slots"]).ok(),
            // One that serves several models has no template until it is told which.
            template: Some(hash(template.unwrap_or_default())),
            flagged,
            has_thinking_switch: template.is_some_and(|text| text.contains("enable_thinking")),
            ..self
        }
    }

    /// From Ollama's `/api/show`.
    pub fn shown(shown: &Value, can_render: bool) -> Self {
        let capabilities = shown["capabilities"].as_array();
        let refuses_tools = capabilities.is_some_and(|all| !all.iter().any(|one| one == "tools"));
        let template = shown["template"].as_str().map(hash);
        Self {
            parameters: shown["model_info"]["general.parameter_count"].as_u64(),
            template: if can_render { template } else { None },
            refuses_tools,
            ..Self::default()
        }
    }

    /// What was rendered wins over the flags.
    pub fn facts(&self, verdict: Verdict, window: Option<NonZeroU64>) -> Facts {
        let mut quirks = match verdict {
            Verdict::Needs(quirks) => quirks,
            Verdict::Hopeless | Verdict::Unknown => self.flagged,
        };
        let cannot_call = self.refuses_tools
            || verdict == Verdict::Hopeless
            || quirks.has(Quirk::CallsAsText)
            || quirks.has(Quirk::BareSchemas);
        let is_small = self
            .parameters
            .is_some_and(|count| SMALL_MODELS.contains(&count))
            || window.is_some_and(|window| window.get() < SMALLEST_NATIVE_WINDOW);
        if cannot_call && self.has_thinking_switch {
            quirks = quirks.with(Quirk::TemplateThinkingSwitch);
        }
        Facts {
            toolset: match (cannot_call, is_small) {
                (true, _) => Some(Toolset::Constrained),
                (false, true) => Some(Toolset::Lean),
                (false, false) => None,
            },
            quirks,
            ..Facts::default()
        }
    }
}
