//! Follows a session's log for one client, from the point of a snapshot.

use std::sync::Arc;
use std::time::Duration;

use crossdex_session::{Body, Error, Event, Read, Result, SessionId, Snapshot, Start};
use futures_util::TryStreamExt;

use crate::connection::Connection;
use crate::render::{self, Narrator};

/// A reply that takes longer than this no longer holds notifications back.
const WAIT_FOR_REPLIES: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(1);

impl Connection {
    pub fn subscribe(self: &Arc<Self>, snapshot: Snapshot) {
        let (connection, id) = (self.clone(), snapshot.session.session_id);
        self.unsubscribe(id);
        let reader = tokio::spawn(async move {
            if let Err(error) = connection.follow(snapshot).await {
                connection.send(render::warning(id, &format!("This thread is no longer followed: {error}"))).await;
            }
        });
        let mut state = self.state();
        state.subscriptions.push((id, reader.abort_handle()));
        state.last_attached = Some(id);
        state.outdated.remove(&id);
    }

    pub fn unsubscribe(&self, id: SessionId) -> bool {
        let mut state = self.state();
        state.subscriptions.extract_if(.., |(session, _)| *session == id).map(|(_, reader)| reader.abort()).count() > 0
    }

    async fn follow(&self, snapshot: Snapshot) -> Result<()> {
        let id = snapshot.session.session_id;
        let read = Read {
            start: Start::After(snapshot.cursor.clone()),
            follow: true,
            may_join: true,
            with_frames: snapshot.session.is_codex(),
        };
        self.state().approvals.extend(snapshot.open.approvals.iter().map(|pending| (pending.hitl_id.clone(), id)));
        let (mut narrator, catching_up) = Narrator::new(self.frames(&snapshot), snapshot);
        for frame in catching_up {
            self.send(frame).await;
        }
        let mut batches = loop {
            match self.sessions.events(id, read.clone()).await {
                Err(Error::Unavailable(_)) => tokio::time::sleep(RETRY_AFTER).await,
                opened => break opened?,
            }
        };
        let mut unanswered = self.unanswered.subscribe();
        let mut has_given_up = false;
        while let Some(events) = batches.try_next().await? {
            if !has_given_up || unanswered.has_changed().unwrap_or(false) {
                has_given_up =
                    tokio::time::timeout(WAIT_FOR_REPLIES, unanswered.wait_for(|count| *count == 0)).await.is_err();
            }
            for event in events.iter().filter(|event| self.take_note(event)) {
                for frame in narrator.tell(event) {
                    self.send(frame).await;
                }
            }
        }
        Ok(())
    }

    /// Notes the ids that the client may now use. False for an event of another client's side thread.
    fn take_note(&self, event: &Event) -> bool {
        match &event.body {
            Body::ApprovalRequested { hitl_id, .. } => {
                self.state().approvals.insert(hitl_id.clone(), event.session_id);
            }
            Body::ApprovalResolved { hitl_id, .. } => drop(self.state().approvals.remove(hitl_id)),
            Body::RolledBack { before_run_id } => {
                let mut state = self.state();
                if state.going_back_to.take_if(|own| own == before_run_id).is_none() {
                    state.outdated.insert(event.session_id);
                }
            }
            Body::Log { fields, .. } => match fields.get("thread").and_then(|thread| thread.as_str()) {
                Some(thread) if fields.get("is_side").is_some_and(|is_side| is_side == true) => {
                    return self.state().inner_threads.contains_key(thread);
                }
                Some(thread) => drop(self.state().inner_threads.insert(thread.to_owned(), event.session_id)),
                None => {}
            },
            _ => {}
        }
        true
    }
}
