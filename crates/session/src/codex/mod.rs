//! What Codex's frames mean, for the host that records them and the client that gets them from
//! another.

mod decision;
mod frames;
mod items;

use serde_json::Value;

pub use self::decision::outcome_of;
use self::frames::Progress;
pub use self::frames::{
    CodexItem, CollaborationMode, Complaint, ModeSettings, Reference, Subject, TurnParams,
    UserInput,
};
use crate::Body;

/// A frame about an item or a plan, in canonical form.
pub fn progress(method: &str, params: &Value) -> Option<Body> {
    match Progress::read(method, params)? {
        Progress::ItemStarted(item) => items::started(item),
        Progress::ItemCompleted(item) => items::completed(item),
        Progress::MessageDelta(more) => Some(Body::TokenDelta {
            item_id: more.item_id?,
            is_reasoning: false,
            text: more.delta?,
        }),
        Progress::ReasoningDelta(more) => Some(Body::TokenDelta {
            item_id: more.item_id?,
            is_reasoning: true,
            text: more.delta?,
        }),
        Progress::ReasoningPartAdded(part) if part.summary_index == Some(0) => None,
        Progress::ReasoningPartAdded(part) => Some(Body::TokenDelta {
            item_id: part.item_id?,
            is_reasoning: true,
            text: "\n\n".to_owned(),
        }),
        Progress::OutputDelta(more) => Some(Body::ToolOutput {
            tool_call_id: more.item_id?,
            text: more.delta?,
        }),
        Progress::Plan(update) => Some(Body::PlanUpdated {
            explanation: update.explanation,
            steps: update.plan?,
        }),
    }
}
