//! What a client asks of a thread: its folder, model, policies and instructions. Each is honoured
//! or refused.

use std::path::{Path, PathBuf};

use crossdex_session::lenient::read;
use crossdex_session::{Agent, Instructions, NewSession, Session, Settings, rpc};
use serde_json::{Value, json};

use crate::params::ThreadOptions;

/// Params that would change what the agent can reach or remembers.
const NOT_OFFERED: [&str; 3] = ["environments", "history", "path"];
/// The keys of `config` that stand for a param.
const READ_KEYS: [&str; 5] = [
    "model",
    "model_reasoning_effort",
    "sandbox_mode",
    "approval_policy",
    "developer_instructions",
];
/// Other keys are passed over with a warning, but not those with one of these words.
const WEIGHTY_WORDS: [&str; 8] = [
    "sandbox",
    "permissions",
    "approval",
    "provider",
    "base_url",
    "profile",
    "instructions",
    "environment",
];

/// What one request asks for, with warnings about the parts that have no effect.
pub(crate) struct Choices {
    pub folder: Option<PathBuf>,
    pub settings: Settings,
    pub instructions: Instructions,
    pub warnings: Vec<String>,
}

fn refused<T>(reason: String) -> Result<T, rpc::Error> {
    Err(rpc::Error::new(rpc::INVALID_REQUEST, reason))
}

fn text_in_config(options: &ThreadOptions, key: &str) -> Option<String> {
    options.config.get(key)?.as_str().map(str::to_owned)
}

pub(crate) fn is_same_folder(asked: &Path, folder: &Path) -> bool {
    asked == folder || asked.canonicalize().is_ok_and(|real| real == folder)
}

/// A param wins over its key in `config`.
fn settings_in(options: &ThreadOptions) -> Settings {
    let in_config = |key| options.config.get(key).filter(|value| !value.is_null());
    let sandbox_by_name = options
        .sandbox
        .as_ref()
        .or(in_config("sandbox_mode"))
        .map(|mode| {
            let known = mode.as_str().and_then(Settings::sandbox_named);
            known.unwrap_or(json!({ "type": mode }))
        });
    Settings {
        model: options.model.clone().or(text_in_config(options, "model")),
        effort: options
            .effort
            .clone()
            .or(text_in_config(options, "model_reasoning_effort")),
        approval_policy: options
            .approval_policy
            .as_ref()
            .or(in_config("approval_policy"))
            .cloned(),
        approvals_reviewer: options.approvals_reviewer.clone(),
        sandbox: options.sandbox_policy.clone().or(sandbox_by_name),
        permission_profile: options.permissions.clone(),
        ..Settings::default()
    }
}

impl Choices {
    /// Reads the params of a request that starts, resumes or forks a thread, or starts a turn.
    pub fn of_a_client(params: &Value, agent_has_policies: bool) -> Result<Self, rpc::Error> {
        let is_given = |name: &&str| !params[name].is_null() && params[name] != json!([]);
        if let Some(name) = NOT_OFFERED.into_iter().find(is_given) {
            return refused(format!("crossdex does not take `{name}`; leave it out"));
        }
        let options: ThreadOptions = read(params);
        let unread: Vec<_> = options
            .config
            .keys()
            .map(String::as_str)
            .filter(|key| !READ_KEYS.contains(key))
            .collect();
        if let Some(key) = unread
            .iter()
            .find(|key| WEIGHTY_WORDS.iter().any(|word| key.contains(word)))
        {
            return refused(format!(
                "`{key:.100}` cannot be set for one thread; set it in the agent's config on the host"
            ));
        }
        let is_another_folder = |root: &Value| root.as_str() != options.cwd.as_deref();
        if options
            .runtime_workspace_roots
            .iter()
            .any(is_another_folder)
        {
            return refused(
                "a session has one folder; give it as `cwd`, and no other in `runtimeWorkspaceRoots`".to_owned(),
            );
        }
        let developer = options
            .developer_instructions
            .clone()
            .or(text_in_config(&options, "developer_instructions"));
        let mut choices = Self {
            folder: options.cwd.as_ref().map(PathBuf::from),
            settings: Settings {
                model_provider: options.model_provider.clone(),
                ..settings_in(&options)
            },
            instructions: Instructions {
                base: options.base_instructions.clone(),
                developer,
                tools: options.dynamic_tools.clone(),
            },
            warnings: Vec::from_iter((!unread.is_empty()).then(|| {
                format!(
                    "These config keys have no effect here: {:.500}",
                    unread.join(", ")
                )
            })),
        };
        if !agent_has_policies {
            choices.drop_what_needs_no_policy()?;
        }
        Ok(choices)
    }

