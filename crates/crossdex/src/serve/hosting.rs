//! The sessions half of `serve`: the host, its routes and the facade, all behind the token.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::post;
use crossdex_facade::Facade;
use crossdex_gateway::Gateway;
use crossdex_host::{Address, Host, Options, Routes};
use crossdex_session::PREFIXES;
use tokio::sync::Notify;

use super::agents;
use crate::cli::ServeArguments;
use crate::config::Config;
use crate::environment::raw_frames;
use crate::presence::Presence;
use crate::token::Token;
use crate::{guard, home, selection};

pub struct Hosting {
    pub host: Arc<Host>,
    facade: Facade,
    token: Token,
    stop: Arc<Notify>,
    _presence: Option<Presence>,
}

impl Hosting {
    /// `None` on a read-only machine, where the gateway still works.
    pub async fn open(
        arguments: &ServeArguments,
        config: &Config,
        gateway: Option<&Arc<Gateway>>,
        address: SocketAddr,
    ) -> Result<Option<Self>> {
        let writable = home::state().and_then(|state| {
            tempfile::tempfile_in(&state).with_context(|| format!("cannot write in {}", state.display()))?;
            Ok(state)
        });
        let state = match writable {
            Err(error) if gateway.is_some() && arguments.store.is_none() => {
                tracing::warn!(target: "host", "serving no sessions: {error:#}");
                return Ok(None);
            }
            state => state?,
        };
        let store = arguments.store.as_deref().map_or_else(|| Ok(state.join("sessions.db")), store_file)?;
        let workspace = arguments.workspace.clone().unwrap_or_else(|| ".".into());
        let folder = workspace.canonicalize().ok().filter(|folder| folder.is_dir());
        let keys = selection::keys(&arguments.provider, config, gateway.map(|gateway| &**gateway));
        let mut environment = std::env::vars_os().collect();
        keys.withhold(&mut environment, &[]);
        let options = Options {
            store: store.clone(),
            workspace: folder.with_context(|| format!("--workspace {} is not a folder", workspace.display()))?,
            agents: agents::all(arguments, config, gateway, keys, &state)?,
            managed_workspaces: state.join("workspaces"),
            environment,
            idle_timeout: arguments.idle_timeout,
        };
        let raw_frames = raw_frames()?;
        let host = Host::open(options).await.with_context(|| format!("cannot use {}", store.display()))?;
        Ok(Some(Self {
            facade: Facade { sessions: host.clone(), raw_frames, pin: None },
            host,
            token: Token::local()?,
            stop: Arc::default(),
            _presence: Presence::announce(&state, address)?,
        }))
    }

    pub fn routes(&self, address: Address) -> Router {
        let stop = self.stop.clone();
        let stop = post(async move || {
            stop.notify_one();
            StatusCode::ACCEPTED
        });
        let Routes { guarded, open } = crossdex_host::routes(self.host.clone(), address);
        let routes = guarded
            .route(&format!("{}/host/stop", PREFIXES[0]), stop)
            .merge(crossdex_facade::router(self.facade.clone()));
        guard::needing(self.token.clone(), routes).merge(open)
    }

    pub async fn asked_to_stop(&self) {
        self.stop.notified().await;
    }
}

fn store_file(store: &str) -> Result<PathBuf> {
    let store = store.trim();
    let path = match store.split_once(':') {
        Some((scheme, path)) if scheme.eq_ignore_ascii_case("sqlite") => path.strip_prefix("//").unwrap_or(path),
        Some((_, rest)) if rest.starts_with("//") => bail!("--store takes a file's path, or sqlite:PATH"),
        _ => store,
    };
    ensure!(!path.is_empty(), "--store needs a file's path");
    Ok(std::path::absolute(path)?)
}
