//! A reply in no wire's terms, as the assembler tells it to a client wire's writer.

use super::{Failure, ToolKind, ToolRef, Usage};

/// One stretch of the model's own words. Only one is open at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Block {
    Message,
    Reasoning,
    /// A message in which the model declines, where the provider marks it so.
    Refusal,
}

/// How a reply that is no failure ended.
#[derive(Clone, Debug, Default)]
pub(crate) enum Finish {
    #[default]
    Done,
    /// At the output limit.
    Cut,
    /// At the end of the context window.
    WindowFull,
    /// By the provider's safety rules, in these words.
    Stopped(String),
}

/// A reply is any number of blocks, then its calls, then `Finished`. `Failed` may come at any
/// point, and is the last.
pub(crate) enum ReplyEvent<'a> {
    Began(Block),
    /// More of the open block.
    Text(&'a str),
    MessageEnded {
        text: String,
        is_cut: bool,
    },
    /// The envelope is sealed, and must come back with the history.
    ReasoningEnded {
        text: String,
        envelope: String,
    },
    /// An envelope for a reply that has no reasoning to show.
    State {
        envelope: String,
    },
    Call(ToolCall<'a>),
    SearchBegan,
    /// The text ended at this one of the client's stop sequences.
    StoppedAt(String),
    SearchEnded {
        query: &'a str,
        has_failed: bool,
    },
    /// The answer to a request for compaction, in an envelope.
    Summary {
        envelope: String,
    },
    /// `goes_on`: the model has yet to read a search's results.
    Finished {
        usage: Option<Usage>,
        finish: Finish,
        goes_on: bool,
    },
    /// The open block is left unfinished, so that it stays out of the client's history.
    Failed(&'a Failure),
    /// The JSON of an event of a provider that speaks the client's own wire.
    Passed(&'a str),
    /// The last of such a reply. A client that does not stream gets all of it here, as one document.
    PassedAll(Option<String>),
}

/// A whole call, raised back to the kind of tool that the client declared.
pub(crate) struct ToolCall<'a> {
    pub id: &'a str,
    pub tool: ToolRef<'a>,
    pub kind: ToolKind,
    /// JSON for a function or a search, and the raw text for the other kinds.
    pub input: String,
}

/// A client wire's side of a reply.
pub(crate) trait ReplyWriter {
    fn write(&mut self, event: ReplyEvent<'_>);
}
