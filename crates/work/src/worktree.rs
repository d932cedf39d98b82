//! Making a session's worktree.

use std::path::{Path, PathBuf};

use crossdex_session::{Error, Result, SessionId, Variables, Worktree};

use crate::branch::BRANCH_PREFIX;
use crate::chain::{Chain, head_at};
use crate::files::{Checkout, Head, Ledger, Moment, Repository, copy_in, open_folder, submodules};
use crate::git::{Commit, Git, unavailable};
use crate::keeping::drop_expired;
use crate::landing::target_of;
use crate::names;
use crate::project::{PROJECT_FILE, Preparation};
use crate::work::{Open, Work, notes_on};

/// They are listed in the session's record.
const MOST_COPIED: usize = 100;

/// A worktree that is about to be made.
pub struct WorktreeOrder {
    pub variables: Variables,
    pub records: PathBuf,
    /// As in [`Work`]. None is copied in.
    pub store_files: Vec<PathBuf>,
    /// An empty folder of the host's, which becomes the worktree.
    pub root: PathBuf,
    /// In the checkout that it is made from.
    pub folder: PathBuf,
    /// That checkout, if it is a session's worktree.
    pub parent: Option<Worktree>,
    /// A branch, tag or commit, in place of HEAD.
    pub base: Option<String>,
    /// For a fork: the commit with its parent's files.
    pub start: Option<String>,
    /// Its branch is named for the first that is free.
    pub names: [String; 2],
    /// Its agent is sealed, so a set-up that has the network must run no agent's scripts.
    pub is_sealed: bool,
}

/// A worktree that is ready for its set-up.
pub struct MadeWorktree {
    pub worktree: Worktree,
    /// The same place in it as the order's folder has in its checkout.
    pub workspace: PathBuf,
    pub setup: Option<String>,
    /// The commit that it is to start from, if it has an earlier one until it is set up.
    pub later_start: Option<String>,
    pub warnings: Vec<String>,
}

impl WorktreeOrder {
    /// Makes it. `note` is called before each step that would have to be taken back after a kill.
    pub fn make(self, note: impl Fn(&Worktree) -> Result<()>) -> Result<MadeWorktree> {
        let source = match &self.parent {
            Some(parent) => Checkout::of_worktree(&self.variables, parent)?,
            None => Checkout::around(&self.variables, &self.folder)?,
        };
        let inner = self
            .folder
            .strip_prefix(source.root())
            .unwrap_or(Path::new(""));
        check_is_not_ignored(&source, inner)?;
        let mut warnings = Vec::new();
        let repository = Repository::lock(&self.records, &source.common_dir)?;
        warnings.extend(repository.finish(&self.variables)?);
        let (mut worktree, start) = self.plan(&source)?;
        let preparation = Preparation::of(&worktree.repository)?;
        let first = match preparation.setup {
            Some(_) if self.is_sealed => self.users_own(&source.git, &worktree, &start)?,
            _ => start.clone(),
        };
        note(&worktree)?;
        let root = worktree.root.to_string_lossy();
        source.git.run(&[
            "worktree",
            "add",
            "--quiet",
            "--no-checkout",
            "-b",
            &worktree.branch,
            &root,
            &first,
        ])?;
        drop(repository);
        drop_expired(&source.git);

        worktree.git_dir = Checkout::around(&self.variables, &worktree.root)?.git_dir;
        let checkout = Checkout::of_worktree(&self.variables, &worktree)?;
        let git = &checkout.git;
        git.run(&["reset", "--quiet", "--hard"])?;
        worktree.copied = copy_ignored(
            &source.git,
            &worktree.root,
            &preparation.copy,
            &self.store_files,
        )?;
        note(&worktree)?;
        Ledger::default().write(&notes_on(&self.records, &worktree))?;
        let changed = if self.start.is_none() {
            source.uncommitted()?
        } else {
            Vec::new()
        };
        if !changed.is_empty() {
            let folder = source.root().display();
            warnings.push(format!(
                "uncommitted changes in {folder} are not in the worktree: {}",
                names::listed(changed)
            ));
        }
        if preparation.setup.is_none() && !submodules(git)?.is_empty() {
            warnings.push(format!("the worktree's submodules are empty; to fill them, put setup = \"git submodule update --init\" under [worktree] in {PROJECT_FILE}"));
        }
        Ok(MadeWorktree {
            workspace: folder_in(&worktree.root, inner)?,
            worktree,
            setup: preparation.setup,
            later_start: Some(start).filter(|start| *start != first),
            warnings,
        })
    }

