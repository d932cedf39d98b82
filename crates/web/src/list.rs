//! The list of sessions: first what needs the user, then what can land, what is at work, and the rest.

use axum::extract::Query;
use crossdex_session::{self as session, Group, Result, Scope, Session, State, without_hints};
use maud::{Markup, html};
use serde::Deserialize;
use url::form_urlencoded::byte_serialize;

use crate::format::ago;
use crate::heading::{address, cost, findings, lines, model, state, title};
use crate::state::{Asker, Hosted, Reply, ShownHost};

/// Of each group, until the user asks for more.
const LISTED: usize = 30;
const MOST_LISTED: usize = 1000;
const MOST_FOUND: usize = 100;
/// Each with its id and its heading.
const SECTIONS: [(&str, &str, &[Group]); 6] = [
    ("needs-you", "Needs you", &[Group::Asking, Group::Stuck]),
    ("ready", "Ready to land", &[Group::Ready]),
    ("at-work", "At work", &[Group::AtWork]),
    ("queued", "Queued", &[Group::Queued]),
    ("merged", "Merged", &[Group::Merged]),
    ("others", "Others", &[Group::Other]),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Filter {
    search: String,
    archived: bool,
    /// The address of the view beside the list.
    shown: String,
    /// A section's id, once for each time that the user has asked for more of it.
    more: String,
}

/// A part of the list.
struct Section {
    id: &'static str,
    heading: &'static str,
    sessions: Vec<Session>,
    count: u64,
}

/// The most recent that match, over as many pages as it takes.
pub(crate) async fn newest(
    host: &ShownHost,
    mut query: session::Query,
    most: usize,
) -> Result<Vec<Session>> {
    let mut all = Vec::new();
    while all.len() < most && query.page_token.as_deref() != Some("") {
        query.page_size = Some(most - all.len());
        let page = host.sessions.list(query.clone()).await?;
        all.extend(page.sessions);
        query.page_token = Some(page.next_page_token);
    }
    Ok(all)
}

async fn sections(
    host: &ShownHost,
    wanted: &[(&'static str, &'static str, &[Group])],
    more: &str,
) -> Result<Vec<Section>> {
    let counts = host.store.logs.count_groups().await?;
    let mut sections = Vec::new();
    for &(id, heading, groups) in wanted {
        let times = more.split(' ').filter(|other| *other == id).take(4).count();
        let most = (LISTED << (2 * times)).min(MOST_LISTED);
        let mut section = Section {
            id,
            heading,
            sessions: Vec::new(),
            count: 0,
        };
        for (group, count) in groups
            .iter()
            .filter_map(|group| counts.get_key_value(group))
        {
            let of_it = session::Query {
                group: Some(*group),
                ..Default::default()
            };
            section.sessions.extend(newest(host, of_it, most).await?);
            section.count += count;
        }
        sections.push(section);
    }
    Ok(sections)
}

/// Those in which the words were said, and those whose name, title or folder has them.
async fn found(host: &ShownHost, words: &str, archived: bool) -> Result<Vec<Session>> {
    let among = session::Query {
        archived: Some(archived),
        ..Default::default()
    };
    let wanted = Some(words.to_owned());
    let queries = [
        session::Query {
            words: wanted.clone(),
            ..among.clone()
        },
        session::Query {
            search: wanted.clone(),
            ..among.clone()
        },
        session::Query {
            folder: wanted,
            ..among
        },
    ];
    let mut all: Vec<Session> = Vec::new();
    for query in queries {
        for session in newest(host, query, MOST_FOUND).await? {
            if !all
                .iter()
                .any(|other| other.session_id == session.session_id)
            {
                all.push(session);
            }
        }
    }
    Ok(all)
}

pub(crate) async fn list(
    host: Hosted,
    caller: Asker,
    Query(filter): Query<Filter>,
) -> Reply<String> {
    let mut shown = sections(&host, &SECTIONS, &filter.more).await?;
    let needs = html! {
        div #needs hidden data-scope=(serde_json::json!(caller.scope).as_str().unwrap_or_default()) {
            @for session in shown.iter().flat_map(|section| &section.sessions) { (need(session)) }
        }
    };
    let words = filter.search.trim();
    let mut if_none = "No sessions yet.";
    if !words.is_empty() {
        let sessions = found(&host, words, filter.archived).await?;
        if_none = match sessions.is_empty()
            && !filter.archived
            && !found(&host, words, true).await?.is_empty()
        {
            true => "Only archived sessions match.",
            false => "No session matches.",
        };
        shown = vec![Section {
            id: "found",
            heading: "Found",
            count: sessions.len() as u64,
            sessions,
        }];
    } else if filter.archived {
        shown = sections(
            &host,
            &[("old", "Archived", &[Group::Archived])],
            &filter.more,
        )
        .await?;
        if_none = "No session is archived.";
    }
    shown.retain(|section| !section.sessions.is_empty());
    let list = html! {
        (needs)
        @for section in &shown {
            section id={ "group-" (section.id) } {
                div.line {
                    h2 { (section.heading) " " small { (section.count) } }
                    @if section.sessions.iter().filter(|session| can_be_chosen(session)).count() > 1 {
                        button.plain.writes type="button" data-all aria-label={ "Choose all under " (section.heading) } { "Choose all" }
                    }
                }
                @for session in &section.sessions { (row(session, &filter, caller.scope)) }
                @match section.sessions.len() {
                    MOST_LISTED.. => p.empty { "Search to find older ones." },
                    listed if (listed as u64) < section.count => button.plain type="button" data-more=(section.id) { "Show more" },
                    _ => {},
                }
            }
        }
        @if shown.is_empty() { p.empty { (if_none) } }
    };
    Ok(list.0)
}

