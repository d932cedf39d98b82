//! The panel above a diff: whether that is still true, what the check and the reviewer said, and what can be done.

use axum::extract::{Path, Query};
use crossdex_session::{Activity, Diff, DiffScope, Result, Session, SessionId, State, Verdict};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use url::form_urlencoded::Serializer;

use crate::heading::route;
use crate::state::{Hosted, Reply, ShownHost};
use crate::{deletion, going_on};

const EVENTS_AT_ONCE: u64 = 100;
const LONGEST_OUTPUT: usize = 64 << 10;

/// What the diff below the panel has shown.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Shown {
    turn: String,
    into: String,
    /// What the target would have, and the session's own files.
    tree: String,
    own: String,
    has_files: bool,
    has_conflicts: bool,
    has_markers: bool,
    has_unchosen: bool,
    pub(super) has_target: bool,
}

/// The end of what a session's last check has printed.
#[derive(Default)]
pub(super) struct Output {
    text: String,
    has_failed: bool,
}

impl Output {
    /// Whether it is that of a check of the merged files, which has failed the job.
    fn is_of_a_red_merge(&self, session: &Session) -> bool {
        self.has_failed && session.state() == State::Failed && session.failed_check().is_none()
    }
}

fn own_tree(diff: &Diff) -> String {
    diff.worktree_tree.clone().unwrap_or(diff.tree.clone())
}

impl Shown {
    pub(super) fn of(session: &Session, scope: &DiffScope, diff: &Diff) -> Self {
        let target = session
            .worktree
            .as_ref()
            .and_then(|worktree| worktree.target.as_ref());
        Self {
            turn: scope.turn.clone().unwrap_or_default(),
            into: scope.into.clone().unwrap_or_default(),
            tree: diff.tree.clone(),
            own: own_tree(diff),
            has_files: !diff.files.is_empty(),
            has_conflicts: !diff.conflicts.is_empty(),
            has_markers: !diff.marked.is_empty(),
            has_unchosen: !diff.unchosen.is_empty(),
            has_target: scope.into.is_some()
                || target.is_some_and(|target| diff.branches.contains(target)),
        }
    }

    pub(super) fn as_query(&self) -> String {
        let mut query = Serializer::new(String::new());
        for (name, value) in serde_json::json!(self).as_object().into_iter().flatten() {
            query.append_pair(
                name,
                &value.as_str().map_or(value.to_string(), str::to_owned),
            );
        }
        query.finish()
    }
}

/// The end of what its last check has printed so far, if nothing but its verdict has happened since.
pub(super) async fn check_output(host: &ShownHost, session: &Session) -> Result<Output> {
    let logs = &host.store.logs;
    let end = logs.load(session.session_id).await?.head + 1;
    let mut pieces = Vec::new();
    let mut length = 0;
    let mut has_failed = false;
    for event in logs
        .events_before(session.session_id, end, EVENTS_AT_ONCE)
        .await?
        .iter()
        .rev()
    {
        if let Some(text) = event.body.output_text() {
            length += text.len();
            has_failed |= event.body.is_end_of_failed_check();
            pieces.push(text.to_owned());
        } else if matches!(event.body, crossdex_session::Body::RunStarted { .. }) {
            return Ok(Output::default());
        }
        if event.body.is_start_of_check() || length > LONGEST_OUTPUT {
            break;
        }
    }
    pieces.reverse();
    Ok(Output {
        text: pieces.join("\n"),
        has_failed,
    })
}

