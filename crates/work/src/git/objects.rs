//! Trees and commits: reading, comparing, combining and making them. No file or ref changes here.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crossdex_session::{Error, Result};

use super::{Git, text_of};
use crate::names::{self, Name};

/// A tree's entry for one path.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub mode: String,
    pub id: String,
}

impl Entry {
    /// `None` for the zeros that stand for no entry.
    pub fn new(mode: &str, id: &str) -> Option<Self> {
        (mode != "000000").then(|| Self {
            mode: mode.to_owned(),
            id: id.to_owned(),
        })
    }

    /// Whether it names a submodule's commit.
    pub fn is_a_submodule(&self) -> bool {
        self.mode == "160000"
    }
}

/// How one path differs between two trees.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Change {
    pub name: Name,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl Change {
    /// Reads the output of a diff with `--raw -z --no-renames`.
    pub fn all_in(output: &[u8]) -> Vec<Self> {
        let fields: Vec<_> = names::fields(output).collect();
        let change = |pair: &[&[u8]]| {
            let words = std::str::from_utf8(pair[0]).ok()?.strip_prefix(':')?;
            let [old_mode, new_mode, old, new, _] = words.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some(Self {
                name: names::name(pair[1]),
                old: Entry::new(old_mode, old),
                new: Entry::new(new_mode, new),
            })
        };
        fields.chunks_exact(2).filter_map(change).collect()
    }
}

/// What git makes of two commits.
pub(crate) struct Combination {
    /// With markers in any file of text that conflicts.
    pub tree: String,
    pub conflicts: Vec<Conflict>,
}

/// A path that git could not merge, by git's own record.
pub(crate) struct Conflict {
    pub name: Name,
    /// The common version, the first commit's and the second's.
    pub versions: [Option<Entry>; 3],
}

/// A commit as git's log has it.
#[derive(Clone)]
pub(crate) struct Commit {
    pub id: String,
    pub tree: String,
    pub parents: Vec<String>,
    /// The author's name, address and date.
    pub author: [String; 3],
    pub message: String,
}

impl Commit {
    /// The values of one trailer, in the last paragraph of its message.
    pub fn trailers<'c>(&'c self, key: &'c str) -> impl Iterator<Item = &'c str> {
        let last = self.message.trim_end().rsplit_once("\n\n");
        let lines = last.map_or("", |(_, last)| last).lines();
        lines.filter_map(move |line| line.strip_prefix(key)?.strip_prefix(": "))
    }

    /// The first line of its message.
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

impl Git {
    /// The tree of a commit.
    pub fn tree_of(&self, commit: &str) -> Result<String> {
        self.text(&["rev-parse", "--verify", &format!("{commit}^{{tree}}")])
    }

    /// Whether `later` has `earlier` in its history.
    pub fn is_ancestor(&self, earlier: &str, later: &str) -> Result<bool> {
        if earlier == later {
            return Ok(true);
        }
        let answer = self.ask(&["merge-base", "--is-ancestor", earlier, later])?;
        Ok(answer.is_some())
    }

    /// The last commit that both have in their history, if any.
    pub fn shared_by(&self, one: &str, other: &str) -> Result<Option<String>> {
        self.ask(&["merge-base", one, other])
    }

    /// Those of these commits that the repository has here.
    pub fn present(&self, commits: &[&str]) -> Result<Vec<String>> {
        if commits.is_empty() {
            return Ok(Vec::new());
        }
        let local = self.clone().with("GIT_ALLOW_PROTOCOL", "");
        let mut present = Vec::new();
        // One that a partial clone lacks may end the whole command.
        let at_once = if self.settings.is_partial_clone() {
            1
        } else {
            commits.len()
        };
        for commits in commits.chunks(at_once) {
            let arguments = ["cat-file", "--batch-check=%(objecttype) %(objectname)"];
            let output = local.attempt(&arguments, (commits.join("\n") + "\n").as_bytes())?;
            if !output.status.success() && !self.settings.is_partial_clone() {
                return Err(self.failure(&arguments, &output));
            }
            let answers = text_of(&output.stdout);
            let found = answers
                .lines()
                .filter_map(|line| line.strip_prefix("commit "));
            present.extend(found.map(str::to_owned));
        }
        Ok(present)
    }

