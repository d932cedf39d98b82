//! How a session is named and summed up, wherever it is shown.

use crossdex_session::{Session, SessionId, SessionRecord, State, Verdict, names, without_hints};
use maud::{Markup, html};

use crate::format::short;
use crate::items::counts;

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

/// What it is called everywhere on the page.
pub(crate) fn title(session: &SessionRecord) -> String {
    let is_named = session.preview.is_empty()
        || !names::is_made_up(&session.name, session.session_id, session.race_id);
    let words = match &session.title {
        Some(title) => title,
        None if is_named => return session.name.clone(),
        None => &session.preview,
    };
    if session.race_id.is_none() || *words == session.name {
        return words.clone();
    }
    // Entrants share their words, and a list cuts off the end. Their names end in their numbers.
    let number = session.name.rsplit('-').next().unwrap_or_default();
    format!(
        "{number}: {}",
        words.strip_suffix(&format!("-{number}")).unwrap_or(words)
    )
}

/// Its agent, and its model if that is known.
pub(crate) fn model(session: &Session) -> String {
    match &session.settings.model {
        Some(model) => format!("{}:{model}", session.agent),
        None => session.agent.clone(),
    }
}

/// The lines that its job has added and removed, if that is known.
pub(crate) fn lines(session: &Session) -> Markup {
    let changes = session.job.as_ref().and_then(|job| job.changes.as_ref());
    html! { @if let Some(changes) = changes.filter(|changes| changes.files > 0) { (counts(changes.added, changes.removed)) } }
}

pub(crate) fn state(session: &Session) -> Markup {
    let (colour, word) = match session.state() {
        State::Done if session.group() == crossdex_session::Group::Stuck => ("bad", "conflict"),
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
    html! { @if let Some(reason) = session.reason() { p.notice.bad[is_bad] { (without_hints(&reason)) } } }
}

/// What is known of a job's files, in a few words each.
pub(crate) fn findings(session: &Session) -> Vec<Markup> {
    let changes = session.job.as_ref().and_then(|job| job.changes.as_ref());
    let check = session.verdict().map(|check| check.has_passed());
    let review = session
        .review()
        .map(|review| review.verdict == Verdict::Passed);
    let has_conflicts = changes.is_some_and(|changes| !changes.conflicts.is_empty());
    let all = [
        (check == Some(true), "good", "check passed"),
        (check == Some(false), "bad", "check failed"),
        (review == Some(true), "good", "review passed"),
        (review == Some(false), "bad", "review failed"),
        (
            changes.is_some_and(|changes| changes.files == 0) && !has_conflicts,
            "",
            "no changes",
        ),
        (
            changes.is_some_and(|changes| !changes.tests.is_empty()),
            "waiting",
            "changed tests",
        ),
        (
            session.verdict().is_some_and(|check| check.lacked_set_up),
            "waiting",
            "setup not rerun",
        ),
        (has_conflicts, "bad", "conflicts"),
    ];
    let found = all.into_iter().filter(|(applies, ..)| *applies);
    found
        .map(|(_, colour, words)| html! { span class=(colour) { (words) } })
        .collect()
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
            @for finding in findings(session) { (finding) }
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
