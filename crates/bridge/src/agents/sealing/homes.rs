//! The folders in which seals keep their own files. A fork shares its parent's, so each lists its sessions.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use crossdex_session::SessionRecord;
use crossdex_setup::home::create_private_folder;
use sha2::{Digest, Sha256};

const SESSIONS: &str = "sessions";

/// The folder that holds them all.
pub fn all(state: &Path) -> Result<PathBuf> {
    let folder = state.join("sandboxes");
    create_private_folder(&folder)?;
    Ok(folder.canonicalize()?)
}

fn id_of(session: &SessionRecord) -> Option<uuid::Uuid> {
    session.confinement.seal()?.home
}

/// That of a session, or of an agent that is only asked what it offers. It is made if need be.
pub fn of(
    state: &Path,
    agent: &str,
    session: Option<&SessionRecord>,
    workspace: &Path,
) -> Result<PathBuf> {
    let Some((session, id)) = session.zip(session.and_then(id_of)) else {
        let digest = Sha256::new()
            .chain_update(agent)
            .chain_update(workspace.as_os_str().as_encoded_bytes())
            .finalize();
        let folder = all(state)?.join(format!("{digest:.24x}"));
        return create_private_folder(&folder).map(|()| folder);
    };
    let folder = all(state)?.join(id.simple().to_string());
    create_private_folder(&folder.join(SESSIONS).join(session.session_id.to_string()))?;
    Ok(folder)
}

/// Takes a session off its folder's list, and deletes the folder with the last.
pub fn leave(state: &Path, session: &SessionRecord) -> Result<()> {
    let Some(id) = id_of(session) else {
        return Ok(());
    };
    let folder = all(state)?.join(id.simple().to_string());
    let sessions = folder.join(SESSIONS);
    let _ = fs::remove_dir(sessions.join(session.session_id.to_string()));
    if fs::read_dir(&sessions).is_ok_and(|mut others| others.next().is_some()) {
        return Ok(());
    }
    crossdex_work::delete_folder(&folder)
        .with_context(|| format!("cannot delete {}", folder.display()))
}
