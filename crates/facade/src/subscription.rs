//! Follows a session's log for one client, from the point of a snapshot.

use std::sync::Arc;
use std::time::Duration;

use crossdex_session::{
    ApprovalKind, Body, Error, Event, Read, Result, SessionId, Snapshot, Start,
};
use futures_util::TryStreamExt;

use crate::connection::Connection;
use crate::history;
use crate::render::{self, Narrator};

/// A reply that takes longer than this no longer holds notifications back.
const WAIT_FOR_REPLIES: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(crate) fn subscribe(connection: &Arc<Connection>, snapshot: Snapshot) {
    let id = snapshot.session.session_id;
    unsubscribe(connection, id);
    let reading = connection.clone();
    let reader = tokio::spawn(async move {
        if let Err(error) = follow(&reading, snapshot).await {
            reading
                .send(render::warning(
                    id,
                    &format!("This thread is no longer followed: {error}"),
                ))
                .await;
        }
    });
    let mut following = connection.following();
    following.subscriptions.push((id, reader.abort_handle()));
    following.last_attached = Some(id);
}

pub(crate) fn unsubscribe(connection: &Connection, id: SessionId) -> bool {
    let mut following = connection.following();
    following
        .subscriptions
        .extract_if(.., |(session, _)| *session == id)
        .map(|(_, reader)| reader.abort())
        .count()
        > 0
}

async fn follow(connection: &Connection, mut snapshot: Snapshot) -> Result<()> {
    snapshot
        .open
        .approvals
        .retain(|pending| can_answer(connection, pending.payload.kind));
    let id = snapshot.session.session_id;
    let read = Read {
        start: Start::After(snapshot.cursor.clone()),
        follow: true,
        may_join: true,
        with_frames: snapshot.session.abilities.speaks_to_the_tui,
    };
    connection.following().approvals.extend(
        snapshot
            .open
            .approvals
            .iter()
            .map(|pending| (pending.hitl_id.clone(), (id, pending.payload.kind))),
    );
    let is_tui = connection.client().is_tui;
    let tell_of_the_job = async |state: Option<&str>| {
        let state = state.filter(|_| is_tui);
        for frame in state
            .into_iter()
            .flat_map(|state| render::aside(id, &format!("⚠ The job's state: {state}")))
        {
            connection.send(frame).await;
        }
    };
    let session = &snapshot.session;
    let is_news = session.job.is_some() && session.activity == crossdex_session::Activity::Idle;
    let state = is_news.then(|| session.state_in_words());
    let (mut narrator, catching_up) =
        Narrator::new(history::frames(connection, &snapshot), snapshot);
    for frame in catching_up {
        connection.send(frame).await;
    }
    tell_of_the_job(state.as_deref()).await;
    let mut batches = loop {
        match connection.sessions.events(id, read.clone()).await {
            Err(Error::Unavailable(_)) => tokio::time::sleep(RETRY_AFTER).await,
            opened => break opened?,
        }
    };
    let mut unanswered = connection.unanswered.subscribe();
    let mut has_given_up = false;
    while let Some(events) = batches.try_next().await? {
        if !has_given_up || unanswered.has_changed().unwrap_or(false) {
            has_given_up =
                tokio::time::timeout(WAIT_FOR_REPLIES, unanswered.wait_for(|count| *count == 0))
                    .await
                    .is_err();
        }
        for event in events.iter().filter(|event| take_note(connection, event)) {
            for frame in narrator.tell(event) {
                connection.send(frame).await;
            }
            tell_of_the_job(event.body.state_in_words()).await;
        }
    }
    Ok(())
}

/// The TUI would answer the call of another client's tool with a failure.
fn can_answer(connection: &Connection, kind: ApprovalKind) -> bool {
    kind != ApprovalKind::ToolCall || !connection.client().is_tui
}

/// Notes the ids that the client may now use. False for an event that is only for another client.
fn take_note(connection: &Connection, event: &Event) -> bool {
    match &event.body {
        Body::ApprovalRequested { payload, .. } if !can_answer(connection, payload.kind) => {
            return false;
        }
        Body::ApprovalRequested { hitl_id, payload } => {
            connection
                .following()
                .approvals
                .insert(hitl_id.clone(), (event.session_id, payload.kind));
        }
        Body::ApprovalResolved { hitl_id, .. } => {
            connection.following().approvals.remove(hitl_id);
        }
        Body::Log { fields, .. } => match fields.get("thread").and_then(|thread| thread.as_str()) {
            Some(thread) if fields.get("is_side").is_some_and(|is_side| is_side == true) => {
                return connection.following().inner_threads.contains_key(thread);
            }
            Some(thread) => drop(
                connection
                    .following()
                    .inner_threads
                    .insert(thread.to_owned(), event.session_id),
            ),
            None => {}
        },
        _ => {}
    }
    true
}
