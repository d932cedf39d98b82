//! Carries out a command on the node that holds the session's lease.

use std::sync::Arc;

use crossdex_agent::{RELAYED_TO_ACP, compaction_prompt};
use crossdex_session::rpc::{self, Reply};
use crossdex_session::{Activity, Answer, Body, Draft, Error, Input, Result, Tip};
use serde_json::{Value, json};

use super::command::SessionCommand;
use crate::lifecycle::Lifecycle;
use crate::sessions::supervisor::Supervisor;

/// The result is JSON, as it may have to travel back to another node.
pub(super) async fn carry_out(
    lifecycle: &Lifecycle,
    supervisor: Arc<Supervisor>,
    command: SessionCommand,
) -> Result<Value> {
    Ok(match command {
        SessionCommand::Update {
            title,
            name,
            archived,
        } => {
            let change = move |tip: &mut Tip| {
                tip.session.name = name.unwrap_or_else(|| tip.session.name.clone());
                tip.session.archived = archived.unwrap_or(tip.session.archived);
                tip.push(Draft::new(
                    None,
                    Body::Updated {
                        title,
                        settings: None,
                    },
                ));
                Ok(json!(tip.session))
            };
            supervisor.log.write(change).await?
        }
        SessionCommand::Pause => json!(supervisor.pause().await?),
        SessionCommand::Start => json!(supervisor.start().await?),
        SessionCommand::Destroy => json!(lifecycle.destroy(supervisor).await?),
        SessionCommand::Discard => json!(lifecycle.discard(supervisor).await?),
        SessionCommand::Limit(limits) => json!(supervisor.set_limits(limits).await?),
        SessionCommand::Diff => json!(lifecycle.diff(supervisor.session().await?).await?),
        SessionCommand::Merge(merge) => json!(lifecycle.merge(supervisor, merge).await?),
        SessionCommand::Check(command) => json!(lifecycle.check(supervisor, command).await?),
        SessionCommand::Fork(spec) => json!(lifecycle.fork(&supervisor, *spec).await?),
        SessionCommand::Input { input, key, by } => {
            json!(supervisor.input(Input { key, by, ..input }).await?)
        }
        SessionCommand::Cancel(run) => json!(supervisor.cancel(run).await?),
        SessionCommand::Interrupt(run) => json!(supervisor.interrupt(run).await?),
        SessionCommand::RollBack(before_run) => json!(supervisor.roll_back(before_run).await?),
        SessionCommand::Answer {
            approval,
            answer,
            by,
        } => {
            json!(supervisor.answer(approval, Answer { by, ..answer }).await?)
        }
        SessionCommand::Relay { id, method, params } => {
            let reply = relay(lifecycle, supervisor, method, params).await?;
            json!(reply.map(|reply| rpc::response(&id, &reply)))
        }
    })
}

/// Codex answers its own requests. For another agent the host answers those that it can, and `None`
/// means the rest.
async fn relay(
    lifecycle: &Lifecycle,
    supervisor: Arc<Supervisor>,
    method: String,
    params: Value,
) -> Result<Option<Reply>> {
    let stored = lifecycle.node.store.logs.load(supervisor.log.id).await?;
    if stored.session.is_codex() || method == RELAYED_TO_ACP {
        return supervisor.relay(method, params).await.map(Some);
    }
    match method.as_str() {
        "command/exec" => {
            return Ok(Some(
                lifecycle
                    .executor
                    .exec_for_tui(&stored.session, params)
                    .await,
            ));
        }
        "thread/backgroundTerminals/clean" => supervisor.end_commands(None).await?,
        "thread/compact/start" => {
            let Some(text) = compaction_prompt(&stored.agent_state) else {
                return Ok(None);
            };
            if stored.session.activity != Activity::Idle {
                return Err(Error::Conflict(
                    "a run is under way; wait for it before compacting".to_owned(),
                ));
            }
            supervisor
                .input(Input {
                    text,
                    ..Input::default()
                })
                .await?;
        }
        _ => return Ok(None),
    }
    Ok(Some(Ok(json!({}))))
}
