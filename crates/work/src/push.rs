//! Pushing a job's work, folded, to a branch of a remote. It never forces.

use crossdex_session::{Error, Push, Pushed, Result, Worktree};

use crate::git::{Git, branch_ref};
use crate::landing::{Fold, commits_beyond, held_by, left_behind, only_in_commits, passed_over};
use crate::messages::{Kind, SESSION};
use crate::names;
use crate::pull_request::{Forge, PullRequest};
use crate::work::{Open, Work};

fn refused<T>(reason: &str) -> Result<T> {
    Err(Error::Conflict(reason.to_owned()))
}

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

/// The remote that the user's own push of the target would go to.
struct Remote {
    name: String,
    url: String,
    /// It can reach the remote.
    git: Git,
}

impl Remote {
    fn of(git: &Git, worktree: &Worktree, is_trusted: bool) -> Result<Self> {
        let mut git = git.clone().with("GIT_DIR", &worktree.common_dir);
        if worktree.repository.is_dir() {
            // A remote's path starts there.
            git = git.on_files(&worktree.repository);
        }
        match git.settings.own_transport() {
            _ if is_trusted => git = git.with_any_transport(),
            Some(key) => {
                return refused(&format!(
                    "the repository's own config has {key}, and you have not told Codex to trust {}; `crossdex run` there asks",
                    worktree.repository.display()
                ));
            }
            None => {}
        }
        let listed = git.text(&["remote"])?;
        let all: Vec<_> = listed.lines().collect();
        let of_the_target = |key: &str| {
            git.settings
                .get(&format!("branch.{}.{key}", worktree.target.as_ref()?))
        };
        let choices = [
            of_the_target("pushremote"),
            git.settings.get("remote.pushdefault"),
            of_the_target("remote"),
            Some("origin"),
        ];
        let name = match (
            choices
                .into_iter()
                .flatten()
                .find(|name| all.contains(name)),
            &all[..],
        ) {
            (Some(name), _) | (None, &[name]) => name.to_owned(),
            (None, []) => return refused("the repository has no remote"),
            (None, _) => {
                return refused(
                    "the repository has several remotes; name one in remote.pushDefault",
                );
            }
        };
        Ok(Self {
            url: git.text(&["remote", "get-url", "--push", "--", &name])?,
            name,
            git,
        })
    }

    /// Runs git. The remote's address may hold a password, which no error may show.
    fn run(&self, arguments: &[&str]) -> Result<String> {
        let login = self
            .url
            .split_once("://")
            .and_then(|(_, rest)| Some(rest.split_once('@')?.0));
        self.git.text(arguments).map_err(|error| match login {
            Some(login) if !login.is_empty() => {
                Error::Conflict(error.to_string().replace(&format!("{login}@"), ""))
            }
            _ => error,
        })
    }

    /// Names the commits up to this one that the remote is not known to have.
    fn unpushed(&self, commit: &str) -> Result<Option<String>> {
        let known = format!("--remotes={}", self.name);
        let listed = self
            .git
            .text(&["rev-list", "--oneline", commit, "--not", &known])?;
        Ok((!listed.is_empty()).then(|| {
            format!(
                "the job stands on commits that you had not pushed, and they went with it: {}",
                names::listed(listed.lines())
            )
        }))
    }

    /// The commit that the remote has for a branch, if any.
    fn tip_of(&self, branch: &str) -> Result<Option<String>> {
        let name = branch_ref(branch);
        let listed = self.run(&["ls-remote", "--", &self.url, &name])?;
        let mut refs = listed.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs
            .find(|(_, listed)| *listed == name)
            .map(|(id, _)| id.to_owned()))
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
        let landing = self.landing_on_its_target(worktree, &work)?;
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
                return refused(
                    "its target conflicts with it. Have the agent resolve that with `merge --resolve`",
                );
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

        if worktree.common_dir.join("lfs/objects").is_dir()
            && git.settings.get("filter.lfs.clean").is_some()
        {
            remote.run(&["lfs", "push", "--", &remote.name, &commit])?;
        }
        let refspec = format!("{commit}:{}", branch_ref(branch));
        let options = [
            "--quiet",
            "--no-follow-tags",
            "--no-signed",
            "--recurse-submodules=no",
        ];
        remote.run(&[&["push"][..], &options, &["--", &remote.name, &refspec]].concat())?;
        if remote.tip_of(branch)?.as_ref() != Some(&commit) {
            return refused(&format!(
                "git reported success, but {} has another commit for {branch}",
                remote.name
            ));
        }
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
            "{branch} at {} has commits that this job does not have. Name another with --branch",
            remote.name
        ))
    }
}
