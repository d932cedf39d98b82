//! The list of sessions, a session's heading, and the form for a new one.

use axum::extract::Query;
use crossdex_session::{Activity, Session, State};
use maud::{Markup, html};
use serde::Deserialize;

use crate::format::{ago, short};
use crate::state::{Hosted, Reply};

const LISTED: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Filter {
    search: String,
}

pub(crate) async fn list(host: Hosted, Query(Filter { search }): Query<Filter>) -> Reply<String> {
    let is_search = !search.trim().is_empty();
    let query = crossdex_session::Query {
        page_size: Some(LISTED),
        search: Some(search),
        archived: Some(false),
        ..Default::default()
    };
    let page = host.sessions.list(query).await?;
    // One that has waited long may be past the first page.
    let mut sessions = if is_search {
        Vec::new()
    } else {
        host.store.logs.census().await?.1
    };
    sessions.retain(|open| {
        page.sessions
            .iter()
            .all(|listed| listed.session_id != open.session_id)
    });
    sessions.splice(..0, page.sessions);
    sessions.sort_by_key(|session| session.activity != Activity::WaitingForApproval);
    let list = html! {
        @for session in &sessions {
            a.session id=(format!("session-{}", session.session_id)) href=(format!("#/sessions/{}", session.session_id)) {
                span.line { strong { (title(session)) } (state(session)) }
                @if session.title.is_some() && !session.preview.is_empty() { span.preview { (session.preview) } }
                span.line.quiet {
                    span title=(session.workspace.display()) { (session.agent) " · " (session.workspace.file_name().unwrap_or_default().display()) }
                    (ago(session.recency()))
                }
            }
        }
        @if sessions.is_empty() { p.empty { @if is_search { "No session matches." } @else { "No sessions yet." } } }
        @if !page.next_page_token.is_empty() { p.empty { "Search to find older ones." } }
    };
    Ok(list.0)
}

fn title(session: &Session) -> &str {
    session
        .title
        .as_ref()
        .unwrap_or(if session.preview.is_empty() {
            &session.name
        } else {
            &session.preview
        })
}

fn state(session: &Session) -> Markup {
    let state = session.state();
    let is_bad = matches!(state, State::Failed | State::Interrupted | State::Damaged);
    html! { span.state.waiting[state == State::NeedsApproval].working[state == State::Working].bad[is_bad] { (state.word()) } }
}

pub(crate) fn heading(session: &Session) -> Markup {
    let tokens = session
        .usage
        .total
        .input_tokens
        .saturating_add(session.usage.total.output_tokens);
    html! {
        div.line { h1 { (title(session)) } (state(session)) }
        p.facts {
            span { (session.agent) }
            @for fact in [&session.settings.model, &session.node].into_iter().flatten() { span { (fact) } }
            @if tokens > 0 { span { (short(tokens as f64)) " tokens" } }
            span { (session.workspace.display()) }
        }
    }
}

pub(crate) async fn form(host: Hosted) -> String {
    let form = html! {
        form #start .sheet {
            h1 { "New session" }
            label { "What should it do?" textarea name="text" rows="5" required {} }
            label { "Folder on the host" input name="workspace" value=(host.default_workspace.display()) required spellcheck="false" autocapitalize="off"; }
            div.columns {
                label { "Agent" select name="agent" { @for name in &host.agents { option { (name) } } } }
                label { "Model" input name="model" placeholder="The agent's default" spellcheck="false" autocapitalize="off"; }
                label {
                    "Codex may"
                    select name="sandbox" {
                        option value="" { "Do as in its settings" }
                        option value="workspaceWrite" { "Write in the folder" }
                        option value="readOnly" { "Only read, and ask" }
                    }
                }
                label { "Name" input name="name" placeholder="Optional" spellcheck="false" autocapitalize="off"; }
            }
            div.actions { button.primary { "Start" } }
        }
    };
    form.0
}
