//! A loopback listener of the gateway for the Codex that we start, with a token that opens nothing
//! else.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use axum::extract::Request;
use axum::middleware::map_request;
use crossdex_gateway::{Gateway, Origin};
use crossdex_server::{Area, Connections, Guard, Site, port};
use crossdex_session::SessionId;
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::{home, own_token};

pub(super) const SESSION_HEADER: &str = "x-crossdex-session";
const FOLDER_PREFIX: &str = "run-";

pub struct PrivateGateway {
    pub gateway: Arc<Gateway>,
    pub address: SocketAddr,
    /// Whatever differs between two processes lives here, and not in the Codex home that they
    /// share.
    folder: TempDir,
    _in_use: File,
}

impl PrivateGateway {
    pub fn start(gateway: Arc<Gateway>, socket: TcpListener, state: &Path) -> Result<Self> {
        let sweeping = File::open(state)?;
        sweeping.lock()?;
        remove_abandoned_folders(state);
        let folder = tempfile::Builder::new()
            .prefix(FOLDER_PREFIX)
            .tempdir_in(state)?;
        let in_use = File::open(&folder)?;
        in_use.lock()?;
        let private = Self {
            gateway,
            address: socket.local_addr()?,
            folder,
            _in_use: in_use,
        };
        let token = own_token::stored_at(&private.token_file())?;
        let routes =
            crossdex_gateway::router(private.gateway.clone()).layer(map_request(note_session));
        let routes = Guard::of(token, Area::Models).around(routes);
        tokio::spawn(port::serve(
            Connections::default(),
            socket,
            None,
            routes,
            Site::LOOPBACK,
        ));
        Ok(private)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn token_file(&self) -> PathBuf {
        self.folder.path().join("token")
    }

    /// Named by its content, as sessions on different models may start at the same time.
    pub fn store_catalog(&self, catalog: &str) -> Result<PathBuf> {
        let file = self
            .folder
            .path()
            .join(format!("catalog-{:.16x}.json", Sha256::digest(catalog)));
        home::write_private(&file, catalog.as_bytes()).map(|()| file)
    }
}

/// So that the model and the usage go by the session, and not by Codex's own id for its thread.
async fn note_session(mut request: Request) -> Request {
    let session = request
        .headers()
        .get(SESSION_HEADER)
        .and_then(|id| SessionId::try_parse_ascii(id.as_bytes()).ok());
    request.extensions_mut().insert(Origin {
        session: session.map(|id| id.to_string()),
        ..Origin::default()
    });
    request
}

/// Those of processes that were killed.
fn remove_abandoned_folders(state: &Path) {
    for entry in fs::read_dir(state).into_iter().flatten().flatten() {
        let is_ours = entry
            .file_name()
            .to_string_lossy()
            .starts_with(FOLDER_PREFIX)
            && entry.path().join("token").exists();
        if is_ours && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
