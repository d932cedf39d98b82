//! The list of threads.

use std::path::Path;
use std::sync::Arc;

use crossdex_session::{Page, Query, Session};
use serde_json::{Value, json};

use crate::choices::is_same_folder;
use crate::connection::{Connection, Handled, Outcome, refusal};
use crate::overview;
use crate::params::ThreadFilter;
use crate::render::{SOURCE, ShownThread};
use crate::results::Paged;

pub(crate) async fn list_threads(
    connection: &Arc<Connection>,
    mut filter: ThreadFilter,
) -> Outcome {
    if wants_another_kind(&filter) {
        return Ok(Handled::reply(Paged::<ShownThread>::whole(Vec::new())));
    }
    let is_tui = connection.client().is_tui;
    if is_tui && connection.pin.is_none() {
        overview::keep_overview_current(connection).await;
    }
    if is_tui {
        // Its folder is on its own machine.
        filter.cwd = Value::Null;
    }
    let page = match &connection.pin {
        Some(pin) => {
            let only = connection
                .sessions
                .get(pin.session)
                .await
                .map_err(refusal)?;
            Page {
                sessions: vec![only],
                ..Page::default()
            }
        }
        None => connection
            .sessions
            .list(query_for(&filter))
            .await
            .map_err(refusal)?,
    };
    let wanted = page
        .sessions
        .iter()
        .filter(|session| is_wanted(&filter, session));
    let show = if is_tui {
        ShownThread::under_its_project
    } else {
        ShownThread::of
    };
    Ok(Handled::reply(Paged {
        data: wanted.map(show).collect(),
        next_cursor: Some(page.next_page_token).filter(|token| !token.is_empty()),
    }))
}

/// No session is a sub-agent's thread, or belongs to a section or a project.
fn wants_another_kind(filter: &ThreadFilter) -> bool {
    let groups = [
        &filter.section_id,
        &filter.parent_thread_id,
        &filter.ancestor_thread_id,
        &filter.attached_to_thread_id,
        &filter.project_id,
    ];
    groups.iter().any(|group| group.is_some())
        || !is_empty_or_has(&filter.source_kinds, &json!(SOURCE))
}

fn query_for(filter: &ThreadFilter) -> Query {
    Query {
        page_size: filter.limit,
        page_token: filter.cursor.clone(),
        words: filter.search_term.clone(),
        archived: Some(filter.archived),
        used: Some(true),
        ..Query::default()
    }
}

fn is_wanted(filter: &ThreadFilter, session: &Session) -> bool {
    let folders = match &filter.cwd {
        Value::Array(folders) => folders.as_slice(),
        one => std::slice::from_ref(one),
    };
    let folders: Vec<_> = folders.iter().filter_map(Value::as_str).collect();
    let is_its_folder = |folder: &&str| is_same_folder(Path::new(folder), &session.workspace);
    let id = json!(session.session_id);
    (folders.is_empty() || folders.iter().any(is_its_folder))
        && is_empty_or_has(&filter.included_thread_ids, &id)
        && !filter.excluded_thread_ids.contains(&id)
}

fn is_empty_or_has(list: &[Value], value: &Value) -> bool {
    list.is_empty() || list.contains(value)
}