pub(crate) async fn live(
    host: Hosted,
    Path(id): Path<SessionId>,
    Query(shown): Query<Shown>,
) -> Reply<String> {
    let session = host.sessions.looked_at(host.sessions.get(id).await?).await;
    let changes = session.job.as_ref().and_then(|job| job.changes.as_ref());
    let now = match changes.filter(|_| session.is_worth_a_look() && shown.turn.is_empty()) {
        Some(changes) => changes.tree.clone(),
        None => {
            let turn = Some(shown.turn.clone()).filter(|turn| !turn.is_empty());
            let now = host
                .sessions
                .diff(
                    id,
                    DiffScope {
                        turn,
                        outline: true,
                        ..DiffScope::default()
                    },
                )
                .await;
            now.map(|diff| own_tree(&diff)).unwrap_or_default()
        }
    };
    let output = check_output(&host, &session).await?;
    Ok(panel(&session, &shown, now != shown.own, &output).0)
}

pub(super) fn panel(session: &Session, shown: &Shown, is_stale: bool, output: &Output) -> Markup {
    // A job with no check is at work for a moment after its turn, and a merge waits for that.
    let is_about_to_end = session.activity == Activity::Idle && session.state() == State::Working;
    let is_at_rest = !session.is_under_way() || is_about_to_end;
    html! {
        div.panel.verdict id={ "verdict-" (session.session_id) } tabindex="-1" data-live {
            div.line.wraps {
                p.bad[is_stale] role="status" {
                    @if is_stale { "What you have read is out of date: the files have changed." }
                    @else if !is_at_rest { "It is still at work, so this may change." }
                    @else if !shown.turn.is_empty() { "This is turn " (shown.turn) " alone. Merge is under the whole job." }
                    @else if session.is_merged && !shown.has_files { "It is merged." }
                    @else { "The diff is up to date." }
                }
                button.primary[is_stale].plain[!is_stale] data-again { "Load it again" }
            }
            (check(session, output))
            (review(session))
            (going_on::form(session))
            @if is_at_rest && !is_stale && shown.turn.is_empty() && session.worktree.is_some() { (landing(session, shown, output.is_of_a_red_merge(session))) }
            @if is_at_rest { (other_actions(session, shown, is_stale, output.is_of_a_red_merge(session))) }
        }
    }
}

fn check(session: &Session, output: &Output) -> Markup {
    let is_running = matches!(session.state(), State::Checking | State::Merging);
    let verdict = session.verdict().filter(|_| !is_running);
    let is_red = output.is_of_a_red_merge(session);
    // After an undo, the last output is of other files.
    let is_current = is_running
        || is_red
        || verdict.is_some_and(|check| check.has_passed() != output.has_failed);
    let text = Some(&*output.text).filter(|text| is_current && !text.is_empty());
    let text = text.or(verdict.map(|check| &*check.output));
    let (colour, words) = match verdict {
        _ if is_running => ("working", "The check is running".to_owned()),
        Some(check) if !check.has_passed() => (
            "bad",
            format!("The check failed with code {}", check.exit_code),
        ),
        _ if is_red => ("bad", "The merged files failed the check".to_owned()),
        Some(_) => ("good", "The check passed".to_owned()),
        None if session.standing_check().is_some() => {
            ("waiting", "These files have not been checked".to_owned())
        }
        None => return html! { p.quiet { "It has no check." } },
    };
    let command = verdict
        .map(|check| &*check.command)
        .or(session.standing_check());
    html! {
        details.card.check open[colour != "good" && text.is_some()] {
            summary { strong class=(colour) { (words) } code { (command.unwrap_or_default()) } }
            pre tabindex="0" data-tail { (text.unwrap_or("It has not run on these files.")) }
        }
    }
}

fn review(session: &Session) -> Markup {
    let Some(job) = session.job.as_ref().filter(|job| job.plan.review.is_some()) else {
        return html! {};
    };
    let Some(review) = &job.review else {
        return html! { p.waiting { "It has had no review yet." } };
    };
    let (colour, words) = match review.verdict {
        Verdict::Passed => ("good", "The reviewer passed it"),
        Verdict::Objected => ("bad", "The reviewer objects"),
        Verdict::Unclear => ("bad", "The reviewer gave no clear verdict"),
    };
    html! {
        details.card.opinion open[review.verdict != Verdict::Passed] {
            summary { strong class=(colour) { (words) } @if session.review().is_none() { span.waiting { "The files have changed since" } } }
            pre.wrapped tabindex="0" { (review.text) }
        }
    }
}

