//! Starting Codex, and putting it back on the session's thread with the session's settings.

use std::sync::Arc;

use crossdex_session::{Agent, Instructions, Model, Result, Session, Settings, Tip, Version, rpc};
use serde_json::{Value, json};

use super::Codex;
use super::listener::{CodexListener, settings};
use super::memory::CodexMemory;
use crate::adapter::memory_in;
use crate::assignment::Assignment;
use crate::peer::refusal;
use crate::process::Process;
use crate::spec::AgentSpec;

const INITIALIZED: &str = r#"{"method":"initialized"}"#;

fn introduction() -> Value {
    json!({ "clientInfo": { "name": "crossdex", "version": env!("CARGO_PKG_VERSION") }, "capabilities": { "experimentalApi": true } })
}

impl Codex {
    pub async fn start(spec: &AgentSpec, assignment: Assignment) -> Result<Arc<Self>> {
        let forks = assignment.forks;
        let (session, memory) = assignment
            .log
            .look(|tip| (tip.session.clone(), memory_in(tip)))
            .await?;
        let memory = memory?;
        let agent =
            Self::spawn(spec, assignment, |files| CodexListener::new(memory, files)).await?;
        agent.boot_with(agent.boot(session, forks)).await?;
        Ok(agent)
    }

    async fn boot(&self, session: Session, forks: bool) -> Result<()> {
        let server = self
            .call_briefly("initialize", &introduction())
            .await?
            .map_err(refusal)?;
        self.send(INITIALIZED);
        let version = version_of(&server);
        if !session.is_on_own_login() {
            let listing = self
                .call_briefly("model/list", &json!({ "includeHidden": true }))
                .await?
                .map_err(refusal)?;
            self.state().listener.catalog =
                Some(models(&listing).into_iter().map(|model| model.id).collect());
        }
        let wanted = session.settings;
        let mut actual = settings(
            &self
                .open_thread(&wanted, &session.instructions, forks)
                .await?,
        );
        // Opening a thread takes only the kind of sandbox, and no effort or mode.
        let policy = wanted.sandbox.filter(|policy| {
            policy.as_object().is_some_and(|policy| policy.len() > 1)
                && Some(policy) != actual.sandbox.as_ref()
        });
        let policy = policy.filter(|_| wanted.permission_profile.is_none());
        let effort = wanted
            .effort
            .filter(|effort| Some(effort) != actual.effort.as_ref());
        if policy.is_some() || effort.is_some() || wanted.mode.is_some() {
            let of_mode = json!({ "model": actual.model, "reasoning_effort": effort.as_ref().or(actual.effort.as_ref()) });
            let mode = wanted
                .mode
                .as_ref()
                .map(|mode| json!({ "mode": mode, "settings": of_mode }));
            let update = json!({ "threadId": self.thread(), "sandboxPolicy": policy, "effort": effort, "collaborationMode": mode });
            self.call_briefly("thread/settings/update", &update)
                .await?
                .map_err(refusal)?;
            (actual.sandbox, actual.effort, actual.mode) = (
                policy.or(actual.sandbox),
                effort.or(actual.effort),
                wanted.mode,
            );
        }
        let memory = {
            let listener = &mut self.state().listener;
            listener.is_booted = true;
            json!(listener.memory)
        };
        let record = |tip: &mut Tip| {
            tip.set_agent_state(memory);
            tip.session.agent_version = tip.session.agent_version.max(version);
            tip.change_settings(actual);
        };
        self.log.update(record).await
    }

    /// Codex 0.142 forgets a thread's sandbox and approval policy, so they are given every time. So
    /// is the provider, or the thread would follow a change in Codex's own config.
    async fn open_thread(
        &self,
        wanted: &Settings,
        instructions: &Instructions,
        forks: bool,
    ) -> Result<Value> {
        let mut params = json!({
            "model": wanted.model,
            "modelProvider": wanted.model_provider,
            "baseInstructions": instructions.base,
            "developerInstructions": instructions.developer,
            "approvalPolicy": wanted.approval_policy,
            "approvalsReviewer": wanted.approvals_reviewer,
            "permissions": wanted.permission_profile,
            "sandbox": wanted.sandbox_mode().filter(|_| wanted.permission_profile.is_none()),
        });
        let mut memory = self.state().listener.memory.clone();
        let mut opened = None;
        // Codex keeps no thread that has had no turn.
        if let Some(thread) = memory.thread.as_ref().filter(|_| !memory.turns.is_empty()) {
            let mut params = params.clone();
            (params["threadId"], params["excludeTurns"]) = (json!(thread), json!(true));
            let mut reply = self
                .call_briefly(
                    if forks {
                        "thread/fork"
                    } else {
                        "thread/resume"
                    },
                    &params,
                )
                .await?;
            // The agent of a node that lost the lease still has the thread open. A copy is out of
            // its reach.
            if reply
                .as_ref()
                .is_err_and(|error| error.message.contains("active writer"))
            {
                reply = self.call_briefly("thread/fork", &params).await?;
            }
            match reply {
                Ok(result) => opened = Some(result),
                Err(error) if is_lost(&error) => {
                    memory = CodexMemory {
                        is_lost: true,
                        ..CodexMemory::default()
                    }
                }
                Err(error) => return Err(refusal(error)),
            }
        }
        params["threadSource"] = json!("user");
        let opened = match opened {
            Some(result) => result,
            None => self
                .call_briefly("thread/start", &params)
                .await?
                .map_err(refusal)?,
        };
        let known = &mut self.state().listener.memory;
        if memory.turns.is_empty() {
            *known = memory;
        }
        known.thread = opened["thread"]["id"].as_str().map(str::to_owned);
        Ok(opened)
    }
}

fn version_of(server: &Value) -> Option<Version> {
    Version::parse(server["userAgent"].as_str()?.split_once('/')?.1)
}

fn is_lost(error: &rpc::Error) -> bool {
    let message = error.message.to_lowercase();
    [
        "no rollout found",
        "thread not found",
        "no such file",
        "does not exist",
        "is empty",
        "missing source rollout",
    ]
    .iter()
    .any(|words| message.contains(words))
        && ["rollout", "thread"]
            .iter()
            .any(|subject| message.contains(subject))
}

/// Asks a Codex that has no session which models it has.
pub(crate) async fn describe(process: &mut Process) -> std::result::Result<Agent, String> {
    let server = process
        .ask(rpc::request(1, "initialize", &introduction()))
        .await?
        .map_err(|error| error.message)?;
    let _ = process.input.send(Some(INITIALIZED.to_owned()));
    let listing = process
        .ask(rpc::request(
            2,
            "model/list",
            &json!({ "includeHidden": true }),
        ))
        .await?;
    let models = models(&listing.map_err(|error| error.message)?);
    Ok(Agent {
        version: version_of(&server),
        models,
        has_plan_mode: true,
        ..Agent::default()
    })
}

fn models(listing: &Value) -> Vec<Model> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let model = |model: &Value| Model {
        id: text(&model["model"]),
        name: text(&model["displayName"]),
        description: text(&model["description"]),
        efforts: model["supportedReasoningEfforts"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|option| text(&option["reasoningEffort"]))
            .collect(),
        default_effort: model["defaultReasoningEffort"].as_str().map(str::to_owned),
        takes_images: model["inputModalities"]
            .as_array()
            .is_none_or(|kinds| kinds.contains(&json!("image"))),
        is_default: model["isDefault"] == true,
        is_hidden: model["hidden"] == true,
    };
    listing["data"]
        .as_array()
        .into_iter()
        .flatten()
        .map(model)
        .collect()
}
