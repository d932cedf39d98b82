//! One checkout of a repository, and what git is in the middle of there.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use crossdex_session::{Error, Result, Variables, Worktree};

use crate::git::{Git, branch_ref};
use crate::names::{self, Name};

/// A folder of files with git's folders for it.
#[derive(Clone)]
pub(crate) struct Checkout {
    /// At its top.
    pub git: Git,
    pub git_dir: PathBuf,
    /// The folder that all of the repository's checkouts share.
    pub common_dir: PathBuf,
}

/// What a checkout has checked out.
#[derive(Clone)]
pub(crate) struct Head {
    pub commit: String,
    pub tree: String,
    pub branch: Option<String>,
}

/// Something of several steps that git has begun in a checkout.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    Rebase,
    Bisect,
    Merge,
    CherryPick,
    Revert,
    /// Such as that of `git stash pop`.
    Conflict,
}

impl fmt::Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Rebase => "a rebase",
            Self::Bisect => "a bisect",
            Self::Merge => "a merge",
            Self::CherryPick => "a cherry-pick",
            Self::Revert => "a revert",
            Self::Conflict => "a conflict",
        })
    }
}

/// The top of the checkout that a folder is in, if any.
pub(crate) fn top_of(folder: &Path) -> Option<&Path> {
    // A sandbox may leave an empty `.git` folder.
    let is_a_top =
        |folder: &&Path| folder.join(".git").is_file() || folder.join(".git/HEAD").exists();
    folder.ancestors().find(is_a_top)
}

impl Checkout {
    /// The checkout that this folder is in.
    pub fn around(variables: &Variables, folder: &Path) -> Result<Self> {
        let outside = |reason: &str| {
            let folder = folder.display();
            Error::Invalid(format!("{folder} is not in a git checkout{reason}"))
        };
        let top = top_of(folder).ok_or_else(|| outside(""))?;
        let git = Git::at(variables, top, None)?;
        let question = [
            "rev-parse",
            "--path-format=absolute",
            "--git-dir",
            "--git-common-dir",
        ];
        let answer = git
            .text(&question)
            .map_err(|error| outside(&format!(" ({error})")))?;
        let (git_dir, common_dir) = answer.split_once('\n').ok_or_else(|| outside(""))?;
        Ok(Self {
            // Its config could name any other folder as the one that has the files.
            git: git.with("GIT_DIR", git_dir).on_files(top),
            git_dir: git_dir.into(),
            common_dir: common_dir.into(),
        })
    }

    /// A session's worktree, if git still knows it as that.
    pub fn of_worktree(variables: &Variables, worktree: &Worktree) -> Result<Self> {
        let repository = worktree.repository.display();
        let root = worktree.root.display();
        if !worktree.common_dir.is_dir() {
            return Err(Error::Conflict(format!(
                "its repository is no longer at {repository}; move that back. Its files are in {root}"
            )));
        }
        if !is_registered(worktree) && worktree.root.is_dir() {
            return Err(Error::Conflict(format!(
                "its worktree no longer belongs to the repository at {repository}, which may have been cloned anew. Its files are in {root}"
            )));
        }
        Ok(Self {
            git: Git::at(variables, &worktree.root, Some(&worktree.git_dir))?,
            git_dir: worktree.git_dir.clone(),
            common_dir: worktree.common_dir.clone(),
        })
    }

    /// Its top folder.
    pub fn root(&self) -> &Path {
        &self.git.folder
    }

    /// The commit that is checked out, unless there is none yet.
    pub fn head(&self) -> Result<Option<Head>> {
        let question = [
            "rev-parse",
            "HEAD",
            "HEAD^{tree}",
            "--symbolic-full-name",
            "HEAD",
            "--",
        ];
        let answer = match self.git.text(&question) {
            Err(_) if self.git.commit_of("HEAD")?.is_none() => return Ok(None),
            answer => answer?,
        };
        let mut lines = answer.lines().map(str::to_owned);
        Ok(lines.next().zip(lines.next()).map(|(commit, tree)| Head {
            commit,
            tree,
            branch: lines
                .next()
                .and_then(|name| Some(name.strip_prefix("refs/heads/")?.to_owned())),
        }))
    }

