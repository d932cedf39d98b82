//! Work inside submodules, which no commit of the outer repository holds.

use std::collections::BTreeSet;
use std::fs;

use crossdex_session::Result;

use super::checkout::Checkout;
use super::disk::inside;
use crate::git::Git;
use crate::names::{self, Name};

/// Nested deeper than this, a submodule counts as changed.
const DEEPEST: usize = 8;

/// The paths of the submodules in this git's index.
pub(crate) fn submodules(git: &Git) -> Result<Vec<Name>> {
    let listed = git.feed(&["ls-files", "-z", "--stage"], b"")?;
    let entries = names::fields(&listed).filter(|field| field.starts_with(b"160000 "));
    Ok(entries
        .filter_map(|field| Some(names::words_and_name(field)?.1))
        .collect())
}

/// The submodules with changes or commits that exist only in this checkout.
///
/// What the commits in `pinning` have for a submodule is known to exist elsewhere.
pub(crate) fn unpublished_submodules(git: &Git, pinning: &[&str]) -> Result<Vec<Name>> {
    unpublished(git, pinning, DEEPEST)
}

fn unpublished(git: &Git, pinning: &[&str], depth: usize) -> Result<Vec<Name>> {
    let mut found = Vec::new();
    for name in submodules(git)? {
        let folder = git.folder.join(&name);
        let is_a_folder = inside(&git.folder, &name).is_some_and(|found| found.is_dir());
        if !is_a_folder || fs::read_dir(&folder).is_ok_and(|mut inside| inside.next().is_none()) {
            continue;
        }
        if depth == 0 || !folder.join(".git").exists() {
            found.push(name);
            continue;
        }
        let inner = Checkout::around(git.users_variables(), &folder)?;
        let mut pinned = Vec::new();
        for commit in pinning {
            pinned.extend(git.entry_at(commit, &name)?.map(|entry| entry.id));
        }
        if !inner.uncommitted()?.is_empty()
            || has_own_commits(&inner, &pinned)?
            || !unpublished(&inner.git, &["HEAD"], depth - 1)?.is_empty()
        {
            found.push(name);
        }
    }
    Ok(found)
}

fn has_own_commits(submodule: &Checkout, pinned: &[String]) -> Result<bool> {
    let git = &submodule.git;
    let commits_of = |options: &[&str]| -> Result<BTreeSet<String>> {
        let listed = git.text(&[&["rev-list", "--no-walk"], options].concat())?;
        Ok(listed.lines().map(str::to_owned).collect())
    };
    // A tag may be the remote's, unless it is on a commit that was once checked out here.
    let mut revisions = Vec::from_iter(&commits_of(&["--tags"])? & &commits_of(&["--reflog"])?);
    let fetched = fs::read_to_string(submodule.git_dir.join("FETCH_HEAD")).unwrap_or_default();
    let fetched = fetched.lines().filter_map(|line| line.split('\t').next());
    let elsewhere = fetched.chain(pinned.iter().map(String::as_str));
    revisions.extend(elsewhere.map(|commit| format!("^{commit}")));
    let arguments = [
        "rev-list",
        "--max-count=1",
        "--ignore-missing",
        "--stdin",
        "HEAD",
        "refs/stash",
        "--branches",
        "--not",
        "--remotes",
    ];
    let input: String = revisions
        .iter()
        .map(|revision| format!("{revision}\n"))
        .collect();
    Ok(!git.feed(&arguments, input.as_bytes())?.is_empty())
}
