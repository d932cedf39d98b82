//! What a request leaves behind for its reply.

use super::Toolbox;
use super::envelope::Issuer;
use super::ids::UsedIds;

/// The little that reading a reply needs from its request, so that the request can be freed.
pub struct Plan {
    pub(crate) issuer: Issuer,
    pub(crate) tools: Toolbox,
    pub(crate) may_call: bool,
    /// A call to a tool that is not in `tools` fails the reply.
    pub(crate) is_limited_to_tools: bool,
    /// A reply with no text and no call is a failure.
    pub(crate) needs_an_answer: bool,
    pub(crate) estimated_input: u64,
    /// The one that was sent, and whether the client or the user set it.
    pub(crate) output_cap: Option<u64>,
    pub(crate) is_cap_chosen: bool,
    pub(crate) output_limit: Option<u64>,
    pub(crate) used_call_ids: UsedIds,
    pub(crate) wants_json: bool,
    /// The client's wire has no good place for a signature after the text.
    pub(crate) signs_early: bool,
    pub(crate) stop_sequences: Vec<String>,
    /// The reply is a summary, to be sealed in a compaction item.
    pub(crate) compacts: bool,
    pub(crate) passes_through: bool,
    pub(crate) starts_in_think: bool,
    pub(crate) context_window: Option<u64>,
}
