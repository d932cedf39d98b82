//! A session's changes: the verdict with Merge, the list of files, and each file as it comes into sight.

pub(crate) mod actions;
mod colours;
pub(crate) mod comments;
pub(crate) mod files;
mod patch;
pub(crate) mod verdict;

use axum::Json;
use axum::extract::{Path, Query, RawQuery};
use crossdex_session::{DiffScope, Excerpt, Session, SessionId, without_hints};
use maud::{Markup, html};
use url::form_urlencoded::Serializer;

use self::verdict::Shown;
use crate::form::{Form, Posted, go};
use crate::heading::{Tab, address, heading, route};
use crate::state::{Hosted, Reply};

pub(crate) async fn page(
    host: Hosted,
    Path(id): Path<SessionId>,
    RawQuery(scope): RawQuery,
) -> Reply<String> {
    let session = host.sessions.get(id).await?;
    let page = html! {
        div #heading data-live { (heading(&session, Tab::Changes)) }
        div.sheet.wide { (place_for_diff(&session, &scope.unwrap_or_default())) }
    };
    Ok(page.0)
}

/// It is loaded again only when the user asks, so that what is merged is what was read.
pub(crate) fn place_for_diff(session: &Session, scope: &str) -> Markup {
    html! { div.review data-session=(session.session_id) data-load={ (route(session, "diff?")) (scope) } {} }
}

pub(crate) async fn diff(
    host: Hosted,
    Path(id): Path<SessionId>,
    Query(asked): Query<DiffScope>,
) -> Reply<String> {
    let scope = DiffScope {
        turn: asked.turn,
        into: asked.into,
        outline: true,
        ..DiffScope::default()
    };
    let diff = host.sessions.diff(id, scope.clone()).await?;
    let history = host.sessions.excerpt(id, Excerpt::turns_alone()).await?;
    let session = host.sessions.get(id).await?;
    let shown = Shown::of(&session, &scope, &diff);
    let output = verdict::check_output(&host, &session).await?;
    let review = html! {
        div data-load={ (route(&session, "verdict?")) (shown.as_query()) } { (verdict::panel(&session, &shown, false, &output)) }
        (scope_form(&session, &scope, history.turns.len(), &diff.branches, shown.has_target))
        @for warning in &diff.warnings { p.notice { "Note: " (without_hints(warning).trim_end_matches('.')) "." } }
        (files::all(&session, &diff))
        (comments::form(&session))
        @if !diff.files.is_empty() { div.actions { button type="button" data-jump={ "verdict-" (id) } { "Back to the top" } } }
        button.unsent type="button" data-jump={ "comments-" (id) } { "Go to your unsent comments" }
    };
    Ok(review.0)
}

fn scope_form(
    session: &Session,
    scope: &DiffScope,
    turns: usize,
    branches: &[String],
    has_target: bool,
) -> Markup {
    let target = scope.into.as_ref().or(session
        .worktree
        .as_ref()
        .and_then(|worktree| worktree.target.as_ref()));
    let needs_a_branch = !has_target && scope.turn.is_none() && session.worktree.is_some();
    html! {
        details.scope open[needs_a_branch || scope.turn.is_some()] {
            summary { "Show one turn, or another branch" }
            form.columns data-post=(route(session, "scope")) {
                label {
                    "The changes of"
                    select name="turn" {
                        option value="" { "The whole job" }
                        @for turn in (1..=turns).rev().map(|turn| turn.to_string()) { option value=(turn) selected[scope.turn.as_ref() == Some(&turn)] { "Turn " (turn) } }
                    }
                }
                @if !branches.is_empty() {
                    label { "For a merge into" select name="into" { @for branch in branches { option selected[Some(branch) == target] { (branch) } } } }
                }
                div.actions { button { "Show" } }
            }
        }
    }
}

pub(crate) async fn choose_scope(
    host: Hosted,
    Path(id): Path<SessionId>,
    Json(form): Json<Form>,
) -> Posted {
    let target = host
        .sessions
        .get(id)
        .await?
        .record
        .worktree
        .and_then(|worktree| worktree.target);
    let into = form
        .get("into")
        .filter(|into| Some(*into) != target.as_deref());
    let scope = form
        .get("turn")
        .map(|turn| ("turn", turn))
        .or(into.map(|into| ("into", into)));
    go(
        format!(
            "{}/review?{}",
            address(id),
            Serializer::new(String::new()).extend_pairs(scope).finish()
        ),
        Vec::new(),
    )
}
