//! Merging a worktree into a branch. All of it blocks.
//!
//! The whole merge is worked out among git's objects first. Only two steps change anything: the
//! worktree's branch moves, and then the target. After a kill between them, merging again finishes.

use std::collections::HashSet;
use std::path::PathBuf;

use crossdex_session::{Error, Merge, Merged, Result, Variables, Worktree};

use super::changes::{self, Files};
use super::git::{Git, entries, failure, unavailable};
use super::worktree;

const MOST_NAMED: usize = 30;

/// One merge of one session's worktree.
pub(crate) struct Merger {
    pub environment: Variables,
    pub worktree: Worktree,
    pub session: String,
    /// The commit's message, unless one is asked for.
    pub topic: String,
    pub asked: Merge,
}

/// What git makes of two commits.
struct Combination {
    /// With markers in any file that conflicts.
    tree: String,
    conflicts: Vec<String>,
}

fn named(files: &[String]) -> String {
    let more = files.len().saturating_sub(MOST_NAMED);
    let names = files[..files.len() - more].join(", ");
    if more == 0 {
        names
    } else {
        format!("{names} and {more} more")
    }
}

fn refused<T>(reason: &str) -> Result<T> {
    Err(Error::Conflict(format!("nothing was merged: {reason}")))
}

impl Merger {
    /// Merges the worktree's work into its target.
    pub fn merge(&self) -> Result<Merged> {
        let git = with_an_author(worktree::open(&self.environment, &self.worktree)?)?;
        let Some(into) = self.asked.into.clone().or(self.worktree.target.clone()) else {
            return refused("the worktree came from no branch; name one with --into");
        };
        let Some(target) = git.tip_of(&into)?.filter(|_| into != self.worktree.branch) else {
            return refused(&format!(
                "there is no other branch {into:.100}; name one with --into"
            ));
        };
        let work = self.commit_work(&git)?;
        if git.is_ancestor(&work, &target)? {
            return Ok(Merged::NothingToMerge { into });
        }
        let commit = if git.is_ancestor(&target, &work)? {
            work.clone()
        } else {
            let combination = combine(&git, &target, &work)?;
            if !combination.conflicts.is_empty() {
                return self.on_conflict(&git, into, &target, &work, combination);
            }
            commit(
                &git,
                &combination.tree,
                &[&target, &work],
                &format!("Merge branch '{}'", self.worktree.branch),
            )?
        };

        let checkout = checkout_on(&git, &into)?
            .map(|folder| git.elsewhere(&folder))
            .transpose()?;
        checkout
            .as_ref()
            .map(|checkout| check_clean(checkout, &target, &commit))
            .transpose()?;
        move_to(&git, &work)?;
        match checkout {
            Some(checkout) => checkout.line(&[
                "merge",
                "--quiet",
                "--ff-only",
                "--no-autostash",
                "--no-overwrite-ignore",
                &commit,
            ])?,
            None => git.line(&[
                "update-ref",
                "-m",
                "crossdex: merge",
                &format!("refs/heads/{into}"),
                &commit,
                &target,
            ])?,
        };
        Ok(Merged::Merged { into, commit })
    }

    /// A commit that holds all of the worktree's files. No branch has it yet.
    fn commit_work(&self, git: &Git) -> Result<String> {
        let files = Files::of(git, &self.worktree.copied)?;
        if let Some(warning) = files.warning() {
            return refused(&format!("{warning}. Push, move or delete them first"));
        }
        if self
            .asked
            .tree
            .as_ref()
            .is_some_and(|reviewed| *reviewed != files.tree)
        {
            return refused("the files have changed since that diff; read it again");
        }
        let head = git.line(&["rev-parse", "HEAD"])?;
        let message = self.asked.message.as_ref().unwrap_or(&self.topic);
        let Some(other) = git.commit_of("MERGE_HEAD")? else {
            return if files.tree == git.tree_of(&head)? {
                Ok(head)
            } else {
                commit(git, &files.tree, &[&head], message)
            };
        };
        let search = ["grep", "-z", "-l", "-I", "-E", "^(<{7}|>{7}) ", &files.tree];
        let marked = entries(&git.attempt(&search, b"")?.stdout);
        let combination = combine(git, &other, &head)?;
        let (unresolved, unmarked): (Vec<_>, Vec<_>) = combination
            .conflicts
            .into_iter()
            .partition(|file| marked.contains(&format!("{}:{file}", files.tree)));
        // Git marks no conflict in a binary file, or in one that a side has deleted. It just picks a side.
        let edited = git.list(&[
            "diff-tree",
            "-r",
            "-z",
            "--no-renames",
            "--name-only",
            &combination.tree,
            &files.tree,
        ])?;
        let untouched: Vec<_> = unmarked
            .into_iter()
            .filter(|file| !edited.contains(file))
            .collect();
        if !unresolved.is_empty() {
            return refused(&format!(
                "conflict markers are still in {}. Ask the agent to resolve them",
                named(&unresolved)
            ));
        }
        if !untouched.is_empty() && !self.asked.as_it_is {
            return refused(&format!(
                "{} had a conflict that no marker can show, and is as git left it, with one side's change lost. Change it in the worktree, or merge with --as-it-is",
                named(&untouched)
            ));
        }
        commit(
            git,
            &files.tree,
            &[&head, &other],
            &format!("Resolve conflicts in {}", self.worktree.branch),
        )
    }

