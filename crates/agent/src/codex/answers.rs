//! An answer to an approval, as the response that Codex expects.

use crossdex_session::rpc::{self, Reply};
use crossdex_session::{Answer, ApprovalKind, Error, Outcome, Pending, Result};
use serde_json::json;

use crate::requests::native_answer;

pub(super) fn response_to(pending: &Pending, answer: &Answer) -> Result<Reply> {
    let approves = answer.outcome == Outcome::Approve;
    if let Some(result) = native_answer(answer)? {
        return Ok(Ok(result));
    }
    let word = if approves { "accept" } else { "decline" };
    let content = if approves {
        answer.content.clone()
    } else {
        None
    };
    Ok(Ok(match pending.payload.kind {
        ApprovalKind::CommandExecution | ApprovalKind::FileChange => json!({ "decision": word }),
        ApprovalKind::Permissions => {
            let asked_for = pending.payload.details.get("permissions");
            let granted = match asked_for {
                Some(asked) if approves => asked.clone(),
                _ => json!({}),
            };
            json!({ "permissions": granted })
        }
        ApprovalKind::McpElicitation => json!({ "action": word, "content": content }),
        ApprovalKind::Question if content.is_some() || !approves => {
            json!({ "answers": content.unwrap_or(json!({})) })
        }
        ApprovalKind::ToolCall => match content {
            Some(result) => result,
            None if approves => {
                return Err(Error::Invalid(
                    "this is the call of a client's own tool, and needs that client's result; attach the client again, or reject it".to_owned(),
                ));
            }
            None => {
                let reason = answer
                    .reason
                    .as_deref()
                    .unwrap_or("The user declined the call.");
                json!({ "contentItems": [{ "type": "inputText", "text": reason }], "success": false })
            }
        },
        ApprovalKind::Other if !approves => {
            return Ok(Err(rpc::Error::new(
                rpc::INVALID_REQUEST,
                "the user declined",
            )));
        }
        ApprovalKind::Question | ApprovalKind::Other => {
            return Err(Error::Invalid(
                "this needs more than a yes; answer it in the TUI or on the web page, or reject it"
                    .to_owned(),
            ));
        }
    }))
}
