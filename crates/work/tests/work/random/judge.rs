//! What git and the disk say, and what must hold of it.

use std::collections::BTreeSet;
use std::ffi::OsStr;

use crossdex_session::Diff;

use super::edits::BINARY;
use super::{Words, World};
use crate::rig::{Disk, disk};

/// All that is the user's.
#[derive(Debug, PartialEq)]
pub struct Users {
    pub disk: Disk,
    /// The index, HEAD, the stash and every branch but the jobs'.
    pub git: String,
    pub main: String,
    /// The entries of `git status`.
    pub uncommitted: BTreeSet<String>,
}

/// The words in the files of text. Those of the binary file are lost when one side of a conflict is taken.
pub fn words_on(disk: &Disk) -> Words {
    let texts = disk.iter().filter(|(name, _)| *name != BINARY);
    let words = texts.flat_map(|(_, text)| text[1..].split_whitespace());
    words
        .filter(|word| word.starts_with('W'))
        .map(str::to_owned)
        .collect()
}

impl World {
    pub fn users(&self) -> Users {
        let script = "git rev-parse main; git rev-parse --symbolic-full-name HEAD; git ls-files --stage -t; git stash list; \
            git for-each-ref refs/heads | grep -v crossdex-; echo STATUS; git --no-optional-locks status --porcelain --no-renames -uall";
        let said = self.rig.sh(script);
        let (git, status) = said.split_once("STATUS").unwrap();
        Users {
            disk: disk(&self.rig.project),
            main: git.lines().next().unwrap().to_owned(),
            git: git.to_owned(),
            uncommitted: status.lines().map(str::to_owned).collect(),
        }
    }

    pub fn words_in(&self, commit: &str) -> Words {
        let script = format!("git grep -aohE 'W[0-9]+W' {commit} -- ':!{BINARY}' || [ $? = 1 ]");
        self.rig.sh(&script).lines().map(str::to_owned).collect()
    }

    /// Of the files in a job's worktree, the words that were written there and have never been merged.
    pub fn unmerged_words(&self, place: usize) -> Words {
        let session = &self.sessions[place];
        &(&words_on(&disk(&session.work.session.workspace)) & &session.written) - &self.landed
    }

    /// After each step.
    pub fn judge_the_repository(&mut self) {
        assert_eq!(self.rig.sh("git fsck --no-dangling --no-progress 2>&1"), "");
        for place in 0..self.sessions.len() {
            let worktree = self.sessions[place].work.session.worktree.as_ref();
            let hidden = match worktree {
                Some(worktree) if self.is_sparse => self.words_in(&worktree.branch),
                _ => Words::new(),
            };
            let session = &mut self.sessions[place];
            session.seen.extend(hidden);
            let files = disk(&session.work.session.workspace);
            session.seen.extend(words_on(&files));
            let image = files.get(OsStr::new(BINARY));
            assert!(
                !image.is_some_and(|image| image.contains("git-lfs")),
                "a pointer stands for the image"
            );
        }
    }

    /// After a merge that has moved `main`, or has found nothing to do. `diff` is from just before.
    pub fn judge_merge(&mut self, place: usize, before: &Users, diff: &Diff) {
        let after = self.users();
        assert_eq!(self.rig.sh("git rev-parse main^{tree}"), diff.tree);
        let changed = self.rig.sh(&format!(
            "git diff -z --name-only --no-renames {} main",
            before.main
        ));
        let shown = diff
            .files
            .iter()
            .flat_map(|file| [&file.path].into_iter().chain(&file.old_path));
        assert_eq!(
            BTreeSet::from_iter(changed.split_terminator('\0')),
            shown.map(String::as_str).collect()
        );
        let history = self.rig.sh(&format!(
            "git merge-base --is-ancestor {} main; git log main",
            before.main
        ));
        assert!(!history.contains("Crossdex-Checkpoint"), "{history}");

        let on_main = self.words_in("main");
        let was_on_main = self.words_in(&before.main);
        assert_eq!(
            &self.unmerged_words(place) - &on_main,
            Words::new(),
            "main lacks the job's work"
        );
        let taken = &(&was_on_main - &on_main) - &self.sessions[place].seen;
        assert_eq!(
            taken,
            Words::new(),
            "the merge took lines that the job never saw"
        );
        let uncommitted =
            &words_on(&before.disk) - &self.words_in(&format!("{} HEAD", before.main));
        assert_eq!(
            &uncommitted - &words_on(&after.disk),
            Words::new(),
            "the user's own lines are gone"
        );
        assert!(
            after.uncommitted.is_subset(&before.uncommitted),
            "{:?} {:?}",
            before.uncommitted,
            after.uncommitted
        );
        self.landed.extend(on_main);
        // A fork that has deleted its parent's lines has settled those too.
        let session = &self.sessions[place];
        let deleted = &session.seen - &words_on(&disk(&session.work.session.workspace));
        self.landed.extend(&deleted - &session.written);
    }
}
