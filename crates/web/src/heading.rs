//! How a session is named and summed up, wherever it is shown.

use crossdex_session::{Session, SessionId, State};
use maud::{Markup, html};

use crate::format::short;

/// The views of one session.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tab {
    Conversation,
    Changes,
    Manage,
}

pub(crate) fn address(id: SessionId) -> String {
    format!("#/sessions/{id}")
}

/// Of one of the session's routes, from the page.
pub(crate) fn route(session: &Session, name: &str) -> String {
    format!("ui/sessions/{}/{name}", session.session_id)
}

pub(crate) fn title(session: &Session) -> &str {
    match &session.title {
        Some(title) => title,
        None if session.preview.is_empty() => &session.name,
        None => &session.preview,
    }
}

pub(crate) fn state(session: &Session) -> Markup {
    let (colour, word) = match session.state() {
        State::Working if session.retrying.is_some() => ("bad", "retrying"),
        state @ State::Waiting => ("waiting", state.word()),
        state if state.goes_on() => ("working", state.word()),
        state @ State::NeedsApproval => ("waiting", state.word()),
        state @ (State::Idle | State::Paused) => ("", state.word()),
        state @ (State::Done | State::Merged) => ("good", state.word()),
        state => ("bad", state.word()),
    };
    html! { span class={ "state " (colour) } { (word) } }
}

/// Why it has its state.
pub(crate) fn reason(session: &Session) -> Markup {
    let is_bad = !session.state().goes_on() && !session.state().is_a_success();
    html! { @if let Some(reason) = session.reason() { p.notice.bad[is_bad] { (reason) } } }
}

/// What is known of a job's files, in a few words each.
pub(crate) fn findings(session: &Session) -> Vec<String> {
    let changes = session.job.as_ref().and_then(|job| job.changes.as_ref());
    let verdict = session.verdict().map(|check| {
        if check.has_passed() {
            "check passed"
        } else {
            "check failed"
        }
    });
    let words = [
        verdict,
        changes
            .filter(|changes| changes.files == 0)
            .map(|_| "no changes"),
        changes
            .filter(|changes| !changes.tests.is_empty())
            .map(|_| "changed tests"),
        changes
            .filter(|changes| !changes.conflicts.is_empty())
            .map(|_| "conflicts"),
    ];
    words.into_iter().flatten().map(str::to_owned).collect()
}

pub(crate) fn cost(session: &Session) -> String {
    if session.cost_usd.is_some() {
        session.cost_in_words()
    } else {
        "cost unknown".to_owned()
    }
}

pub(crate) fn heading(session: &Session, shown: Tab) -> Markup {
    let total = session.usage.total;
    let tokens = total.input_tokens.saturating_add(total.output_tokens);
    let tab = |tab, path, words| {
        html! {
            a.writes[tab != Tab::Conversation] href={ (address(session.session_id)) (path) } aria-current=[(tab == shown).then_some("page")] { (words) }
        }
    };
    html! {
        div.line { h1 { (title(session)) } (state(session)) }
        p.facts {
            span { (cost(session)) }
            span { (session.agent) }
            @for finding in findings(session) { span { (finding) } }
            @for fact in [&session.settings.model, &session.node].into_iter().flatten() { span { (fact) } }
            @if tokens > 0 { span { (short(tokens as f64)) " tokens" } }
            @if session.archived { span { "archived" } }
            span { (session.project().display()) }
            @if let Some(worktree) = &session.worktree { span { (worktree.branch) } }
        }
        @if session.job.is_some() && session.reason() != session.last_turn_error { (reason(session)) }
        nav.tabs aria-label="This session" {
            (tab(Tab::Conversation, "", "Conversation"))
            (tab(Tab::Changes, "/review", "Changes"))
            (tab(Tab::Manage, "/manage", "Manage"))
            @if let Some(race) = session.race_id { a href={ "#/races/" (race) } { "Race" } }
        }
    }
}
