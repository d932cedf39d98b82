//! What a request leaves behind for its reply.

use serde_json::value::RawValue;

use super::delta::{Delta, Ending, Piece, WireCall};
use super::envelope::Issuer;
use super::ids::UsedIds;
use super::{Client, Failure, Toolbox, Toolset, Wire};

/// The little that reading a reply needs from its request, so that the request can be freed.
pub struct Plan {
    pub(crate) client: Client,
    pub(crate) clients_wire: Wire,
    pub(crate) issuer: Issuer,
    pub(crate) tools: Toolbox,
    pub(crate) may_call: bool,
    pub(crate) calls: Calls,
    /// The client forbade parallel calls. Those after the first are left for the model to make again.
    pub(crate) takes_one_call: bool,
    /// If the client limits the choice, the only tools that may be called, by the model's names for them.
    pub(crate) allowed_tools: Option<Vec<String>>,
    /// A reply with no text and no call is a failure.
    pub(crate) needs_an_answer: bool,
    pub estimated_input: u64,
    /// The one that was sent, and whether the client or the user set it.
    pub(crate) output_cap: Option<u64>,
    pub(crate) is_cap_chosen: bool,
    pub(crate) output_limit: Option<u64>,
    pub(crate) used_call_ids: UsedIds,
    pub(crate) wants_json: bool,
    /// An answer that is not JSON fails the reply. This is the member that demands it.
    pub(crate) json_demand: Option<&'static str>,
    /// The output schema, if the provider was only told of it in the prompt.
    pub(crate) unenforced_schema: Option<Box<RawValue>>,
    /// The client's wire has no good place for a signature after the text.
    pub(crate) signs_early: bool,
    pub(crate) stop_sequences: Vec<String>,
    /// The reply is a summary, to be sealed in a compaction item.
    pub(crate) compacts: bool,
    /// `None` if the reply is translated.
    pub(crate) carriage: Option<Carriage>,
    pub(crate) starts_in_think: bool,
    pub(crate) context_window: Option<u64>,
    /// The one that the reply is written in.
    pub(crate) toolset: Toolset,
    /// The next call of an action that is under way.
    pub(crate) next_call: Option<WireCall>,
    /// What is known to be wrong with the turn's work. An answer ends with it.
    pub(crate) caveat: Option<String>,
    /// The call that is forced is to one of the client's functions.
    pub(crate) needs_a_function: bool,
    /// How many choices the client asked for.
    pub(crate) choices: u64,
    /// With several choices, this stands in the place of `json_demand`.
    pub(crate) json_demand_of_each: Option<&'static str>,
    pub trimming: Option<Trimming>,
}

/// A server that cuts a prompt to its window, and answers as if nothing had happened.
pub struct Trimming {
    /// A reply that counts this many input tokens was to a prompt that was cut.
    pub window: u64,
    /// The prompt may be too long, so the client sees nothing until the count has come.
    pub holds_back: bool,
    pub failure: Failure,
}

impl Plan {
    /// The whole reply, if no model need be asked: an action is under way, and this is its next call.
    pub fn ready_reply(&self) -> Option<Delta> {
        let ending = Ending {
            calls: vec![self.next_call.clone()?],
            ..Ending::default()
        };
        Some(Delta(Piece::End(Box::new(ending))))
    }

    /// Whether reasoning that the model wrote as text is taken out of that. Of the replies that are
    /// carried, only Chat's can take that without new blocks.
    pub(crate) fn splits_reasoning(&self) -> bool {
        self.carriage.is_none() || self.clients_wire == Wire::Chat
    }
}

/// What the client demands of the reply's calls.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Calls {
    Optional,
    Forbidden,
    Required,
}

/// How a provider's own events are carried to a client of the same wire.
#[derive(Clone, Copy)]
pub(crate) struct Carriage {
    /// The client wants events, and not one document.
    pub streams: bool,
    /// A Chat stream is to end with the usage.
    pub wants_usage: bool,
    /// The reply is one message with calls to functions, so a model's slips in it can be mended.
    pub is_mended: bool,
}
