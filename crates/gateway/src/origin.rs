//! Whose a request is.

use axum::Extension;
use axum::http::HeaderMap;

/// Whose request it is. The listener may add this to a request as an extension.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub token: Option<String>,
    /// The hosted session whose agent asks.
    pub session: Option<String>,
    /// The token that a hosted agent has presented. Its commands can read it, so it is masked.
    pub pass: Option<secrecy::SecretString>,
    pub lineage: Lineage,
}

impl Origin {
    pub(crate) fn of(added: Option<Extension<Self>>, headers: &HeaderMap) -> Self {
        Self {
            lineage: Lineage::in_headers(headers),
            ..added.unwrap_or_default().0
        }
    }
}

/// What Codex's headers say of a request's thread.
#[derive(Clone, Debug, Default)]
pub struct Lineage {
    pub(crate) thread: Option<String>,
    pub(crate) parent: Option<String>,
    /// A review of the parent's work, or of one of its commands.
    pub(crate) is_review: bool,
}

impl Lineage {
    pub(crate) fn in_headers(headers: &HeaderMap) -> Self {
        let header = |name| headers.get(name)?.to_str().ok();
        Self {
            thread: header("thread-id")
                .or(header("session-id"))
                .map(str::to_owned),
            parent: header("x-codex-parent-thread-id").map(str::to_owned),
            is_review: matches!(header("x-openai-subagent"), Some("review" | "guardian")),
        }
    }
}