fn landing(session: &Session, shown: &Shown, is_red: bool) -> Markup {
    let target = session
        .worktree
        .as_ref()
        .and_then(|worktree| worktree.target.as_deref());
    let into = Some(&*shown.into)
        .filter(|into| !into.is_empty())
        .or(target)
        .unwrap_or_default();
    let is_sound = session.state().is_a_success() || session.state() == State::Unchecked;
    let form = |class: &str, fields: Markup| {
        html! {
            form class=(class) id={ (class) "-" (session.session_id) } data-post=(route(session, "merge")) {
                input type="hidden" name="tree" value=(shown.tree);
                input type="hidden" name="into" value=(shown.into);
                @if shown.has_unchosen { label.choice { input type="checkbox" name="as-it-is" required; "Take the file that conflicted as it is now, and lose the other side's change" } }
                (fields)
            }
        }
    };
    html! {
        @if !shown.has_files && !shown.has_unchosen {
        } @else if !shown.has_target {
            p.bad { "It has no branch to be merged into. Choose one below." }
        } @else if shown.has_conflicts {
            p.bad { "It conflicts with " (into) "." }
            (form("resolve", html! {
                // Nothing is merged by this, whatever its verdicts are.
                input type="hidden" name="force" value="on" disabled[session.objection().is_none()];
                div.actions { button.primary name="resolve" value="on" { "Ask the agent to resolve it" } }
            }))
        } @else if shown.has_markers {
            p.bad { "Its files still have the markers of a conflict." }
            form.resolve data-post=(route(session, "resolve")) { div.actions { button.primary { "Ask the agent to resolve it" } } }
        } @else if is_sound && session.objection().is_none() {
            (form("merge", html! { div.actions { button.primary { "Merge into " (into) } } }))
        } @else {
            @if is_red && session.objection().is_none() {
                (form("mend", html! { div.actions { button.primary name="resolve" value="on" { "Ask the agent to mend it" } button { "Try the merge again" } } }))
            }
            details.forcing {
                summary { "Merge it although it has not passed…" }
                @if session.objection().is_none() && !is_red {
                    (form("force", html! { div.actions { button.bad { "Merge unfinished work into " (into) } } }))
                } @else {
                    (form("force", html! { div.actions { button.bad name="force" value="on" { "Merge into " (into) " with no check" } } }))
                }
            }
        }
    }
}

fn other_actions(session: &Session, shown: &Shown, is_stale: bool, is_red: bool) -> Markup {
    let id = session.session_id;
    let has_work = shown.has_files || shown.has_unchosen;
    let is_the_job = session.worktree.is_some() && shown.turn.is_empty() && !is_stale;
    html! {
        div.actions.wraps.more id={ "more-" (id) } {
            form.recheck data-post=(route(session, "check")) { @if session.standing_check().is_some() && !is_red { button { "Run the check again" } } }
            form.undo.actions data-post=(route(session, "undo")) {
                @if session.last_run_at.is_some() { button { "Undo the last turn" } }
                @if session.undos > 0 { button.plain name="redo" value="on" { "Redo" } }
            }
            @if is_the_job && shown.has_files {
                details.pushing id={ "pushing-" (id) } {
                    summary { "Push…" }
                    form.panel data-post=(route(session, "push")) {
                        input type="hidden" name="own" value=(shown.own);
                        label { "The remote's branch" input name="branch" placeholder=[session.worktree.as_ref().map(|worktree| &worktree.branch)] autocapitalize="off" spellcheck="false"; }
                        label.choice { input type="checkbox" name="pr"; "Open a pull request" }
                        div.actions { button { "Push" } }
                    }
                }
            }
            @if is_the_job { (deletion::form(session, has_work.then_some(&*shown.own))) }
        }
    }
}
