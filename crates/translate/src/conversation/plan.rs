//! What a request leaves behind for its reply.

use super::Toolbox;
use super::envelope::Issuer;
use super::ids::UsedIds;

/// The little that reading a reply needs from its request, so that the request can be freed.
pub struct Plan {
    pub(crate) issuer: Issuer,
    pub(crate) tools: Toolbox,
    pub(crate) may_call: bool,
    pub(crate) used_call_ids: UsedIds,
    pub(crate) wants_json: bool,
    /// The reply is a summary, to be sealed in a compaction item.
    pub(crate) compacts: bool,
    pub(crate) passes_through: bool,
    pub(crate) starts_in_think: bool,
    pub(crate) context_window: Option<u64>,
}
