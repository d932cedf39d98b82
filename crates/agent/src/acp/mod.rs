//! The adapter for agents that speak the Agent Client Protocol, version 1.

mod answers;
mod boot;
mod calls;
mod choices;
mod description;
mod edits;
mod frames;
mod listener;
mod login;
mod outgoing;
mod output;
mod prompt;
mod questions;
mod run;
#[cfg(test)]
mod tests;
mod tool_call;
mod updates;

use std::time::Duration;

use async_trait::async_trait;
use crossdex_session::codex::TurnParams;
use crossdex_session::lenient::read;
use crossdex_session::rpc::{self, Reply};
use crossdex_session::{Body, Draft, Error, Result, Tip, Turn};
use serde_json::{Value, json};

use self::calls::OpenCall;
use self::choices::{Category, WantedSettings};
use self::listener::AcpListener;
use self::prompt::Prompt;
use crate::adapter::{Adapter, LOST_THREAD, Running};
use crate::peer::{Peer, refusal};

pub use self::boot::{compaction_prompt, described_in};
pub(crate) use self::boot::{describe, without_memory};

/// For an agent to end its commands itself, and to report those that were ended for it.
const TIME_TO_REACT: Duration = Duration::from_millis(300);

/// The one request of Codex's that has a meaning here.
pub const RELAYED: &str = "thread/settings/update";

pub(crate) type Acp = Peer<AcpListener>;

impl Acp {
    /// Asks for each setting that differs, and records what the agent then has.
    async fn choose(&self, wanted: &WantedSettings) -> Result<()> {
        for category in Category::ALL {
            let Some(value) = self.state().listener.choices.change(category, wanted) else {
                continue;
            };
            let request = {
                let listener = &mut self.state().listener;
                let request = listener.choices.request(category, value.clone());
                listener.in_session(request)
            };
            let reply = self.call_briefly(request.method(), &request).await?;
            let result = read(&reply.map_err(refusal)?);
            self.state()
                .listener
                .choices
                .confirm(category, value, &result);
        }
        let (settings, memory) = self.state().listener.standing();
        let record = |tip: &mut Tip| {
            tip.set_agent_state(memory);
            tip.change_settings(settings);
        };
        self.log.update(record).await
    }

    fn check_model(&self, wanted: &WantedSettings) -> Result<()> {
        let choices = &mut self.state().listener.choices;
        let Some(model) = wanted.model.as_ref().or(choices.missing_model.as_ref()) else {
            return Ok(());
        };
        if let Some(gateway) = &mut choices.gateway {
            gateway.model.clone_from(model);
        } else if !choices.has_model(model) {
            return Err(Error::Invalid(format!(
                "this agent has no model {model:.100}, so nothing was sent; choose one in /model"
            )));
        }
        choices.missing_model = None;
        Ok(())
    }

    /// Off the sessions' thread, since it may read and copy megabytes of images.
    async fn prompt_from(&self, turn: Value) -> Result<Prompt> {
        let (takes_images, store_files) = {
            let listener = &self.state().listener;
            (listener.choices.takes_images, listener.files.store.clone())
        };
        tokio::task::spawn_blocking(move || {
            Prompt::from_turn(&read(&turn), takes_images, &store_files)
        })
        .await
        .map_err(|error| Error::Unavailable(error.to_string()))?
    }
}

#[async_trait]
impl Adapter for Acp {
    fn expect_run(&self, run: &str) -> Vec<Draft> {
        let heard = self.state().listener.expect(run);
        for frame in heard.frames {
            self.send(frame);
        }
        heard.drafts
    }

    fn abandon_run(&self) {
        self.state().listener.run = None;
    }

    fn has_model(&self, model: &str) -> bool {
        self.state().listener.choices.has_model(model)
    }

    fn is_blank(&self) -> bool {
        !self.state().listener.memory.has_turns
    }

