//! The body of `GET /models`: `models` for Codex, and `data` for OpenAI-style
//! clients.

use crossdex_translate::Effort;
use serde_json::{Map, Value, json};

use crate::catalog::facts::Facts;
use crate::catalog::models_file::ModelsFile;

/// A catalog entry replaces Codex's own system prompt.
pub(crate) const PROMPT: &str = include_str!("../../data/prompt.md");
/// Small enough for nearly any model that can run Codex at all.
pub(crate) const CAUTIOUS_WINDOW: u64 = 32_768;
/// Below this, the definitions of optional tools take too much of the window.
const LEAN_BELOW: u64 = 64_000;

/// A model under the name that clients know it by.
#[derive(Clone, Debug)]
pub struct CatalogModel {
    pub id: String,
    pub facts: Facts,
    /// Shown in Codex's `/model` list.
    pub is_offered: bool,
}

impl CatalogModel {
    pub fn window(&self) -> u64 {
        self.facts.context_window.map_or(CAUTIOUS_WINDOW, u64::from)
    }

    pub fn needs_lean_tools(&self) -> bool {
        self.window() < LEAN_BELOW
    }

    /// Under our name for it. The models that it names are renamed in the same way.
    fn openais_entry(&self, mut entry: Value, priority: usize, all: &[Self]) -> Value {
        let prefix = self
            .id
            .rsplit_once('/')
            .map(|(provider, _)| format!("{provider}/"))
            .unwrap_or_default();
        let renamed = |slug: &str| {
            Some(format!("{prefix}{slug}")).filter(|name| all.iter().any(|model| model.id == *name))
        };
        let reviewer = entry["auto_review_model_override"]
            .as_str()
            .unwrap_or("codex-auto-review");
        entry["auto_review_model_override"] = json!(renamed(reviewer));
        match entry["upgrade"]["model"].as_str().and_then(renamed) {
            Some(successor) => entry["upgrade"]["model"] = json!(successor),
            None => entry["upgrade"] = Value::Null,
        }
        entry["slug"] = json!(self.id);
        entry["priority"] = json!(priority);
        entry["visibility"] = json!(if self.is_offered { "list" } else { "hide" });
        entry["context_window"] = json!(self.window());
        entry
    }

    /// Codex sends no image to a model that is said to take none, so none could be described.
    fn entry(&self, priority: usize, has_vision_model: bool) -> Value {
        let efforts = self.facts.efforts.as_deref().unwrap_or_default();
        let levels: Vec<_> = efforts
            .iter()
            .map(|effort| json!({ "effort": effort, "description": effort }))
            .collect();
        let window = self.window();
        let assumed = if self.facts.context_window.is_some() {
            ""
        } else {
            " (assumed)"
        };
        let mut entry = json!({
            "slug": self.id,
            "display_name": self.id,
            "description": format!("{window}-token window{assumed}"),
            "visibility": if self.is_offered { "list" } else { "hide" },
            "priority": priority,
            "supported_in_api": true,
            "base_instructions": PROMPT,
            "supported_reasoning_levels": levels,
            "default_reasoning_level": Effort::Medium.clamp_to(efforts),
            "supports_reasoning_summaries": true,
            "support_verbosity": false,
            "supports_parallel_tool_calls": true,
            "shell_type": "shell_command",
            "apply_patch_tool_type": "freeform",
            "experimental_supported_tools": [],
            "input_modalities": if self.facts.images == Some(false) && !has_vision_model { json!(["text"]) } else { json!(["text", "image"]) },
            "context_window": window,
            "truncation_policy": { "mode": "tokens", "limit": (window / 8).clamp(256, 10_000) },
        });
        // Caps a `model_context_window` that the user set for some other model.
        entry["max_context_window"] = json!(window);
        if self.needs_lean_tools() {
            entry["multi_agent_version"] = json!("disabled");
        }
        entry
    }
}

pub(crate) fn body(
    models: &[CatalogModel],
    file: &ModelsFile,
    has_vision_model: bool,
    owner: impl Fn(&CatalogModel) -> String,
) -> Value {
    let entries = models.iter().enumerate().map(|(priority, model)| {
        let mut entry = match &model.facts.codex_entry {
            Some(own) => model.openais_entry(Value::clone(own), priority, models),
            None => model.entry(priority, has_vision_model),
        };
        if let Some(overrides) = file
            .0
            .get(&model.id)
            .or_else(|| file.0.get(model.id.split_once('/')?.1))
        {
            merge(&mut entry, overrides);
            entry["slug"] = json!(model.id);
        }
        entry
    });
    let data =
        models.iter().map(|model| json!({ "id": model.id, "object": "model", "created": 0, "owned_by": owner(model) }));
    json!({ "object": "list", "data": data.collect::<Vec<_>>(), "models": entries.collect::<Vec<_>>() })
}

fn merge(base: &mut Value, overrides: &Map<String, Value>) {
    for (field, value) in overrides {
        match (&mut base[field], value) {
            (inner @ Value::Object(_), Value::Object(overrides)) => merge(inner, overrides),
            (slot, _) => *slot = value.clone(),
        }
    }
}
