//! The list of sessions, and which of them need their user.

use axum::extract::Query;
use crossdex_session::{self as session, Result, Session, SessionId, State};
use maud::{Markup, html};
use serde::Deserialize;

use crate::format::ago;
use crate::heading::{address, cost, findings, state, title};
use crate::state::{Asker, Hosted, Reply, ShownHost};

const LISTED: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Filter {
    search: String,
    archived: bool,
    /// The address of the view beside the list.
    shown: String,
}

async fn newest(host: &ShownHost, query: session::Query) -> Result<Vec<Session>> {
    Ok(host
        .sessions
        .list(session::Query {
            page_size: Some(LISTED),
            ..query
        })
        .await?
        .sessions)
}

fn add_missing(sessions: &mut Vec<Session>, more: Vec<Session>) {
    let listed: Vec<SessionId> = sessions.iter().map(|session| session.session_id).collect();
    sessions.extend(
        more.into_iter()
            .filter(|session| !listed.contains(&session.session_id)),
    );
}

pub(crate) async fn list(
    host: Hosted,
    caller: Asker,
    Query(filter): Query<Filter>,
) -> Reply<String> {
    let of_archive = |archived| session::Query {
        archived: Some(archived),
        ..Default::default()
    };
    let mut current = newest(&host, of_archive(false)).await?;
    // One that has waited long may be past the first page.
    let mut active = Vec::new();
    for record in host.store.logs.at_work().await? {
        active.extend(host.sessions.get(record.session_id).await);
    }
    add_missing(&mut current, active);
    current.sort_by_key(|session| session.urgency());
    let needs = html! { div #needs hidden data-scope=(serde_json::json!(caller.scope).as_str().unwrap_or_default()) { @for session in &current { (need(session)) } } };

    let wanted = Some(filter.search.trim().to_owned()).filter(|words| !words.is_empty());
    let (sessions, if_none) = if let Some(words) = wanted {
        let named = newest(
            &host,
            session::Query {
                search: Some(words.clone()),
                ..Default::default()
            },
        )
        .await?;
        // Text with no word in it is refused.
        let said = newest(
            &host,
            session::Query {
                words: Some(words.clone()),
                ..Default::default()
            },
        );
        let mut said = if words.contains(char::is_alphanumeric) {
            said.await?
        } else {
            Vec::new()
        };
        add_missing(&mut said, named);
        (said, "No session matches.")
    } else if filter.archived {
        (
            newest(&host, of_archive(true)).await?,
            "No session is archived.",
        )
    } else {
        (current, "No sessions yet.")
    };
    let list = html! {
        (needs)
        @for session in &sessions { (row(session, &filter.shown)) }
        @if sessions.is_empty() { p.empty { (if_none) } }
        @if sessions.len() >= LISTED { p.empty { "Search to find older ones." } }
    };
    Ok(list.0)
}

/// The script notifies of each id that is new.
fn need(session: &Session) -> Markup {
    let (news, since) = match session.state() {
        State::Working
        | State::Queued
        | State::Waiting
        | State::Checking
        | State::Reviewing
        | State::Merging
        | State::Unchecked => {
            return html! {};
        }
        _ if session.last_run_at.is_none() && session.job.is_none() => return html! {},
        State::Merged => ("is merged", session.recency()),
        State::NeedsApproval => ("needs approval", session.last_event_at),
        State::Idle | State::Paused | State::Done => ("is done", session.recency()),
        State::Failed => ("has failed", session.recency()),
        State::AtLimit(_) => ("has reached a limit", session.recency()),
        State::Interrupted | State::Damaged => ("has stopped", session.recency()),
    };
    html! {
        span.asks[session.state() == State::NeedsApproval] id={ "need-" (session.session_id) "-" (since.0) } data-view=(address(session.session_id)) { (session.name) " " (news) }
    }
}

fn row(session: &Session, shown: &str) -> Markup {
    let address = address(session.session_id);
    let preview =
        Some(&session.preview).filter(|preview| session.title.is_some() && !preview.is_empty());
    html! {
        a.session id={ "session-" (session.session_id) } href=(address) aria-current=[shown.starts_with(&address).then_some("page")] {
            span.line { strong { (title(session)) } (state(session)) }
            @if let Some(line) = session.matching_line.as_ref().or(preview) { span.preview { (line) } }
            span.line.quiet {
                span {
                    (cost(session)) " · " (session.agent) " · " (session.project().file_name().unwrap_or_default().display())
                    @for finding in findings(session) { " · " (finding) }
                    @if session.archived { " · archived" }
                }
                (ago(session.recency()))
            }
        }
    }
}
