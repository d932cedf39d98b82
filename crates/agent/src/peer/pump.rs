//! Moves what the agent says into the log, in groups, and closes what its death leaves open.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossdex_session::rpc::{Message, Reply};
use crossdex_session::{Body, Draft, Error, Tip, failure_code};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use super::rules::answer_by_rule;
use super::{Heard, Listener, Peer};
use crate::adapter::Running;
use crate::process::{Line, Process};

const LARGEST_GROUP: usize = 512;
const LARGE_FRAME: usize = 64 << 10;
const LISTEN_FOR_QUIET: Duration = Duration::from_millis(100);
const STORE_RETRY: Duration = Duration::from_millis(500);

impl<L: Listener> Peer<L> {
    pub(super) async fn pump(self: Arc<Self>, mut process: Process, room: OwnedSemaphorePermit) {
        let mut lines = Vec::new();
        while self.next_lines(&mut process, &mut lines).await {
            let (Heard { drafts, frames }, replies, memory) = self
                .hear_anywhere(lines.drain(..).map(|line| line.text).collect())
                .await;
            if !drafts.is_empty() {
                let record = |tip: &mut Tip| {
                    for draft in &drafts {
                        tip.push(draft.clone());
                    }
                    if let Some(memory) = &memory {
                        tip.set_agent_state(memory.clone());
                    }
                    answer_by_rule::<L>(tip)
                };
                for (hitl_id, reply, approves) in self.persist(record).await.unwrap_or_default() {
                    self.respond(&hitl_id, reply, approves);
                }
            }
            for frame in frames {
                self.send(frame);
            }
            // After the frames that came before them, so that a caller finds those in the log.
            for (id, reply) in replies {
                self.state()
                    .waiting
                    .remove(&id)
                    .map(|caller| caller.send(reply));
            }
        }
        let exit = self
            .environment
            .without_secrets(process.exit.await.unwrap_or_default());
        drop(room);
        let (run, was_stopped) = {
            let state = self.state();
            self.exit.get_or_init(|| exit.clone());
            (state.listener.run().map(str::to_owned), state.is_stopping)
        };
        if !was_stopped {
            tracing::warn!(target: "host", session = %self.log.id, "{exit}");
        }
        let ending = if was_stopped {
            Body::run_completed(true)
        } else {
            Body::RunFailed {
                code: failure_code::AGENT_LOST,
                message: exit,
            }
        };
        self.persist(|tip| {
            tip.withdraw_approvals(|_| true);
            tip.close_commands(|_| true);
            if let Some(run) = &run {
                tip.push(Draft::new(Some(run), ending.clone()));
            }
        })
        .await;
        self.state().waiting.clear();
        self.has_ended.send_replace(true);
    }

    /// False at the end of its output. No lines means that it has been quiet.
    async fn next_lines(&self, process: &mut Process, lines: &mut Vec<Line>) -> bool {
        let reading = process.lines.recv_many(lines, LARGEST_GROUP);
        if self.state().listener.awaits_quiet() {
            tokio::time::timeout(LISTEN_FOR_QUIET, reading).await != Ok(0)
        } else {
            reading.await > 0
        }
    }

    /// A large frame may hold files to compare, which must not hold up other sessions.
    async fn hear_anywhere(
        self: &Arc<Self>,
        lines: Vec<String>,
    ) -> (Heard, Vec<(u64, Reply)>, Option<Value>) {
        if lines
            .iter()
            .all(|line| line.len() < LARGE_FRAME && !line.contains("\"diff\""))
        {
            return self.hear(lines.into_iter());
        }
        let _hearing = self.hearing.lock().await;
        let peer = self.clone();
        tokio::task::spawn_blocking(move || peer.hear(lines.into_iter()))
            .await
            .unwrap_or_default()
    }

    fn hear(
        &self,
        lines: impl ExactSizeIterator<Item = String>,
    ) -> (Heard, Vec<(u64, Reply)>, Option<Value>) {
        let mut heard = Heard::default();
        let mut replies = Vec::new();
        let mut state = self.state();
        if lines.len() == 0 {
            let quiet = state.last_active.elapsed();
            state.listener.hear_quiet(quiet, &mut heard);
        } else {
            state.last_active = Instant::now();
        }
        for line in lines
            .filter(|line| !line.is_empty())
            .map(|line| self.environment.without_secrets(line))
        {
            match Message::parse(&line) {
                Ok(Message::Response {
                    id: Value::Number(id),
                    reply,
                }) => replies.extend(id.as_u64().map(|id| (id, reply))),
                message => state.listener.hear(line, message.ok(), &mut heard),
            }
        }
        // A secret that came in pieces is whole again here.
        for draft in &mut heard.drafts {
            if let Body::TextCompleted { text, .. } = &mut draft.body {
                *text = self.environment.without_secrets(std::mem::take(text));
            }
        }
        let memory = if heard.drafts.is_empty() {
            None
        } else {
            state.listener.take_changed_memory()
        };
        (heard, replies, memory)
    }

    /// While the store cannot be written the agent is held back: nothing is shown that was not
    /// stored, and nothing is lost.
    async fn persist<T: Send>(&self, change: impl Fn(&mut Tip) -> T + Sync) -> Option<T> {
        let mut has_warned = false;
        loop {
            match self.log.update(&change).await {
                Err(Error::Unavailable(reason)) if !self.state().is_stopping => {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::error!(target: "host", session = %self.log.id, "holding the agent back: {reason}");
                    }
                    tokio::time::sleep(STORE_RETRY).await;
                }
                outcome => return outcome.ok(),
            }
        }
    }
}
