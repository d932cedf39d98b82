//! Filling a new session's log with turns that happened elsewhere. They have no frames, since those
//! may be of another protocol.

use std::sync::Arc;

use crossdex_agent::{Adapter, state_for_import};
use crossdex_session::{
    Body, Content, Draft, Error, Item, Result, SessionId, Tip, ToolStatus, Turn, TurnStatus,
    failure_code,
};

use super::{Supervisor, briefing};

impl Supervisor {
    /// Writes another session's turns into this log. Its agent is told of them with its first
    /// message.
    pub async fn inherit(&self, parent: SessionId, turns: Vec<Turn>) -> Result<()> {
        let _held = self.lock().await;
        self.replay(turns.into_iter().map(events_of)).await?;
        let finish = |tip: &mut Tip| {
            tip.push(Draft::new(
                None,
                Body::Forked {
                    parent_session_id: parent,
                },
            ));
            tip.session.inherited_until = Some(tip.head);
            tip.session.unfinished = None;
        };
        self.log.update(finish).await
    }

    /// The thread's files are in the agent's home already.
    pub async fn finish_import(self: &Arc<Self>, thread: &str, sources: Vec<String>) -> Result<()> {
        let mut held = self.lock().await;
        let wanted = self.session().await?.settings.model_provider;
        self.log
            .update(|tip| tip.set_agent_state(state_for_import(thread, sources)))
            .await?;
        let turns = self.agent(&mut held).await?.recall().await?;
        if wanted.is_some() && self.session().await?.settings.model_provider != wanted {
            return Err(Error::Invalid(
                "Codex keeps that thread on its old provider".to_owned(),
            ));
        }
        self.replay(turns.into_iter()).await?;
        self.log.update(|tip| tip.session.unfinished = None).await
    }

    /// A commit for each turn, so that other sessions write between them.
    async fn replay(&self, turns: impl Iterator<Item = Vec<Draft>>) -> Result<()> {
        for drafts in turns {
            self.log.update(|tip| tip.replay(drafts)).await?;
        }
        Ok(())
    }

    /// `None` unless the agent has yet to hear of inherited turns.
    pub(super) async fn briefing_for(
        &self,
        agent: &dyn Adapter,
        run: &str,
    ) -> Result<Option<String>> {
        if !agent.is_blank() || self.session().await?.inherited_until.is_none() {
            return Ok(None);
        }
        let (_, mut turns) = self.log.node.store.logs.history(self.log.id).await?;
        turns.retain(|turn| turn.id != run);
        Ok(briefing::of(&turns, self.choose_model(None).await?.window))
    }
}

/// The events that tell a turn again.
pub(super) fn events_of(turn: Turn) -> Vec<Draft> {
    let first = turn
        .items
        .iter()
        .find(|item| matches!(item.content, Content::User { .. }));
    let start = Body::RunStarted {
        prompt: first
            .map(|item| item.content.text().to_owned())
            .unwrap_or_default(),
        input_key: None,
    };
    let ending = match turn.status {
        TurnStatus::Failed => Body::RunFailed {
            code: failure_code::MODEL,
            message: turn.error.unwrap_or_default(),
        },
        status => Body::run_completed(status != TurnStatus::Completed),
    };
    let bodies = [start]
        .into_iter()
        .chain(turn.items.into_iter().flat_map(bodies_of))
        .chain([ending]);
    bodies
        .map(|body| Draft::new(Some(&turn.id), body))
        .collect()
}

fn bodies_of(Item { id, content, .. }: Item) -> Vec<Body> {
    let written = |is_reasoning, text| {
        vec![
            Body::TextStarted {
                item_id: id.clone(),
                is_reasoning,
            },
            Body::TextCompleted {
                item_id: id.clone(),
                is_reasoning,
                text,
            },
        ]
    };
    match content {
        Content::Message { text } => written(false, text),
        Content::Reasoning { text } => written(true, text),
        Content::Notice { text } => vec![Body::Notice { text }],
        Content::User {
            text,
            images,
            client_id,
        } => vec![Body::UserMessage {
            item_id: id,
            text,
            images,
            client_id,
        }],
        Content::Tool(tool) => vec![
            Body::ToolStarted {
                tool_call_id: id.clone(),
                name: tool.name.clone(),
                input: tool.input.clone(),
            },
            Body::ToolCompleted {
                tool_call_id: id,
                name: tool.name,
                input: tool.input,
                ok: tool.status == ToolStatus::Completed,
                declined: matches!(tool.status, ToolStatus::Declined | ToolStatus::Waiting),
                duration_ms: tool.duration_ms.unwrap_or(0),
                exit_code: tool.exit_code,
                summary: Some(tool.output),
            },
        ],
    }
}
