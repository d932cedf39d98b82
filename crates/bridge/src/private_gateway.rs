//! A loopback listener of the gateway for the Codex that we start, with tokens that open nothing
//! else.

use axum::Extension;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Request, State};
use axum::middleware::{from_fn, map_request_with_state};
use axum::response::Response;
use crossdex_gateway::{Gateway, in_clients_shape, thread};
use crossdex_server::token::Token;
use crossdex_server::{Connections, Site, port, unauthorized};
use crossdex_session::SessionId;
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::net::TcpListener;

use super::passes::Passes;
use crossdex_setup::home;

const FOLDER_PREFIX: &str = "run-";

/// The gateway on a port that only our own agents can use.
pub struct PrivateGateway {
    pub gateway: Arc<Gateway>,
    pub address: SocketAddr,
    passes: Passes,
    /// Whatever differs between two processes lives here, and not in the Codex home that they
    /// share.
    folder: TempDir,
    _in_use: File,
}

impl PrivateGateway {
    /// Serves the gateway on this socket.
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
            passes: Passes::new()?,
            folder,
            _in_use: in_use,
        };
        private.store_token(None)?;
        home::create_private_folder(&private.catalogs())?;
        let routes = crossdex_gateway::router()
            .route_layer(Extension(private.gateway.clone()))
            .route_layer(map_request_with_state(private.passes.clone(), identify))
            .route_layer(from_fn(in_clients_shape));
        let runtime = thread::runtime()?;
        let socket = port::hand_over(socket, runtime)?;
        runtime.spawn(port::serve(
            Connections::default(),
            socket,
            None,
            routes,
            Site::LOOPBACK,
        ));
        Ok(private)
    }

    /// All that this session's Codex has to read. Other sessions' tokens are not among them.
    pub fn files_of(&self, session: Option<SessionId>) -> [PathBuf; 2] {
        [self.token_file(session), self.catalogs()]
    }

    fn catalogs(&self) -> PathBuf {
        self.folder.path().join("catalogs")
    }

    fn token_file(&self, session: Option<SessionId>) -> PathBuf {
        self.folder.path().join(match session {
            Some(id) => format!("token-{id}"),
            None => "token".to_owned(),
        })
    }

    pub(crate) fn token_of(&self, session: Option<SessionId>) -> Token {
        self.passes.token_of(session)
    }

    /// Writes the session's token to a file, and gives the path.
    pub fn store_token(&self, session: Option<SessionId>) -> Result<PathBuf> {
        let file = self.token_file(session);
        let token = self.passes.token_of(session);
        home::made_once(&file, || Ok(token.0.expose_secret().to_owned()))?;
        Ok(file)
    }

    /// Writes a catalog or an agent's settings to a file. It is named by its content, as sessions
    /// on different models may start at the same time.
    pub fn store_json(&self, json: &str) -> Result<PathBuf> {
        let file = self
            .catalogs()
            .join(format!("{:.16x}.json", Sha256::digest(json)));
        home::write_private(&file, json.as_bytes()).map(|()| file)
    }
}

/// So that the model and the usage go by the session, and not by Codex's own id for its thread.
async fn identify(State(passes): State<Passes>, mut request: Request) -> Result<Request, Response> {
    let presented = Token::presented_in(request.headers());
    let Some(origin) = presented.and_then(|token| passes.origin_of(&token)) else {
        return Err(unauthorized(&request));
    };
    request.extensions_mut().insert(origin);
    Ok(request)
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
