//! What git needs in order to read inside a sandbox, where the user's home and the rest of the disk are absent.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use crossdex_session::{Variables, Worktree};

use crate::files::top_of;
use crate::git::Git;

/// Git follows no longer chain of borrowed object stores.
const DEEPEST_LENDER: usize = 5;
/// They say who the user is and how files are read. None holds a secret.
const SHARED_SETTINGS: [&str; 8] = [
    "user.name",
    "user.email",
    "core.autocrlf",
    "core.eol",
    "filter.lfs.clean",
    "filter.lfs.smudge",
    "filter.lfs.process",
    "filter.lfs.required",
];

/// The files and folders outside a workspace that git reads for it.
///
/// No file that the agent can write is believed, or it could have any repository shown to it.
pub fn git_folders(workspace: &Path, worktree: Option<&Worktree>) -> Vec<PathBuf> {
    let mut folders = match worktree {
        Some(worktree) => vec![worktree.root.clone(), worktree.common_dir.clone()],
        None => way_to_repository(workspace).unwrap_or_default(),
    };
    let mut stores = Vec::from_iter(folders.last().map(|common_dir| common_dir.join("objects")));
    for _ in 0..DEEPEST_LENDER {
        stores = stores
            .iter()
            .filter(|store| !store.starts_with(workspace))
            .flat_map(|store| lenders_of(store))
            .collect();
        folders.extend(stores.iter().cloned());
    }
    folders
}

/// The checkout's `.git`, and then what that leads to.
fn way_to_repository(workspace: &Path) -> Option<Vec<PathBuf>> {
    let top = top_of(workspace)?;
    let dot_git = top.join(".git");
    let Some(git_dir) = path_in(&dot_git, "gitdir: ") else {
        return (top != workspace).then(|| vec![dot_git]);
    };
    let points_back = path_in(&git_dir.join("gitdir"), "").is_some_and(|file| file == dot_git);
    if git_dir.starts_with(workspace) || (top == workspace && !points_back) {
        return None;
    }
    let common_dir = path_in(&git_dir.join("commondir"), "");
    Some(vec![dot_git, common_dir.unwrap_or(git_dir)])
}

/// The path that one of git's files names, after this word.
fn path_in(file: &Path, word: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(file).ok()?;
    let path = file.with_file_name(text.strip_prefix(word)?.trim_end());
    path.canonicalize().ok()
}

fn lenders_of(store: &Path) -> Vec<PathBuf> {
    let listed = fs::read_to_string(store.join("info/alternates")).unwrap_or_default();
    let lines = listed.lines().filter(|line| !line.is_empty());
    lines
        .filter_map(|line| store.join(line).canonicalize().ok())
        .collect()
}

/// The text of a git config with the system's settings, and the user's identity and line ends.
///
/// It also names the user's own file, which holds only if the sandbox shows that.
pub fn git_config(variables: &Variables, workspace: &Path) -> String {
    let quoted = |value: &str| {
        format!(
            "\"{}\"",
            value
                .replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('\n', " ")
        )
    };
    let mut text = "[include]\npath = /etc/gitconfig\n".to_owned();
    if let Some(home) = variables.get(OsStr::new("HOME")) {
        text += &format!(
            "path = {}\n",
            quoted(&Path::new(home).join(".gitconfig").to_string_lossy())
        );
    }
    let Ok(git) = Git::at(variables, workspace, None) else {
        return text;
    };
    for key in SHARED_SETTINGS {
        if let Some((value, (section, name))) =
            git.settings.users_own(key).zip(key.rsplit_once('.'))
        {
            text += &format!("[{section}]\n{name} = {}\n", quoted(value));
        }
    }
    text
}
