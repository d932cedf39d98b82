//! Pushing a job's work, folded, to a branch of a remote. It never forces.

use crossdex_session::{Error, Push, Pushed, Result, Worktree, hint};

use crate::git::refused;
use crate::landing::{
    Fold, Landing, commits_beyond, held_by, left_behind, only_in_commits, passed_over,
};
use crate::messages::{Kind, SESSION};
use crate::pull_request::{Forge, PullRequest};
use crate::remote::Remote;
use crate::work::{Open, Work};

impl Work {
    /// Pushes the job. `task` is its first message. In a trusted repository, git may use that one's own commands to reach the remote.
    pub fn push(&self, asked: &Push, task: &str, is_trusted: bool) -> Result<Pushed> {
        let worktree = self.worktree()?;
        let not_pushed = |error| match error {
            Error::Conflict(reason) => Error::Conflict(format!("nothing was pushed: {reason}")),
            error => error,
        };
        let mut open = self.open().map_err(not_pushed)?;
        let remote = Remote::of(&open.git, worktree, is_trusted).map_err(not_pushed)?;
        let forge = asked.pr.then(|| Forge::of(&remote.git, &remote.url));
        let forge = forge.transpose().map_err(not_pushed)?;
        let branch = asked.branch.as_deref().map_or(&*worktree.branch, str::trim);
        let pushed = open.push(worktree, &remote, branch, asked);
        let (commit, title) = pushed.map_err(|error| not_pushed(open.with_warnings(error)))?;
        let request = PullRequest {
            session: &self.session,
            title: &title,
            task,
            branch,
            target: worktree.target.as_deref(),
        };
        let opened = forge.map(|forge| forge.open(&remote.git, &request));
        let pull_request = opened.transpose().map_err(|error| {
            Error::Conflict(format!(
                "{branch} was pushed to {}, but no pull request was opened: {error}",
                remote.name
            ))
        })?;
        Ok(Pushed {
            remote: remote.name,
            branch: branch.to_owned(),
            commit,
            pull_request,
            warnings: open.warnings,
        })
    }
}

impl Open<'_> {
    /// Gives the commit that the remote now has, and a title for it.
    fn push(
        &mut self,
        worktree: &Worktree,
        remote: &Remote,
        branch: &str,
        asked: &Push,
    ) -> Result<(String, String)> {
        if !self.git.is_a_branch_name(branch)? {
            return Err(Error::Invalid(format!(
                "{branch:.100} cannot be the name of a branch"
            )));
        }
        let work = self.save_all(worktree)?;
        let landing = Landing::on_its_target(&self.git, worktree, &work)?;
        if landing.is_empty() {
            return refused("the job has no work that its target lacks");
        }
        self.check_resolved(worktree, &landing, asked.as_it_is)?;
        let git = &self.git;
        let shared = git.shared_by(&landing.target, &work)?;
        let all = commits_beyond(git, &work, &shared)?;
        // It goes on from where it left the target, unless it stands on work that the target has had in another form.
        let (start, tree) = match shared {
            Some(shared) if all.len() == landing.commits(git)?.len() => {
                (shared, git.tree_of(&work)?)
            }
            _ if landing.conflicts.is_empty() => (landing.target.clone(), landing.tree.clone()),
            _ => {
                return refused(&format!(
                    "its target conflicts with it{}",
                    hint("have the agent resolve that with `merge --resolve`")
                ));
            }
        };
        let earlier = self.earlier_push(remote, branch, &work)?;
        let mut had = landing.had.clone();
        if let Some(earlier) = &earlier {
            had.extend(held_by(git, earlier, &start)?);
        }
        let onto = earlier.as_ref().unwrap_or(&start);
        let fold = Fold {
            checkout: &self.files.checkout,
            session: &self.work.session,
            work: &work,
            commits: &commits_beyond(git, &work, had.iter().chain([onto, &start]))?,
            onto,
            shared: Some(&start),
            tree: &tree,
            message: None,
            body: None,
            squashes: asked.squash,
            scratch: self.files.scratch("fold"),
        };
        let commit = if git.tree_of(onto)? == tree {
            onto.clone()
        } else {
            fold.commit()?
        };
        let title = Fold {
            commits: &landing.commits(git)?,
            ..fold
        }
        .subject();
        let mut notes = left_behind(&self.files, worktree)?;
        notes.extend(passed_over(
            &self.files.checkout,
            worktree,
            &["pre-commit", "commit-msg", "pre-push"],
        ));
        if !asked.squash {
            notes.extend(only_in_commits(git, &landing)?);
        }

        notes.extend(remote.unpushed(&start)?);

        remote.send(worktree, &commit, branch)?;
        self.warnings.extend(notes);
        Ok((commit, title))
    }

    /// What the remote has for the branch, if that is this job's earlier work or a part of its history.
    fn earlier_push(&self, remote: &Remote, branch: &str, work: &str) -> Result<Option<String>> {
        let Some(tip) = remote.tip_of(branch)? else {
            return Ok(None);
        };
        if let Some(commit) = self
            .git
            .present(&[&tip])?
            .first()
            .map(|id| self.git.read_commit(id))
            .transpose()?
            .flatten()
        {
            let session = self.work.session.session_id.to_string();
            let is_folded =
                Kind::of(&commit).is_none() && commit.trailers(SESSION).any(|of| of == session);
            if is_folded || self.git.is_ancestor(&tip, work)? {
                return Ok(Some(tip));
            }
        }
        refused(&format!(
            "{branch} at {} has commits that this job does not have{}",
            remote.name,
            hint("name another with --branch")
        ))
    }
}
