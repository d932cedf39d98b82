//! One session's work, and what every operation on it begins with.

use std::path::{Path, PathBuf};

use crossdex_session::{Error, Result, SessionRecord, Variables, Worktree};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::chain::Chain;
use crate::files::{
    Checkout, Files, HostsFiles, Repository, folder_for, make_folder, replace, top_of,
};
use crate::git::{Git, unavailable};

/// One session's work on its files.
#[derive(Clone)]
pub struct Work {
    pub session: SessionRecord,
    /// The user's, for git.
    pub variables: Variables,
    /// The host's folder for its notes on checkouts, in its state folder. No agent may write there.
    pub records: PathBuf,
    /// The files of a SQLite store, by their real paths. To read one would cost the host its locks on it.
    pub store_files: Vec<PathBuf>,
}

/// A session's checkout while an operation has it.
pub(crate) struct Open<'w> {
    pub work: &'w Work,
    pub files: Files,
    pub git: Git,
    pub chain: Chain,
    /// What the user must be told beside the outcome.
    pub warnings: Vec<String>,
    /// While a check has the files, the job's own commit. The files are then no guide to its work.
    pub on_trial: Option<String>,
}

/// The commit that is checked out around this folder, if any.
pub fn head_of(variables: &Variables, folder: &Path) -> Option<String> {
    Git::at(variables, top_of(folder)?, None)
        .and_then(|git| git.commit_of("HEAD"))
        .ok()?
}

/// The folder of the host's notes on a worktree, which all sessions in it share.
pub(crate) fn notes_on(records: &Path, worktree: &Worktree) -> PathBuf {
    folder_for(records, "worktree", &worktree.root)
}

impl Work {
    /// Whether it is in a checkout at all.
    pub fn is_in_git(&self) -> bool {
        let state = self.state_folder();
        // A workspace that the host made is no part of a repository around its state folder.
        let is_its_own =
            |top: &Path| !self.session.workspace.starts_with(&state) || top.starts_with(&state);
        self.session.worktree.is_some() || top_of(&self.session.workspace).is_some_and(is_its_own)
    }

    /// The real path of the host's state folder.
    pub(crate) fn state_folder(&self) -> PathBuf {
        let folder = self.records.parent().unwrap_or(&self.records);
        folder.canonicalize().unwrap_or_else(|_| folder.to_owned())
    }

    /// The host's own files, which no checkpoint may hold and no undo change.
    pub(crate) fn hosts_files(&self) -> HostsFiles<'_> {
        HostsFiles {
            state: self.state_folder(),
            store: &self.store_files,
        }
    }

    /// The session's own folder among the records. It is deleted with the session.
    pub fn folder(&self) -> PathBuf {
        self.records.join(self.session.session_id.to_string())
    }

    /// Replaces a file in that folder, whole.
    pub fn write_record(&self, name: &str, bytes: &[u8]) -> Result<()> {
        make_folder(&self.folder())
            .and_then(|()| replace(&self.folder().join(name), bytes))
            .map_err(unavailable)
    }

    /// Replaces a file there with this as JSON.
    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write_record(name, &serde_json::to_vec(value).map_err(unavailable)?)
    }

    /// Reads such a file. One that is not there holds the default.
    pub fn read_json<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        match std::fs::read(self.folder().join(name)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(T::default()),
            bytes => serde_json::from_slice(&bytes.map_err(unavailable)?).map_err(unavailable),
        }
    }

    /// Its worktree, or the refusal for a session that has none.
    pub(crate) fn worktree(&self) -> Result<&Worktree> {
        self.session.worktree.as_ref().ok_or_else(|| {
            Error::Invalid(format!(
                "{} has no worktree, so its work is in {} already",
                self.session.name,
                self.session.workspace.display()
            ))
        })
    }

    pub(crate) fn checkout(&self) -> Result<Checkout> {
        match &self.session.worktree {
            Some(worktree) => Checkout::of_worktree(&self.variables, worktree),
            None => Checkout::around(&self.variables, &self.session.workspace),
        }
    }

    /// Takes the checkout, and finishes any step in its repository that was cut short.
    pub(crate) fn open_as_it_is(&self) -> Result<Open<'_>> {
        let checkout = self.checkout()?;
        let worktree = self.session.worktree.as_ref();
        let folder = worktree.map_or_else(|| self.folder(), |tree| notes_on(&self.records, tree));
        let files = Files::open(
            checkout,
            folder,
            &self.hosts_files(),
            &self.session.workspace,
            worktree,
        )?;
        let checkout = &files.checkout;
        let finished =
            Repository::finish_cut_switch(&self.records, &checkout.common_dir, &self.variables)?;
        Ok(Open {
            work: self,
            git: checkout.git.clone(),
            chain: Chain::of(&checkout.git, self.session.session_id),
            files,
            warnings: Vec::from_iter(finished),
            on_trial: None,
        })
    }
}

impl Open<'_> {
    /// Takes the repository's lock. Another command may have been cut short while this one waited.
    pub fn lock_repository(&mut self) -> Result<Repository> {
        let repository = Repository::lock(&self.work.records, &self.files.checkout.common_dir)?;
        self.warnings
            .extend(repository.finish(&self.work.variables)?);
        Ok(repository)
    }

    /// Adds the warnings to an error, so that they are not lost with the outcome.
    pub fn with_warnings(&self, error: Error) -> Error {
        match error {
            Error::Conflict(reason) if !self.warnings.is_empty() => {
                Error::Conflict(format!("{reason}. Also, {}", self.warnings.join("; ")))
            }
            error => error,
        }
    }
}