    /// An ACP agent has no sandbox and asks when it likes, so only a client that asks for just that
    /// gets it.
    fn drop_what_needs_no_policy(&mut self) -> Result<(), rpc::Error> {
        let settings = &mut self.settings;
        settings
            .sandbox
            .take_if(|policy| policy["type"] == "dangerFullAccess");
        settings
            .approval_policy
            .take_if(|policy| *policy == "on-request");
        if settings
            .approvals_reviewer
            .take()
            .is_some_and(|reviewer| reviewer != "user")
        {
            self.warnings.push(
                "This agent has no automatic reviewer, so its approvals come to you.".to_owned(),
            );
        }
        if settings.has_policies() {
            return refused(
                "this agent takes no sandbox or approval policy from a client, and its own settings say when it asks; `crossdex sessions new --sandbox` seals it"
                    .to_owned(),
            );
        }
        Ok(())
    }

    /// The TUI sends its own config's values as if its user had asked for them, and a folder only
    /// after `--cd`.
    pub fn of_the_tui(params: &Value, agent: &Agent) -> Self {
        let options: ThreadOptions = read(params);
        let mut settings = settings_in(&options);
        if !agent.has_policies {
            settings = Settings {
                model: settings.model,
                effort: settings.effort,
                ..Settings::default()
            };
        }
        let is_codexs_own = |model: &str| {
            ["gpt-", "codex-", "o3", "o4"]
                .iter()
                .any(|start| model.starts_with(start))
        };
        let left_out = settings
            .model
            .take_if(|model| is_codexs_own(model) && !agent.has_model(model));
        let warning = left_out.map(|model| {
            format!("This host has no {model:.100}, so the session starts on the host's default. /model shows it.")
        });
        Self {
            folder: options.cwd.map(PathBuf::from),
            settings,
            instructions: Instructions::default(),
            warnings: Vec::from_iter(warning),
        }
    }

    /// The request for a session with these choices.
    pub fn as_new_session(&self) -> NewSession {
        NewSession {
            workspace: self.folder.clone(),
            settings: self.settings.clone(),
            instructions: self.instructions.clone(),
            tentative: true,
            ..NewSession::default()
        }
    }

    /// The settings that the session would have to change. What it cannot change is refused.
    pub fn changes_to(&self, session: &Session) -> Result<Settings, rpc::Error> {
        if self
            .folder
            .as_ref()
            .is_some_and(|asked| !is_same_folder(asked, &session.workspace))
        {
            return refused(format!(
                "this thread works in {}; start another for another folder",
                session.workspace.display()
            ));
        }
        let asked = &self.instructions;
        let own = &session.instructions;
        if [(&asked.base, &own.base), (&asked.developer, &own.developer)]
            .iter()
            .any(|(asked, own)| asked.is_some() && asked != own)
        {
            return refused("a thread keeps the instructions that it was started with".to_owned());
        }
        if !asked.tools.is_empty() && asked.tools != own.tools {
            return refused(
                "a thread keeps the `dynamicTools` that it was started with".to_owned(),
            );
        }
        let mut changes = self.settings.clone().beyond(&session.settings);
        if changes.model_provider.is_some() {
            return refused(
                "the host chooses the provider by the model; give the model as provider/model"
                    .to_owned(),
            );
        }
        // A bare mode says nothing against the folders that the session's sandbox lists.
        changes.sandbox.take_if(|asked| {
            session
                .settings
                .sandbox
                .as_ref()
                .is_some_and(|own| *asked == json!({ "type": own["type"] }))
        });
        Ok(changes)
    }
}
