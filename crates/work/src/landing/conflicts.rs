//! Conflicts that were put into a worktree, and whether they are resolved.
//!
//! The record of a conflict is the merge commit itself: git merges its parents again, and says what clashed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crossdex_session::{Result, Worktree};

use super::Landing;
use crate::git::{Change, Conflict, Entry, Git};
use crate::messages::Kind;
use crate::names::Name;

/// The files whose conflicts still stand.
#[derive(Default)]
pub(crate) struct Unresolved {
    /// They have markers.
    pub marked: BTreeSet<Name>,
    /// They can have no markers, and are as git left them.
    pub untouched: BTreeSet<Name>,
}

/// The tree that the agent is given to resolve. It uses `scratch` as an index.
///
/// Markers inside what a filter stores, such as an LFS pointer, would destroy the file. It keeps the job's version.
pub(crate) fn tree_to_resolve(git: &Git, landing: &Landing, scratch: &Path) -> Result<String> {
    let filters = git.filters_of(landing.conflicts.iter().map(|conflict| &conflict.name))?;
    let jobs_version = |conflict: &Conflict| {
        let [_, jobs, targets] = &conflict.versions;
        (filters.contains_key(&conflict.name) && targets.is_some()).then(|| Change {
            name: conflict.name.clone(),
            old: None,
            new: jobs.clone(),
        })
    };
    let kept: Vec<_> = landing.conflicts.iter().filter_map(jobs_version).collect();
    git.overlay(&landing.tree, &kept, scratch)
}

/// Looks at each merge that the job has made since its base. An undo may bring back the markers of one that was resolved.
pub(crate) fn unresolved(
    git: &Git,
    worktree: &Worktree,
    landing: &Landing,
    scratch: &Path,
) -> Result<Unresolved> {
    let mut unresolved = Unresolved::default();
    let revisions = [
        landing.work.clone(),
        format!("^{}", landing.target),
        format!("^{}", worktree.base),
    ];
    let merges = git.log(&["--merges", "--ignore-missing"], &revisions)?;
    let new = if merges.is_empty() {
        Vec::new()
    } else {
        landing.commits(git)?
    };
    for merge in merges {
        // In its own merge, the agent had to say which version it wanted. In an earlier one, the user has.
        let needs_a_choice =
            Kind::of(&merge).is_some() && new.iter().any(|commit| commit.id == merge.id);
        let [work, target, ..] = &merge.parents[..] else {
            continue;
        };
        if git.shared_by(work, target)?.is_none() {
            continue;
        }
        let again = Landing::of(git, worktree, work, worktree.target.as_deref(), target)?;
        if again.conflicts.is_empty() {
            continue;
        }
        let left = tree_to_resolve(git, &again, scratch)?;
        let since = git.changes(&left, &landing.work)?;
        let since: BTreeMap<_, _> = since.iter().map(|change| (&change.name, change)).collect();
        for conflict in &again.conflicts {
            let markers = match git.entry_at(&left, &conflict.name)? {
                Some(entry) => Markers::of(git, conflict, &entry)?,
                None => None,
            };
            let name = &conflict.name;
            match (markers, since.get(name)) {
                (Some(_), None) => unresolved.marked.extend([name.clone()]),
                (None, None) if needs_a_choice => unresolved.untouched.extend([name.clone()]),
                (None, _) => {}
                (Some(markers), Some(change)) => {
                    // If it is gone, it may have a new name.
                    let is_it = |other: &&&Change| {
                        other.name == *name || (change.new.is_none() && other.old.is_none())
                    };
                    for file in since.values().filter(is_it) {
                        if markers.are_in(git, file.new.as_ref())? {
                            unresolved.marked.insert(file.name.clone());
                        }
                    }
                }
            }
        }
    }
    Ok(unresolved)
}

/// The markers that git wrote into one file.
struct Markers {
    /// How many signs each begins with.
    length: usize,
    /// The lines that look like markers, and that a side had already.
    innocent: BTreeSet<Vec<u8>>,
}

impl Markers {
    /// `None` if git wrote none.
    fn of(git: &Git, conflict: &Conflict, left: &Entry) -> Result<Option<Self>> {
        if left.is_a_submodule()
            || conflict
                .versions
                .iter()
                .flatten()
                .any(|version| version.id == left.id)
        {
            return Ok(None);
        }
        let mut innocent = BTreeSet::new();
        for version in conflict
            .versions
            .iter()
            .flatten()
            .filter(|entry| !entry.is_a_submodule())
        {
            innocent.extend(lines_of_signs(&git.content(version)?).map(<[u8]>::to_vec));
        }
        let left = git.content(left)?;
        let opening =
            lines_of_signs(&left).find(|line| line[0] == b'<' && !innocent.contains(*line));
        Ok(opening
            .map(signs_in)
            .map(|length| Self { length, innocent }))
    }

    fn are_in(&self, git: &Git, file: Option<&Entry>) -> Result<bool> {
        let Some(file) = file.filter(|entry| !entry.is_a_submodule()) else {
            return Ok(false);
        };
        let is_one = |line: &[u8]| signs_in(line) == self.length && !self.innocent.contains(line);
        Ok(lines_of_signs(&git.content(file)?).any(is_one))
    }
}

/// The lines that begin with a word made of one of the signs that git's markers have.
fn lines_of_signs(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = text
        .split(|byte| *byte == b'\n')
        .map(<[u8]>::trim_ascii_end);
    lines.filter(|line| {
        line.first().is_some_and(|sign| b"<|=>".contains(sign))
            && line.get(signs_in(line)).is_none_or(|next| *next == b' ')
    })
}

fn signs_in(line: &[u8]) -> usize {
    line.iter()
        .take_while(|byte| Some(*byte) == line.first())
        .count()
}
