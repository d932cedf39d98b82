//! The wire-neutral form of a reply.

use serde_json::value::RawValue;

use super::envelope::ThoughtOrigin;
use super::{Class, Failure, Finish, Usage};

pub(crate) const MOST_CALLS: usize = 1024;
const FINISHED: [&str; 17] = [
    "",
    "stop",
    "stopped",
    "end_turn",
    "end_of_turn",
    "end",
    "stop_sequence",
    "stop_word",
    "eos",
    "eos_token",
    "complete",
    "completed",
    "finished",
    "done",
    "normal",
    "function_call",
    "tool_call",
];
const CUT_SHORT: [&str; 6] = [
    "length",
    "max_tokens",
    "max_output_tokens",
    "model_length",
    "token_limit",
    "continuation",
];
const SIGNS_OF_A_SAFETY_STOP: [&str; 17] = [
    "toxic",
    "block",
    "filter",
    "sensitive",
    "refusal",
    "blocklist",
    "spii",
    "language",
    "safety",
    "recitation",
    "prohibited",
    "policy",
    "guardrail",
    "moderation",
    "armor",
    "escalation",
    "pup_",
];
const SIGNS_OF_A_FAULT: [&str; 10] = [
    "error",
    "cancel",
    "abort",
    "malformed",
    "timeout",
    "insufficient_system_resource",
    "unexpected_tool_call",
    "too_many_tool_calls",
    "missing_thought_signature",
    "schema_enforcement",
];

/// A piece of a reply, on its way from a [`Reader`](crate::Reader) to a [`Reply`](crate::Reply).
#[derive(Debug)]
pub struct Delta(pub(crate) Piece);

impl Delta {
    /// Blanks are no answer yet, so a reply that has only those can still be asked for again.
    pub fn is_blank(&self) -> bool {
        match &self.0 {
            Piece::Text(text) => text.trim().is_empty(),
            Piece::NextItem | Piece::Other(Output::Unknown) => true,
            _ => false,
        }
    }
}

/// What a decoder or the salvage found next in a reply.
#[derive(Debug)]
pub(crate) enum Piece {
    Text(String),
    Reasoning(ThoughtOrigin, String),
    /// The text so far was reasoning: its opening tag was part of the prompt.
    TextWasReasoning,
    /// The signed records of the reasoning so far, ahead of the reply's end.
    Signed(Vec<Box<RawValue>>),
    /// The text that follows is the model's refusal to answer.
    Declines,
    /// Another item of the reply begins, so text that follows is no part of the text before.
    NextItem,
    /// Output that only the provider's wire has a form for.
    Other(Output),
    /// The JSON of an event that is to reach the client as it is.
    Passed(String),
    /// The end of such a reply, with all of it as one document if the client does not stream.
    PassedAll(Option<String>),
    End(Box<Ending>),
}

/// A kind of output that is neither text, reasoning nor a call to a function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Output {
    /// An image or a sound.
    Media,
    /// The use of a tool that is no function.
    Call,
    Unknown,
}

impl Output {
    /// For an item or a block of this type.
    pub fn of_kind(kind: Option<&str>) -> Self {
        match kind {
            Some(kind) if kind.ends_with("_call") || kind.ends_with("_tool_use") => Self::Call,
            _ => Self::Unknown,
        }
    }
}

/// Calls wait for the end of the reply: Codex runs a tool the moment it sees it.
#[derive(Debug, Default)]
pub(crate) struct Ending {
    pub calls: Vec<WireCall>,
    pub details: Vec<Box<RawValue>>,
    pub signature: Option<Box<RawValue>>,
    pub usage: Option<Usage>,
    pub hit_token_limit: bool,
    /// The client's sequence at which the provider stopped, if it says so.
    pub stop_sequence: Option<String>,
    /// The provider says that the model stopped in order to call a tool.
    pub announces_calls: bool,
    /// The provider waits to be asked again, as it does between a hosted tool's steps.
    pub is_paused: bool,
    /// Why the reply is no success. It waits for the end, since the usage comes last.
    pub failure: Option<Failure>,
}

impl Ending {
    /// For an ending whose failure, if it has one, the client's wire has a finish reason for.
    pub fn finish(&self) -> Finish {
        match &self.failure {
            Some(failure) if failure.class == Class::Stopped => {
                Finish::Stopped(failure.message.clone())
            }
            Some(failure) if failure.class == Class::Overflow => Finish::WindowFull,
            _ if self.hit_token_limit => Finish::Cut,
            _ => Finish::Done,
        }
    }

    /// Takes in any wire's reason for stopping.
    pub fn stop_for(&mut self, reason: &str) {
        let reason = reason.trim().to_ascii_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| reason.contains(word));
        self.is_paused = reason == "pause_turn";
        let class = match reason.as_str() {
            finished if FINISHED.contains(&finished) => return,
            "tool_calls" | "tool_use" => return self.announces_calls = true,
            cut if CUT_SHORT.contains(&cut) => return self.hit_token_limit = true,
            "model_context_window_exceeded" => Class::Overflow,
            _ if has(&SIGNS_OF_A_SAFETY_STOP) => Class::Stopped,
            "other" | "pause_turn" => Class::Overload,
            _ if has(&SIGNS_OF_A_FAULT) => Class::Overload,
            // It may be a safety stop under a new name, so it is not tried again.
            _ => Class::BadRequest,
        };
        self.failure = Some(Failure::new(
            class,
            format!("the provider stopped the reply: {reason:.100}"),
        ));
    }
}

/// Whether a reason for stopping is plainly that of a cut, a safety stop or a fault.
pub(crate) fn is_alarming(reason: &str) -> bool {
    let reason = reason.to_ascii_lowercase();
    CUT_SHORT.contains(&reason.as_str())
        || SIGNS_OF_A_SAFETY_STOP
            .iter()
            .chain(&SIGNS_OF_A_FAULT)
            .any(|sign| reason.contains(sign))
}

/// A call as the model wrote it.
#[derive(Clone, Debug, Default)]
pub(crate) struct WireCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
    pub signature: Option<Box<RawValue>>,
}

impl WireCall {
    pub fn bytes(&self) -> usize {
        self.name.len() + self.arguments.len()
    }
}

/// Stops a model that has run away.
pub(crate) fn allow_calls(count: usize) -> Result<(), Failure> {
    if count > MOST_CALLS {
        return Err(Failure::new(
            Class::BadRequest,
            format!("the model made more than {MOST_CALLS} calls at once"),
        ));
    }
    Ok(())
}

/// Adds a piece, joining neighbours so that one upstream read becomes one event.
pub(crate) fn push(out: &mut Vec<Delta>, piece: Piece) {
    match (out.last_mut(), piece) {
        (_, Piece::Text(text) | Piece::Reasoning(_, text)) if text.is_empty() => {}
        (Some(Delta(Piece::Text(last))), Piece::Text(text))
        | (Some(Delta(Piece::Reasoning(_, last))), Piece::Reasoning(_, text)) => {
            last.push_str(&text)
        }
        (_, piece) => out.push(Delta(piece)),
    }
}
