//! The adapter for agents that speak the Agent Client Protocol, version 1.

mod answers;
mod boot;
mod calls;
mod choices;
mod description;
mod prompt;
mod translator;

use async_trait::async_trait;
use crossdex_session::rpc::{self, Reply};
use crossdex_session::{Body, Error, Result, Settings, Turn};
use serde_json::{Value, json};

pub(crate) use self::boot::{describe, described_in};
use self::choices::Wanted;
use self::prompt::Prompt;
use self::translator::Translator;
use crate::adapter::{Adapter, LOST_THREAD};
use crate::peer::{Heard, Peer, refusal};
use crate::tip::{Draft, Tip};

/// The one request of Codex's that has a meaning here.
pub(crate) const RELAYED: &str = "thread/settings/update";

pub(crate) type Acp = Peer<Translator>;

impl Acp {
    /// Asks for each setting that differs, and records what the agent then has.
    async fn choose(&self, wanted: &Wanted) -> Result<()> {
        // One at a time, as another model may offer other efforts.
        for place in 0..choices::COUNT {
            let Some((method, mut params)) = self.state().listener.choices.request(place, wanted) else { continue };
            params["sessionId"] = json!(self.state().listener.memory.session);
            let result = self.call_briefly(method, &params).await?.map_err(refusal)?;
            self.state().listener.choices.confirm(place, wanted, &result);
        }
        let (settings, memory) = self.state().listener.standing();
        let record = |tip: &mut Tip| {
            tip.set_agent_state(memory);
            tip.change_settings(settings);
        };
        self.log.update(record).await
    }

    fn check_model(&self, wanted: &Wanted) -> Result<()> {
        match wanted.model.as_ref().filter(|model| *model != Settings::UNKNOWN_MODEL) {
            Some(model) if !self.state().listener.choices.has_model(model) => {
                Err(Error::Invalid(format!("this agent has no model {model:.100}; choose one in /model")))
            }
            _ => Ok(()),
        }
    }

    async fn prompt_from(&self, turn: &Value) -> Result<Prompt> {
        let takes_images = self.state().listener.takes_images();
        Prompt::from_turn(turn, takes_images).await
    }
}

#[async_trait]
impl Adapter for Acp {
    async fn start_run(&self, run: &str, turn: Value) -> Result<()> {
        let (prompt, wanted) = (self.prompt_from(&turn).await?, Wanted::in_params(&turn));
        self.check_model(&wanted)?;
        self.choose(&wanted).await?;
        let was_lost = std::mem::take(&mut self.state().listener.memory.is_lost);
        self.state().listener.memory.has_turns = true;
        let (_, memory) = self.state().listener.standing();
        let mut heard = Heard::default();
        self.state().listener.begin(run, prompt, &mut heard);
        heard.drafts.extend(was_lost.then(|| Draft::new(Some(run), Body::Notice { text: LOST_THREAD.to_owned() })));
        let record = |tip: &mut Tip| {
            tip.set_agent_state(memory);
            heard.drafts.into_iter().for_each(|draft| tip.push(draft));
        };
        if let Err(error) = self.log.update(record).await {
            self.state().listener.abandon_run();
            return Err(error);
        }
        heard.frames.iter().for_each(|frame| self.send(frame));
        Ok(())
    }

    /// The protocol has no steering, so the message waits for the agent's answer and is part of the same run.
    async fn steer(&self, turn: &Value) -> Result<bool> {
        let prompt = self.prompt_from(turn).await?;
        Ok(self.state().listener.enqueue(prompt))
    }

    async fn interrupt(&self) -> bool {
        let frames = self.state().listener.cancel();
        frames.iter().for_each(|frame| self.send(frame));
        !frames.is_empty()
    }

    async fn relay(&self, _: &str, params: Value) -> Result<Reply> {
        let refuse = |reason: String| Ok(Err(rpc::Error::new(rpc::INVALID_REQUEST, reason)));
        if ["approvalPolicy", "sandboxPolicy", "permissions"].iter().any(|policy| !params[policy].is_null()) {
            return refuse("this agent has no sandbox, and its own settings say when it asks".to_owned());
        }
        let wanted = Wanted::in_params(&params);
        match self.check_model(&wanted) {
            Ok(()) => self.choose(&wanted).await.map(|()| Ok(json!({}))),
            Err(error) => refuse(error.to_string()),
        }
    }

    async fn forget(&self, _: &[Turn]) -> Result<()> {
        Err(Error::Invalid("this agent cannot go back to an earlier message".to_owned()))
    }
}
