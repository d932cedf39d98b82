//! An answer to an approval, as the response that Codex expects.

use crossdex_session::rpc::{self, Message, Reply};
use crossdex_session::{Answer, ApprovalKind, Error, Outcome, Pending, Result, outcome_of};
use serde_json::json;

use super::Codex;

impl Codex {
    pub fn response_to(pending: &Pending, answer: &Answer) -> Result<Reply> {
        let approves = answer.outcome == Outcome::Approve;
        if let Some(frame) = &answer.frame {
            return match Message::parse(&frame.0) {
                Ok(Message::Response { reply: Ok(result), .. })
                    if outcome_of(&result).is_some_and(|said| approves == (said == Outcome::Approve)) =>
                {
                    Ok(Ok(result))
                }
                _ => Err(Error::Invalid(
                    "source_raw must be a response that plainly says the same as `outcome`".to_owned(),
                )),
            };
        }
        let word = if approves { "accept" } else { "decline" };
        let content = answer.content.clone().filter(|_| approves);
        Ok(Ok(match pending.payload.kind {
            ApprovalKind::CommandExecution | ApprovalKind::FileChange => json!({ "decision": word }),
            ApprovalKind::Permissions => {
                json!({ "permissions": pending.payload.details.get("permissions").filter(|_| approves).unwrap_or(&json!({})) })
            }
            ApprovalKind::McpElicitation => json!({ "action": word, "content": content }),
            ApprovalKind::Question if content.is_some() || !approves => {
                json!({ "answers": content.unwrap_or(json!({})) })
            }
            ApprovalKind::Other if !approves => {
                return Ok(Err(rpc::Error::new(rpc::INVALID_REQUEST, "the user declined")));
            }
            ApprovalKind::Question | ApprovalKind::Other => {
                return Err(Error::Invalid(
                    "this needs more than a yes; answer it in the TUI, or reject it".to_owned(),
                ));
            }
        }))
    }
}
