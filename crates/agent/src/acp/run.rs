//! One run of an ACP agent: where it stands, and the text that is open in it.

use std::collections::VecDeque;
use std::time::Duration;

use crossdex_session::rpc::Reply;
use crossdex_session::{Body, Tokens};
use serde_json::Value;

use super::frames::{Chunk, StopReason, TokenCounts};
use super::prompt::Prompt;
use super::tool_call::ContentBlock;

/// Some agents answer a prompt a moment before they send what they have to say.
const QUIET_AFTER_ANSWER: Duration = Duration::from_secs(1);
/// Nothing marks the end of work that an agent began by itself. After a call, its model is still to
/// be heard from.
const QUIET_AFTER_TEXT: Duration = Duration::from_secs(2);
const QUIET_AFTER_CALL: Duration = Duration::from_secs(8);
const QUIET_AFTER_CANCEL: Duration = Duration::from_millis(300);

/// A longer text goes on in a new item, so that no commit or frame grows without bound.
const LONGEST_TEXT: usize = 1 << 20;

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
    /// A run in which nothing has been said yet.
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

    /// Ends the open message or thought, if there is one.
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

    /// Turns a piece of text into events.
    pub fn chunk(&mut self, chunk: Chunk, is_reasoning: bool) -> Vec<Body> {
        let more = match chunk.content {
            ContentBlock {
                text: Some(text), ..
            } => text,
            ContentBlock { uri, r#type, .. } => {
                format!("[{}]", uri.or(r#type).as_deref().unwrap_or("?"))
            }
        };
        let goes_on = |open: &OpenText| {
            open.is_reasoning == is_reasoning
                && open.message_id == chunk.message_id
                && open.text.len() < LONGEST_TEXT
        };
        let closed = if self.text.as_ref().is_some_and(goes_on) {
            None
        } else {
            self.close_text()
        };
        let open = self.text.get_or_insert_with(|| OpenText {
            item_id: uuid::Uuid::new_v4().to_string(),
            is_reasoning,
            message_id: chunk.message_id,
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
pub(super) fn tokens_in(usage: TokenCounts) -> Tokens {
    let TokenCounts {
        input_tokens: input,
        cached_read_tokens: cached,
        output_tokens: output,
        thought_tokens: thought,
        total_tokens: total,
    } = usage;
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
pub(super) fn cut_short(stop_reason: StopReason) -> Vec<Body> {
    let text = match stop_reason {
        StopReason::MaxTokens => "The model reached its output limit.",
        StopReason::MaxTurnRequests => "The agent reached its limit of steps for one turn.",
        StopReason::Refusal => "The model refused to go on.",
        _ => return Vec::new(),
    };
    let notice = Body::Notice {
        text: text.to_owned(),
    };
    vec![notice, Body::cut_short(text)]
}
