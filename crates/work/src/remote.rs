//! A repository's remote.

use crossdex_session::{Error, Result, Worktree};

use crate::git::{Git, branch_ref, refused};
use crate::names;

/// The remote that the user's own push of the target would go to.
pub(crate) struct Remote {
    pub name: String,
    pub url: String,
    /// It can reach the remote.
    pub git: Git,
}

impl Remote {
    /// Finds it. Unless the repository is trusted, its own commands for reaching a remote are a refusal.
    pub fn of(git: &Git, worktree: &Worktree, is_trusted: bool) -> Result<Self> {
        let mut git = git.clone().with("GIT_DIR", &worktree.common_dir);
        if worktree.repository.is_dir() {
            // A remote's path starts there.
            git = git.on_files(&worktree.repository);
        }
        match git.settings.own_transport() {
            _ if is_trusted => git = git.with_any_transport(),
            Some(key) => {
                return refused(&format!(
                    "the repository's own config has {key}, and {}",
                    crate::project::not_trusted(&worktree.repository)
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

    /// Pushes a commit to a branch, with what Git LFS stores for it, and looks that it is there.
    pub fn send(&self, worktree: &Worktree, commit: &str, branch: &str) -> Result<()> {
        if worktree.common_dir.join("lfs/objects").is_dir()
            && self.git.settings.get("filter.lfs.clean").is_some()
        {
            self.run(&["lfs", "push", "--", &self.name, commit])?;
        }
        let refspec = format!("{commit}:{}", branch_ref(branch));
        let options = [
            "--quiet",
            "--no-follow-tags",
            "--no-signed",
            "--recurse-submodules=no",
        ];
        self.run(&[&["push"][..], &options, &["--", &self.name, &refspec]].concat())?;
        if self.tip_of(branch)?.as_deref() != Some(commit) {
            return refused(&format!(
                "git reported success, but {} has another commit for {branch}",
                self.name
            ));
        }
        Ok(())
    }

    /// Names the commits up to this one that the remote is not known to have.
    pub fn unpushed(&self, commit: &str) -> Result<Option<String>> {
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
    pub fn tip_of(&self, branch: &str) -> Result<Option<String>> {
        let name = branch_ref(branch);
        let listed = self.run(&["ls-remote", "--", &self.url, &name])?;
        let mut refs = listed.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs
            .find(|(_, listed)| *listed == name)
            .map(|(id, _)| id.to_owned()))
    }
}
