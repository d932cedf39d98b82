//! `codex queue` and the other `thread/queue` requests for every agent, on the host's queue of input.

use crossdex_session::lenient::{member, read};
use crossdex_session::rpc::{self, Message};
use crossdex_session::{
    Command, Error, QueueCommand, Queued, QueuedInput, SessionId, lenient_structs,
};
use serde_json::{Value, json};

use crate::connection::{Connection, Handled, Outcome, refusal};
use crate::relay::relay_in_thread;
use crate::render::ShownTurn;
use crate::turns::{input_from, running};

lenient_structs! {
    struct QueueParams {
        queued_submission_id: Option<String>,
        queued_submission_ids: Vec<String>,
        cursor: Option<String>,
        limit: Option<usize>,
    }
}

fn submission(QueuedInput { id, input }: &QueuedInput) -> Value {
    let mut params = match input.frame.as_ref().map(|frame| Message::parse(&frame.0)) {
        Some(Ok(Message::Notification { params, .. })) if params.is_object() => params,
        _ => json!({ "input": [{ "type": "text", "text": input.text, "text_elements": [] }] }),
    };
    json!({
        "id": id,
        "input": params["input"].take(),
        "clientUserMessageId": input.key,
        "responsesapiClientMetadata": params["responsesapiClientMetadata"].take(),
    })
}

fn command_for(verb: &str, params: &Value, named: &QueueParams) -> Option<QueueCommand> {
    let id = named.queued_submission_id.clone();
    let input = || {
        let mut turn = json!({});
        for name in ["input", "clientUserMessageId", "responsesapiClientMetadata"] {
            if !params[name].is_null() {
                turn[name] = params[name].clone();
            }
        }
        input_from(&turn)
    };
    Some(match verb {
        "list" => QueueCommand::List {},
        "add" => QueueCommand::Add { input: input() },
        "update" => QueueCommand::Update {
            id: id.unwrap_or_default(),
            input: input(),
        },
        "delete" => QueueCommand::Delete {
            id: id.unwrap_or_default(),
        },
        "reorder" => QueueCommand::Reorder {
            ids: named.queued_submission_ids.clone(),
        },
        "start" => QueueCommand::Start { id },
        _ => return None,
    })
}

/// Answers a request whose method starts with `thread/queue/`.
pub(crate) async fn handle(
    connection: &Connection,
    id: SessionId,
    method: &str,
    params: Value,
) -> Outcome {
    let verb = method.trim_start_matches("thread/queue/");
    let named: QueueParams = read(&params);
    let unknown = || {
        rpc::Error::new(
            rpc::METHOD_NOT_FOUND,
            format!("crossdex does not offer {method:.80}"),
        )
    };
    let command = command_for(verb, &params, &named).ok_or_else(unknown)?;
    let session = connection.sessions.get(id).await.map_err(refusal)?;
    let reply = match verb {
        // A watcher may send no command.
        "list" if session.queued.is_empty() => Ok(Queued::default().into()),
        _ => {
            connection
                .sessions
                .command(id, Command::Queue(Box::new(command)))
                .await
        }
    };
    let Queued { queued, run_id } = match reply.and_then(Queued::try_from) {
        // A host of another kind has none, and its agent may.
        Err(Error::NotFound(_)) if verb == "add" => {
            return relay_in_thread(connection, id, method, params).await;
        }
        Err(Error::NotFound(_)) if verb == "delete" => Queued::default(),
        reply => reply.map_err(refusal)?,
    };
    Ok(Handled::Reply(match verb {
        "list" => {
            let start = named
                .cursor
                .and_then(|cursor| cursor.parse().ok())
                .unwrap_or(0_usize);
            let end = start.saturating_add(named.limit.unwrap_or(usize::MAX).max(1));
            let page: Vec<_> = queued
                .iter()
                .take(end)
                .skip(start)
                .map(submission)
                .collect();
            json!({ "data": page, "nextCursor": (end < queued.len()).then(|| end.to_string()) })
        }
        "add" | "update" => json!({ "queuedSubmission": queued.first().map(submission) }),
        "delete" => json!({ "deleted": !queued.is_empty() }),
        "start" => {
            json!({ "turn": ShownTurn::without_items(&running(run_id.unwrap_or_default())) })
        }
        _ => json!({}),
    }))
}
