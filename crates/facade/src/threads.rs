//! A thread is a session: starting, resuming, forking, naming and listing.

use std::path::Path;
use std::sync::Arc;

use crossdex_session::rpc::{self, Reply};
use crossdex_session::{Fork, NewSession, Page, Query, Session, SessionId, Settings, Update};
use serde_json::{Value, json};

use crate::choices::{Choices, is_same_folder};
use crate::connection::{Connection, Handled, Outcome, refusal};
use crate::render::{self, OLDER_TUI};
use crate::{history, overview, relay};

pub(crate) async fn start_thread(connection: &Connection, params: &Value) -> Outcome {
    let is_tui = connection.client().is_tui;
    let last_attached = connection.following().last_attached;
    let (spec, warnings) = match (&connection.pin, last_attached) {
        (Some(_), Some(_)) if connection.current().is_some() => return Err(one_session_only()),
        (Some(pin), _) => {
            pin.start_afresh();
            return resume(connection, pin.session, params).await;
        }
        // The TUI sends the folder and policies of its own machine, which a user who types /new has
        // not asked for.
        (None, like @ Some(_)) if is_tui => (
            NewSession {
                like,
                tentative: true,
                ..NewSession::default()
            },
            Vec::new(),
        ),
        (None, _) => {
            let agent = connection.sessions.agent(None).await.map_err(refusal)?;
            let choices = if is_tui {
                Choices::of_the_tui(params, &agent)
            } else {
                Choices::of_a_client(params, agent.has_policies)?
            };
            (choices.as_new_session(), choices.warnings)
        }
    };
    let session = connection.sessions.create(spec).await.map_err(refusal)?;
    attach(
        connection,
        session.session_id,
        Settings::default(),
        [warnings, session.warnings].concat(),
    )
    .await
}

/// What a client other than the TUI asks of this session, and the settings that would have to
/// change for it.
async fn choices_for(
    connection: &Connection,
    id: SessionId,
    params: &Value,
) -> Result<Option<(Choices, Settings)>, rpc::Error> {
    if connection.client().is_tui {
        return Ok(None);
    }
    let session = connection.sessions.get(id).await.map_err(refusal)?;
    let choices = Choices::of_a_client(params, session.is_codex())?;
    let changes = choices.changes_to(&session)?;
    Ok(Some((choices, changes)))
}

/// For a request that takes its settings to the agent itself.
pub(crate) async fn check_choices(
    connection: &Connection,
    id: SessionId,
    params: &Value,
) -> Result<(), rpc::Error> {
    choices_for(connection, id, params).await.map(drop)
}

/// The TUI's params are its own config's, so its attaching changes nothing.
pub(crate) async fn resume(connection: &Connection, id: SessionId, params: &Value) -> Outcome {
    let Some((choices, changes)) = choices_for(connection, id, params).await? else {
        return attach(connection, id, Settings::default(), Vec::new()).await;
    };
    if changes != Settings::default() {
        let update = json!({
            "threadId": id,
            "model": changes.model,
            "effort": changes.effort,
            "approvalPolicy": changes.approval_policy,
            "approvalsReviewer": changes.approvals_reviewer,
            "sandboxPolicy": changes.sandbox,
            "permissions": changes.permission_profile,
        });
        relay::relay(connection, id, "thread/settings/update", update).await?;
    }
    attach(connection, id, changes, choices.warnings).await
}

/// The agent has taken `changes`, though the log may not have them yet.
async fn attach(
    connection: &Connection,
    id: SessionId,
    changes: Settings,
    mut warnings: Vec<String>,
) -> Outcome {
    // Only the agent knows its defaults. If it cannot start, the first turn says why.
    if connection
        .sessions
        .get(id)
        .await
        .map_err(refusal)?
        .settings
        .model_provider
        .is_none()
    {
        let _ = connection.sessions.resume(id).await;
    }
    let mut snapshot = connection.snapshot(id).await?;
    let session = &mut snapshot.session;
    session.settings = std::mem::take(&mut session.settings).overlaid(changes);
    if connection.client().is_tui && !session.is_codex() {
        warnings.push(format!(
            "This session's agent is {}. Codex's sandbox does not apply to it.",
            session.agent
        ));
    }
    let mut result = render::opened_thread(&snapshot.session);
    result["thread"]["turns"] = history::history(connection, &snapshot).into();
    Ok(Handled::Attach(result, Box::new(snapshot), warnings))
}

