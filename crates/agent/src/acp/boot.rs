//! Starting an agent, and putting it back on its own session if it can do that.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossdex_session::lenient::read;
use crossdex_session::rpc::{self, Reply};
use crossdex_session::{Agent, Error, McpServer, Permission, Result, Seal, SessionRecord, Tip};
use serde::Deserialize;
use serde_json::{Value, json};

use super::choices::{OnGateway, Selectors, WantedSettings};
use super::frames::{Abilities, Hello, SettingsReport};
use super::listener::{AcpListener, AcpMemory, Replay};
use super::outgoing::{Authenticate, OpenSession};
use super::{Acp, login};
use crate::adapter::{Running, memory_in};
use crate::assignment::Assignment;
use crate::peer::Listener;
use crate::process::Process;
use crate::spec::AgentSpec;

const VERSION: u64 = 1;
/// Some agents go on replaying a loaded session after they have answered.
const REPLAY_IS_OVER: Duration = Duration::from_millis(300);
const REPLAY_MAY_RESUME: Duration = Duration::from_secs(2);
const PAUSES_TO_REOPEN: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
/// A login that takes longer is waiting for a person.
const TIME_TO_SIGN_IN: Duration = Duration::from_secs(15);

/// With no file or terminal service on offer, agents do their own work in the workspace.
fn introduction(takes_questions: bool) -> Value {
    let client = json!({ "name": "crossdex", "version": env!("CARGO_PKG_VERSION") });
    let mut abilities = json!({ "session": { "notices": {}, "compaction": {} }, "_meta": { "terminal_output": true } });
    if takes_questions {
        abilities["elicitation"] = json!({ "form": {} });
    }
    json!({ "protocolVersion": VERSION, "clientCapabilities": abilities, "clientInfo": client })
}

impl Acp {
    /// Starts the agent, and opens or reopens its session.
    pub async fn start(spec: &AgentSpec, assignment: Assignment) -> Result<Arc<Self>> {
        let forks = assignment.forks;
        let starting_point = |tip: &Tip| {
            (
                tip.session.clone(),
                memory_in::<AcpMemory>(tip),
                tip.fold.run_id().map(str::to_owned),
            )
        };
        let (session, memory, awaited_run) = assignment.log.look(starting_point).await?;
        let memory = memory?;
        let agent = Self::spawn(spec, assignment, |files| {
            AcpListener::new(spec.name.clone(), login::advice(spec), memory, files)
        })
        .await?;
        agent
            .boot_with(agent.boot(spec, &session, forks, awaited_run))
            .await?;
        Ok(agent)
    }

    /// Sends `initialize`, and refuses an agent that speaks another version.
    async fn greet(&self, spec: &AgentSpec, session: &SessionRecord) -> Result<Hello> {
        // A question would stop a session that is meant to run with nobody watching.
        let takes_questions = !matches!(
            session.permission,
            Some(Permission::Allow | Permission::Deny)
        );
        let hello = self
            .call_briefly("initialize", &introduction(takes_questions))
            .await?
            .map_err(|error| Error::Invalid(refusal_of(spec, &error)))?;
        let hello: Hello = read(&hello);
        if hello.protocol_version != VERSION {
            let theirs = &hello.protocol_version;
            return Err(Error::Invalid(format!(
                "the agent speaks ACP version {theirs}, and crossdex {VERSION}"
            )));
        }
        Ok(hello)
    }

    async fn boot(
        &self,
        spec: &AgentSpec,
        session: &SessionRecord,
        forks: bool,
        awaited_run: Option<String>,
    ) -> Result<()> {
        let refused = |error| Error::Invalid(refusal_of(spec, &error));
        let hello = self.greet(spec, session).await?;
        let abilities = &hello.agent_capabilities;
        let sign_in = login::request(spec, &hello, &self.set_variables);
        let memory = self.state().listener.memory.clone();
        let earlier = if memory.has_turns {
            memory.session
        } else {
            None
        };
        let params = OpenSession {
            cwd: session.workspace.to_string_lossy().into_owned(),
            mcp_servers: self.mcp_servers(spec, abilities)?,
            meta: if session.must_ask() {
                spec.asking_meta.clone()
            } else {
                None
            },
            ..OpenSession::default()
        };
        let reopened = match &earlier {
            Some(earlier) => self
                .reopen(earlier, params.clone(), abilities, forks, sign_in.as_ref())
                .await?
                .map_err(refused)?,
            None => None,
        };
        let (is_lost, replay) = match reopened {
            Some(_) => (false, Replay::Until(Instant::now() + REPLAY_MAY_RESUME)),
            None => (earlier.is_some(), Replay::Over),
        };
        let opened = match reopened {
            Some(result) => result,
            None if is_lost && forks => {
                return Err(Error::Invalid(
                    "this agent cannot fork a session".to_owned(),
                ));
            }
            None => self
                .call_signed_in("session/new", &params, sign_in.as_ref())
                .await?
                .map_err(refused)?,
        };
        let opened: SettingsReport = read(&opened);
        let wanted = WantedSettings::in_settings(&session.settings);
        {
            let listener = &mut self.state().listener;
            listener.memory.session = opened.session_id.clone().or(earlier);
            listener.memory.is_lost |= is_lost;
            listener.memory.has_turns &= !is_lost;
            listener.choices = Selectors::new(abilities, &opened);
            listener.choices.must_ask = session.must_ask();
            listener.choices.sealed_as = session.confinement.seal().map(Seal::mode);
            listener.choices.gateway = wanted
                .model
                .clone()
                .filter(|_| session.is_on_gateway())
                .map(|model| OnGateway {
                    started_on: model.clone(),
                    model,
                });
            // It starts all the same, so that its user can choose another.
            listener.choices.missing_model = wanted
                .model
                .clone()
                .filter(|model| !listener.choices.has_model(model));
            listener.replay = replay;
            if let Some(run) = awaited_run {
                listener.expect(&run);
            }
        }
        if !session.has_started {
            self.check_model(&wanted)?;
        }
        self.choose(&wanted).await
    }