    /// The last commit before this one that has no job's unmerged work.
    fn users_own(&self, git: &Git, worktree: &Worktree, start: &str) -> Result<String> {
        let is_on_a_job = |base: &String| base.starts_with(BRANCH_PREFIX);
        if self.start.is_none() && !self.base.as_ref().is_some_and(is_on_a_job) {
            return Ok(start.to_owned());
        }
        let target = target_of(git, worktree)?;
        Ok(git.shared_by(&target, start)?.unwrap_or(target))
    }

    /// The worktree to be made, and the commit to check out.
    fn plan(&self, source: &Checkout) -> Result<(Worktree, String)> {
        let git = &source.git;
        let base = git.commit_of(self.base.as_deref().unwrap_or("HEAD"))?;
        let base = base.ok_or_else(|| match &self.base {
            Some(base) => Error::Invalid(format!(
                "the repository has no branch, tag or commit `{base:.100}`"
            )),
            None => no_commit(),
        })?;
        let target = match &self.base {
            // Work on top of another job's goes where that job's would.
            Some(base) if !base.starts_with(BRANCH_PREFIX) && git.tip_of(base)?.is_some() => {
                Some(base.clone())
            }
            _ => git.current_branch()?,
        };
        let tip = target
            .as_deref()
            .map(|branch| git.tip_of(branch))
            .transpose()?
            .flatten();
        let [short, long] = self
            .names
            .clone()
            .map(|name| format!("{BRANCH_PREFIX}{name}"));
        let is_free = git.is_a_branch_name(&short)? && git.tip_of(&short)?.is_none();
        let start = self.start.clone().unwrap_or(base.clone());
        let fresh = Worktree {
            repository: source.root().to_owned(),
            common_dir: source.common_dir.clone(),
            git_dir: PathBuf::new(),
            root: self.root.clone(),
            branch: if is_free { short } else { long },
            began_on_target: tip.map_or(Ok(false), |tip| git.is_ancestor(&base, &tip))?,
            base,
            target,
            copied: Vec::new(),
        };
        let worktree = match self.parent.clone() {
            Some(parent) => Worktree {
                repository: parent.repository,
                base: parent.base,
                target: parent.target,
                began_on_target: parent.began_on_target,
                ..fresh
            },
            None => fresh,
        };
        Ok((worktree, start))
    }
}

impl Work {
    /// The commit that a fork's worktree starts from, and what its user must be told.
    ///
    /// It has the files as they were before `before_run`, or else as they are now.
    pub fn start_of_fork(
        &self,
        before_run: Option<&str>,
        is_in_a_turn: bool,
    ) -> Result<(String, Vec<String>)> {
        let mut open = self.open()?;
        if let Some(own) = open.on_trial.clone().filter(|_| before_run.is_none()) {
            return Ok((own, Vec::new()));
        }
        let start = if let Some(run) = before_run {
            let entry = match open.chain.step(run)? {
                Some(step) => Some(step.before),
                None => open.chain.start_of(run)?,
            };
            let entry = entry.ok_or_else(|| {
                Error::Conflict(
                    "that turn has no checkpoint, so a fork cannot have the files from before it"
                        .to_owned(),
                )
            })?;
            open.commit_of_entry(&entry)?
        } else {
            let snapshot = open.files.look(if is_in_a_turn {
                Moment::InATurn
            } else {
                Moment::BetweenTurns
            })?;
            open.warnings.extend(snapshot.troubles());
            if let (Some(worktree), false) = (&self.session.worktree, is_in_a_turn) {
                // With one commit in both branches, the fork merges cleanly after its parent.
                let _ = open.save(worktree);
            }
            let head = open.files.checkout.head()?.ok_or_else(no_commit)?;
            open.commit_aside(&head, &snapshot.tree)?
        };
        if self.session.worktree.is_none() && open.files.bystanders().next().is_some() {
            let files = names::listed(open.files.bystanders());
            open.warnings.push(format!(
                "these untracked files are not in the fork's worktree: {files}"
            ));
        }
        Ok((start, open.warnings))
    }

