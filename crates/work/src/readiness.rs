//! Whether a job's work is ready to leave its worktree, which a merge, a push and a removal all ask.

use crossdex_session::{Result, Worktree, hint};

use crate::branch::Saved;
use crate::files::unpublished_submodules;
use crate::git::refused;
use crate::landing::{Landing, Unresolved, target_of, unresolved};
use crate::names::{self, Name};
use crate::work::Open;

impl Open<'_> {
    /// Commits the worktree's files, and refuses if no commit can hold some of its work.
    pub(crate) fn save_all(&mut self, worktree: &Worktree) -> Result<String> {
        let Saved { snapshot, commit } = self.save(worktree)?;
        let target = target_of(&self.git, worktree)?;
        let mut troubles = snapshot.troubles();
        troubles.extend(self.work_in_submodules(worktree, &target)?);
        if troubles.is_empty() {
            Ok(commit)
        } else {
            refused(&troubles.join("; "))
        }
    }

    /// Refuses if a conflict that was put into the worktree still stands.
    pub(crate) fn check_resolved(
        &self,
        worktree: &Worktree,
        landing: &Landing,
        as_it_is: bool,
    ) -> Result<()> {
        let scratch = self.files.scratch("conflicts");
        let Unresolved { marked, untouched } = unresolved(&self.git, worktree, landing, &scratch)?;
        if !marked.is_empty() {
            let files = names::listed(marked);
            return refused(&format!(
                "conflict markers are still in {files}. Ask the agent to resolve them"
            ));
        }
        if !untouched.is_empty() && !as_it_is {
            return refused(&format!(
                "{} had a conflict that no marker can show, and is as git left it, with one side's change lost. Change it in the worktree{}",
                names::listed(untouched),
                hint("or add --as-it-is")
            ));
        }
        Ok(())
    }

    /// Names the submodules whose work exists only in this worktree, if there are any.
    pub(crate) fn work_in_submodules(
        &self,
        worktree: &Worktree,
        target: &str,
    ) -> Result<Option<String>> {
        let found = self.unpublished_submodules(worktree, target)?;
        Ok((!found.is_empty()).then(|| {
            format!(
                "these submodules have changes or commits that exist only in the worktree: {}. Push, move or delete that work",
                names::listed(found)
            )
        }))
    }

    /// Those submodules' paths.
    pub(crate) fn unpublished_submodules(
        &self,
        worktree: &Worktree,
        target: &str,
    ) -> Result<Vec<Name>> {
        let mut pinning = self.git.present(&[&worktree.base])?;
        pinning.push(target.to_owned());
        unpublished_submodules(
            &self.git,
            &Vec::from_iter(pinning.iter().map(String::as_str)),
        )
    }
}