    /// The commits that `git log` lists with these options and revisions.
    pub fn log(&self, options: &[&str], revisions: &[String]) -> Result<Vec<Commit>> {
        let format = "--format=%H%n%T%n%P%n%an%n%ae%n%ad%n%B";
        let fixed = ["log", "-z", "--date=raw", "--no-notes", format, "--stdin"];
        let input = revisions.join("\n") + "\n";
        let output = self.feed(&[&fixed, options].concat(), input.as_bytes())?;
        let commit = |field: &[u8]| {
            let text = String::from_utf8_lossy(field);
            let mut lines = text.splitn(7, '\n').map(str::to_owned);
            Some(Commit {
                id: lines.next()?,
                tree: lines.next()?,
                parents: lines
                    .next()?
                    .split_whitespace()
                    .map(str::to_owned)
                    .collect(),
                author: [lines.next()?, lines.next()?, lines.next()?],
                message: lines.next()?,
            })
        };
        Ok(names::fields(&output).filter_map(commit).collect())
    }

    /// One commit, if the name stands for any.
    pub fn read_commit(&self, name: &str) -> Result<Option<Commit>> {
        match self.log(&["--max-count=1"], &[name.to_owned()]) {
            Err(_) if self.commit_of(name)?.is_none() => Ok(None),
            listed => Ok(listed?.pop()),
        }
    }

    /// What differs between two trees or commits.
    pub fn changes(&self, from: &str, to: &str) -> Result<Vec<Change>> {
        if from == to {
            return Ok(Vec::new());
        }
        let options = [
            "-r",
            "-z",
            "--raw",
            "--no-renames",
            "--ignore-submodules=none",
        ];
        let output = self.feed(&[&["diff-tree"][..], &options, &[from, to]].concat(), b"")?;
        Ok(Change::all_in(&output))
    }

    /// What a tree or a commit has at this path.
    pub fn entry_at(&self, tree: &str, name: &Name) -> Result<Option<Entry>> {
        let mut arguments = Vec::from(["ls-tree", "-z", tree, "--"].map(Name::from));
        arguments.push(name.clone());
        let listed = self.feed(&arguments, b"")?;
        let mut entries = names::fields(&listed).filter_map(names::words_and_name);
        Ok(entries.next().and_then(|(words, _)| match words[..] {
            [mode, "blob" | "commit", id] => Entry::new(mode, id),
            _ => None,
        }))
    }

    /// The bytes of a file's version, as git stores them.
    pub fn content(&self, entry: &Entry) -> Result<Vec<u8>> {
        self.feed(&["cat-file", "blob", &entry.id], b"")
    }

    /// The filter of each of these files that has one.
    pub fn filters_of<'n>(
        &self,
        files: impl IntoIterator<Item = &'n Name>,
    ) -> Result<BTreeMap<Name, String>> {
        let arguments = ["check-attr", "-z", "--stdin", "filter"];
        let output = self.feed(&arguments, &names::as_input(files))?;
        let fields: Vec<_> = output.split(|byte| *byte == 0).collect();
        let filters = fields.chunks_exact(3).filter_map(|answer| {
            let filter = text_of(answer[2]);
            let is_named = !["unspecified", "unset", "set"].contains(&filter.as_str());
            is_named.then(|| (names::name(answer[0]), filter))
        });
        Ok(filters.collect())
    }

