//! An agent's model, effort and mode: as config options, or in the older form that has a method for
//! each.

use crossdex_session::codex::TurnParams;
use crossdex_session::{Agent, Model, Settings};
use serde_json::json;

use super::frames::{Abilities, Alternative, OlderSelector, SettingsReport};
use super::outgoing::SessionRequest;

const PLAN: &str = "plan";
/// The mode in which Claude Code, Qwen Code and Gemini CLI ask before they act.
const ASKING: &str = "default";
/// The efforts that the TUI can show.
const EFFORTS: [&str; 8] = [
    "default", "none", "minimal", "low", "medium", "high", "xhigh", "max",
];

#[derive(Clone, Copy)]
pub(super) enum Category {
    Model,
    Effort,
    Mode,
}

impl Category {
    /// In the order in which they are set, as another model may offer other efforts.
    pub const ALL: [Self; 3] = [Self::Model, Self::Effort, Self::Mode];

    fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Effort => "thought_level",
            Self::Mode => "mode",
        }
    }
}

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
    model: Selector,
    effort: Selector,
    mode: Selector,
    pub takes_images: bool,
    pub must_ask: bool,
    /// The mode of its seal, if it has one.
    pub sealed_as: Option<&'static str>,
    /// The session's model, if the agent no longer has it.
    pub missing_model: Option<String>,
    pub gateway: Option<OnGateway>,
}

/// The gateway chooses the model, so the agent's own choice means nothing.
pub(super) struct OnGateway {
    /// The agent was told this one's window.
    pub started_on: String,
    pub model: String,
}

/// What a turn or a session asks for. What is `None` stays as it is.
pub(super) struct WantedSettings {
    pub model: Option<String>,
    effort: Option<String>,
    plans: Option<bool>,
}

impl WantedSettings {
    /// The settings in the params of `turn/start` or `thread/settings/update`.
    pub fn in_params(params: &TurnParams) -> Self {
        Self {
            model: params.wanted_model().map(str::to_owned),
            effort: params.wanted_effort().map(str::to_owned),
            plans: params
                .collaboration_mode
                .mode
                .as_ref()
                .map(|mode| mode == PLAN),
        }
    }

    /// What these settings ask for.
    pub fn in_settings(settings: &Settings) -> Self {
        Self {
            model: settings.model.clone(),
            effort: settings.effort.clone(),
            plans: settings.mode.as_ref().map(|mode| mode == PLAN),
        }
    }
}

impl Selector {
    fn new(option: Option<String>, current: Option<String>, listed: &[Alternative]) -> Self {
        let mut values = Vec::new();
        for entry in listed {
            let group = entry
                .options
                .as_deref()
                .unwrap_or(std::slice::from_ref(entry));
            values.extend(group.iter().filter_map(as_model));
        }
        Self {
            option,
            current,
            values,
        }
    }

    fn older(selector: &OlderSelector) -> Self {
        Self::new(None, selector.current.clone(), &selector.available)
    }

    fn has(&self, id: &str) -> bool {
        self.values.iter().any(|value| value.id == id)
    }
}

fn as_model(entry: &Alternative) -> Option<Model> {
    let id = [&entry.value, &entry.model_id, &entry.id]
        .into_iter()
        .find_map(Option::clone)?;
    Some(Model {
        name: entry.name.clone().unwrap_or_else(|| id.clone()),
        id,
        description: entry.description.clone(),
        ..Model::default()
    })
}

impl Selectors {
    /// The choices that the agent reported as its session opened.
    pub fn new(abilities: &Abilities, opened: &SettingsReport) -> Self {
        let mut choices = Self {
            model: Selector::older(&opened.models),
            mode: Selector::older(&opened.modes),
            takes_images: abilities.prompt_capabilities.image,
            ..Self::default()
        };
        choices.update(opened);
        choices
    }

