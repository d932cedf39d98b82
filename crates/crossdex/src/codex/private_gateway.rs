//! A loopback listener of the gateway for the Codex that we start, with a token that opens nothing else.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use crossdex_gateway::Gateway;
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::guard::{self, Site};
use crate::listener::{self, Connections};
use crate::token::Token;

const FOLDER_PREFIX: &str = "run-";

pub struct PrivateGateway {
    pub gateway: Arc<Gateway>,
    pub address: SocketAddr,
    /// Whatever differs between two processes lives here, and not in the Codex home that they share.
    folder: TempDir,
    _in_use: File,
}

impl PrivateGateway {
    pub fn start(gateway: Arc<Gateway>, socket: TcpListener, state: &Path) -> Result<Self> {
        let sweeping = File::open(state)?;
        sweeping.lock()?;
        remove_abandoned_folders(state);
        let folder = tempfile::Builder::new().prefix(FOLDER_PREFIX).tempdir_in(state)?;
        let in_use = File::open(&folder)?;
        in_use.lock()?;
        let private = Self { gateway, address: socket.local_addr()?, folder, _in_use: in_use };
        let token = Token::stored_at(&private.token_file())?;
        let routes = guard::needing(token, crossdex_gateway::router(private.gateway.clone()));
        tokio::spawn(Connections::default().accept(socket, None, listener::site(routes, Site::LOOPBACK)));
        Ok(private)
    }

    pub fn token_file(&self) -> PathBuf {
        self.folder.path().join("token")
    }

    pub fn catalog_file(&self) -> PathBuf {
        self.folder.path().join("catalog.json")
    }
}

/// Those of processes that were killed.
fn remove_abandoned_folders(state: &Path) {
    for entry in fs::read_dir(state).into_iter().flatten().flatten() {
        let is_ours =
            entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX) && entry.path().join("token").exists();
        if is_ours && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
