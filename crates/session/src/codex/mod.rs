//! What Codex's frames mean, for the host that records them and the client that gets them from
//! another.

mod decision;
mod items;

use serde::Deserialize;
use serde_json::Value;

pub use self::decision::outcome_of;
use crate::Body;

/// A frame about an item or a plan, in canonical form.
pub fn progress(method: &str, params: &Value) -> Option<Body> {
    let text = |name| params[name].as_str().map(str::to_owned);
    let delta = |is_reasoning, more: Option<String>| {
        Some(Body::TokenDelta {
            item_id: text("itemId")?,
            is_reasoning,
            text: more?,
        })
    };
    match method {
        "item/started" => items::started(&params["item"]),
        "item/completed" => items::completed(&params["item"]),
        "item/agentMessage/delta" => delta(false, text("delta")),
        "item/reasoning/summaryTextDelta" => delta(true, text("delta")),
        "item/reasoning/summaryPartAdded" if params["summaryIndex"] != 0 => {
            delta(true, Some("\n\n".to_owned()))
        }
        "item/commandExecution/outputDelta" => Some(Body::ToolOutput {
            tool_call_id: text("itemId")?,
            text: text("delta")?,
        }),
        "turn/plan/updated" => Some(Body::PlanUpdated {
            explanation: text("explanation"),
            steps: Vec::deserialize(&params["plan"]).ok()?,
        }),
        _ => None,
    }
}

/// The thread and the turn that a frame is about.
pub fn ids(params: &Value) -> (Option<&str>, Option<&str>) {
    let id = |flat, nested| {
        params[flat]
            .as_str()
            .or(params[nested]["id"].as_str())
            .filter(|id| !id.is_empty())
    };
    (id("threadId", "thread"), id("turnId", "turn"))
}

/// The text in the params of `turn/start` or `turn/steer`.
pub fn typed_text(params: &Value) -> String {
    items::strings(&params["input"], "/text").join("\n")
}