    fn of(&mut self, category: Category) -> &mut Selector {
        match category {
            Category::Model => &mut self.model,
            Category::Effort => &mut self.effort,
            Category::Mode => &mut self.mode,
        }
    }

    /// Takes in a later report.
    pub fn update(&mut self, report: &SettingsReport) {
        if let Some(options) = &report.config_options {
            for category in Category::ALL {
                let selector = self.of(category);
                match options
                    .iter()
                    .find(|option| option.category == category.name())
                {
                    Some(option) => {
                        *selector = Selector::new(
                            option.id.clone(),
                            option.current_value.clone(),
                            &option.options,
                        );
                    }
                    None if selector.option.is_some() => *selector = Selector::default(),
                    None => {}
                }
            }
        }
        if report.current_mode_id.is_some() {
            self.mode.current.clone_from(&report.current_mode_id);
        }
    }

    /// Whether the agent offers this model.
    pub fn has_model(&self, id: &str) -> bool {
        if let Some(gateway) = &self.gateway {
            return gateway.started_on == id;
        }
        id == Settings::UNKNOWN_MODEL
            || self.model.has(id)
            || self.model.current.as_deref() == Some(id)
    }

    fn wanted_mode(&self, plans: Option<bool>) -> Option<String> {
        let is_planning = self.mode.current.as_deref() == Some(PLAN);
        let plans = plans.unwrap_or(is_planning);
        // In that mode a model judges each command, in words that only the maker's own model knows.
        let has_a_judge = self.gateway.is_some() && self.mode.current.as_deref() == Some("auto");
        if (self.must_ask || has_a_judge) && self.mode.has(ASKING) && !plans {
            return Some(ASKING.to_owned());
        }
        if plans == is_planning {
            return None;
        }
        let mode = self
            .mode
            .values
            .iter()
            .find(|mode| (mode.id == PLAN) == plans)?;
        Some(mode.id.clone())
    }

    /// The value to ask for, if it is on offer and not chosen already.
    pub fn change(&mut self, category: Category, wanted: &WantedSettings) -> Option<String> {
        let value = match category {
            Category::Model if self.gateway.is_some() => return None,
            Category::Model => wanted.model.clone()?,
            Category::Effort => wanted.effort.clone()?,
            Category::Mode => self.wanted_mode(wanted.plans)?,
        };
        let selector = self.of(category);
        (selector.has(&value) && selector.current.as_ref() != Some(&value)).then_some(value)
    }

    /// Makes the request that sets this value.
    pub fn request(&mut self, category: Category, value: String) -> SessionRequest {
        match (self.of(category).option.clone(), category) {
            (Some(config_id), _) => SessionRequest::SetOption { config_id, value },
            (None, Category::Model) => SessionRequest::SetModel { model_id: value },
            (None, _) => SessionRequest::SetMode { mode_id: value },
        }
    }

    /// Notes that the agent has taken this value.
    pub fn confirm(&mut self, category: Category, value: String, result: &SettingsReport) {
        self.of(category).current = Some(value);
        self.update(result);
    }

    fn effort(&self) -> Option<String> {
        let current = self.effort.current.clone();
        current.filter(|effort| EFFORTS.contains(&effort.as_str()))
    }

    /// What is chosen now, as a session's settings.
    pub fn settings(&self, agent: &str) -> Settings {
        Settings {
            model: self
                .gateway
                .as_ref()
                .map(|gateway| gateway.model.clone())
                .or(self.missing_model.clone())
                .or(self.model.current.clone()),
            model_provider: Some(agent.to_owned()),
            effort: self.effort(),
            mode: self.mode.current.clone().filter(|mode| mode == PLAN),
            approval_policy: Some(json!("on-request")),
            sandbox: Settings::sandbox_named(self.sealed_as.unwrap_or("danger-full-access")),
            ..Settings::default()
        }
    }

    /// Describes the agent by what can be chosen.
    pub fn offers(&self) -> Agent {
        let models = &self.model;
        let efforts = &self.effort;
        let modes = &self.mode;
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
