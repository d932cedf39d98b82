//! The history that leaves a job: the agent's own commits, and all checkpoints folded into one.
//!
//! No checkpoint is among the result's ancestors, so what a job made and later deleted stays behind.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use crossdex_session::{Result, SessionRecord};

use crate::files::Checkout;
use crate::git::Commit;
use crate::messages::{HOLDS, Kind, Message, SESSION, STEP, UNDOES, subject_of};

/// One folding of a job's commits.
pub(crate) struct Fold<'f> {
    pub checkout: &'f Checkout,
    pub session: &'f SessionRecord,
    /// The job's last commit.
    pub work: &'f str,
    /// Those of its commits that are to be folded, the oldest first.
    pub commits: &'f [Commit],
    /// The commit that the result goes on from.
    pub onto: &'f str,
    /// The last commit that the job shares with its target.
    pub shared: Option<&'f str>,
    /// The result's tree.
    pub tree: &'f str,
    pub message: Option<&'f str>,
    pub body: Option<&'f str>,
    /// The agent's own commits are folded too.
    pub squashes: bool,
    /// For use as an index.
    pub scratch: PathBuf,
}

impl Fold<'_> {
    /// Makes the result.
    pub fn commit(&self) -> Result<String> {
        let git = &self.checkout.git;
        let own = if self.squashes {
            None
        } else {
            self.own_commits()?
        };
        let subject = self.subject();
        let mut parts = vec![self.message.unwrap_or(&subject)];
        parts.extend(self.body.map(str::trim));
        if self.message.is_none() {
            parts.extend(
                self.closing_lines()
                    .into_iter()
                    .filter(|line| *line != subject),
            );
        }
        let message = Message::plain(&parts.join("\n\n").replace('\0', "")).by(self.session);
        let holding = |message: Message| message.with(HOLDS, self.work);
        let Some(own) = own else {
            return self.commit_after(self.onto, self.tree, &holding(message));
        };
        if !git.is_ancestor(self.onto, &own.id)? {
            let tree = git.tree_of(self.work)?;
            let side = if tree == own.tree {
                own.id
            } else {
                self.commit_after(&own.id, &tree, &message)?
            };
            let text = self.message.map_or(
                format!("Merge {}: {subject}", self.session.name),
                str::to_owned,
            );
            let message = holding(Message::plain(&text).by(self.session));
            return self
                .checkout
                .commit(self.tree, &[self.onto, &side], message.text(), None);
        }
        if own.tree != self.tree || self.lacks_shared(&own.id)? {
            return self.commit_after(&own.id, self.tree, &holding(message));
        }
        if self.commits.iter().any(|commit| commit.id == own.id) {
            return Ok(own.id);
        }
        let session = self.session.session_id.to_string();
        let message = holding(Message::plain(&own.message).with(SESSION, &session));
        let parents = Vec::from_iter(own.parents.iter().map(String::as_str));
        self.checkout
            .commit(self.tree, &parents, message.text(), Some(&own.author))
    }

    fn lacks_shared(&self, commit: &str) -> Result<bool> {
        match self.shared {
            Some(shared) => Ok(!self.checkout.git.is_ancestor(shared, commit)?),
            None => Ok(false),
        }
    }

    /// Makes a commit whose history has all that the job took from its target.
    fn commit_after(&self, parent: &str, tree: &str, message: &Message) -> Result<String> {
        let mut parents = vec![parent];
        if self.lacks_shared(parent)? {
            parents.extend(self.shared);
        }
        self.checkout.commit(tree, &parents, message.text(), None)
    }

    /// The last of the agent's own commits, in a history without checkpoints. One that follows none keeps its id.
    fn own_commits(&self) -> Result<Option<Commit>> {
        if self.commits.iter().all(|commit| Kind::of(commit).is_some()) {
            return Ok(None);
        }
        let git = &self.checkout.git;
        let mut new_ids: HashMap<&str, String> = HashMap::new();
        for commit in self.commits {
            let mut parents = Vec::new();
            for parent in &commit.parents {
                parents.push(match new_ids.get(parent.as_str()) {
                    Some(id) => id.clone(),
                    None => self.in_place_of(parent)?,
                });
            }
            let id = match (Kind::of(commit), &parents[..]) {
                (Some(_), [first, second]) if git.is_ancestor(first, second)? => second.clone(),
                (Some(_), [first, ..]) => first.clone(),
                // What it took in is not to be in the result's history.
                (None, [first, second])
                    if second == self.onto && commit.parents[1] != self.onto =>
                {
                    first.clone()
                }
                (None, [first, ..]) if parents != commit.parents => {
                    let tree = self.tree_with(commit, first)?;
                    let parents = Vec::from_iter(parents.iter().map(String::as_str));
                    self.checkout
                        .commit(&tree, &parents, &commit.message, Some(&commit.author))?
                }
                _ => commit.id.clone(),
            };
            new_ids.insert(&commit.id, id);
        }
        match new_ids.get(self.work) {
            Some(last) if !git.is_ancestor(last, self.onto)? => git.read_commit(last),
            _ => Ok(None),
        }
    }

    /// What stands for a commit from before the folded ones. The result may have had only its work.
    fn in_place_of(&self, commit: &str) -> Result<String> {
        let git = &self.checkout.git;
        for known in [self.onto].into_iter().chain(self.shared) {
            if git.is_ancestor(commit, known)? {
                return Ok(commit.to_owned());
            }
        }
        Ok(self.onto.to_owned())
    }

    /// The tree of `parent` with what the commit did. A file that it changed after a checkpoint comes whole.
    fn tree_with(&self, commit: &Commit, parent: &str) -> Result<String> {
        let git = &self.checkout.git;
        let before = git.tree_of(&format!("{}^", commit.id))?;
        let tree = git.tree_of(parent)?;
        let picked = git.apply_change(&tree, &before, &commit.tree)?;
        if picked.conflicts.is_empty() {
            return Ok(picked.tree);
        }
        git.overlay(&tree, &git.changes(&before, &commit.tree)?, &self.scratch)
    }

    /// The lines of its prompts that have a forge close an issue, such as `Fixes #1`.
    fn closing_lines(&self) -> BTreeSet<&str> {
        let undone: BTreeSet<_> = self
            .commits
            .iter()
            .flat_map(|commit| commit.trailers(UNDOES))
            .collect();
        let stands = |commit: &&Commit| {
            matches!(Kind::of(commit), Some(Kind::Turn))
                && !commit.trailers(STEP).any(|step| undone.contains(step))
        };
        let closes = |line: &&str| {
            let words: Vec<_> = line.split_whitespace().collect();
            matches!(words[..], [verb, issue] if issue.contains('#')
                && ["fixes", "closes", "resolves"].contains(&verb.trim_end_matches(':').to_lowercase().as_str()))
        };
        let lines = self
            .commits
            .iter()
            .filter(stands)
            .flat_map(|commit| commit.message.lines());
        lines.map(str::trim).filter(closes).collect()
    }

    /// The session's title, or else the first thing that was asked and not undone.
    pub fn subject(&self) -> String {
        let session = self.session;
        let base = session.worktree.as_ref().map(|worktree| &worktree.base);
        let mut undone = BTreeSet::new();
        let id = session.session_id.to_string();
        let mut first = None;
        let mut undo = None;
        for commit in self.commits.iter().rev() {
            // Another job's turn names the work only if this one has had none.
            let is_anothers = commit.trailers(SESSION).all(|of| of != id);
            match Kind::of(commit) {
                _ if commit.trailers(STEP).any(|step| undone.contains(step)) => {}
                Some(Kind::Undo) => {
                    undone.extend(commit.trailers(UNDOES));
                    undo = Some(commit.subject());
                }
                _ if is_anothers && first.is_some() => {}
                Some(Kind::Turn) => first = Some(commit.subject()),
                // It holds turns from before there were checkpoints.
                Some(Kind::Saved) if commit.parents.first() == base => first = None,
                _ => {}
            }
        }
        if let (None, Some(undo)) = (first, undo) {
            return undo.to_owned();
        }
        let title = session
            .title
            .as_deref()
            .filter(|title| *title != session.name);
        let mut texts = title
            .into_iter()
            .chain(first)
            .chain([session.preview.as_str()]);
        subject_of(
            texts
                .find(|text| !text.trim().is_empty())
                .unwrap_or(&session.name),
        )
    }
}
