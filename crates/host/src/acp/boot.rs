//! Starting an agent, and putting it back on its own session if it can do that.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crossdex_session::rpc;
use crossdex_session::{Agent, Error, Result, Session};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Acp;
use super::choices::{Choices, Wanted};
use super::translator::{Memory, Translator};
use crate::AgentSpec;
use crate::adapter::Running;
use crate::log::Log;
use crate::peer::Listener;
use crate::process::Process;

const VERSION: u64 = 1;
const AUTHENTICATION_REQUIRED: i64 = -32000;
/// Some agents go on replaying a loaded session after they have answered.
const REPLAY_IS_OVER: Duration = Duration::from_millis(300);

/// With no file or terminal service on offer, agents do their own work in the workspace.
fn introduction() -> Value {
    let client = json!({ "name": "crossdex", "version": env!("CARGO_PKG_VERSION") });
    json!({ "protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": client })
}

pub(super) fn login_advice(spec: &AgentSpec) -> String {
    let cure = spec.login.as_deref().unwrap_or("run it once in a terminal on the host, and sign in");
    format!("{} needs a login: {cure}", spec.name)
}

pub(super) fn explain(error: &rpc::Error, login_advice: &str) -> String {
    let details = error.data["details"].as_str().or(error.data["message"].as_str()).or(error.data.as_str());
    let words = details.map_or_else(|| error.message.clone(), |details| format!("{}: {details}", error.message));
    if error.code == AUTHENTICATION_REQUIRED {
        format!("{login_advice} ({words:.500})")
    } else {
        format!("{words:.2000}")
    }
}

impl Acp {
    pub async fn start(spec: &AgentSpec, log: Arc<Log>, forks: bool) -> Result<Arc<Self>> {
        let (session, memory) =
            log.look(|tip| (tip.session.clone(), Memory::deserialize(tip.agent_state()).unwrap_or_default())).await?;
        let agent = Self::spawn(spec, log, Translator::new(spec, &session, memory)).await?;
        agent.boot_with(agent.boot(&login_advice(spec), &session, forks)).await?;
        Ok(agent)
    }

    async fn boot(&self, login_advice: &str, session: &Session, forks: bool) -> Result<()> {
        let refused = |error| Error::Invalid(explain(&error, login_advice));
        let hello = self.call_briefly("initialize", &introduction()).await?.map_err(refused)?;
        if hello["protocolVersion"] != VERSION {
            return Err(Error::Invalid(format!(
                "the agent speaks ACP version {}, and crossdex {VERSION}",
                hello["protocolVersion"]
            )));
        }
        let abilities = &hello["agentCapabilities"];
        let earlier = Some(self.state().listener.memory.clone())
            .filter(|memory| memory.has_turns)
            .and_then(|memory| memory.session);
        let mut params = json!({ "cwd": session.workspace.to_string_lossy(), "mcpServers": [], "sessionId": earlier });
        let offers = |ability: &str| abilities["sessionCapabilities"][ability].is_object();
        let ways = [
            ("session/fork", forks && offers("fork")),
            ("session/resume", !forks && offers("resume")),
            ("session/load", !forks && abilities["loadSession"] == true),
        ];
        let mut reopened = None;
        for (method, _) in ways.into_iter().filter(|(_, is_offered)| *is_offered && earlier.is_some()) {
            match self.call_briefly(method, &params).await? {
                Err(error) if error.code == AUTHENTICATION_REQUIRED => return Err(refused(error)),
                Err(error) => {
                    tracing::warn!(target: "host", session = %self.log.id, "{method}: {}", explain(&error, ""))
                }
                Ok(result) => {
                    while method != "session/resume" && self.is_alive() && self.idle_for() < REPLAY_IS_OVER {
                        tokio::time::sleep(REPLAY_IS_OVER / 4).await;
                    }
                    reopened = Some(result);
                    break;
                }
            }
        }
        let is_lost = earlier.is_some() && reopened.is_none();
        let opened = match reopened {
            Some(result) => result,
            None if is_lost && forks => return Err(Error::Invalid("this agent cannot fork a session".to_owned())),
            None => {
                params.as_object_mut().map(|params| params.remove("sessionId"));
                self.call_briefly("session/new", &params).await?.map_err(refused)?
            }
        };
        {
            let listener = &mut self.state().listener;
            listener.memory.session = opened["sessionId"].as_str().map(str::to_owned).or(earlier);
            listener.memory.is_lost |= is_lost;
            listener.memory.has_turns &= !is_lost;
            listener.choices = Choices::new(abilities, &opened);
        }
        let wanted = Wanted::in_settings(&session.settings);
        // A model that has gone since an earlier turn must not lock the session.
        if session.settings.model_provider.is_none() {
            self.check_model(&wanted)?;
        }
        self.choose(&wanted).await
    }
}

/// What the agent offered when this session last ran it.
pub(crate) fn described_in(agent_state: &Value) -> Option<Agent> {
    Memory::deserialize(agent_state).ok()?.offers
}

/// An agent names its models only for a session, so it is asked for one that is never used.
pub(crate) async fn describe(
    process: &mut Process,
    spec: &AgentSpec,
    workspace: &Path,
) -> std::result::Result<Agent, String> {
    let mut ask = async |id, method, params| {
        let request = rpc::request(id, method, &params).replacen('{', Translator::OPENING, 1);
        process.ask(request).await?.map_err(|error| explain(&error, &login_advice(spec)))
    };
    let hello = ask(1, "initialize", introduction()).await?;
    let opened = ask(2, "session/new", json!({ "cwd": workspace.to_string_lossy(), "mcpServers": [] })).await?;
    Ok(Choices::new(&hello["agentCapabilities"], &opened).offers())
}
