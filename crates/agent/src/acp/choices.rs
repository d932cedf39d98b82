//! An agent's model, effort and mode: as config options, or in the older form that has a method for
//! each.

use crossdex_session::{Agent, Model, Settings};
use serde_json::{Value, json};

pub(super) const COUNT: usize = 3;
const CATEGORIES: [&str; COUNT] = ["model", "thought_level", "mode"];
const PLAN: &str = "plan";
/// The mode in which Claude Code, Qwen Code and Gemini CLI ask before they act.
const ASKING: &str = "default";
/// The efforts that the TUI can show.
const EFFORTS: [&str; 8] = [
    "default", "none", "minimal", "low", "medium", "high", "xhigh", "max",
];

/// One thing that can be chosen: the model, the effort or the mode.
#[derive(Default)]
struct Selector {
    /// The config option, if it is one.
    option: Option<String>,
    current: Option<String>,
    values: Vec<Model>,
}

/// All that can be chosen in an agent's session, and what is chosen now.
#[derive(Default)]
pub(super) struct Selectors {
    all: [Selector; COUNT],
    pub takes_images: bool,
    pub must_ask: bool,
    /// The session's model, if the agent no longer has it.
    pub missing_model: Option<String>,
}

/// What a turn or a session asks for. What is `None` stays as it is.
pub(super) struct WantedSettings {
    pub model: Option<String>,
    effort: Option<String>,
    plans: Option<bool>,
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

impl WantedSettings {
    /// Those of `turn/start` or `thread/settings/update`.
    pub fn in_params(params: &Value) -> Self {
        let mode = &params["collaborationMode"];
        Self {
            model: text(&mode["settings"]["model"]).or(text(&params["model"])),
            effort: text(&mode["settings"]["reasoning_effort"]).or(text(&params["effort"])),
            plans: mode["mode"].as_str().map(|mode| mode == PLAN),
        }
    }

    pub fn in_settings(settings: &Settings) -> Self {
        Self {
            model: settings.model.clone(),
            effort: settings.effort.clone(),
            plans: settings.mode.as_ref().map(|mode| mode == PLAN),
        }
    }
}

impl Selector {
    fn new(option: Option<String>, current: &Value, values: &Value, id: &str) -> Self {
        let entries = values.as_array().into_iter().flatten();
        let ungrouped = entries.flat_map(|entry| {
            entry["options"]
                .as_array()
                .map_or(std::slice::from_ref(entry), Vec::as_slice)
        });
        let value = |entry: &Value| {
            let (id, description) = (
                text(&entry[id])?,
                text(&entry["description"]).unwrap_or_default(),
            );
            Some(Model {
                name: text(&entry["name"]).unwrap_or_else(|| id.clone()),
                id,
                description,
                ..Model::default()
            })
        };
        Self {
            option,
            current: text(current),
            values: ungrouped.filter_map(value).collect(),
        }
    }

    fn has(&self, id: &str) -> bool {
        self.values.iter().any(|value| value.id == id)
    }
}

impl Selectors {
    pub fn new(abilities: &Value, opened: &Value) -> Self {
        let (models, modes) = (&opened["models"], &opened["modes"]);
        let all = [
            Selector::new(
                None,
                &models["currentModelId"],
                &models["availableModels"],
                "modelId",
            ),
            Selector::default(),
            Selector::new(
                None,
                &modes["currentModeId"],
                &modes["availableModes"],
                "id",
            ),
        ];
        let mut choices = Self {
            all,
            takes_images: abilities["promptCapabilities"]["image"] == true,
            ..Self::default()
        };
        choices.update(opened);
        choices
    }

    /// From any result or update that reports them.
    pub fn update(&mut self, report: &Value) {
        for (choice, category) in self.all.iter_mut().zip(CATEGORIES) {
            let Some(options) = report["configOptions"].as_array() else {
                break;
            };
            match options.iter().find(|option| option["category"] == category) {
                Some(option) => {
                    *choice = Selector::new(
                        text(&option["id"]),
                        &option["currentValue"],
                        &option["options"],
                        "value",
                    )
                }
                None if choice.option.is_some() => *choice = Selector::default(),
                None => {}
            }
        }
        let [.., mode] = &mut self.all;
        mode.current = text(&report["currentModeId"]).or(mode.current.take());
    }

    pub fn has_model(&self, id: &str) -> bool {
        id == Settings::UNKNOWN_MODEL
            || self.all[0].has(id)
            || self.all[0].current.as_deref() == Some(id)
    }

    fn change(&self, place: usize, wanted: &WantedSettings) -> Option<String> {
        let choice = &self.all[place];
        let is_planning = choice.current.as_deref() == Some(PLAN);
        let value = match CATEGORIES[place] {
            "model" => wanted.model.clone()?,
            "thought_level" => wanted.effort.clone()?,
            _ if self.must_ask && choice.has(ASKING) && !wanted.plans.unwrap_or(is_planning) => {
                ASKING.to_owned()
            }
            _ if wanted.plans? == is_planning => return None,
            _ => choice
                .values
                .iter()
                .find(|mode| wanted.plans == Some(mode.id == PLAN))?
                .id
                .clone(),
        };
        (choice.has(&value) && choice.current.as_ref() != Some(&value)).then_some(value)
    }

    pub fn request(&self, place: usize, wanted: &WantedSettings) -> Option<(&'static str, Value)> {
        let value = self.change(place, wanted)?;
        Some(match (&self.all[place].option, CATEGORIES[place]) {
            (Some(option), _) => (
                "session/set_config_option",
                json!({ "configId": option, "value": value }),
            ),
            (None, "model") => ("session/set_model", json!({ "modelId": value })),
            (None, _) => ("session/set_mode", json!({ "modeId": value })),
        })
    }

    pub fn confirm(&mut self, place: usize, wanted: &WantedSettings, result: &Value) {
        if let Some(value) = self.change(place, wanted) {
            self.all[place].current = Some(value);
        }
        self.update(result);
    }

    fn effort(&self) -> Option<String> {
        self.all[1]
            .current
            .clone()
            .filter(|effort| EFFORTS.contains(&effort.as_str()))
    }

    pub fn settings(&self, agent: &str) -> Settings {
        Settings {
            model: self.missing_model.clone().or(self.all[0].current.clone()),
            model_provider: Some(agent.to_owned()),
            effort: self.effort(),
            mode: self.all[2].current.clone().filter(|mode| mode == PLAN),
            approval_policy: Some(json!("on-request")),
            sandbox: Settings::sandbox_named("danger-full-access"),
            ..Settings::default()
        }
    }

    pub fn offers(&self) -> Agent {
        let [models, efforts, modes] = &self.all;
        let efforts: Vec<_> = EFFORTS
            .into_iter()
            .filter(|effort| efforts.has(effort))
            .map(str::to_owned)
            .collect();
        let current = models
            .current
            .clone()
            .unwrap_or_else(|| Settings::UNKNOWN_MODEL.to_owned());
        let unlisted = (!models.has(&current)).then(|| Model {
            id: current.clone(),
            name: current.clone(),
            ..Model::default()
        });
        let described = unlisted
            .into_iter()
            .chain(models.values.clone())
            .map(|model| Model {
                efforts: efforts.clone(),
                default_effort: self.effort().or(efforts.first().cloned()),
                takes_images: self.takes_images,
                is_default: model.id == current,
                ..model
            });
        Agent {
            models: described.collect(),
            has_plan_mode: modes.has(PLAN),
            ..Agent::default()
        }
    }
}