    fn on_conflict(
        &self,
        git: &Git,
        into: String,
        target: &str,
        work: &str,
        combination: Combination,
    ) -> Result<Merged> {
        let files = combination.conflicts;
        let session = &self.session;
        if !self.asked.resolve {
            let advice =
                format!("`crossdex sessions merge {session} --resolve` has the agent resolve that");
            return refused(&format!(
                "{into} conflicts with it in {}. {advice}",
                named(&files)
            ));
        }
        // Git cannot write its own folder inside a sandbox, so the agent only has to edit files.
        move_to(git, work)?;
        git.line(&["read-tree", "--reset", "-u", &combination.tree])?;
        std::fs::write(
            self.worktree.git_dir.join("MERGE_HEAD"),
            format!("{target}\n"),
        )
        .map_err(unavailable)?;
        Ok(Merged::Resolving { into, files })
    }
}

/// Moves the worktree's branch and index, and leaves its files.
fn move_to(git: &Git, commit: &str) -> Result<()> {
    git.line(&["reset", "--quiet", "--mixed", commit]).map(drop)
}

fn with_an_author(mut git: Git) -> Result<Git> {
    for role in ["AUTHOR", "COMMITTER"] {
        if git.ask(&["var", &format!("GIT_{role}_IDENT")])?.is_none() {
            git = git
                .with(format!("GIT_{role}_NAME"), "crossdex")
                .with(format!("GIT_{role}_EMAIL"), "crossdex@localhost");
        }
    }
    Ok(git)
}

fn commit(git: &Git, tree: &str, parents: &[&str], message: &str) -> Result<String> {
    let mut arguments = vec!["commit-tree", "--no-gpg-sign", tree];
    arguments.extend(parents.iter().flat_map(|parent| ["-p", parent]));
    let made = git.feed(
        &arguments,
        format!("{}\n", message.trim().replace('\0', "")).as_bytes(),
    )?;
    Ok(String::from_utf8_lossy(&made).trim().to_owned())
}

fn combine(git: &Git, one: &str, other: &str) -> Result<Combination> {
    let arguments = [
        "merge-tree",
        "--write-tree",
        "--name-only",
        "--no-messages",
        "-z",
        one,
        other,
    ];
    let output = git.attempt(&arguments, b"")?;
    let mut listed = entries(&output.stdout)
        .into_iter()
        .filter(|entry| !entry.is_empty());
    match (output.status.code(), listed.next()) {
        (Some(0), Some(tree)) => Ok(Combination {
            tree,
            conflicts: Vec::new(),
        }),
        (Some(1), Some(tree)) => {
            let first = listed
                .next()
                .unwrap_or_else(|| "a renamed folder".to_owned());
            Ok(Combination {
                tree,
                conflicts: [first].into_iter().chain(listed).collect(),
            })
        }
        (Some(129), _) => Err(Error::Unavailable(
            "merging needs git 2.38 or later on the host".to_owned(),
        )),
        _ => Err(failure(&arguments, &output)),
    }
}

/// The folder in which this branch is checked out, if there is one.
fn checkout_on(git: &Git, branch: &str) -> Result<Option<PathBuf>> {
    let listed = git.list(&["worktree", "list", "--porcelain", "-z"])?;
    let wanted = format!("branch refs/heads/{branch}");
    let folder_of = |lines: &[String]| lines.first()?.strip_prefix("worktree ").map(PathBuf::from);
    Ok(listed
        .split(String::is_empty)
        .filter(|lines| lines.contains(&wanted))
        .filter_map(folder_of)
        .find(|folder| folder.is_dir()))
}

/// Other uncommitted files may stay as they are.
fn check_clean(checkout: &Git, from: &str, to: &str) -> Result<()> {
    let uncommitted: HashSet<_> = changes::uncommitted(checkout)?.into_iter().collect();
    let touched = checkout.list(&[
        "diff-tree",
        "-r",
        "-z",
        "--no-renames",
        "--name-status",
        from,
        to,
    ])?;
    // An ignored file is in the way too.
    let is_in_the_way = |pair: &&[String]| {
        uncommitted.contains(&pair[1])
            || (pair[0] == "A" && checkout.folder.join(&pair[1]).is_file())
    };
    let dirty: Vec<_> = touched
        .chunks_exact(2)
        .filter(is_in_the_way)
        .map(|pair| pair[1].clone())
        .collect();
    if dirty.is_empty() {
        return Ok(());
    }
    refused(&format!(
        "{} has uncommitted changes in {}. Commit or stash them, and merge again",
        checkout.folder.display(),
        named(&dirty)
    ))
}

/// Whether deleting the worktree and its branch would lose anything.
pub(crate) fn has_unmerged_work(environment: &Variables, worktree: &Worktree) -> Result<bool> {
    let is_there = worktree.root.is_dir();
    let git = if is_there {
        worktree::open(environment, worktree)?
    } else {
        Git::at(
            environment,
            &worktree.common_dir,
            Some(&worktree.common_dir),
        )?
    };
    let (git, _scratch) = changes::leaving_no_trace(&with_an_author(git)?)?;
    let mut tips = Vec::from_iter(git.tip_of(&worktree.branch)?);
    if is_there {
        let files = Files::of(&git, &worktree.copied)?;
        if !files.apart.is_empty() {
            return Ok(true);
        }
        let head = git.line(&["rev-parse", "HEAD"])?;
        tips.push(if files.tree == git.tree_of(&head)? {
            head
        } else {
            commit(&git, &files.tree, &[&head], "work")?
        });
    }
    let target = worktree
        .target
        .as_deref()
        .map(|branch| git.tip_of(branch))
        .transpose()?
        .flatten();
    for tip in tips.iter().filter(|tip| **tip != worktree.base) {
        let Some(target) = &target else {
            return Ok(true);
        };
        // It may have been merged by hand, as one squashed commit.
        let combination = combine(&git, target, tip)?;
        if !combination.conflicts.is_empty() || combination.tree != git.tree_of(target)? {
            return Ok(true);
        }
    }
    Ok(false)
}