fn can_be_chosen(session: &Session) -> bool {
    session.worktree.is_some() && !session.is_under_way()
}

/// The script notifies of each id that is new.
fn need(session: &Session) -> Markup {
    let asks = session.state() == State::NeedsApproval;
    let (news, since) = match session.state() {
        state if state.goes_on() || state == State::Unchecked => return html! {},
        _ if session.last_run_at.is_none() && session.job.is_none() => return html! {},
        State::Merged => ("is merged", session.recency()),
        State::NeedsApproval => ("needs approval", session.last_event_at),
        State::Idle | State::Paused | State::Done => ("is done", session.recency()),
        State::Failed => ("has failed", session.recency()),
        State::AtLimit(_) => ("has reached a limit", session.recency()),
        _ => ("has stopped", session.recency()),
    };
    html! {
        span.asks[asks].pushed[asks || session.job.is_some()] id={ "need-" (session.session_id) "-" (since.0) } data-view=(address(session.session_id)) {
            (title(session)) " " (news)
        }
    }
}

/// The view that its user most likely wants.
fn view_of(session: &Session, filter: &Filter, scope: Scope) -> String {
    let address = address(session.session_id);
    let has_work = session
        .job
        .as_ref()
        .and_then(|job| job.changes.as_ref())
        .is_some_and(|changes| changes.files > 0 || !changes.conflicts.is_empty());
    if session.matching_line.is_some() {
        format!(
            "{address}?find={}",
            String::from_iter(byte_serialize(filter.search.trim().as_bytes()))
        )
    } else if scope == Scope::Full && has_work && can_be_chosen(session) && !session.is_merged {
        format!("{address}/review")
    } else {
        address
    }
}

fn row(session: &Session, filter: &Filter, scope: Scope) -> Markup {
    let title = title(session);
    let preview =
        Some(&session.preview).filter(|preview| !preview.is_empty() && !title.ends_with(*preview));
    let reason = session
        .reason()
        .filter(|_| session.group() == Group::Stuck && session.failed_check().is_none());
    let reason = reason.map(|reason| without_hints(&format!("{reason:.300}")));
    let is_shown = filter.shown.starts_with(&address(session.session_id));
    html! {
        div.row id={ "row-" (session.session_id) } {
            @if can_be_chosen(session) {
                label.writes { input type="checkbox" form="chosen" name="session" value=(session.session_id) aria-label={ "Choose " (title) }; }
            }
            a.session id={ "session-" (session.session_id) } href=(view_of(session, filter, scope)) aria-current=[is_shown.then_some("page")] {
                span.line { strong { (title) } (state(session)) }
                @if let Some(line) = session.matching_line.as_ref().or(reason.as_ref()).or(preview) { span.preview { (line) } }
                @let findings = findings(session);
                @if session.job.is_some() { span.findings { (lines(session)) @for finding in findings { " " (finding) } } }
                span.line.quiet {
                    span { (cost(session)) " · " (model(session)) " · " (session.project().file_name().unwrap_or_default().display()) }
                    (ago(session.recency()))
                }
            }
        }
    }
}
