//! Everything that changes a session, as a value that can travel to the node that holds its lease.

use std::sync::Arc;

use crossdex_session::{Answer, Body, Fork, Input, Result, Sessions, rpc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::supervisor::Supervisor;
use crate::tip::{Draft, Tip};
use crate::{Host, acp, creation};

/// What `Input` and `Answer` keep out of the API's bodies travels beside them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Command {
    Update { title: Option<String>, name: Option<String>, archived: Option<bool> },
    Pause,
    Start,
    Destroy,
    FinishFork(Fork),
    Input { input: Input, key: Option<String>, by: Option<String> },
    Cancel(Option<String>),
    RollBack(String),
    Answer { approval: String, answer: Answer, by: Option<String> },
    Relay { id: Value, method: String, params: Value },
}

impl Command {
    /// It uses the session's workspace or its agent's own record.
    pub fn needs_home(&self) -> bool {
        !matches!(self, Self::Update { .. } | Self::Pause | Self::Cancel(_) | Self::Answer { .. })
    }

    /// It does no harm to carry it out twice.
    pub fn may_repeat(&self) -> bool {
        !matches!(self, Self::FinishFork(_) | Self::Relay { .. })
    }
}

impl Host {
    pub(crate) async fn carry_out(&self, supervisor: Arc<Supervisor>, command: Command) -> Result<Value> {
        let session_id = supervisor.log.id;
        Ok(match command {
            Command::Update { title, name, archived } => {
                let change = move |tip: &mut Tip| {
                    tip.session.name = name.unwrap_or_else(|| tip.session.name.clone());
                    tip.session.archived = archived.unwrap_or(tip.session.archived);
                    tip.push(Draft::new(None, Body::Updated { title, settings: None }));
                    Ok(json!(tip.session))
                };
                supervisor.log.write(change).await?
            }
            Command::Pause => json!(supervisor.pause().await?),
            Command::Start => json!(supervisor.start(false).await?),
            Command::Destroy => {
                let workspace = self.get(session_id).await?.workspace;
                supervisor.destroy().await?;
                json!(self.release_workspace(&workspace).await?)
            }
            Command::FinishFork(fork) => json!(creation::finish_fork(supervisor, fork).await?),
            Command::Input { input, key, by } => json!(supervisor.input(Input { key, by, ..input }).await?),
            Command::Cancel(run) => json!(supervisor.cancel(run).await?),
            Command::RollBack(before_run) => json!(supervisor.roll_back(before_run).await?),
            Command::Answer { approval, answer, by } => {
                json!(supervisor.answer(approval, Answer { by, ..answer }).await?)
            }
            Command::Relay { id, method, params } => {
                let session = self.get(session_id).await?;
                let reply = match method.as_str() {
                    _ if session.is_codex() || method == acp::RELAYED => supervisor.relay(method, params).await?,
                    "command/exec" => self.exec_for_tui(&session, params).await,
                    _ => return Ok(Value::Null),
                };
                json!(rpc::response(&id, &reply))
            }
        })
    }
}
