//! Starting and interrupting turns, and refusing in the one way that the TUI survives.

use crossdex_session::codex::TurnParams;
use crossdex_session::lenient::read;
use crossdex_session::{Error, Input, SessionId, Time, Turn, TurnStatus, rpc};
use serde_json::Value;

use crate::connection::{Connection, Handled, Outcome, refusal};
use crate::params::Interrupt;
use crate::render::{self, Notification, ShownTurn};
use crate::results::{Empty, Steered, TurnBegun};

/// The client's params travel as the input's frame, so its model, effort, policies and images take
/// effect.
pub(crate) async fn start_turn(connection: &Connection, id: SessionId, params: Value) -> Outcome {
    match connection.sessions.input(id, input_from(&params)).await {
        Ok(run) => Ok(Handled::reply(TurnBegun {
            turn: ShownTurn::without_items(&running(run)),
            review_thread_id: None,
        })),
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
    Ok(Handled::reply(Steered { turn_id: run }))
}

/// Interrupts a turn. Its reply is always a success, and a failure comes as a warning.
pub(crate) async fn interrupt(
    connection: &Connection,
    id: SessionId,
    params: Interrupt,
) -> Outcome {
    let warnings = match connection.sessions.interrupt(id, params.turn_id).await {
        Ok(_) => Vec::new(),
        Err(error) => vec![render::warning(id, &format!("Not interrupted: {error}"))],
    };
    Ok(Handled::then_notify(Empty {}, warnings))
}

pub(crate) fn input_from(params: &Value) -> Input {
    let turn: TurnParams = read(params);
    Input {
        text: turn.text(),
        key: turn.client_user_message_id.filter(|key| !key.is_empty()),
        frame: Some(rpc::notification("turn/start", params).into()),
        ..Input::default()
    }
}

/// The TUI knows these very words.
pub(crate) fn no_turn_to_steer() -> rpc::Error {
    rpc::Error::new(rpc::INVALID_REQUEST, "no active turn to steer")
}

pub(crate) fn running(id: String) -> Turn {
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
    let notifications = vec![
        Notification::TurnStarted {
            turn: ShownTurn::without_items(&started),
        }
        .frame(thread),
        Notification::TurnCompleted {
            turn: ShownTurn::without_items(&failed),
        }
        .frame(thread),
    ];
    let result = TurnBegun {
        turn: ShownTurn::without_items(&started),
        review_thread_id: Some(thread.to_owned()),
    };
    Handled::then_notify(result, notifications)
}
