//! Moves what the agent says into the log, in groups, and closes what its death leaves open.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossdex_session::rpc::{self, Message};
use crossdex_session::{Body, Error, failure_code};
use serde_json::Value;

use super::Codex;
use super::frames::Heard;
use crate::log::{Draft, Tip};
use crate::process::Process;

const LARGEST_GROUP: usize = 512;
const STORE_RETRY: Duration = Duration::from_millis(500);

impl Codex {
    pub(super) async fn pump(self: Arc<Self>, mut process: Process) {
        let mut lines = Vec::new();
        while process.lines.recv_many(&mut lines, LARGEST_GROUP).await > 0 {
            let (drafts, replies, memory) = self.hear(lines.drain(..));
            if !drafts.is_empty() {
                self.persist(|tip| {
                    drafts.iter().for_each(|draft| tip.push(draft.clone()));
                    memory.iter().for_each(|memory| tip.set_agent_state(memory.clone()));
                })
                .await;
            }
            // After the frames that came before them, so that a caller finds those in the log.
            for (id, reply) in replies {
                id.as_u64().and_then(|id| self.state().waiting.remove(&id)).map(|caller| caller.send(reply));
            }
        }
        let exit = process.exit.await.unwrap_or_default();
        let (run, was_stopped) = {
            let mut state = self.state();
            state.exit = Some(exit.clone());
            (state.translator.run().map(str::to_owned), state.is_stopping)
        };
        if !was_stopped {
            tracing::warn!(target: "host", session = %self.log.id, "{exit}");
        }
        let ending = if was_stopped {
            Body::run_completed(true)
        } else {
            Body::RunFailed { code: failure_code::AGENT_LOST, message: exit }
        };
        self.persist(|tip| {
            tip.withdraw_approvals(|_| true);
            run.iter().for_each(|run| tip.push(Draft::new(Some(run), ending.clone())));
        })
        .await;
        self.state().waiting.clear();
        self.has_ended.send_replace(true);
    }

    fn hear(&self, lines: impl Iterator<Item = String>) -> (Vec<Draft>, Vec<(Value, rpc::Reply)>, Option<Value>) {
        let (mut drafts, mut replies, mut state) = (Vec::new(), Vec::new(), self.state());
        state.last_active = Instant::now();
        for line in lines.filter(|line| !line.is_empty()) {
            match Message::parse(&line) {
                Ok(Message::Response { id, reply }) => replies.push((id, reply)),
                message => {
                    if let Heard::Unanswerable(id) = state.translator.hear(line, message.ok(), &mut drafts) {
                        let refusal = rpc::Error::new(rpc::METHOD_NOT_FOUND, "crossdex does not answer this request");
                        let _ = self.input.send(Some(rpc::response(&id, &Err(refusal))));
                    }
                }
            }
        }
        let memory = if drafts.is_empty() { None } else { state.translator.take_changed_memory() };
        (drafts, replies, memory)
    }

    /// While the store cannot be written the agent is held back: nothing is shown that was not stored, and nothing is lost.
    async fn persist(&self, change: impl Fn(&mut Tip)) {
        let mut has_warned = false;
        while let Err(Error::Unavailable(reason)) = self.log.update(&change).await
            && !self.state().is_stopping
        {
            if !std::mem::replace(&mut has_warned, true) {
                tracing::error!(target: "host", session = %self.log.id, "holding the agent back: {reason}");
            }
            tokio::time::sleep(STORE_RETRY).await;
        }
    }
}