    /// Makes a commit by this git's author.
    pub fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let mut arguments = vec!["commit-tree", "--no-gpg-sign", tree];
        let mut seen = BTreeSet::new();
        for parent in parents {
            if seen.insert(parent) {
                arguments.extend(["-p", parent]);
            }
        }
        let message = format!("{}\n", message.trim().replace('\0', ""));
        Ok(text_of(&self.feed(&arguments, message.as_bytes())?))
    }

    /// The same git with crossdex as its author, for commits that reach no branch.
    pub fn as_crossdex(&self) -> Self {
        self.clone()
            .with_crossdex_as("AUTHOR")
            .with_crossdex_as("COMMITTER")
    }

    /// The same git with crossdex in one of those two roles.
    #[must_use]
    pub fn with_crossdex_as(self, role: &str) -> Self {
        self.with(format!("GIT_{role}_NAME"), "crossdex")
            .with(format!("GIT_{role}_EMAIL"), "crossdex@localhost")
    }

    /// Combines the changes of two commits since their common history.
    pub fn combine(&self, one: &str, other: &str) -> Result<Combination> {
        let arguments = [
            "merge-tree",
            "--write-tree",
            "--no-messages",
            "-z",
            one,
            other,
        ];
        let output = self.attempt(&arguments, b"")?;
        let mut fields = names::fields(&output.stdout);
        let (has_conflicts, tree) = match (output.status.code(), fields.next()) {
            (Some(code @ (0 | 1)), Some(tree)) => (code == 1, text_of(tree)),
            (Some(129), _) => {
                let reason = "this needs git 2.38 or later on the host";
                return Err(Error::Unavailable(reason.to_owned()));
            }
            _ => return Err(self.failure(&arguments, &output)),
        };
        let mut versions: BTreeMap<Name, [Option<Entry>; 3]> = BTreeMap::new();
        for (words, name) in fields.filter_map(names::words_and_name) {
            if let [mode, id, stage] = words[..]
                && let Some(place) = ["1", "2", "3"].iter().position(|known| *known == stage)
            {
                versions.entry(name).or_default()[place] = Entry::new(mode, id);
            }
        }
        if has_conflicts && versions.is_empty() {
            versions.insert("a renamed folder".into(), Default::default());
        }
        let conflicts = versions.into_iter();
        Ok(Combination {
            tree,
            conflicts: conflicts
                .map(|(name, versions)| Conflict { name, versions })
                .collect(),
        })
    }

    /// Does to `tree` what leads from the tree `from` to the tree `to`.
    pub fn apply_change(&self, tree: &str, from: &str, to: &str) -> Result<Combination> {
        let cleanly = |tree: &str| Combination {
            tree: tree.to_owned(),
            conflicts: Vec::new(),
        };
        if tree == from {
            return Ok(cleanly(to));
        }
        if from == to {
            return Ok(cleanly(tree));
        }
        let git = self
            .as_crossdex()
            .with_setting("merge.directoryRenames", "false");
        let base = git.commit(from, &[], "base")?;
        git.combine(
            &git.commit(tree, &[&base], "one side")?,
            &git.commit(to, &[&base], "the other side")?,
        )
    }

    /// Writes the new entry of each change into this git's index.
    pub fn stage<'c>(&self, changes: impl IntoIterator<Item = &'c Change>) -> Result<()> {
        let mut removals = Vec::new();
        let mut additions = Vec::new();
        for change in changes {
            let (input, head) = match (&change.old, &change.new) {
                (_, Some(new)) => (&mut additions, format!("{} {}\t", new.mode, new.id)),
                (Some(old), None) => (&mut removals, format!("0 {}\t", old.id)),
                (None, None) => continue,
            };
            input.extend([head.as_bytes(), change.name.as_bytes(), b"\0"].concat());
        }
        let arguments = ["update-index", "--add", "--replace", "-z", "--index-info"];
        self.feed(&arguments, &[removals, additions].concat())
            .map(drop)
    }

    /// The same git on a new, empty index in this file.
    pub fn on_new_index(&self, index: &Path) -> Self {
        let _ = fs::remove_file(index);
        let _ = fs::remove_file(index.with_extension("lock"));
        self.on_index(index)
            .with_setting("core.sparseCheckout", "false")
    }

    /// A tree with the new entry of each change. It uses `scratch` as an index.
    pub fn overlay(&self, tree: &str, changes: &[Change], scratch: &Path) -> Result<String> {
        if changes.is_empty() {
            return Ok(tree.to_owned());
        }
        let git = self.on_new_index(scratch);
        git.run(&["read-tree", tree])?;
        git.stage(changes)?;
        git.text(&["write-tree"])
    }
}
