//! A thread is a session: starting, resuming, forking and naming.

use crossdex_session::Excerpt;
use crossdex_session::lenient::read;
use crossdex_session::{Fork, NewSession, SessionId, Settings, Update, rpc};
use serde::Serialize;
use serde_json::{Value, json};

use crate::choices::Choices;
use crate::connection::{Connection, Handled, Outcome, refusal};
use crate::params::{ForkPoint, Rename};
use crate::render::{self, OpenedThread, ShownThread};
use crate::results::{Empty, OneThread};
use crate::{history, relay};

/// A client that can read a history in pages does so past this.
const MOST_TURNS_AT_ONCE: u64 = 50;

/// The params of `thread/settings/update`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SettingsUpdate {
    thread_id: SessionId,
    model: Option<String>,
    effort: Option<String>,
    approval_policy: Option<Value>,
    approvals_reviewer: Option<String>,
    sandbox_policy: Option<Value>,
    permissions: Option<String>,
}

pub(crate) async fn start_thread(
    connection: &Connection,
    params: &Value,
    ephemeral: bool,
) -> Outcome {
    let is_tui = connection.client().is_tui;
    let last_attached = connection.following().last_attached;
    let (spec, warnings) = match (&connection.pin, last_attached) {
        (Some(_), _) if ephemeral => return Err(one_session_only()),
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
    let session = connection
        .sessions
        .create(NewSession { ephemeral, ..spec })
        .await
        .map_err(refusal)?;
    connection
        .following()
        .ephemeral
        .extend(ephemeral.then_some(session.session_id));
    attach(
        connection,
        session.session_id,
        Settings::default(),
        [warnings, session.warnings].concat(),
        false,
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
    let choices = Choices::of_a_client(params, session.abilities.has_policies)?;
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
    let can_page = params["excludeTurns"] == true && connection.pin.is_none();
    let Some((choices, changes)) = choices_for(connection, id, params).await? else {
        return attach(connection, id, Settings::default(), Vec::new(), can_page).await;
    };
    if changes != Settings::default() {
        let wanted = changes.clone();
        let update = SettingsUpdate {
            thread_id: id,
            model: wanted.model,
            effort: wanted.effort,
            approval_policy: wanted.approval_policy,
            approvals_reviewer: wanted.approvals_reviewer,
            sandbox_policy: wanted.sandbox,
            permissions: wanted.permission_profile,
        };
        relay::relay(connection, id, "thread/settings/update", json!(update)).await?;
    }
    attach(connection, id, changes, choices.warnings, can_page).await
}

/// The agent has taken `changes`, though the log may not have them yet.
async fn attach(
    connection: &Connection,
    id: SessionId,
    changes: Settings,
    mut warnings: Vec<String>,
    can_page: bool,
) -> Outcome {
    // Only the agent knows its defaults. If it cannot start, the first turn says why.
    if !connection
        .sessions
        .get(id)
        .await
        .map_err(refusal)?
        .has_started
    {
        let _ = connection.sessions.resume(id).await;
    }
    let long = match can_page {
        true => Some(connection.excerpt(id, Excerpt::tip()).await?)
            .filter(|tip| tip.turn_count > MOST_TURNS_AT_ONCE),
        false => None,
    };
    let is_paged = long.is_some();
    let mut snapshot = match long {
        Some(tip) => tip,
        None => connection.snapshot(id).await?,
    };
    let session = &mut snapshot.session;
    session.settings = std::mem::take(&mut session.settings).overlaid(changes);
    if connection.client().is_tui && !session.abilities.speaks_to_the_tui {
        warnings.push(format!(
            "This session's agent is {}. Codex's sandbox does not apply to it.",
            session.agent
        ));
    }
    let result = json!(match is_paged {
        true => OpenedThread::in_pages(&snapshot.session, history::cursor_at_the_end(&snapshot)),
        false => OpenedThread::of(&snapshot.session, history::history(connection, &snapshot)),
    });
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
    let point: ForkPoint = read(params);
    let mut before_run_id = point.before_turn_id;
    if let Some(last) = point.last_turn_id {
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
            checkpoint_id: None,
        }),
        settings,
        tentative: true,
        ..NewSession::default()
    };
    let fork = connection.sessions.create(spec).await.map_err(refusal)?;
    attach(
        connection,
        fork.session_id,
        Settings::default(),
        warnings,
        false,
    )
    .await
}

pub(crate) async fn rename(connection: &Connection, id: SessionId, params: Rename) -> Outcome {
    let update = Update {
        title: params.name,
        ..Update::default()
    };
    match connection.sessions.update(id, update).await {
        Ok(_) => Ok(Handled::reply(Empty {})),
        // The thread on the screen says it.
        Err(error) if connection.current() == Some(id) => {
            let warning = render::warning(id, &format!("Not renamed: {error}"));
            Ok(Handled::then_notify(Empty {}, vec![warning]))
        }
        Err(error) => Err(refusal(error)),
    }
}

pub(crate) async fn archive(connection: &Connection, id: SessionId, archived: bool) -> Outcome {
    let update = Update {
        archived: Some(archived),
        ..Update::default()
    };
    let session = connection
        .sessions
        .update(id, update)
        .await
        .map_err(refusal)?;
    if archived {
        return Ok(Handled::reply(Empty {}));
    }
    let thread = ShownThread::of(&session);
    Ok(Handled::reply(OneThread { thread }))
}

fn one_session_only() -> rpc::Error {
    rpc::Error::new(
        rpc::INVALID_REQUEST,
        "this proxy serves one session; `crossdex attach --url` reaches the others",
    )
}
