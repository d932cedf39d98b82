//! What the panel's forms do: merge, check, undo and push.

use axum::Json;
use axum::extract::Path;
use crossdex_session::{
    Check, Command, DiffScope, Error, Merge, MergeOutcome, Push, Pushed, SessionId, Undo, Undone,
};

use crate::form::{Form, Posted, done, go, say};
use crate::heading::address;
use crate::state::{Asker, Hosted, invalid};

fn with_notes(words: String, warnings: &[String]) -> String {
    warnings
        .iter()
        .fold(words, |words, note| format!("{words} Note: {note}."))
}

pub(crate) async fn merge(
    host: Hosted,
    caller: Asker,
    Path(id): Path<SessionId>,
    Json(form): Json<Form>,
) -> Posted {
    let tree = form
        .get("tree")
        .ok_or_else(|| invalid("Read the diff first."))?;
    let merge = Merge {
        into: form.get("into").map(str::to_owned),
        tree: Some(tree.to_owned()),
        resolve: form.has("resolve"),
        force: form.has("force"),
        as_it_is: form.has("as-it-is"),
        ..Merge::default()
    };
    let merged = caller
        .0
        .view_of(host.sessions.clone())
        .merge(id, merge)
        .await?;
    let words = match merged.outcome {
        MergeOutcome::Merged { into, commit } => format!("Merged into {into}, as {commit:.12}."),
        MergeOutcome::NothingToMerge { into } => format!("There is nothing to merge into {into}."),
        MergeOutcome::Resolving { files, .. } => {
            return go(address(id), vec![MergeOutcome::resolving_in_words(&files)]);
        }
    };
    done(with_notes(words, &merged.warnings))
}

/// For a conflict that is in the worktree already.
pub(crate) async fn resolve(
    host: Hosted,
    caller: Asker,
    Path(id): Path<SessionId>,
    Json(form): Json<Form>,
) -> Posted {
    let files = host.sessions.diff(id, DiffScope::outline()).await?.marked;
    if files.is_empty() {
        return done("No file has markers any more.");
    }
    let input = form.message(format!(
            "Conflict markers are still in: {:.4000}. Edit those files so that both sides' intent is kept and no marker is left.",
            files.join(", ")
        ));
    caller
        .0
        .view_of(host.sessions.clone())
        .input(id, input)
        .await?;
    go(address(id), Vec::new())
}

pub(crate) async fn check(host: Hosted, Path(id): Path<SessionId>) -> Posted {
    let check = host.sessions.check(id, None).await?;
    say(format!(
        "The check {}.",
        Check::word_for(check.has_passed())
    ))
}

pub(crate) async fn undo(
    host: Hosted,
    Path(id): Path<SessionId>,
    Json(form): Json<Form>,
) -> Posted {
    let redo = form.has("redo");
    let undone = Undone::try_from(
        host.sessions
            .command(id, Command::Undo(Undo { turns: None, redo }))
            .await?,
    )?;
    let verb = if redo { "Brought back" } else { "Took back" };
    let words = match undone.turns.first() {
        Some(turn) => format!(
            "{verb} the turn “{turn}”. Files changed: {}.",
            undone.files.len()
        ),
        None => format!("Files changed: {}.", undone.files.len()),
    };
    go(
        format!("{}/review", address(id)),
        vec![with_notes(words, &undone.warnings)],
    )
}

pub(crate) async fn push(
    host: Hosted,
    Path(id): Path<SessionId>,
    Json(form): Json<Form>,
) -> Posted {
    let now = host.sessions.diff(id, DiffScope::outline()).await?;
    if now.worktree_tree.as_deref() != form.get("own") {
        return Err(Error::Conflict(
            "Nothing was pushed: the files have changed since that diff.".to_owned(),
        )
        .into());
    }
    let push = Push {
        branch: form.get("branch").map(str::to_owned),
        pr: form.has("pr"),
        ..Push::default()
    };
    let pushed = Pushed::try_from(host.sessions.command(id, Command::Push(push)).await?)?;
    let request = pushed
        .pull_request
        .map(|url| format!(" The pull request is {url}"))
        .unwrap_or_default();
    let words = format!(
        "Pushed {:.12} to {} at {}.{request}",
        pushed.commit, pushed.branch, pushed.remote
    );
    say(with_notes(words, &pushed.warnings))
}
