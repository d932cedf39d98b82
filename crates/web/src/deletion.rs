//! Deleting a session, and discarding the work that was shown.

use axum::Json;
use axum::extract::Path;
use crossdex_session::{DiffScope, Error, Removed, Result, Session, SessionId, Sessions};
use maud::{Markup, html};

use crate::form::{Form, Posted, go};
use crate::heading::{route, title};
use crate::state::Hosted;

pub(crate) const WAY_BACK: &str = "The repository keeps the work for 30 days, as a commit. To get it back, open Discarded, above the list.";

/// Behind a fold, so that it takes two taps. With a `tree`, the work that was reviewed goes too.
pub(crate) fn form(session: &Session, tree: Option<&str>) -> Markup {
    let word = if tree.is_some() { "Discard" } else { "Delete" };
    html! {
        details.deletion id={ "deletion-" (session.session_id) } {
            summary.bad { (word) "…" }
            form.panel data-post=(route(session, "delete")) {
                p { "This deletes " strong { (title(session)) } " and its conversation, for good. " @if tree.is_some() { "Its changes are not merged. " (WAY_BACK) } }
                @if is_at_work(session) {
                    label.choice.bad { input type="checkbox" name="at-work" required; "It is at work just now. Stop it too." }
                }
                @if let Some(tree) = tree { input type="hidden" name="tree" value=(tree); }
                div.actions { button.bad { (word) " for good" } }
            }
        }
    }
}

fn is_at_work(session: &Session) -> bool {
    session.is_under_way() || !session.running_commands.is_empty()
}

/// Refuses unless its files are still this tree.
pub(crate) async fn discard(sessions: &dyn Sessions, id: SessionId, tree: &str) -> Result<Removed> {
    let now = sessions.diff(id, DiffScope::outline()).await?;
    if now.worktree_tree.as_deref() != Some(tree) {
        return Err(Error::Conflict(
            "The files have changed since they were shown. Load it again.".to_owned(),
        ));
    }
    sessions.discard(id).await
}

pub(crate) async fn delete(
    host: Hosted,
    Path(id): Path<SessionId>,
    Json(form): Json<Form>,
) -> Posted {
    let session = host.sessions.get(id).await?;
    if is_at_work(&session) && !form.has("at-work") {
        return Err(Error::Conflict(
            "It is at work just now. Load this again, or interrupt it first.".to_owned(),
        )
        .into());
    }
    let mut notes = vec![format!("{} is deleted.", title(&session))];
    if let Some(tree) = form.get("tree") {
        let removed = discard(&*host.sessions, id, tree).await?;
        let kept = |commit| {
            format!(
                "For 30 days the commit {commit} has its work. To get it back, open Discarded, above the list."
            )
        };
        notes.extend(removed.commit.map(kept));
        notes.extend(removed.warnings.iter().map(|note| format!("Note: {note}.")));
    } else {
        host.sessions
            .destroy(id)
            .await
            .map_err(|error| match error {
                Error::Conflict(_) if session.worktree.is_some() => Error::Conflict(
                    "It may have work that is not merged. Merge or discard that under Changes."
                        .to_owned(),
                ),
                error => error,
            })?;
    }
    let others = session.race_id.map(|race| format!("#/races/{race}"));
    go(others.as_deref().unwrap_or("#/"), notes)
}
