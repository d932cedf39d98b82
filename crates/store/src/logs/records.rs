//! From rows to values. A damaged record becomes a stand-in that says so, and harms nothing else.

use crossdex_session::{
    Body, Content, Event, Frame, Item, Level, SessionId, SessionRecord, Source, Time, Turn,
    TurnStatus, cursor, hint,
};

use crate::fault::Done;
use crate::sql::Row;

/// What DigitalOcean's API calls an agent of no kind that it knows.
const UNKNOWN_KIND: &str = "AGENT_KIND_CUSTOM";
/// What [`session`] reads.
pub(super) const SESSION_COLUMNS: &str = "id, name, recency, workspace, record";

pub(super) fn session(row: &mut Row) -> Done<SessionRecord> {
    let id = row.text()?;
    let name = row.text()?;
    let recency = Time(row.number()?);
    let workspace = row.text()?;
    let session_id = id.parse().unwrap_or_default();
    Ok(match row.record::<SessionRecord>() {
        Ok(session) if session.session_id == session_id => session,
        _ => SessionRecord {
            damage: Some(damage(&name, "record")),
            session_id,
            name,
            agent: "unknown".to_owned(),
            agent_kind: UNKNOWN_KIND.to_owned(),
            workspace: workspace.into(),
            created_at: recency,
            last_event_at: recency,
            ..SessionRecord::default()
        },
    })
}

pub(super) fn damage(session: &str, part: &str) -> String {
    format!(
        "the session {session} is damaged: its {part} cannot be read from the store{}",
        hint(
            "`crossdex sessions export` still prints its history, and `crossdex sessions rm` deletes it"
        )
    )
}

/// From `id, position, record`.
pub(super) fn turn(row: &mut Row) -> Done<Turn> {
    let id = row.text()?;
    let position = row.number()?;
    Ok(row.record().unwrap_or_else(|_| Turn {
        id,
        position,
        status: TurnStatus::Failed,
        error: Some("The record of this turn is damaged, so how it ended is unknown.".to_owned()),
        started_at: Time::default(),
        ended_at: None,
        items: Vec::new(),
    }))
}

/// From `position, record`. `turns` are the session's, in order.
pub(super) fn item(row: &mut Row, turns: &[Turn]) -> Done<Item> {
    let position = row.number()?;
    Ok(row.record().unwrap_or_else(|_| Item {
        id: format!("damaged-{position}"),
        run_id: turns
            .iter()
            .rfind(|turn| turn.position <= position)
            .map(|turn| turn.id.clone())
            .unwrap_or_default(),
        position,
        content: Content::Notice {
            text: "An item of the history is damaged, and cannot be shown.".to_owned(),
        },
        source: Source::default(),
    }))
}

/// From `seq, time, run, body, method, frame, native_thread, native_turn`.
pub(super) fn event(session_id: SessionId, mut row: Row) -> Done<Event> {
    let seq = row.number()?;
    let timestamp = Time(row.number()?);
    let run_id = row.maybe_text()?;
    let event_id = cursor::event_id(session_id, timestamp, seq);
    let (body, source) = body_and_source(&mut row).unwrap_or_else(|_| {
        let warning = format!("Event {seq} of this session is damaged, and is left out.");
        (Body::log(Level::WARNING, warning), Source::default())
    });
    Ok(Event {
        event_id,
        session_id,
        run_id,
        seq,
        timestamp,
        body,
        source,
    })
}

fn body_and_source(row: &mut Row) -> Done<(Body, Source)> {
    let body = row.record()?;
    let source = Source {
        method: row.maybe_text()?,
        frame: row.maybe_text()?.map(Frame::from),
        thread: row.maybe_text()?,
        turn: row.maybe_text()?,
    };
    Ok((body, source))
}