    /// Gives a fork its parent's checkpoints, so that it can show and undo the turns that it took over.
    pub fn inherit_checkpoints(&self, parent: SessionId) -> Result<()> {
        self.inherit_copies(parent)?;
        if !self.is_in_git() {
            return Ok(());
        }
        let git = self.checkout()?.git;
        match Chain::of(&git, parent).tip()? {
            Some(tip) => Chain::of(&git, self.session.session_id).move_to(&tip.id),
            None => Ok(()),
        }
    }
}

impl Open<'_> {
    /// A commit with the files of an entry of the chain, on top of what was checked out then.
    pub fn commit_of_entry(&self, entry: &Commit) -> Result<String> {
        let commit = head_at(entry).ok_or_else(no_commit)?.to_owned();
        let head = Head {
            tree: self.git.tree_of(&commit)?,
            commit,
            branch: None,
        };
        self.commit_aside(&head, &entry.tree)
    }
}

fn no_commit() -> Error {
    Error::Invalid("the repository has no commit yet; make one, or leave out --worktree".to_owned())
}

/// Refuses a folder that git ignores, since no work in it could be merged.
fn check_is_not_ignored(source: &Checkout, inner: &Path) -> Result<()> {
    if inner == Path::new("") {
        return Ok(());
    }
    let git = source.git.clone().with("GIT_LITERAL_PATHSPECS", "0");
    let input = names::as_input([Path::new(".").join(inner).join("")]);
    if git
        .attempt(&["check-ignore", "--no-index", "-z", "--stdin"], &input)?
        .status
        .success()
    {
        return Err(Error::Invalid(format!(
            "git ignores the folder {}, so no work in it could be merged; start in another, or leave out --worktree",
            inner.display()
        )));
    }
    Ok(())
}

/// Makes it, unless a link on the way leads out of `root`.
fn folder_in(root: &Path, inner: &Path) -> Result<PathBuf> {
    open_folder(root)
        .and_then(|root| root.create_dir_all(Path::new(".").join(inner)))
        .and_then(|()| root.join(inner).canonicalize())
        .map_err(|error| {
            Error::Invalid(format!(
                "cannot make {} in the worktree: {error}",
                inner.display()
            ))
        })
}

fn copy_ignored(
    source: &Git,
    root: &Path,
    patterns: &[String],
    but_for: &[PathBuf],
) -> Result<Vec<String>> {
    if patterns.is_empty() {
        return Ok(Vec::new());
    }
    let mut listing = vec![
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--",
    ];
    listing.extend(patterns.iter().map(|pattern| pattern.trim()));
    let listed = source
        .clone()
        .with("GIT_LITERAL_PATHSPECS", "0")
        .names(&listing)?;
    let mut files = Vec::from_iter(listed.iter().map(names::shown));
    files.retain(|file| !file.ends_with('/') && root.join(file).symlink_metadata().is_err());
    files.retain(|file| !but_for.contains(&source.folder.join(file)));
    if files.len() > MOST_COPIED {
        return Err(Error::Invalid(format!(
            "`copy` in {PROJECT_FILE} names over {MOST_COPIED} files; have `setup` make them"
        )));
    }
    let worktree = open_folder(root).map_err(unavailable)?;
    for file in &files {
        copy_in(&source.folder, &worktree, file).map_err(|error| {
            Error::Unavailable(format!("cannot copy {file} into the worktree: {error}"))
        })?;
    }
    Ok(files)
}
