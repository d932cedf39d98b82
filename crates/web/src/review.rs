//! A session's whole diff, with Merge and Discard.

use axum::Json;
use axum::extract::Path;
use crossdex_session::{
    Activity, Diff, DiffScope, FileDiff, Merge, MergeOutcome, Session, SessionId, State, visible,
};
use maud::{Markup, html};

use crate::form::{Form, Posted, done, go};
use crate::heading::{Tab, address, heading, route};
use crate::state::{Hosted, Reply, off_thread};
use crate::{items, manage};

/// A longer file starts folded.
const LINES_SHOWN_UNASKED: u64 = 500;

pub(crate) async fn page(host: Hosted, Path(id): Path<SessionId>) -> Reply<String> {
    let session = host.sessions.looked_at(host.sessions.get(id).await?).await;
    Ok(html! { div #heading data-live { (heading(&session, Tab::Changes)) } div.sheet.wide { (place_for_diff(&session)) } }.0)
}

/// It is loaded again only when the user asks, so that what is merged is what was read.
pub(crate) fn place_for_diff(session: &Session) -> Markup {
    html! { div.review data-load=(route(session, "diff")) {} }
}

pub(crate) async fn diff(host: Hosted, Path(id): Path<SessionId>) -> Reply<String> {
    let session = host.sessions.get(id).await?;
    let diff = host.sessions.diff(id, DiffScope::default()).await?;
    Ok(off_thread(move || whole_diff(&session, &diff).0).await?)
}

fn whole_diff(session: &Session, diff: &Diff) -> Markup {
    let files = &diff.files;
    // A job with no check is at work for a moment after its turn, and a merge waits for that.
    let is_about_to_end = session.activity == Activity::Idle && session.state() == State::Working;
    let is_idle = !session.is_under_way() || is_about_to_end;
    let sum = |count: fn(&FileDiff) -> u64| files.iter().map(count).sum();
    html! {
        @if !is_idle { p.notice { "It is still at work, so this may change." } }
        @if let Some(check) = session.failed_check() {
            details.card open { summary.bad { "The check failed: " code { (check.command) } } pre { (check.output) } }
        }
        @for warning in &diff.warnings { p.notice { "Note: " (warning) "." } }
        div.line { span {
            @match files.len() { 0 => "No file has changed.", 1 => "1 file ", count => { (count) " files " } }
            @if !files.is_empty() { (items::counts(sum(|file| file.added), sum(|file| file.removed))) }
        } button.plain data-again { "Load it again" } }
        @for one in files { (file(one)) }
        @if let (true, Some(worktree)) = (is_idle, &session.worktree) {
            @if !files.is_empty() {
                form.panel.merge data-post=(route(session, "merge")) {
                    input type="hidden" name="tree" value=(diff.tree);
                    @if worktree.target.is_none() { label { "Into the branch" input name="into" required autocapitalize="off"; } }
                    label.choice { input type="checkbox" name="resolve"; "On a conflict, ask the agent to resolve it" }
                    label.choice.quiet { input type="checkbox" name="as-it-is"; "Take a binary or deleted file that conflicted as it is" }
                    @if !session.state().is_a_success() || session.failed_check().is_some() {
                        label.choice.quiet { input type="checkbox" name="force"; "Merge it although it has not passed, and run no check" }
                    }
                    div.actions { button.primary { "Merge" @if let Some(branch) = &worktree.target { " into " (branch) } } }
                }
            }
            (manage::deletion(session, diff.worktree_tree.as_deref()))
        }
    }
}

fn file(file: &FileDiff) -> Markup {
    // Git's other lines before the first hunk say what the summary cannot: new, deleted, binary, a mode.
    let is_noise = |line: &&str| {
        ["diff --git ", "index ", "--- ", "+++ "]
            .iter()
            .any(|start| line.starts_with(start))
    };
    let (head, hunks) = file.patch.split_at(
        file.patch
            .find("\n@@")
            .map_or(file.patch.len(), |at| at + 1),
    );
    let lines = head
        .lines()
        .filter(|line| !is_noise(line))
        .chain(hunks.split_terminator('\n'));
    // A change of line endings would otherwise look like none.
    let has_both_endings = hunks
        .split_terminator('\n')
        .any(|line| !line.starts_with(['@', '\\']) && !line.ends_with('\r'));
    let shown = |line: &str| match line.strip_suffix('\r') {
        Some(line) if has_both_endings => format!("{}␍", visible::in_file(line)),
        bare => visible::in_file(bare.unwrap_or(line)).to_string(),
    };
    html! {
        details.card open[file.added + file.removed <= LINES_SHOWN_UNASKED] {
            summary { code { (visible::all(&file.paths())) } (items::counts(file.added, file.removed)) }
            @if file.patch.is_empty() { p.empty { "The diff is too long to show." } } @else { (items::diff(lines.map(shown))) }
        }
    }
}

pub(crate) async fn merge(
    host: Hosted,
    Path(id): Path<SessionId>,
    Json(form): Json<Form>,
) -> Posted {
    let [into, tree] = ["into", "tree"].map(|name| form.get(name).map(str::to_owned));
    let merge = Merge {
        into,
        tree,
        resolve: form.has("resolve"),
        force: form.has("force"),
        as_it_is: form.has("as-it-is"),
        ..Merge::default()
    };
    let merged = host.sessions.merge(id, merge).await?;
    let notes: String = merged
        .warnings
        .iter()
        .map(|note| format!(" Note: {note}."))
        .collect();
    match merged.outcome {
        MergeOutcome::Merged { into, commit } => {
            done(format!("Merged into {into}, as {commit:.12}.{notes}"))
        }
        MergeOutcome::NothingToMerge { into } => {
            done(format!("{into} has all of it already.{notes}"))
        }
        MergeOutcome::Resolving { files, .. } => {
            go(address(id), vec![MergeOutcome::resolving_in_words(&files)])
        }
    }
}