    /// The manifest's MCP servers as ACP has them, if the agent takes such.
    fn mcp_servers(&self, spec: &AgentSpec, abilities: &Abilities) -> Result<Vec<Value>> {
        let servers = &self.environment.mcp_servers;
        if !servers.is_empty() && !abilities.mcp_capabilities.http {
            return Err(Error::Invalid(format!(
                "{} takes no MCP server over HTTP, so it cannot have the manifest's `tools`",
                spec.name
            )));
        }
        let described = |server: &McpServer| {
            let headers = server
                .headers
                .iter()
                .map(|(name, value)| json!({ "name": name, "value": value }));
            json!({ "type": "http", "name": server.name, "url": server.url, "headers": Vec::from_iter(headers) })
        };
        Ok(servers.iter().map(described).collect())
    }

    /// `None` if the agent no longer has that session, or has no way to go back to one.
    async fn reopen(
        &self,
        earlier: &str,
        mut params: OpenSession,
        abilities: &Abilities,
        forks: bool,
        sign_in: Option<&Authenticate>,
    ) -> Result<std::result::Result<Option<Value>, rpc::Error>> {
        params.session_id = Some(earlier.to_owned());
        let offered = &abilities.session_capabilities;
        let ways = [
            ("session/fork", forks && offered.fork.is_some()),
            ("session/resume", !forks && offered.resume.is_some()),
            ("session/load", !forks && abilities.load_session),
        ];
        for (method, _) in ways.into_iter().filter(|(_, is_offered)| *is_offered) {
            let mut reply = self.call_signed_in(method, &params, sign_in).await?;
            // An error that passes must not cost the agent its memory.
            for pause in PAUSES_TO_REOPEN {
                if reply.as_ref().is_err_and(|error| !login::is_needed(error)) {
                    tokio::time::sleep(pause).await;
                    reply = self.call_signed_in(method, &params, sign_in).await?;
                }
            }
            match reply {
                Err(error) if login::is_needed(&error) => return Ok(Err(error)),
                Err(error) => {
                    let reason = login::explain(&error, "");
                    tracing::warn!(target: "host", session = %self.log.id, "{method}: {reason}");
                }
                Ok(result) => {
                    while method != "session/resume"
                        && self.is_alive()
                        && self.idle_for() < REPLAY_IS_OVER
                    {
                        tokio::time::sleep(REPLAY_IS_OVER / 4).await;
                    }
                    return Ok(Ok(Some(result)));
                }
            }
        }
        Ok(Ok(None))
    }

    async fn call_signed_in(
        &self,
        method: &str,
        params: &OpenSession,
        sign_in: Option<&Authenticate>,
    ) -> Result<Reply> {
        let reply = self.call_briefly(method, params).await?;
        let Some(sign_in) = (if reply.as_ref().is_err_and(login::is_needed) {
            sign_in
        } else {
            None
        }) else {
            return Ok(reply);
        };
        match tokio::time::timeout(TIME_TO_SIGN_IN, self.call("authenticate", sign_in)).await {
            Ok(Ok(Ok(_))) => self.call_briefly(method, params).await,
            _ => Ok(reply),
        }
    }
}

/// What makes the agent shorten its conversation, if it has said that it can.
pub fn compaction_prompt(agent_state: &Value) -> Option<String> {
    AcpMemory::deserialize(agent_state).ok()?.compaction_prompt
}

/// These notes for an agent that is to start a new session of its own.
pub(crate) fn without_memory(agent_state: &Value) -> Value {
    json!(AcpMemory {
        offers: described_in(agent_state),
        ..AcpMemory::default()
    })
}

/// What the agent offered when this session last ran it.
pub fn described_in(agent_state: &Value) -> Option<Agent> {
    AcpMemory::deserialize(agent_state).ok()?.offers
}

/// An agent names its models only for a session, so it is asked for one that is never used.
pub(crate) async fn describe(
    process: &mut Process,
    spec: &AgentSpec,
    workspace: &Path,
) -> std::result::Result<Agent, String> {
    let set_variables = process.set_variables.clone();
    let mut ask = async |id, method, params: &Value| {
        process
            .ask(rpc::request(id, method, params).replacen('{', AcpListener::OPENING, 1))
            .await
    };
    let refused = |error| refusal_of(spec, &error);
    let hello = ask(1, "initialize", &introduction(false))
        .await?
        .map_err(refused)?;
    let hello: Hello = read(&hello);
    let place = json!(OpenSession {
        cwd: workspace.to_string_lossy().into_owned(),
        ..OpenSession::default()
    });
    let mut opened = ask(2, "session/new", &place).await?;
    if opened.as_ref().is_err_and(login::is_needed)
        && let Some(sign_in) = login::request(spec, &hello, &set_variables)
    {
        let sign_in = json!(sign_in);
        let signing_in = tokio::time::timeout(TIME_TO_SIGN_IN, ask(3, "authenticate", &sign_in));
        if let Ok(Ok(Ok(_))) = signing_in.await {
            opened = ask(4, "session/new", &place).await?;
        }
    }
    let opened = read(&opened.map_err(refused)?);
    Ok(Selectors::new(&hello.agent_capabilities, &opened).offers())
}

/// An agent's refusal in words, with how to sign in if that is the cause.
fn refusal_of(spec: &AgentSpec, error: &crossdex_session::rpc::Error) -> String {
    login::explain(error, &login::advice(spec))
}
