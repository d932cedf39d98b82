//! The workspaces that the host makes and deletes itself.
//!
//! While one is being made or deleted, a marker stands beside it, so that a later start can clear
//! up after a kill.
//! A folder without a marker is never touched: it may belong to a session in another store.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crossdex_session::{Error, Result, SessionId};
use crossdex_session::{Variables, Worktree};
use crossdex_store::Store;

use super::worktree;

const MARKER: &str = "unsettled";

/// The workspaces that the host makes, and deletes with their last session.
pub(crate) struct Managed {
    folder: PathBuf,
    store: Arc<Store>,
    /// For git.
    environment: Variables,
}

/// A workspace whose fate is open. Its marker is locked for as long as this lives.
pub(crate) struct Unsettled {
    pub workspace: PathBuf,
    _marker: File,
}

fn unavailable(error: io::Error) -> Error {
    Error::Unavailable(format!("cannot change the host's workspaces: {error}"))
}

impl Managed {
    /// The workspaces in this folder.
    pub fn new(folder: PathBuf, store: Arc<Store>, environment: Variables) -> Self {
        Self {
            folder,
            store,
            environment,
        }
    }

    /// The state folder that they are in.
    pub fn state_folder(&self) -> &Path {
        self.folder.parent().unwrap_or(&self.folder)
    }

    /// Makes an empty workspace, which is removed unless a session comes to use it.
    pub fn make(&self) -> Result<Unsettled> {
        let make_folder = |folder: &Path| {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)
        };
        let ours = make_folder(&self.folder)
            .and_then(|()| self.folder.canonicalize())
            .map_err(unavailable)?;
        let unsettled = self
            .mark(ours.join(SessionId::new_v4().to_string()))
            .map_err(unavailable)?;
        make_folder(&unsettled.workspace)
            .map(|()| unsettled)
            .map_err(unavailable)
    }

    /// Marks a workspace that may be about to lose its last session. `None` if the host did not
    /// make it.
    pub fn unsettle(&self, folder: &Path) -> Result<Option<Unsettled>> {
        self.workspace_around(folder)
            .map(|workspace| self.mark(workspace))
            .transpose()
            .map_err(unavailable)
    }

    /// The worktree of ours that this folder is in, if any.
    pub fn worktree_around(&self, folder: &Path) -> Option<Worktree> {
        worktree::noted_in(&self.workspace_around(folder)?)
    }

    fn workspace_around(&self, folder: &Path) -> Option<PathBuf> {
        let ours = self.folder.canonicalize().ok()?;
        let workspace = ours.join(folder.strip_prefix(&ours).ok()?.iter().next()?);
        (workspace.is_dir() || worktree::noted_in(&workspace).is_some()).then_some(workspace)
    }

    fn mark(&self, workspace: PathBuf) -> io::Result<Unsettled> {
        let mut marker = File::create(workspace.with_extension(MARKER))?;
        marker.lock_shared()?;
        // A full disk must not keep a session from being deleted.
        let _ = marker.write_all(self.store.name.as_bytes());
        Ok(Unsettled {
            workspace,
            _marker: marker,
        })
    }

    /// Deletes the workspace unless a session is in it.
    pub async fn settle(&self, unsettled: Unsettled) -> Result<()> {
        let workspace = &unsettled.workspace;
        if !self
            .store
            .logs
            .has_session_in(workspace.to_string_lossy().into_owned())
            .await?
        {
            match tokio::fs::remove_dir_all(workspace).await {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    tracing::warn!(target: "host", "cannot delete {}: {error}", workspace.display());
                    return Ok(());
                }
                _ => {}
            }
            let environment = self.environment.clone();
            let workspace = workspace.clone();
            let _ = tokio::task::spawn_blocking(move || worktree::forget(&environment, &workspace))
                .await;
        }
        let _ = fs::remove_file(workspace.with_extension(MARKER));
        Ok(())
    }

    /// The workspaces of this store that a host left unsettled when it died.
    pub fn abandoned(&self) -> Vec<Unsettled> {
        let entries = self
            .folder
            .canonicalize()
            .and_then(fs::read_dir)
            .into_iter()
            .flatten()
            .flatten();
        let markers = entries
            .map(|entry| entry.path())
            .filter(|path| path.extension() == Some(MARKER.as_ref()));
        let take_over = |path: PathBuf| {
            let marker = File::open(&path)
                .ok()
                .filter(|marker| marker.try_lock().is_ok())?;
            marker.lock_shared().ok()?;
            let is_ours = io::read_to_string(&marker).is_ok_and(|store| store == self.store.name);
            is_ours.then(|| Unsettled {
                workspace: path.with_extension(""),
                _marker: marker,
            })
        };
        markers.filter_map(take_over).collect()
    }
}
