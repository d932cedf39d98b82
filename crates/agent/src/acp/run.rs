//! One run of an ACP agent: where it stands, and the text that is open in it.

use std::collections::VecDeque;
use std::time::Duration;

use crossdex_session::rpc::Reply;
use crossdex_session::{Body, Tokens};
use serde_json::Value;

use super::prompt::Prompt;

/// Some agents answer a prompt a moment before they send what they have to say.
const QUIET_AFTER_ANSWER: Duration = Duration::from_secs(1);
/// Nothing marks the end of work that an agent began by itself. After a call, its model is still to
/// be heard from.
const QUIET_AFTER_TEXT: Duration = Duration::from_secs(2);
const QUIET_AFTER_CALL: Duration = Duration::from_secs(8);
const QUIET_AFTER_CANCEL: Duration = Duration::from_millis(300);

/// How far a run has come, which decides what ends it.
pub(super) enum RunPhase {
    /// It is in the log, and its prompt has not gone out yet.
    Expected,
    Prompted,
    /// The prompt was answered, but more is likely to follow.
    Answered(Reply),
    /// The agent began it by itself, between prompts.
    Unprompted,
}

pub(super) struct Run {
    pub id: String,
    pub phase: RunPhase,
    pub queue: VecDeque<Prompt>,
    pub is_cancelled: bool,
    pub has_output: bool,
    /// Its tokens were reported step by step.
    pub has_usage: bool,
    text: Option<OpenText>,
}

/// The message or reasoning that chunks are being added to.
struct OpenText {
    item_id: String,
    is_reasoning: bool,
    message_id: Value,
    text: String,
}

impl Run {
    pub fn new(id: String, phase: RunPhase) -> Self {
        Self {
            id,
            phase,
            queue: VecDeque::new(),
            is_cancelled: false,
            has_output: false,
            has_usage: false,
            text: None,
        }
    }

    /// How long a silence ends it, if one can.
    pub fn ends_after(&self) -> Option<Duration> {
        match self.phase {
            RunPhase::Expected | RunPhase::Prompted => None,
            _ if self.is_cancelled => Some(QUIET_AFTER_CANCEL),
            RunPhase::Answered(_) => Some(QUIET_AFTER_ANSWER),
            RunPhase::Unprompted if self.text.as_ref().is_some_and(|open| !open.is_reasoning) => {
                Some(QUIET_AFTER_TEXT)
            }
            RunPhase::Unprompted => Some(QUIET_AFTER_CALL),
        }
    }

    pub fn close_text(&mut self) -> Option<Body> {
        let OpenText {
            item_id,
            is_reasoning,
            text,
            ..
        } = self.text.take()?;
        Some(Body::TextCompleted {
            item_id,
            is_reasoning,
            text,
        })
    }

    pub fn chunk(&mut self, update: &Value, is_reasoning: bool) -> Vec<Body> {
        let content = &update["content"];
        let more = content["text"].as_str().map_or_else(
            || {
                format!(
                    "[{}]",
                    content["uri"]
                        .as_str()
                        .or(content["type"].as_str())
                        .unwrap_or("?")
                )
            },
            str::to_owned,
        );
        let is_another = |open: &OpenText| {
            open.is_reasoning != is_reasoning || open.message_id != update["messageId"]
        };
        let closed = self
            .text
            .as_ref()
            .is_some_and(is_another)
            .then(|| self.close_text())
            .flatten();
        let open = self.text.get_or_insert_with(|| OpenText {
            item_id: uuid::Uuid::new_v4().to_string(),
            is_reasoning,
            message_id: update["messageId"].clone(),
            text: String::new(),
        });
        open.text += &more;
        let delta = Body::TokenDelta {
            item_id: open.item_id.clone(),
            is_reasoning,
            text: more,
        };
        closed.into_iter().chain([delta]).collect()
    }
}

/// Agents differ on whether cached and thought tokens are part of input and output, but not on the
/// total.
pub(super) fn tokens_in(usage: &Value) -> Tokens {
    let [input, cached, output, thought, total] = [
        "inputTokens",
        "cachedReadTokens",
        "outputTokens",
        "thoughtTokens",
        "totalTokens",
    ]
    .map(|count| usage[count].as_u64().unwrap_or(0));
    let output_tokens = if input.saturating_add(output) >= total {
        output
    } else {
        output.saturating_add(thought)
    };
    let input_tokens = total.saturating_sub(output_tokens).max(input);
    Tokens {
        input_tokens,
        cached_input_tokens: cached,
        output_tokens,
        reasoning_tokens: thought,
    }
}

/// Why the agent stopped before it was done, if it did.
pub(super) fn cut_short(stop_reason: &Value) -> Option<Body> {
    let text = match stop_reason.as_str()? {
        "max_tokens" => "The model reached its output limit.",
        "max_turn_requests" => "The agent reached its limit of steps for one turn.",
        "refusal" => "The model refused to go on.",
        _ => return None,
    };
    Some(Body::Notice {
        text: text.to_owned(),
    })
}
