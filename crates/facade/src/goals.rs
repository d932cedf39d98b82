//! `/goal` for every agent: the host pursues it as a job. A goal that Codex's model has set itself stays Codex's.

use crossdex_session::{Command, Error, GoalChange, Session, SessionId, rpc};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::connection::{Connection, Handled, Outcome, refusal};
use crate::relay::relay;
use crate::render::ShownGoal;

fn shown(session: &Session) -> Value {
    let goal = session.goal.as_ref();
    json!({ "goal": goal.map(|goal| ShownGoal::of(session.session_id, goal)) })
}

/// What the agent itself answers, if it is one that has goals.
async fn of_the_agent(
    connection: &Connection,
    session: &Session,
    method: &str,
    params: Value,
) -> Option<Value> {
    if !session.abilities.speaks_to_the_tui {
        return None;
    }
    relay(connection, session.session_id, method, params)
        .await
        .ok()
}

fn change_in(params: &Value) -> Result<GoalChange, rpc::Error> {
    let wrong = |error: serde_json::Error| rpc::Error::new(rpc::INVALID_PARAMS, error.to_string());
    let token_budget = match params.get("tokenBudget") {
        Some(Value::Null) => Some(0),
        given => given.map(u64::deserialize).transpose().map_err(wrong)?,
    };
    Ok(GoalChange {
        objective: Deserialize::deserialize(&params["objective"]).map_err(wrong)?,
        status: Deserialize::deserialize(&params["status"]).map_err(wrong)?,
        token_budget,
        ..GoalChange::default()
    })
}

/// Answers `thread/goal/get`, `set` and `clear`.
pub(crate) async fn handle(
    connection: &Connection,
    id: SessionId,
    method: &str,
    params: Value,
) -> Outcome {
    let session = connection.sessions.get(id).await.map_err(refusal)?;
    let change = async |change| {
        Box::<Session>::try_from(
            connection
                .sessions
                .command(id, Command::Goal(change))
                .await?,
        )
    };
    let has_one = session.goal.is_some();
    let result = match method {
        "thread/goal/set" => match change(change_in(&params)?).await {
            Ok(changed) => shown(&changed),
            Err(error @ Error::NotFound(_)) => {
                let own = of_the_agent(connection, &session, method, params).await;
                own.ok_or_else(|| refusal(error))?
            }
            Err(error) => return Err(refusal(error)),
        },
        "thread/goal/clear" if has_one => {
            change(GoalChange {
                clear: true,
                ..GoalChange::default()
            })
            .await
            .map_err(refusal)?;
            json!({ "cleared": true })
        }
        "thread/goal/clear" => {
            let own = of_the_agent(connection, &session, method, params).await;
            own.unwrap_or(json!({ "cleared": false }))
        }
        _ if has_one => shown(&session),
        _ => {
            let own = of_the_agent(connection, &session, method, params).await;
            own.unwrap_or_else(|| shown(&session))
        }
    };
    Ok(Handled::Reply(result))
}
