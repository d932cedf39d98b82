//! Reading a thread's history from the log, and going back in it.

use crossdex_session::{Error, SessionId, Snapshot, lenient, rpc};
use crossdex_session::{Excerpt, Item, cursor};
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
    let pager = Pager::of(&wanted, wanted.sort_direction != "asc")?;
    let has_items = wanted.items_view != "notLoaded";
    let snapshot = connection
        .excerpt(
            id,
            Excerpt {
                turns: Some(pager.enough()),
                items: (!has_items).then_some(0),
                ..pager.bounds()
            },
        )
        .await?;
    let shown = if has_items {
        history(connection, &snapshot)
    } else {
        snapshot
            .turns
            .iter()
            .map(ShownTurn::without_items)
            .collect()
    };
    pager.page(
        snapshot
            .turns
            .iter()
            .map(|turn| turn.position)
            .zip(shown)
            .collect(),
    )
}

pub(crate) async fn list_items(
    connection: &Connection,
    id: SessionId,
    wanted: HistoryPage,
) -> Outcome {
    let pager = Pager::of(&wanted, wanted.sort_direction == "desc")?;
    let run_id = wanted
        .turn_id
        .as_ref()
        .map(|id| id.as_str().unwrap_or_default().to_owned());
    let snapshot = connection
        .excerpt(
            id,
            Excerpt {
                items: Some(pager.enough()),
                run_id: run_id.clone(),
                ..pager.bounds()
            },
        )
        .await?;
    let mut frames = frames(connection, &snapshot);
    let turns = snapshot
        .turns
        .iter()
        .filter(|turn| run_id.as_ref().is_none_or(|id| *id == turn.id));
    let entry = |item: &Item| {
        (
            item.position,
            ItemOfTurn {
                turn_id: item.run_id.clone(),
                item: frames.in_history(item),
            },
        )
    };
    pager.page(turns.flat_map(|turn| &turn.items).map(entry).collect())
}

pub(crate) async fn go_back(connection: &Connection, id: SessionId, target: GoBack) -> Outcome {
    let run = target
        .before_turn_id
        .as_deref()
        .ok_or_else(|| rpc::Error::new(rpc::INVALID_PARAMS, "there is no turn to go back to"))?;
    connection
        .sessions
        .roll_back(id, run.to_owned())
        .await
        .map_err(refusal)?;
    let snapshot = connection.snapshot(id).await?;
    let thread = ShownThread::of(&snapshot.session);
    let has_items = snapshot.turns.iter().any(|turn| !turn.items.is_empty());
    // The TUI says by itself that the files are unchanged, so they must be.
    let mut notes = Vec::new();
    if !snapshot.session.forgotten_runs.is_empty() {
        let name = &snapshot.session.name;
        let advice = format!(
            "`crossdex sessions undo {name}` takes back the files too, until your next message."
        );
        notes.push(crate::render::warning(id, &advice));
    }
    let reply = WentBack {
        thread,
        turns_backwards_cursor: if !snapshot.turns.is_empty() {
            cursor_at_the_end(&snapshot)
        } else {
            None
        },
        items_backwards_cursor: if has_items {
            cursor_at_the_end(&snapshot)
        } else {
            None
        },
    };
    Ok(Handled::then_notify(reply, notes))
}

/// Nothing that happens after the snapshot is before it.
pub(crate) fn cursor_at_the_end(snapshot: &Snapshot) -> Option<String> {
    let seq = cursor::seq_of(snapshot.session.session_id, &snapshot.cursor);
    Some(seq.unwrap_or(u32::MAX.into()).to_string())
}

/// One page of a history. A cursor is the position to read on from, which later turns do not move.
struct Pager {
    next: Option<u64>,
    limit: usize,
    newest_first: bool,
}

impl Pager {
    fn of(wanted: &HistoryPage, newest_first: bool) -> Result<Self, rpc::Error> {
        let next = wanted
            .cursor
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(|_| rpc::Error::new(rpc::INVALID_PARAMS, "the cursor is not one of ours"))?;
        Ok(Self {
            next,
            limit: wanted.limit.unwrap_or(100).max(1),
            newest_first,
        })
    }

    /// One more shows whether there is another page.
    fn enough(&self) -> u64 {
        (self.limit as u64).saturating_add(1)
    }

    fn bounds(&self) -> Excerpt {
        match self.newest_first {
            true => Excerpt {
                before: self.next.map(|next| next.saturating_add(1)),
                ..Excerpt::default()
            },
            false => Excerpt {
                from: Some(self.next.unwrap_or(0)),
                ..Excerpt::default()
            },
        }
    }

    fn page<T: Serialize>(&self, mut entries: Vec<(u64, T)>) -> Outcome {
        entries.sort_by_key(|(position, _)| *position);
        if self.newest_first {
            entries.reverse();
        }
        entries.retain(|(position, _)| {
            self.next.is_none_or(|next| {
                if self.newest_first {
                    *position <= next
                } else {
                    *position >= next
                }
            })
        });
        let next_cursor = match entries.get(self.limit - 1..) {
            // Not the next turn's own position: its items come after that, and would be cut off.
            Some([(last, _), _, ..]) if self.newest_first => Some(last.saturating_sub(1)),
            Some([_, (next, _), ..]) => Some(*next),
            _ => None,
        };
        let next_cursor = next_cursor.map(|position| position.to_string());
        let data = entries
            .into_iter()
            .take(self.limit)
            .map(|(_, entry)| entry)
            .collect();
        Ok(Handled::reply(Paged { data, next_cursor }))
    }
}
