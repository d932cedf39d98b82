//! An agent's models and modes, as the TUI's pickers list them.

use crossdex_session::{Agent, Model, Settings};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ModelEntry {
    id: String,
    model: String,
    display_name: String,
    description: String,
    hidden: bool,
    is_default: bool,
    default_reasoning_effort: String,
    supported_reasoning_efforts: Vec<EffortEntry>,
    input_modalities: &'static [&'static str],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct EffortEntry {
    reasoning_effort: String,
    description: &'static str,
}

#[derive(Serialize)]
pub(crate) struct ModeEntry {
    name: &'static str,
    mode: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<&'static str>,
}

/// An empty list would end the TUI, and with it the user's view of the history.
pub(crate) fn models_of(agent: &Agent) -> Vec<ModelEntry> {
    if !agent.models.is_empty() {
        return agent
            .models
            .iter()
            .map(|model| entry(agent, model.clone()))
            .collect();
    }
    let unknown = Model {
        id: Settings::UNKNOWN_MODEL.to_owned(),
        name: Settings::UNKNOWN_MODEL.to_owned(),
        takes_images: true,
        description: agent.problem.clone().unwrap_or_default(),
        is_default: true,
        ..Model::default()
    };
    vec![entry(agent, unknown)]
}

fn entry(agent: &Agent, model: Model) -> ModelEntry {
    // The TUI's header always says Codex, so another agent is named beside its model.
    let is_codex = agent.has_policies || agent.name.is_empty();
    let efforts = model
        .efforts
        .into_iter()
        .map(|reasoning_effort| EffortEntry {
            reasoning_effort,
            description: "",
        });
    ModelEntry {
        id: model.id.clone(),
        model: model.id,
        display_name: if is_codex {
            model.name
        } else {
            format!("{} ({})", model.name, agent.name)
        },
        description: model.description,
        hidden: model.is_hidden,
        is_default: model.is_default,
        default_reasoning_effort: model.default_effort.unwrap_or("none".to_owned()),
        supported_reasoning_efforts: efforts.collect(),
        input_modalities: if model.takes_images {
            &["text", "image"]
        } else {
            &["text"]
        },
    }
}

pub(crate) fn modes_of(agent: &Agent) -> Vec<ModeEntry> {
    let mut modes = Vec::new();
    if agent.has_plan_mode {
        modes.push(ModeEntry {
            name: "Plan",
            mode: "plan",
            reasoning_effort: Some("medium"),
        });
    }
    modes.push(ModeEntry {
        name: "Default",
        mode: "default",
        reasoning_effort: None,
    });
    modes
}
