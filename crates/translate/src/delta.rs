//! The wire-neutral form of a reply.

use serde_json::value::RawValue;

use crate::envelope::Origin;
use crate::reply::Usage;

/// A piece of a reply, on its way from a [`Reader`](crate::Reader) to a [`Reply`](crate::Reply).
#[derive(Debug)]
pub struct Delta(pub(crate) Piece);

#[derive(Debug)]
pub(crate) enum Piece {
    Text(String),
    Reasoning(Origin, String),
    /// The text so far was reasoning: its opening tag was part of the prompt.
    TextWasReasoning,
    End(Box<Ending>),
}

/// Calls wait for the end of the reply: Codex runs a tool the moment it sees it.
#[derive(Debug, Default)]
pub(crate) struct Ending {
    pub calls: Vec<WireCall>,
    pub details: Vec<Box<RawValue>>,
    pub signature: Option<Box<RawValue>>,
    pub usage: Option<Usage>,
    pub hit_token_limit: bool,
    /// The provider says that the model stopped in order to call a tool.
    pub announces_calls: bool,
}

/// A call as the model wrote it.
#[derive(Debug, Default)]
pub(crate) struct WireCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
    pub signature: Option<Box<RawValue>>,
}

/// Adds a piece, joining neighbours so that one upstream read becomes one event.
pub(crate) fn push(out: &mut Vec<Delta>, piece: Piece) {
    match (out.last_mut(), piece) {
        (_, Piece::Text(text) | Piece::Reasoning(_, text)) if text.is_empty() => {}
        (Some(Delta(Piece::Text(last))), Piece::Text(text))
        | (Some(Delta(Piece::Reasoning(_, last))), Piece::Reasoning(_, text)) => last.push_str(&text),
        (_, piece) => out.push(Delta(piece)),
    }
}
