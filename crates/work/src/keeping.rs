//! Keeping removed work for 30 days, under refs of ours.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crossdex_session::{Error, Result, Time, Variables};

use crate::files::{Checkout, Files, Moment, delete_folder};
use crate::git::{Git, unavailable};
use crate::names::{self, Name};
use crate::work::Open;

/// Below it, each ref is named for the second at which it was made.
const KEPT: &str = "refs/crossdex/removed/";
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// A removed job's work, which its repository still has.
pub struct RemovedWork {
    pub project: PathBuf,
    pub commit: String,
    pub subject: String,
    pub removed_at: Time,
}

/// The last 100 of this checkout's repository. None, if that cannot be read.
pub fn removed_in(variables: &Variables, project: &Path) -> Vec<RemovedWork> {
    let listing = [
        "for-each-ref",
        "--sort=-refname",
        "--count=100",
        "--format=%(objectname) %(refname:lstrip=3) %(subject)",
        KEPT,
    ];
    let listed = Git::at(variables, project, None).and_then(|git| git.text(&listing));
    let read = |line: &str| {
        let (commit, rest) = line.split_once(' ')?;
        let (name, subject) = rest.split_once(' ').unwrap_or((rest, ""));
        Some(RemovedWork {
            project: project.to_owned(),
            commit: commit.to_owned(),
            subject: subject.to_owned(),
            removed_at: Time(
                name.split('-')
                    .next()?
                    .parse::<u64>()
                    .ok()?
                    .saturating_mul(1000),
            ),
        })
    };
    listed
        .unwrap_or_default()
        .lines()
        .filter_map(read)
        .collect()
}

/// Keeps all that a repository inside a worktree holds, as one commit of the outer repository.
pub(crate) fn keep_repository(open: &Open<'_>, name: &Name) -> Result<String> {
    let folder = open.git.folder.join(name);
    let inner = Checkout::around(&open.work.variables, &folder)?;
    if inner.root() != folder {
        return Err(Error::Conflict("it is no repository".to_owned()));
    }
    let notes = open.files.scratch("inner");
    delete_folder(&notes).map_err(unavailable)?;
    let mut files = Files::open(
        inner.clone(),
        notes,
        &open.work.hosts_files(),
        &folder,
        open.work.session.worktree.as_ref(),
    )?;
    let snapshot = files.look(Moment::InATurn)?;
    let tips = inner.git.text(&[
        "rev-list",
        "--no-walk",
        "--ignore-missing",
        "HEAD",
        "--branches",
        "--tags",
        "refs/stash",
    ])?;
    let message = format!("All that {} held", names::shown(name));
    let commit =
        inner
            .git
            .as_crossdex()
            .commit(&snapshot.tree, &Vec::from_iter(tips.lines()), &message)?;
    inner
        .git
        .run(&["update-ref", "refs/crossdex/whole", &commit])?;
    let source = names::shown(&inner.common_dir);
    let options = [
        "--quiet",
        "--no-tags",
        "--no-write-fetch-head",
        "--no-recurse-submodules",
    ];
    let git = open.git.clone().with("GIT_ALLOW_PROTOCOL", "file");
    git.run(
        &[
            &["fetch"][..],
            &options,
            &[
                "--",
                &source,
                &format!("refs/crossdex/whole:{}", ref_for(&commit)),
            ],
        ]
        .concat(),
    )?;
    // Git takes no history from a shallow clone, and does not fail for that.
    let kept = git.text(&["for-each-ref", "--points-at", &commit, KEPT])?;
    if kept.is_empty() {
        return Err(Error::Conflict("its history is not whole".to_owned()));
    }
    Ok(commit)
}

fn ref_for(commit: &str) -> String {
    format!("{KEPT}{}-{commit:.12}", seconds_now())
}

/// Keeps a commit.
pub(crate) fn keep(git: &Git, commit: &str) -> Result<()> {
    git.run(&["update-ref", &ref_for(commit), commit])?;
    drop_expired(git);
    Ok(())
}

/// Deletes the refs of work that was removed over 30 days ago.
pub(crate) fn drop_expired(git: &Git) {
    let listed = git
        .text(&["for-each-ref", "--format=%(refname)", KEPT])
        .unwrap_or_default();
    for name in listed.lines() {
        let made = name
            .strip_prefix(KEPT)
            .and_then(|rest| rest.split('-').next()?.parse().ok());
        if made.is_some_and(|made| seconds_now().saturating_sub(made) > KEPT_FOR.as_secs()) {
            let _ = git.run(&["update-ref", "-d", name]);
        }
    }
}

fn seconds_now() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}
