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

use crossdex_session::{Error, Result, SessionId, Worktree};
use crossdex_work::{delete_folder, forget_worktree};

use super::reserve;
use crate::sessions::node::{Node, blocking};

const MARKER: &str = "unsettled";
const LONGEST_NAME: usize = 24;

/// The workspaces that the host makes, and deletes with their last session.
pub(crate) struct Managed {
    folder: PathBuf,
    node: Arc<Node>,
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
    pub fn new(folder: PathBuf, node: Arc<Node>) -> Self {
        Self { folder, node }
    }

    /// Sets room aside on their disk, if there are any.
    pub fn keep_reserve(&self) {
        if fs::read_dir(&self.folder).is_ok_and(|mut all| all.next().is_some()) {
            reserve::keep(self.state_folder());
        }
    }

    /// The state folder that they are in.
    pub fn state_folder(&self) -> &Path {
        self.folder.parent().unwrap_or(&self.folder)
    }

    /// Makes an empty workspace, which is removed unless a session comes to use it. Its path has the name.
    pub fn make(&self, name: &str) -> Result<Unsettled> {
        let ours = fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.folder)
            .and_then(|()| self.folder.canonicalize())
            .map_err(unavailable)?;
        // A dot would be taken for the start of a marker's ending.
        let name = name.replace(|sign: char| !sign.is_ascii_alphanumeric(), "-");
        loop {
            let unique = SessionId::new_v4().simple().to_string();
            let workspace = ours.join(format!("{name:.LONGEST_NAME$}-{unique:.4}"));
            if workspace.exists() || note_of(&workspace).exists() {
                continue;
            }
            let unsettled = self.mark(workspace).map_err(unavailable)?;
            match fs::DirBuilder::new()
                .mode(0o700)
                .create(&unsettled.workspace)
            {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                made => made.map_err(unavailable)?,
            }
            self.keep_reserve();
            return Ok(unsettled);
        }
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
        noted_in(&self.workspace_around(folder)?)
    }

    fn workspace_around(&self, folder: &Path) -> Option<PathBuf> {
        let ours = self.folder.canonicalize().ok()?;
        let workspace = ours.join(folder.strip_prefix(&ours).ok()?.iter().next()?);
        (workspace.is_dir() || noted_in(&workspace).is_some()).then_some(workspace)
    }

    fn mark(&self, workspace: PathBuf) -> io::Result<Unsettled> {
        let mut marker = File::create(workspace.with_extension(MARKER))?;
        marker.lock_shared()?;
        // A full disk must not keep a session from being deleted.
        let _ = marker.write_all(self.node.store.name.as_bytes());
        Ok(Unsettled {
            workspace,
            _marker: marker,
        })
    }

    /// Deletes the workspace unless a session is in it.
    pub async fn settle(&self, unsettled: Unsettled) -> Result<()> {
        let workspace = unsettled.workspace.clone();
        let logs = &self.node.store.logs;
        if logs
            .sessions_in(workspace.to_string_lossy().into_owned())
            .await?
            == 0
        {
            let node = self.node.clone();
            blocking(move || delete(&node, &workspace)).await?;
        }
        let _ = fs::remove_file(unsettled.workspace.with_extension(MARKER));
        Ok(())
    }

    /// Takes note that the worktree in a workspace has been removed.
    pub fn forget_worktree(&self, unsettled: &Unsettled) {
        let _ = fs::remove_file(note_of(&unsettled.workspace));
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
            let is_ours =
                io::read_to_string(&marker).is_ok_and(|store| store == self.node.store.name);
            is_ours.then(|| Unsettled {
                workspace: path.with_extension(""),
                _marker: marker,
            })
        };
        markers.filter_map(take_over).collect()
    }
}

fn delete(node: &Node, workspace: &Path) -> Result<()> {
    delete_folder(workspace).map_err(|error| {
        Error::Conflict(format!(
            "no session uses {} any more, but it cannot be deleted: {error}",
            workspace.display()
        ))
    })?;
    if let Some(worktree) = noted_in(workspace) {
        forget_worktree(&node.variables, &node.records, &worktree)?;
    }
    let _ = fs::remove_file(note_of(workspace));
    Ok(())
}

/// Beside a workspace, it says which worktree that holds.
fn note_of(workspace: &Path) -> PathBuf {
    workspace.with_extension("worktree")
}

fn noted_in(workspace: &Path) -> Option<Worktree> {
    serde_json::from_slice(&fs::read(note_of(workspace)).ok()?).ok()
}

/// Notes which worktree a workspace holds, for whoever must clear up after a kill.
pub(crate) fn note(workspace: &Path, worktree: &Worktree) -> Result<()> {
    let new = workspace.with_extension("new");
    let written = serde_json::to_vec(worktree)
        .map_err(io::Error::from)
        .and_then(|note| fs::write(&new, note))
        .and_then(|()| fs::rename(&new, note_of(workspace)));
    let _ = fs::remove_file(new);
    written.map_err(unavailable)
}
