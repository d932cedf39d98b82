//! Landing or discarding several jobs: a sheet that says what would happen, and then each one's result.
//!
//! A batch goes on when the page is closed. Only this process knows its results.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::{Path, Query};
use axum::{Extension, Json};
use crossdex_session::{
    Diff, DiffScope, Error, Merge, MergeOutcome, Result, Session, SessionId, Sessions,
    without_hints,
};
use indexmap::IndexMap;
use maud::{Markup, html};
use serde::Deserialize;
use uuid::Uuid;

use crate::deletion::{self, WAY_BACK};
use crate::discarded;
use crate::form::{Form, Posted, go};
use crate::heading::{address, findings, state, title};
use crate::items::counts;
use crate::state::{Asker, Hosted, Reply, invalid};

const MOST_JOBS: usize = 200;
const BATCHES_KEPT: usize = 20;

/// What is done with each job.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Land,
    Discard,
}

/// How far one job has come.
#[derive(Clone)]
enum Progress {
    Waiting,
    Begun,
    Done(Markup),
    Refused(String),
}

#[derive(Clone)]
struct Entry {
    id: SessionId,
    title: String,
    /// Its files as the sheet had them.
    tree: String,
    progress: Progress,
}

#[derive(Clone)]
struct Batch {
    action: Action,
    entries: Vec<Entry>,
}

/// The last few, by the key of the form that began each.
#[derive(Clone, Default)]
pub(crate) struct Batches(Arc<Mutex<IndexMap<Uuid, Batch>>>);

