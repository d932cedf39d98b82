//! Starting Codex, and putting it back on the session's thread with the session's settings.

use std::sync::Arc;

use crossdex_session::codex::{CollaborationMode, ModeSettings};
use crossdex_session::lenient::read;
use crossdex_session::{
    Agent, Error, McpServer, Result, SessionRecord, Settings, Tip, Version, rpc,
};
use serde_json::{Value, json};

use super::Codex;
use super::frames::{ReportedSettings, ServerInfo, models};
use super::listener::CodexListener;
use super::memory::CodexMemory;
use super::outgoing::{OpenThread, ThreadRequest, WhichThread};
use crate::adapter::memory_in;
use crate::assignment::Assignment;
use crate::peer::refusal;
use crate::process::Process;
use crate::spec::AgentSpec;

const INITIALIZED: &str = r#"{"method":"initialized"}"#;

fn introduction() -> Value {
    json!({ "clientInfo": { "name": "crossdex", "version": env!("CARGO_PKG_VERSION") }, "capabilities": { "experimentalApi": true } })
}

/// The version in the reply to `initialize`, unless that is too old.
fn supported_version(server: &Value) -> std::result::Result<Option<Version>, String> {
    let version = read::<ServerInfo>(server).version();
    version.map(Version::check_is_supported).transpose()?;
    Ok(version)
}

impl Codex {
    /// Starts Codex, and opens or reopens its thread.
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

    async fn boot(&self, session: SessionRecord, forks: bool) -> Result<()> {
        let server = self
            .call_briefly("initialize", &introduction())
            .await?
            .map_err(refusal)?;
        self.send(INITIALIZED.to_owned());
        let version = supported_version(&server).map_err(Error::Invalid)?;
        if !session.is_on_own_login() {
            let listing = self
                .call_briefly("model/list", &json!({ "includeHidden": true }))
                .await?
                .map_err(refusal)?;
            self.state().listener.catalog =
                Some(models(&listing).into_iter().map(|model| model.id).collect());
        }
        let opened = self.open_thread(&session, forks).await?;
        let opened = Settings::from(opened);
        let is_sealed = session.is_sealed();
        let mut wanted = session.settings;
        // In a seal the details come from the launcher, and follow the config.
        if is_sealed && wanted.sandbox_mode() == opened.sandbox_mode() {
            wanted.sandbox.clone_from(&opened.sandbox);
        }
        let actual = self.complete_settings(opened, wanted).await?;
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

    /// Opening a thread takes only the kind of sandbox, and no effort or mode.
    async fn complete_settings(&self, actual: Settings, wanted: Settings) -> Result<Settings> {
        let has_details = |policy: &Value| policy.as_object().is_some_and(|all| all.len() > 1);
        let policy = match wanted.permission_profile {
            None if wanted.sandbox != actual.sandbox => wanted.sandbox.filter(has_details),
            _ => None,
        };
        let effort = wanted
            .effort
            .filter(|effort| Some(effort) != actual.effort.as_ref());
        if policy.is_none() && effort.is_none() && wanted.mode.is_none() {
            return Ok(actual);
        }
        let completed = Settings {
            sandbox: policy.clone().or(actual.sandbox),
            effort: effort.clone().or(actual.effort),
            mode: wanted.mode,
            ..actual
        };
        let mode = CollaborationMode {
            mode: completed.mode.clone(),
            settings: ModeSettings {
                model: completed.model.clone(),
                reasoning_effort: completed.effort.clone(),
            },
        };
        let update = ThreadRequest::UpdateSettings {
            sandbox_policy: policy,
            effort,
            collaboration_mode: completed.mode.is_some().then_some(mode),
        };
        self.ask(update).await?.map_err(refusal)?;
        Ok(completed)
    }

    /// Starts, resumes or forks the thread. The session's settings are given every time, or the thread
    /// would follow a change in Codex's own config.
    async fn open_thread(&self, session: &SessionRecord, forks: bool) -> Result<ReportedSettings> {
        let wanted = &session.settings;
        let instructions = &session.instructions;
        let params = OpenThread {
            model: wanted.model.clone(),
            model_provider: wanted.model_provider.clone(),
            base_instructions: instructions.base.clone(),
            developer_instructions: instructions.developer.clone(),
            approval_policy: wanted.approval_policy.clone(),
            approvals_reviewer: wanted.approvals_reviewer.clone(),
            permissions: wanted.permission_profile.clone(),
            sandbox: match wanted.permission_profile {
                Some(_) => None,
                None => wanted.sandbox_mode(),
            },
            config: self.environment.mcp_servers.iter().map(config_of).collect(),
            thread: WhichThread::New {
                thread_source: "user",
                dynamic_tools: instructions.tools.clone(),
            },
        };
        let mut memory = self.state().listener.memory.clone();
        for source in &memory.unopened_sources {
            let glance = json!({ "threadId": source, "ephemeral": true, "excludeTurns": true, "modelProvider": wanted.model_provider });
            self.call_briefly("thread/fork", &glance)
                .await?
                .map_err(refusal)?;
        }
        let mut opened = None;
        // Codex keeps no thread that has had no turn.
        if !memory.turns.is_empty()
            && let Some(thread_id) = memory.thread.clone()
        {
            let params = OpenThread {
                thread: WhichThread::Known {
                    thread_id,
                    exclude_turns: true,
                    cwd: forks.then(|| session.workspace.to_string_lossy().into_owned()),
                },
                ..params.clone()
            };
            let method = if forks {
                "thread/fork"
            } else {
                "thread/resume"
            };
            let mut reply = self.call_briefly(method, &params).await?;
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
        let opened: ReportedSettings = read(&opened);
        known.thread.clone_from(&opened.thread.id);
        Ok(opened)
    }
}

/// The key and the table that give a thread this server.
fn config_of(server: &McpServer) -> (String, Value) {
    let mut table = json!({ "url": server.url, "http_headers": server.headers, "required": true });
    if let Some(tools) = &server.tools {
        table["enabled_tools"] = json!(tools);
    }
    (
        format!("mcp_servers.{}", server.name.replace('.', "_")),
        table,
    )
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
    supported_version(&server)?;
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
        version: read::<ServerInfo>(&server).version(),
        models,
        has_plan_mode: true,
        ..Agent::default()
    })
}
