//! What the gateway does for a model that cannot do it by itself.

use std::sync::Arc;

use foldhash::HashMap;

/// The name under which a model is offered the web search.
pub(crate) const WEB_SEARCH: &str = "web_search";

#[derive(Clone, Debug, Default)]
pub struct Help {
    /// The gateway runs the client's web search.
    pub searches: bool,
    /// Words for images, by [`UnseenImage::key`]. `None` if no model describes them.
    pub descriptions: Option<HashMap<u64, Arc<str>>>,
    /// For a Codex that is signed in to ChatGPT: this replaces a prompt that was written for GPT.
    pub own_prompt: Option<&'static str>,
}

/// An image that the model does not get, and that has no description yet.
#[derive(Debug)]
pub struct UnseenImage {
    pub key: u64,
    pub url: String,
}

/// What came of one web search.
pub struct SearchOutcome {
    /// For the model.
    pub words: String,
    pub has_failed: bool,
}
