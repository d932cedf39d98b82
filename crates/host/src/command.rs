//! Everything that changes a session, as a value that can travel to the node that holds its lease.

use std::sync::Arc;

use crossdex_session::{Answer, Body, Error, Input, NewSession, Result, Sessions, rpc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::supervisor::Supervisor;
use crate::tip::{Draft, Tip};
use crate::{Host, acp};

/// What `Input` and `Answer` keep out of the API's bodies travels beside them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Command {
    Update {
        title: Option<String>,
        name: Option<String>,
        archived: Option<bool>,
    },
    Pause,
    Start,
    Destroy,
    /// Carried out by the parent, which then takes no input meanwhile.
    Fork(Box<NewSession>),
    Input {
        input: Input,
        key: Option<String>,
        by: Option<String>,
    },
    Cancel(Option<String>),
    Interrupt(Option<String>),
    RollBack(String),
    Answer {
        approval: String,
        answer: Answer,
        by: Option<String>,
    },
    Relay {
        id: Value,
        method: String,
        params: Value,
    },
}

impl Command {
    /// It uses the session's workspace or its agent's own record.
    pub fn needs_home(&self) -> bool {
        !matches!(self, Self::Update { .. } | Self::Pause | Self::Cancel(_) | Self::Interrupt(_) | Self::Answer { .. })
    }

    /// It does no harm to carry it out twice.
    pub fn may_repeat(&self) -> bool {
        !matches!(self, Self::Fork(_) | Self::Relay { .. })
    }

    pub fn may_hold_a_secret(&self) -> bool {
        matches!(self, Self::Answer { answer, .. } if answer.content.is_some() || answer.frame.is_some())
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
            Command::Start => json!(supervisor.start().await?),
            Command::Destroy => {
                let unsettled = self.managed.unsettle(&self.get(session_id).await?.workspace)?;
                supervisor.destroy().await?;
                self.node.shells.forget(session_id);
                // So that no earlier copy of its rows is left in the write-ahead log.
                let _ = self.node.store.settle().await;
                if let Some(unsettled) = unsettled {
                    self.managed.settle(unsettled).await?;
                }
                Value::Null
            }
            Command::Fork(spec) => json!(self.fork(&supervisor, *spec).await?),
            Command::Input { input, key, by } => json!(supervisor.input(Input { key, by, ..input }).await?),
            Command::Cancel(run) => json!(supervisor.cancel(run).await?),
            Command::Interrupt(run) => json!(supervisor.interrupt(run).await?),
            Command::RollBack(before_run) => json!(supervisor.roll_back(before_run).await?),
            Command::Answer { approval, answer, by } => {
                json!(supervisor.answer(approval, Answer { by, ..answer }).await?)
            }
            Command::Relay { id, method, params } => {
                let session = self.get(session_id).await?;
                let reply = match method.as_str() {
                    _ if session.is_codex() || method == acp::RELAYED => supervisor.relay(method, params).await?,
                    "command/exec" => self.exec_for_tui(&session, params).await,
                    "thread/backgroundTerminals/clean" => {
                        Ok(supervisor.end_commands(None).await.map(|()| json!({}))?)
                    }
                    "thread/compact/start" => {
                        let stored = self.node.store.load(session_id).await?;
                        let Some(text) = acp::compaction_prompt(&stored.agent_state) else { return Ok(Value::Null) };
                        if stored.session.activity != crossdex_session::Activity::Idle {
                            return Err(Error::Conflict(
                                "a run is under way; wait for it before compacting".to_owned(),
                            ));
                        }
                        Ok(supervisor.input(Input { text, ..Input::default() }).await.map(|_| json!({}))?)
                    }
                    _ => return Ok(Value::Null),
                };
                json!(rpc::response(&id, &reply))
            }
        })
    }
}
