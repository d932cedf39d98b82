//! Reading a thread's history from the log, and going back in it.

use crossdex_session::{Content, Error, SessionId, Snapshot, lenient, rpc};
use serde::Serialize;
use serde_json::Value;

use crate::connection::{Connection, Handled, Outcome, refusal};
use crate::params::{GoBack, HistoryPage, ReadThread};
use crate::relay;
use crate::render::{Frames, ShownThread, ShownTurn};
use crate::results::{ItemOfTurn, OneThread, Paged, WentBack};

pub(crate) fn frames(connection: &Connection, snapshot: &Snapshot) -> Frames {
    Frames::new(
        &snapshot.session,
        connection.raw_frames,
        connection.client().version,
    )
}

/// Open items are left out. They follow as notifications, or the TUI would show their text twice.
pub(crate) fn history(connection: &Connection, snapshot: &Snapshot) -> Vec<ShownTurn> {
    let mut frames = frames(connection, snapshot);
    let turns = snapshot.turns.iter().map(|turn| {
        ShownTurn::of(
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
        (session, _) => ShownThread::of(&session.map_err(refusal)?),
    };
    connection.following().last_read = Some(id);
    if lenient::read::<ReadThread>(&params).include_turns {
        thread.turns = history(connection, &connection.snapshot(id).await?);
    }
    Ok(Handled::reply(OneThread { thread }))
}

pub(crate) async fn list_turns(
    connection: &Connection,
    id: SessionId,
    wanted: HistoryPage,
) -> Outcome {
    let snapshot = connection.snapshot(id).await?;
    let turns = if wanted.items_view == "notLoaded" {
        snapshot
            .turns
            .iter()
            .map(ShownTurn::without_items)
            .collect()
    } else {
        history(connection, &snapshot)
    };
    page(turns, &wanted, wanted.sort_direction != "asc")
}

pub(crate) async fn list_items(
    connection: &Connection,
    id: SessionId,
    wanted: HistoryPage,
) -> Outcome {
    let mut entries = Vec::new();
    for turn in history(connection, &connection.snapshot(id).await?) {
        if wanted.turn_id.as_ref().is_none_or(|id| *id == turn.id) {
            entries.extend(turn.items.into_iter().map(|item| ItemOfTurn {
                turn_id: turn.id.clone(),
                item,
            }));
        }
    }
    page(entries, &wanted, wanted.sort_direction == "desc")
}

pub(crate) async fn go_back(connection: &Connection, id: SessionId, target: GoBack) -> Outcome {
    if target.num_turns.is_some() && connection.following().outdated.contains(&id) {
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
        .take(target.num_turns.unwrap_or(0))
        .last()
        .map(|item| item.run_id.as_str());
    let run = target
        .before_turn_id
        .as_deref()
        .or(counted)
        .ok_or_else(|| rpc::Error::new(rpc::INVALID_PARAMS, "there is no turn to go back to"))?;
    connection.following().going_back_to = Some(run.to_owned());
    connection
        .sessions
        .roll_back(id, run.to_owned())
        .await
        .map_err(refusal)?;
    let snapshot = connection.snapshot(id).await?;
    let mut thread = ShownThread::of(&snapshot.session);
    if target.num_turns.is_some() {
        thread.turns = history(connection, &snapshot);
    }
    let items = snapshot.turns.iter().map(|turn| turn.items.len()).sum();
    Ok(Handled::reply(WentBack {
        thread,
        turns_backwards_cursor: cursor_of_last(snapshot.turns.len()),
        items_backwards_cursor: cursor_of_last(items),
    }))
}

fn cursor_of_last(count: usize) -> Option<String> {
    Some(count.checked_sub(1)?.to_string())
}

/// A cursor is the place of the next entry counted from the start, which later turns do not move.
fn page<T: Serialize>(entries: Vec<T>, wanted: &HistoryPage, newest_first: bool) -> Outcome {
    let mut entries: Vec<_> = entries.into_iter().enumerate().collect();
    if let Some(cursor) = &wanted.cursor {
        let from: usize = cursor
            .parse()
            .map_err(|_| rpc::Error::new(rpc::INVALID_PARAMS, "the cursor is not one of ours"))?;
        entries.retain(|(place, _)| {
            if newest_first {
                *place <= from
            } else {
                *place >= from
            }
        });
    }
    if newest_first {
        entries.reverse();
    }
    let limit = wanted.limit.unwrap_or(100).max(1);
    let next_cursor = entries.get(limit).map(|(place, _)| place.to_string());
    let data = entries
        .into_iter()
        .take(limit)
        .map(|(_, entry)| entry)
        .collect();
    Ok(Handled::reply(Paged { data, next_cursor }))
}
