//! Reading a thread's history from the log, and going back in it.

use crossdex_session::{Content, Error, SessionId, Snapshot, rpc};
use serde_json::{Value, json};

use crate::connection::{Connection, Handled, Outcome, refusal};
use crate::relay;
use crate::render::{self, Frames};

pub(crate) fn frames(connection: &Connection, snapshot: &Snapshot) -> Frames {
    Frames::new(
        &snapshot.session,
        connection.raw_frames,
        connection.client().version,
    )
}

/// Open items are left out. They follow as notifications, or the TUI would show their text twice.
pub(crate) fn history(connection: &Connection, snapshot: &Snapshot) -> Vec<Value> {
    let mut frames = frames(connection, snapshot);
    let turns = snapshot.turns.iter().map(|turn| {
        render::turn(
            turn,
            turn.items
                .iter()
                .map(|item| frames.in_history(item))
                .collect(),
        )
    });
    turns.collect()
}

pub(crate) async fn read(connection: &Connection, id: SessionId, params: Value) -> Outcome {
    let mut thread = match (connection.sessions.get(id).await, connection.current()) {
        // Perhaps a sub-agent of an earlier turn.
        (Err(Error::NotFound(_)), Some(session)) if session != id => {
            return relay::relay(connection, session, "thread/read", params)
                .await
                .map(Handled::Reply);
        }
        (session, _) => render::thread(&session.map_err(refusal)?),
    };
    connection.following().last_read = Some(id);
    if params["includeTurns"] == true {
        thread["turns"] = history(connection, &connection.snapshot(id).await?).into();
    }
    Ok(Handled::Reply(json!({ "thread": thread })))
}

pub(crate) async fn list_turns(connection: &Connection, id: SessionId, params: &Value) -> Outcome {
    let mut turns = history(connection, &connection.snapshot(id).await?);
    for turn in turns
        .iter_mut()
        .filter(|_| params["itemsView"] == "notLoaded")
    {
        (turn["items"], turn["itemsView"]) = (json!([]), json!("notLoaded"));
    }
    page(turns, params, params["sortDirection"] != "asc")
}

pub(crate) async fn list_items(connection: &Connection, id: SessionId, params: &Value) -> Outcome {
    let turns = history(connection, &connection.snapshot(id).await?);
    let wanted = turns
        .iter()
        .filter(|turn| params["turnId"].is_null() || turn["id"] == params["turnId"]);
    let entries = wanted.flat_map(|turn| {
        turn["items"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|item| json!({ "turnId": turn["id"], "item": item }))
    });
    page(entries.collect(), params, params["sortDirection"] == "desc")
}

/// The newer TUI names a turn, and the older one counts the user's messages from the end.
pub(crate) async fn go_back(connection: &Connection, id: SessionId, params: &Value) -> Outcome {
    if params["numTurns"].is_u64() && connection.following().outdated.contains(&id) {
        return Err(rpc::Error::new(
            rpc::INVALID_REQUEST,
            "another client has changed this history; attach again first",
        ));
    }
    let turns = connection.snapshot(id).await?.turns;
    let messages = turns
        .iter()
        .flat_map(|turn| &turn.items)
        .filter(|item| matches!(item.content, Content::User { .. }));
    let counted = messages
        .rev()
        .take(params["numTurns"].as_u64().unwrap_or(0) as usize)
        .last()
        .map(|item| item.run_id.as_str());
    let run = params["beforeTurnId"]
        .as_str()
        .or(counted)
        .ok_or_else(|| rpc::Error::new(rpc::INVALID_PARAMS, "there is no turn to go back to"))?;
    connection.following().going_back_to = Some(run.to_owned());
    connection
        .sessions
        .roll_back(id, run.to_owned())
        .await
        .map_err(refusal)?;
    let snapshot = connection.snapshot(id).await?;
    let mut thread = render::thread(&snapshot.session);
    if params["numTurns"].is_u64() {
        thread["turns"] = history(connection, &snapshot).into();
    }
    let items = snapshot.turns.iter().map(|turn| turn.items.len()).sum();
    let [turns, items] = [snapshot.turns.len(), items]
        .map(|count| count.checked_sub(1).map(|last| last.to_string()));
    Ok(Handled::Reply(
        json!({ "thread": thread, "turnsBackwardsCursor": turns, "itemsBackwardsCursor": items }),
    ))
}

/// A cursor is the place of the next entry counted from the start, which later turns do not move.
fn page(entries: Vec<Value>, params: &Value, newest_first: bool) -> Outcome {
    let from = params["cursor"]
        .as_str()
        .map(str::parse::<usize>)
        .transpose()
        .map_err(|_| rpc::Error::new(rpc::INVALID_PARAMS, "the cursor is not one of ours"))?;
    let mut entries: Vec<_> = entries
        .into_iter()
        .enumerate()
        .filter(|(place, _)| {
            from.is_none_or(|from| {
                if newest_first {
                    *place <= from
                } else {
                    *place >= from
                }
            })
        })
        .collect();
    if newest_first {
        entries.reverse();
    }
    let limit = params["limit"].as_u64().unwrap_or(100).max(1) as usize;
    let next = entries.get(limit).map(|(place, _)| place.to_string());
    Ok(Handled::Reply(
        json!({ "data": entries.into_iter().take(limit).map(|(_, entry)| entry).collect::<Value>(), "nextCursor": next }),
    ))
}