    /// Makes a commit by the repository's user, or by crossdex if git knows of none. `author` is another author's name, address and date.
    pub fn commit(
        &self,
        tree: &str,
        parents: &[&str],
        message: &str,
        author: Option<&[String; 3]>,
    ) -> Result<String> {
        // An `includeIf` may name the repository's own git folder, and not that of a worktree.
        let mut git = self.git.clone().with("GIT_DIR", &self.common_dir);
        if let Some([name, address, date]) = author {
            git = git
                .with("GIT_AUTHOR_NAME", name)
                .with("GIT_AUTHOR_EMAIL", address)
                .with("GIT_AUTHOR_DATE", date);
        }
        git.commit(tree, parents, message).or_else(|_| {
            for role in ["AUTHOR", "COMMITTER"] {
                let known = git.attempt(&["var", &format!("GIT_{role}_IDENT")], b"")?;
                if known.status.code() == Some(128) {
                    git = git.with_crossdex_as(role);
                }
            }
            git.commit(tree, parents, message)
        })
    }

    /// The file of its own index.
    pub fn index(&self) -> PathBuf {
        self.git_dir.join("index")
    }

    /// What git is in the middle of, by its own files and refs. A conflict in the index is not looked for.
    pub fn operation(&self) -> Result<Option<Operation>> {
        let by_file = [
            ("rebase-merge", Operation::Rebase),
            ("rebase-apply", Operation::Rebase),
            ("BISECT_LOG", Operation::Bisect),
            ("MERGE_HEAD", Operation::Merge),
            ("REVERT_HEAD", Operation::Revert),
            ("CHERRY_PICK_HEAD", Operation::CherryPick),
            ("sequencer", Operation::CherryPick),
        ];
        let keeps_refs_in_a_table = self.git_dir.join("reftable").is_dir();
        for (name, operation) in by_file {
            let may_be_in_the_table = keeps_refs_in_a_table && name.ends_with("_HEAD");
            if self.git_dir.join(name).exists()
                || (may_be_in_the_table && self.git.commit_of(name)?.is_some())
            {
                return Ok(Some(operation));
            }
        }
        Ok(None)
    }

    /// The same, with a conflict in the index.
    pub fn operation_or_conflict(&self) -> Result<Option<Operation>> {
        if let Some(operation) = self.operation()? {
            return Ok(Some(operation));
        }
        let unmerged = self.git.names(&["ls-files", "-z", "--unmerged"])?;
        Ok((!unmerged.is_empty()).then_some(Operation::Conflict))
    }

    /// The rebase or bisect, in any checkout of the repository, that will go back to this branch or move it.
    pub fn operation_on(&self, branch: &str) -> Option<Operation> {
        let linked = fs::read_dir(self.common_dir.join("worktrees"));
        let linked = linked.into_iter().flatten().flatten();
        let mut git_dirs = linked
            .map(|entry| entry.path())
            .chain([self.common_dir.clone()]);
        let records = [
            ("rebase-merge/head-name", Operation::Rebase),
            ("rebase-merge/update-refs", Operation::Rebase),
            ("rebase-apply/head-name", Operation::Rebase),
            ("BISECT_START", Operation::Bisect),
        ];
        let full = branch_ref(branch);
        git_dirs.find_map(|git_dir| {
            records.iter().find_map(|(file, operation)| {
                let text = fs::read_to_string(git_dir.join(file)).ok()?;
                let names_it = text.lines().any(|line| line == branch || line == full);
                names_it.then_some(*operation)
            })
        })
    }

    /// Its changed and new files, submodules aside.
    pub fn uncommitted(&self) -> Result<Vec<Name>> {
        let options = [
            "--no-renames",
            "--ignore-submodules=all",
            "--untracked-files=normal",
        ];
        let output = self.git.feed(
            &[&["status", "--porcelain", "-z"][..], &options].concat(),
            b"",
        )?;
        let after_its_code = names::fields(&output).filter_map(|field| field.get(3..));
        Ok(after_its_code.map(names::name).collect())
    }

    /// The files that git ignores, at or below this path. A folder with only such files ends in a slash, and stands for them.
    pub fn ignored(&self, below: &str) -> Result<Vec<Name>> {
        let options = ["--others", "--ignored", "--exclude-standard", "--directory"];
        self.git
            .names(&[&["ls-files", "-z"][..], &options, &["--", below]].concat())
    }
}

/// Whether git's folder for the worktree points back at it. After a new clone, another may have that folder.
pub(crate) fn is_registered(worktree: &Worktree) -> bool {
    let Ok(pointer) = fs::read_to_string(worktree.git_dir.join("gitdir")) else {
        return false;
    };
    let pointer = worktree.git_dir.join(pointer.trim_end_matches('\n'));
    let Some(root) = pointer.parent() else {
        return false;
    };
    root == worktree.root || root.canonicalize().is_ok_and(|root| root == worktree.root)
}
