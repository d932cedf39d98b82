//! Keeps the TUI's overview of all sessions current. It lists them once, and then only listens.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crossdex_session::{Query, Session, SessionId, rpc};

use crate::connection::Connection;
use crate::render::{Notification, ShownThread, ThreadStatus};
use crate::results::OneThread;

/// The sessions may be on other nodes, so the list is all that there is to watch.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const MOST_WATCHED: usize = 200;

struct Overview {
    sessions: HashMap<SessionId, Session>,
    is_whole: bool,
}

/// Must be called before the client gets its list, so that no change falls between the two.
pub(crate) async fn keep_overview_current(connection: &Arc<Connection>) {
    if connection.following().overview.is_some() {
        return;
    }
    let Some(mut before) = listed(connection).await else {
        return;
    };
    let watched = connection.clone();
    let watcher = tokio::spawn(async move {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let Some(now) = listed(&watched).await else {
                continue;
            };
            for frame in differences(&watched, &before, &now) {
                watched.send(frame).await;
            }
            before = now;
        }
    });
    connection
        .following()
        .overview
        .replace(watcher.abort_handle())
        .inspect(|earlier| earlier.abort());
}

async fn listed(connection: &Connection) -> Option<Overview> {
    let page = connection
        .sessions
        .list(Query {
            page_size: Some(MOST_WATCHED),
            used: Some(true),
            ..Query::default()
        })
        .await
        .ok()?;
    let sessions = page
        .sessions
        .into_iter()
        .map(|session| (session.session_id, session))
        .collect();
    Some(Overview {
        sessions,
        is_whole: page.next_page_token.is_empty(),
    })
}

/// The sessions that the client follows are told from their logs.
fn differences(connection: &Connection, before: &Overview, now: &Overview) -> Vec<String> {
    let followed: Vec<_> = connection
        .following()
        .subscriptions
        .iter()
        .map(|(id, _)| *id)
        .collect();
    let mut frames = Vec::new();
    for (id, session) in now.sessions.iter().filter(|(id, _)| !followed.contains(id)) {
        match before.sessions.get(id) {
            Some(earlier) => frames.extend(changes(earlier, session)),
            None if session.archived => {}
            None => {
                let thread = ShownThread::under_its_project(session);
                frames.push(rpc::notification("thread/started", &OneThread { thread }));
            }
        }
    }
    let gone = before
        .sessions
        .keys()
        .filter(|id| now.is_whole && !now.sessions.contains_key(id) && !followed.contains(id));
    frames.extend(gone.map(|id| Notification::Deleted {}.frame(id)));
    frames
}

fn changes(earlier: &Session, now: &Session) -> impl Iterator<Item = String> {
    let mut changes = Vec::new();
    match (earlier.archived, now.archived) {
        (false, true) => changes.push(Notification::Archived {}),
        (true, false) => changes.push(Notification::Unarchived {}),
        _ => {}
    }
    if earlier.title != now.title {
        changes.push(Notification::Renamed {
            thread_name: now.title.as_deref(),
        });
    }
    let status = ThreadStatus::of(now);
    if ThreadStatus::of(earlier) != status {
        changes.push(Notification::StatusChanged { status });
    }
    changes
        .into_iter()
        .map(|change| change.frame(now.session_id))
}
