//! What a merge or a push leaves behind, brings along or passes over, which its user must be told.

use std::collections::BTreeSet;
use std::fs;

use crossdex_session::{Result, Worktree};

use super::Landing;
use crate::files::{Checkout, Files, have_same_bytes};
use crate::git::Git;
use crate::messages::Kind;
use crate::names::{self, Name};

/// Folders that tools fill by themselves, and nobody misses.
const CACHES: [&str; 4] = ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"];

/// Names the files of a worktree that no commit holds.
pub(crate) fn left_behind(files: &Files, worktree: &Worktree) -> Result<Vec<String>> {
    let mut warnings = Vec::from_iter(changed_copies(worktree));
    let mut ignored = files.ignored()?;
    ignored.retain(|name| {
        !names::shown(name)
            .split('/')
            .any(|part| CACHES.contains(&part))
    });
    if !ignored.is_empty() {
        warnings.push(format!(
            "git ignores these, so they are not merged and are deleted with the session: {}",
            names::listed(ignored)
        ));
    }
    Ok(warnings)
}

/// Names the copied files that are not as the user's checkout has them.
pub(crate) fn changed_copies(worktree: &Worktree) -> Option<String> {
    let has_changed = |file: &&String| {
        let copy = worktree.root.join(file);
        let original = worktree.repository.join(file);
        copy.symlink_metadata().is_ok_and(|copy| copy.is_file())
            && !have_same_bytes(&copy, &original)
    };
    let changed: Vec<_> = worktree.copied.iter().filter(has_changed).collect();
    (!changed.is_empty()).then(|| {
        format!(
            "these copies differ from those in your checkout, and are never merged: {}",
            names::listed(changed)
        )
    })
}

/// Names the files that the agent's own commits add, and that the result lacks.
pub(crate) fn only_in_commits(git: &Git, landing: &Landing) -> Result<Option<String>> {
    let commits = landing.commits(git)?;
    let own = commits.iter().filter(|commit| Kind::of(commit).is_none());
    let input: String = own.map(|commit| format!("{}\n", commit.id)).collect();
    if input.is_empty() {
        return Ok(None);
    }
    let arguments = [
        "diff-tree",
        "--stdin",
        "-r",
        "-z",
        "--no-commit-id",
        "--name-only",
        "--diff-filter=A",
    ];
    let added = git.feed(&arguments, input.as_bytes())?;
    let mut added: BTreeSet<Name> = names::fields(&added).map(names::name).collect();
    for name in git.names(&["ls-tree", "-r", "-z", "--name-only", &landing.tree])? {
        added.remove(&name);
    }
    Ok((!added.is_empty()).then(|| {
        format!(
            "the job's own commits hold files that it later deleted, and only --squash leaves those behind: {}",
            names::listed(added)
        )
    }))
}

/// Says which of the user's git set-up was not used. `hooks` are those that git would have run.
pub(crate) fn passed_over(checkout: &Checkout, worktree: &Worktree, hooks: &[&str]) -> Vec<String> {
    let settings = &checkout.git.settings;
    let folder = match settings.get("core.hookspath") {
        Some(folder) => worktree.repository.join(folder),
        None => checkout.common_dir.join("hooks"),
    };
    // The one that Git LFS installs only uploads, which a push does itself.
    let is_there = |hook: &&&str| {
        fs::read(folder.join(hook))
            .is_ok_and(|text| !String::from_utf8_lossy(&text).contains("git lfs pre-push"))
    };
    let hooks: Vec<_> = hooks.iter().filter(is_there).collect();
    let mut warnings = Vec::new();
    if !hooks.is_empty() {
        warnings.push(format!(
            "the host runs no hooks, so these did not run: {}",
            names::listed(hooks)
        ));
    }
    if settings.is_on("commit.gpgsign") {
        warnings.push("the commit is not signed, although commit.gpgsign is on".to_owned());
    }
    warnings
}