impl Batches {
    fn all(&self) -> MutexGuard<'_, IndexMap<Uuid, Batch>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, key: Uuid, place: usize, progress: Progress) {
        if let Some(batch) = self.all().get_mut(&key) {
            batch.entries[place].progress = progress;
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Chosen {
    ids: String,
}

fn session_id(text: &str) -> Result<SessionId> {
    text.parse().map_err(|_| invalid("That is no session."))
}

fn check_count(count: usize) -> Result<()> {
    match count {
        1..=MOST_JOBS => Ok(()),
        _ => Err(invalid(format!("Choose 1 to {MOST_JOBS} jobs."))),
    }
}

/// Leads from the list to the sheet. The oldest job comes first.
pub(crate) async fn choose(Path(action): Path<Action>, Json(form): Json<Form>) -> Posted {
    let mut ids = form.all("session");
    check_count(ids.len())?;
    ids.reverse();
    let word = if action == Action::Land {
        "land"
    } else {
        "discard"
    };
    go(format!("#/batch/{word}?ids={}", ids.join(",")), Vec::new())
}

pub(crate) async fn sheet(
    host: Hosted,
    Path(action): Path<Action>,
    Query(chosen): Query<Chosen>,
) -> Reply<String> {
    check_count(chosen.ids.split(',').count())?;
    let mut jobs = Vec::new();
    for id in chosen.ids.split(',') {
        let id = session_id(id)?;
        if let Ok(session) = host.sessions.get(id).await {
            jobs.push((session, host.sessions.diff(id, DiffScope::outline()).await));
        }
    }
    let (word, path) = match action {
        Action::Land => ("Land", "land"),
        Action::Discard => ("Discard", "discard"),
    };
    let sheet = html! {
        form #batch .sheet data-post={ "ui/batch/" (path) "/start" } {
            h1 { (word) " these jobs" }
            @match action {
                Action::Land => p { "They are merged one after another. One whose check fails on the merged files, or that has changed since now, is left as it is." },
                Action::Discard => p { "Their conversations are deleted for good, and their branches with the work below. " (WAY_BACK) },
            }
            ul.results { @for (session, diff) in &jobs { li { (what_it_has(session, diff, action)) } } }
            div.actions { button.primary[action == Action::Land].bad[action == Action::Discard] { (word) } a.button href="#/" { "Back" } }
        }
    };
    Ok(sheet.0)
}

fn what_it_has(session: &Session, diff: &Result<Diff>, action: Action) -> Markup {
    html! {
        div.line { a href={ (address(session.session_id)) "/review" } { (title(session)) } (state(session)) }
        @match diff {
            _ if action == Action::Land && !session.state().is_a_success() => p.bad { "It is left out, since it has not passed. Read it under its Changes." },
            Ok(diff) => p.findings {
                input type="hidden" name="job" value={ (session.session_id) " " (diff.worktree_tree.as_deref().unwrap_or_default()) };
                @match diff.files.len() {
                    0 => "No work that is not merged",
                    count => {
                        (count) @if count == 1 { " file " } @else { " files " }
                        (counts(diff.files.iter().map(|file| file.added).sum(), diff.files.iter().map(|file| file.removed).sum()))
                    },
                }
                @for finding in findings(session) { " " (finding) }
                @for warning in &diff.warnings { br; "Note: " (without_hints(warning)) }
            },
            Err(error) => p.bad { "It is left out: " (without_hints(&error.to_string())) },
        }
    }
}

pub(crate) async fn start(
    host: Hosted,
    caller: Asker,
    Extension(batches): Extension<Batches>,
    Path(action): Path<Action>,
    Json(form): Json<Form>,
) -> Posted {
    if !form.has("job") {
        return Err(invalid("All of these are left out.").into());
    }
    check_count(form.all("job").len())?;
    let mut entries = Vec::new();
    for job in form.all("job") {
        let (id, tree) = job.split_once(' ').unwrap_or_default();
        let id = session_id(id)?;
        let title = host
            .sessions
            .get(id)
            .await
            .map_or("A deleted session".to_owned(), |session| title(&session));
        entries.push(Entry {
            id,
            title,
            tree: tree.to_owned(),
            progress: Progress::Waiting,
        });
    }
    let key = form.key;
    let view = format!("#/batches/{key}");
    {
        let mut all = batches.all();
        if all.contains_key(&key) {
            return go(view, Vec::new());
        }
        all.insert(
            key,
            Batch {
                action,
                entries: entries.clone(),
            },
        );
        if all.len() > BATCHES_KEPT {
            all.shift_remove_index(0);
        }
    }
    let sessions = caller.0.view_of(host.sessions.clone());
    tokio::spawn(async move {
        for (place, entry) in entries.iter().enumerate() {
            batches.note(key, place, Progress::Begun);
            let ended = match action {
                Action::Land => land(&*sessions, entry).await,
                Action::Discard => discard(&*sessions, entry).await,
            };
            let refused = |error: Error| Progress::Refused(without_hints(&error.to_string()));
            batches.note(key, place, ended.map_or_else(refused, Progress::Done));
        }
    });
    go(view, Vec::new())
}

async fn land(sessions: &dyn Sessions, entry: &Entry) -> Result<Markup> {
    let diff = sessions.diff(entry.id, DiffScope::outline()).await?;
    let state = sessions.get(entry.id).await?.state();
    if !state.is_a_success() {
        return Err(Error::Conflict(format!(
            "nothing was merged: it now stands at “{}”",
            state.word()
        )));
    }
    if diff.worktree_tree.as_ref() != Some(&entry.tree) {
        return Err(Error::Conflict(
            "nothing was merged: its files have changed since you chose it".to_owned(),
        ));
    }
    let merged = sessions
        .merge(
            entry.id,
            Merge {
                tree: Some(diff.tree),
                ..Merge::default()
            },
        )
        .await?;
    Ok(html! {
        @match merged.outcome {
            MergeOutcome::Merged { into, commit } => { "Merged into " (into) ", as " (format!("{commit:.12}")) "." },
            MergeOutcome::NothingToMerge { into } => { (into) " has all of it already." },
            MergeOutcome::Resolving { files, .. } => (MergeOutcome::resolving_in_words(&files)),
        }
        @for warning in merged.warnings { " Note: " (warning) "." }
    })
}

async fn discard(sessions: &dyn Sessions, entry: &Entry) -> Result<Markup> {
    let session = sessions.get(entry.id).await?;
    if session.is_under_way() {
        return Err(Error::Conflict("it is at work again".to_owned()));
    }
    let removed = deletion::discard(sessions, entry.id, &entry.tree).await?;
    Ok(html! {
        "Discarded."
        @if let Some(commit) = &removed.commit {
            " For 30 days the commit " code { (commit) } " has its work. " a href=(discarded::way_back(session.project(), commit)) { "Start a job from it" }
        }
        @for warning in removed.warnings { " Note: " (warning) "." }
    })
}

pub(crate) async fn results(
    Extension(batches): Extension<Batches>,
    Path(key): Path<Uuid>,
) -> Reply<String> {
    let gone = || {
        Error::NotFound("The host has restarted, and no longer has these results. The list shows how each job stands, and Discarded has the work that was removed.".to_owned())
    };
    let Batch { action, entries } = batches.all().get(&key).cloned().ok_or_else(gone)?;
    let count = |is_one: fn(&Progress) -> bool| {
        entries
            .iter()
            .filter(|entry| is_one(&entry.progress))
            .count()
    };
    let done = count(|progress| matches!(progress, Progress::Done(_)));
    let refused = count(|progress| matches!(progress, Progress::Refused(_)));
    let (heading, doing) = match action {
        Action::Land => ("Landing", "merging"),
        Action::Discard => ("Discarding", "discarding"),
    };
    let page = html! {
        div.sheet data-live[done + refused < entries.len()] {
            h1 { (heading) }
            p role="status" { (done) " of " (entries.len()) " done" @if refused > 0 { ", " (refused) " refused" } "." }
            progress max=(entries.len()) value=(done + refused) aria-label="Jobs that have had their turn" {}
            ul.results {
                @for entry in &entries {
                    li {
                        div.line {
                            @if action == Action::Discard && matches!(entry.progress, Progress::Done(_)) { span { (entry.title) } }
                            @else { a href={ (address(entry.id)) "/review" } { (entry.title) } }
                            @match entry.progress {
                                Progress::Waiting => span.state { "waiting" },
                                Progress::Begun => span.state.working { (doing) },
                                Progress::Done(_) => span.state.good { "done" },
                                Progress::Refused(_) => span.state.bad { "refused" },
                            }
                        }
                        @match &entry.progress {
                            Progress::Done(words) => p { (words) },
                            Progress::Refused(reason) => p.bad { (reason) },
                            _ => {},
                        }
                    }
                }
            }
        }
    };
    Ok(page.0)
}
