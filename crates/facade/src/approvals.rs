//! A client's answers to approvals. One that is not understood leaves the approval waiting.

use std::sync::Arc;

use crossdex_session::codex::outcome_of;
use crossdex_session::rpc::{self, Reply};
use crossdex_session::{Answer, ApprovalKind, Error, Outcome};
use serde_json::Value;

use crate::connection::Connection;
use crate::render;

/// Our requests bear the approval's own id.
pub(crate) async fn answer(connection: Arc<Connection>, id: Value, reply: Reply) {
    let hitl_id = id.as_str().unwrap_or_default();
    let Some((session, kind)) = connection.following().approvals.get(hitl_id).copied() else {
        return;
    };
    let answer = match &reply {
        // A failure of the tool is a result too.
        Ok(result) if kind == ApprovalKind::ToolCall => Some(Answer {
            content: Some(result.clone()),
            ..Outcome::Approve.into()
        }),
        Err(error) if kind == ApprovalKind::ToolCall => Some(Answer {
            reason: Some(format!("{:.2000}", error.message)),
            ..Outcome::Reject.into()
        }),
        Ok(result) => outcome_of(result).map(|outcome| Answer {
            frame: Some(rpc::response(&id, &reply).into()),
            ..outcome.into()
        }),
        // An error says only that this client cannot ask its user.
        Err(_) => return,
    };
    let trouble = match answer {
        Some(answer) => {
            match connection
                .sessions
                .answer(session, hitl_id.to_owned(), answer)
                .await
            {
                Ok(()) | Err(Error::NotFound(_)) => return,
                Err(error) => error.to_string(),
            }
        }
        None => "the answer was not understood".to_owned(),
    };
    connection
        .send(render::warning(
            session,
            &format!("The approval still waits: {trouble}. Attach again, or use `crossdex sessions approve`."),
        ))
        .await;
}