    async fn start_run(&self, run: &str, turn: Value, briefing: Option<String>) -> Result<()> {
        let wanted = WantedSettings::in_params(&TurnParams::settings_in(&turn));
        let mut prompt = self.prompt_from(turn).await?;
        if let Some(text) = briefing {
            prompt
                .blocks
                .insert(0, outgoing::PromptBlock::Text { text }.written()?);
        }
        self.check_model(&wanted)?;
        self.choose(&wanted).await?;
        let was_lost = std::mem::take(&mut self.state().listener.memory.is_lost);
        self.state().listener.memory.has_turns = true;
        let (_, memory) = self.state().listener.standing();
        let mut heard = self.state().listener.expect(run);
        self.state().listener.send_prompt(prompt, &mut heard);
        if was_lost {
            let text = LOST_THREAD.to_owned();
            heard
                .drafts
                .push(Draft::new(Some(run), Body::Notice { text }));
        }
        let record = |tip: &mut Tip| {
            tip.set_agent_state(memory);
            for draft in heard.drafts {
                tip.push(draft);
            }
        };
        self.log.update(record).await?;
        for frame in heard.frames {
            self.send(frame);
        }
        Ok(())
    }

    /// The protocol has no steering, so the message waits for the agent's answer and is part of the
    /// same run.
    async fn steer(&self, turn: &Value) -> Result<bool> {
        let prompt = self.prompt_from(turn.clone()).await?;
        Ok(self.state().listener.enqueue(prompt))
    }

    async fn interrupt(&self) -> bool {
        let frames = self.state().listener.cancel();
        let has_run = !frames.is_empty();
        for frame in frames {
            self.send(frame);
        }
        has_run
    }

    async fn relay(&self, _: &str, params: Value) -> Result<Reply> {
        let refuse = |reason: String| Ok(Err(rpc::Error::new(rpc::INVALID_REQUEST, reason)));
        let params: TurnParams = read(&params);
        if params.sets_a_policy() {
            return refuse(
                "this agent has no sandbox, and its own settings say when it asks".to_owned(),
            );
        }
        let wanted = WantedSettings::in_params(&params);
        match self.check_model(&wanted) {
            Ok(()) => self.choose(&wanted).await.map(|()| Ok(json!({}))),
            Err(error) => refuse(error.to_string()),
        }
    }

    /// The protocol cannot end one command, so the agent is asked to stop all, and what is left is
    /// ended by its process.
    async fn end_commands(&self, item_ids: &[String]) -> bool {
        let is_meant = |call: &OpenCall| call.runs_on() && item_ids.contains(&call.item_id);
        let (oldest, cancellation) = {
            let listener = &self.state().listener;
            // Its processes cannot be told from those of a run under way.
            if listener.run.is_some() {
                return false;
            }
            (
                listener
                    .calls
                    .values()
                    .filter(|call| is_meant(call))
                    .map(|call| call.began)
                    .min(),
                listener.cancellation(),
            )
        };
        let Some(oldest) = oldest else { return true };
        self.send(cancellation);
        tokio::time::sleep(TIME_TO_REACT).await;
        if !self.end_processes(oldest.elapsed() + TIME_TO_REACT).await {
            return false;
        }
        tokio::time::sleep(TIME_TO_REACT).await;
        let mut drafts = Vec::new();
        {
            let listener = &mut self.state().listener;
            for call in listener.calls.values_mut().filter(|call| is_meant(call)) {
                let run = call.outlived_run.clone();
                drafts.push(Draft::new(run.as_deref(), call.end(false, &listener.files)));
            }
        }
        self.log
            .update(|tip| drafts.into_iter().for_each(|draft| tip.push(draft)))
            .await
            .is_ok()
    }

    async fn forget_all_after(&self, _: &[Turn]) -> Result<()> {
        Err(Error::Invalid(
            "this agent cannot go back to an earlier message".to_owned(),
        ))
    }
}
