//! Starting and interrupting turns, and refusing in the one way that the TUI survives.

use crossdex_session::{Error, Input, SessionId, Time, Turn, TurnStatus, codex, rpc};
use serde_json::{Value, json};

use crate::connection::{Connection, Handled, Outcome, refusal};
use crate::render;

/// The client's params travel as the input's frame, so its model, effort, policies and images take
/// effect.
pub(crate) async fn start_turn(connection: &Connection, id: SessionId, params: Value) -> Outcome {
    match connection.sessions.input(id, input_from(&params)).await {
        Ok(run) => Ok(Handled::Reply(
            json!({ "turn": render::turn(&running(run), Vec::new()) }),
        )),
        Err(error @ Error::NotFound(_)) if connection.current() != Some(id) => Err(refusal(error)),
        Err(error) => Ok(failed_turn(&id.to_string(), &error.to_string())),
    }
}

/// For an agent that has no such request. On this error the TUI tries a new turn, which shows the
/// reason.
pub(crate) async fn steer(connection: &Connection, id: SessionId, params: Value) -> Outcome {
    let run = connection
        .sessions
        .input(id, input_from(&params))
        .await
        .map_err(|_| no_turn_to_steer())?;
    Ok(Handled::Reply(json!({ "turnId": run })))
}

/// Always a success: an error ends the older TUI.
pub(crate) async fn interrupt(connection: &Connection, id: SessionId, params: &Value) -> Outcome {
    let trouble = connection
        .sessions
        .interrupt(id, params["turnId"].as_str().map(str::to_owned))
        .await
        .err();
    Ok(Handled::Notify(
        json!({}),
        trouble
            .iter()
            .map(|error| render::warning(id, &format!("Not interrupted: {error}")))
            .collect(),
    ))
}

fn input_from(params: &Value) -> Input {
    let key = params["clientUserMessageId"]
        .as_str()
        .filter(|key| !key.is_empty())
        .map(str::to_owned);
    Input {
        text: codex::typed_text(params),
        key,
        frame: Some(rpc::notification("turn/start", params).into()),
        by: None,
    }
}

/// The TUI knows these very words.
pub(crate) fn no_turn_to_steer() -> rpc::Error {
    rpc::Error::new(rpc::INVALID_REQUEST, "no active turn to steer")
}

fn running(id: String) -> Turn {
    Turn {
        id,
        position: 0,
        status: TurnStatus::Running,
        error: None,
        started_at: Time::now(),
        ended_at: None,
        items: Vec::new(),
    }
}

/// An error in reply to a request that starts a turn ends the TUI. A turn that fails at once shows
/// the reason.
pub(crate) fn failed_turn(thread: &str, reason: &str) -> Handled {
    let started = running(uuid::Uuid::new_v4().to_string());
    let failed = Turn {
        status: TurnStatus::Failed,
        error: Some(reason.to_owned()),
        ended_at: Some(Time::now()),
        ..started.clone()
    };
    let [started, failed] = [started, failed].map(|turn| render::turn(&turn, Vec::new()));
    let notify = |method, turn: &Value| {
        rpc::notification(method, &json!({ "threadId": thread, "turn": turn }))
    };
    let notifications = vec![
        notify("turn/started", &started),
        notify("turn/completed", &failed),
    ];
    Handled::Notify(
        json!({ "turn": started, "reviewThreadId": thread }),
        notifications,
    )
}
