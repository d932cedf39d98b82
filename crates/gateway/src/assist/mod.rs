//! What the gateway does for a model that cannot: searching the web, and seeing images.
//!
//! Either may need another model. An [`Errand`] asks for that, and the exchange runs it.

pub mod search;
mod services;
pub mod vision;

use crossdex_translate::Failure;
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::meter::Meter;

/// One question to a model that the config file names for it.
pub(crate) struct Errand {
    pub model: String,
    pub instructions: &'static str,
    /// One part of a user's message.
    pub content: Value,
    /// The model is given its provider's own web search.
    pub searches: bool,
}

pub(crate) struct ErrandReply {
    pub text: String,
    /// The provider's stream as it came, if the model searched.
    pub stream: Vec<u8>,
}

/// Whoever an errand or a search is for. Each is counted under that caller.
pub(crate) trait Principal: Sync {
    fn run(&self, errand: Errand) -> BoxFuture<'_, Result<ErrandReply, Failure>>;
    fn meter(&self) -> Meter;
}
