//! Reading a thread's history from the log, and going back in it.

use crossdex_session::rpc;
use crossdex_session::{Content, Error, SessionId, Snapshot};
use serde_json::{Value, json};

use crate::connection::{Connection, Handled, Outcome, refusal};
use crate::render::{self, Frames};

impl Connection {
    pub fn frames(&self, snapshot: &Snapshot) -> Frames {
        Frames::new(&snapshot.session, self.raw_frames, self.state().client_version)
    }

    /// Open items are left out. They follow as notifications, or the TUI would show their text twice.
    pub fn history(&self, snapshot: &Snapshot) -> Vec<Value> {
        let mut frames = self.frames(snapshot);
        let turns = snapshot
            .turns
            .iter()
            .map(|turn| render::turn(turn, turn.items.iter().map(|item| frames.in_history(item)).collect()));
        turns.collect()
    }

    pub async fn read(&self, id: SessionId, params: Value) -> Outcome {
        let mut thread = match (self.sessions.get(id).await, self.current()) {
            // Perhaps a sub-agent of an earlier turn.
            (Err(Error::NotFound(_)), Some(session)) if session != id => {
                return self.relay(session, "thread/read", params).await.map(Handled::Reply);
            }
            (session, _) => render::thread(&session.map_err(refusal)?),
        };
        self.state().last_read = Some(id);
        if params["includeTurns"] == true {
            thread["turns"] = self.history(&self.snapshot(id).await?).into();
        }
        Ok(Handled::Reply(json!({ "thread": thread })))
    }

    pub async fn list_turns(&self, id: SessionId, params: &Value) -> Outcome {
        let mut turns = self.history(&self.snapshot(id).await?);
        for turn in turns.iter_mut().filter(|_| params["itemsView"] == "notLoaded") {
            (turn["items"], turn["itemsView"]) = (json!([]), json!("notLoaded"));
        }
        page(turns, params, params["sortDirection"] != "asc")
    }

    pub async fn list_items(&self, id: SessionId, params: &Value) -> Outcome {
        let turns = self.history(&self.snapshot(id).await?);
        let wanted = turns.iter().filter(|turn| params["turnId"].is_null() || turn["id"] == params["turnId"]);
        let entries = wanted.flat_map(|turn| {
            turn["items"].as_array().into_iter().flatten().map(|item| json!({ "turnId": turn["id"], "item": item }))
        });
        page(entries.collect(), params, params["sortDirection"] == "desc")
    }

    /// The newer TUI names a turn, and the older one counts the user's messages from the end.
    pub async fn go_back(&self, id: SessionId, params: &Value) -> Outcome {
        if params["numTurns"].is_u64() && self.state().outdated.contains(&id) {
            return Err(rpc::Error::new(
                rpc::INVALID_REQUEST,
                "another client has changed this history; attach again first",
            ));
        }
        let turns = self.snapshot(id).await?.turns;
        let messages =
            turns.iter().flat_map(|turn| &turn.items).filter(|item| matches!(item.content, Content::User { .. }));
        let counted = messages
            .rev()
            .take(params["numTurns"].as_u64().unwrap_or(0) as usize)
            .last()
            .map(|item| item.run_id.as_str());
        let run = params["beforeTurnId"]
            .as_str()
            .or(counted)
            .ok_or_else(|| rpc::Error::new(rpc::INVALID_PARAMS, "there is no turn to go back to"))?;
        self.state().going_back_to = Some(run.to_owned());
        self.sessions.roll_back(id, run.to_owned()).await.map_err(refusal)?;
        let snapshot = self.snapshot(id).await?;
        let mut thread = render::thread(&snapshot.session);
        if params["numTurns"].is_u64() {
            thread["turns"] = self.history(&snapshot).into();
        }
        let items = snapshot.turns.iter().map(|turn| turn.items.len()).sum();
        let [turns, items] =
            [snapshot.turns.len(), items].map(|count| count.checked_sub(1).map(|last| last.to_string()));
        Ok(Handled::Reply(json!({ "thread": thread, "turnsBackwardsCursor": turns, "itemsBackwardsCursor": items })))
    }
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
        .filter(|(place, _)| from.is_none_or(|from| if newest_first { *place <= from } else { *place >= from }))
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