pub(crate) async fn fork(connection: &Connection, id: SessionId, params: &Value) -> Outcome {
    if connection.pin.is_some() {
        return Err(one_session_only());
    }
    let (settings, warnings) = choices_for(connection, id, params)
        .await?
        .map(|(choices, changes)| (changes, choices.warnings))
        .unwrap_or_default();
    let mut before_run_id = params["beforeTurnId"].as_str().map(str::to_owned);
    if let Some(last) = params["lastTurnId"].as_str() {
        let turns = connection.snapshot(id).await?.turns;
        let place = turns
            .iter()
            .position(|turn| turn.id == last)
            .ok_or_else(|| rpc::Error::new(rpc::INVALID_REQUEST, "there is no such turn"))?;
        before_run_id = turns.get(place + 1).map(|next| next.id.clone());
    }
    let spec = NewSession {
        fork: Some(Fork {
            session_id: id,
            before_run_id,
        }),
        settings,
        tentative: true,
        ..NewSession::default()
    };
    attach(
        connection,
        connection
            .sessions
            .create(spec)
            .await
            .map_err(refusal)?
            .session_id,
        Settings::default(),
        warnings,
    )
    .await
}

pub(crate) async fn rename(connection: &Connection, id: SessionId, params: &Value) -> Outcome {
    match connection
        .sessions
        .update(
            id,
            Update {
                title: params["name"].as_str().map(str::to_owned),
                ..Update::default()
            },
        )
        .await
    {
        // An error here ends the older TUI.
        Err(error) if connection.current() == Some(id) => Ok(Handled::Notify(
            json!({}),
            vec![render::warning(id, &format!("Not renamed: {error}"))],
        )),
        outcome => outcome.map(|_| Handled::Reply(json!({}))).map_err(refusal),
    }
}

pub(crate) async fn archive(connection: &Connection, id: SessionId, archived: bool) -> Outcome {
    let session = connection
        .sessions
        .update(
            id,
            Update {
                archived: Some(archived),
                ..Update::default()
            },
        )
        .await
        .map_err(refusal)?;
    Ok(Handled::Reply(if archived {
        json!({})
    } else {
        json!({ "thread": render::thread(&session) })
    }))
}

pub(crate) async fn list_threads(connection: &Arc<Connection>, params: &Value) -> Reply {
    let has = |filter: &str, value: &Value| {
        params[filter]
            .as_array()
            .filter(|list| !list.is_empty())
            .map(|list| list.contains(value))
    };
    let wants_another_kind = [
        "sectionId",
        "parentThreadId",
        "ancestorThreadId",
        "attachedToThreadId",
        "projectId",
    ]
    .iter()
    .any(|filter| params[filter].is_string());
    if wants_another_kind || has("sourceKinds", &json!(render::SOURCE)) == Some(false) {
        return Ok(json!({ "data": [], "nextCursor": null }));
    }
    let is_tui = connection.client().is_tui;
    let version = connection.client().version;
    if is_tui && version > Some(OLDER_TUI) && connection.pin.is_none() {
        overview::keep_overview_current(connection).await;
    }
    // The TUI's folder is on its own machine.
    let folders = params["cwd"]
        .as_array()
        .map_or(std::slice::from_ref(&params["cwd"]), Vec::as_slice);
    let folders: Vec<_> = folders
        .iter()
        .filter_map(Value::as_str)
        .filter(|_| !is_tui)
        .map(Path::new)
        .collect();
    let query = Query {
        page_size: params["limit"].as_u64().map(|limit| limit as usize),
        page_token: params["cursor"].as_str().map(str::to_owned),
        search: params["searchTerm"].as_str().map(str::to_owned),
        archived: Some(params["archived"] == true),
        used: Some(true),
        ..Query::default()
    };
    let page = match &connection.pin {
        Some(pin) => Page {
            sessions: vec![
                connection
                    .sessions
                    .get(pin.session)
                    .await
                    .map_err(refusal)?,
            ],
            ..Page::default()
        },
        None => connection.sessions.list(query).await.map_err(refusal)?,
    };
    let is_wanted = |session: &&Session| {
        let id = json!(session.session_id);
        let is_in_place = folders.is_empty()
            || folders
                .iter()
                .any(|folder| is_same_folder(folder, &session.workspace));
        is_in_place
            && has("includedThreadIds", &id) != Some(false)
            && has("excludedThreadIds", &id) != Some(true)
    };
    let threads: Value = page
        .sessions
        .iter()
        .filter(is_wanted)
        .map(render::thread)
        .collect();
    Ok(
        json!({ "data": threads, "nextCursor": Some(page.next_page_token).filter(|token| !token.is_empty()) }),
    )
}

fn one_session_only() -> rpc::Error {
    rpc::Error::new(
        rpc::INVALID_REQUEST,
        "this proxy serves one session; `crossdex attach --url` reaches the others",
    )
}
