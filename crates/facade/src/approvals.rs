//! A client's answers to approvals. One that is not understood leaves the approval waiting.

use std::sync::Arc;

use crossdex_session::codex::outcome_of;
use crossdex_session::rpc::{self, Reply};
use crossdex_session::{Answer, Error};
use serde_json::Value;

use crate::connection::Connection;
use crate::render;

/// Our requests bear the approval's own id.
pub(crate) async fn answer(connection: Arc<Connection>, id: Value, reply: Reply) {
    let hitl_id = id.as_str().unwrap_or_default();
    let Some(session) = connection.following().approvals.get(hitl_id).copied() else {
        return;
    };
    // An error says only that this client cannot ask its user.
    let Ok(result) = &reply else { return };
    let trouble = match outcome_of(result) {
        Some(outcome) => {
            let answer = Answer {
                frame: Some(rpc::response(&id, &reply).into()),
                ..outcome.into()
            };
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
