//! The results that the facade makes itself.

use serde::Serialize;

use crate::render::{ShownThread, ShownTurn};

#[derive(Serialize)]
pub(crate) struct Empty {}

/// One page of a list.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Paged<T> {
    pub data: Vec<T>,
    pub next_cursor: Option<String>,
}

impl<T> Paged<T> {
    /// A list that has no further page.
    pub fn whole(data: Vec<T>) -> Self {
        Self {
            data,
            next_cursor: None,
        }
    }
}

/// A list that never has pages.
#[derive(Serialize)]
pub(crate) struct Unpaged<T> {
    pub data: Vec<T>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Initialized {
    pub user_agent: String,
    pub codex_home: &'static str,
    pub platform_family: &'static str,
    pub platform_os: &'static str,
}

/// No account, and no need of one.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Login {
    pub account: (),
    pub requires_openai_auth: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ConfigWritten {
    pub status: &'static str,
    pub version: &'static str,
    pub file_path: &'static str,
}

#[derive(Serialize)]
pub(crate) struct OneThread {
    pub thread: ShownThread,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WentBack {
    pub thread: ShownThread,
    pub turns_backwards_cursor: Option<String>,
    pub items_backwards_cursor: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ItemOfTurn {
    pub turn_id: String,
    pub item: serde_json::Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TurnBegun {
    pub turn: ShownTurn,
    /// The reply to `review/start` needs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review_thread_id: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Steered {
    pub turn_id: String,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "camelCase")]
pub(crate) enum Unsubscription {
    Unsubscribed,
    NotSubscribed,
}
