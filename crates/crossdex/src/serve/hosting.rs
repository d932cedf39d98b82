//! The sessions half of `serve`: the host, its routes and the facade, all behind the token.

use super::ports::Ports;
use super::reload::{self, Reloader};
use axum::middleware::map_request_with_state;
use crossdex_setup::providers::GatewaySlot;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn;
use axum::routing::post;
use crossdex_bridge::agents::{Agents, Surroundings};
use crossdex_facade::Facade;
use crossdex_gateway::Gateway;
use crossdex_host::{Address, Host, Options, SharedLimits};
use crossdex_server::access::Keyring;
use crossdex_server::{Area, Guard, Open};
use crossdex_session::PREFIXES;
use crossdex_setup::codex::CodexHome;
use crossdex_setup::codex::environment::{Keys, of_no_project};
use crossdex_setup::config::Config;
use crossdex_setup::providers::selection;
use crossdex_setup::variables::variable;
use crossdex_setup::{home, own_token, presence, store};
use crossdex_store::StoreAddress;
use tokio::sync::Notify;

use crate::cli::ServeArguments;
use crate::client::facade::raw_frames;

/// The host, with the facade and the tokens in front of it.
pub struct Hosting {
    pub host: Arc<Host>,
    pub agents: Agents,
    facade: Facade,
    pub access: Arc<Keyring>,
    stop: Arc<Notify>,
}

impl Hosting {
    /// `None` on a read-only machine, where the gateway still works.
    pub async fn open(
        arguments: &ServeArguments,
        config: &Config,
        gateway: &Arc<GatewaySlot>,
        limits: SharedLimits,
        ports: &Ports,
    ) -> Result<Option<Self>> {
        let address = ports.local_address()?;
        let named = store::named(arguments.store.as_deref(), config)?;
        let state = match writable_state() {
            Err(error) if gateway.get().is_some() && named.is_none() => {
                tracing::warn!(target: "host", "serving no sessions: {error:#}");
                return Ok(None);
            }
            state => state?,
        };
        let store = named.map_or_else(store::default, Ok)?;
        let workspace = arguments.workspace.clone().unwrap_or_else(|| ".".into());
        let folder = workspace
            .canonicalize()
            .ok()
            .filter(|folder| folder.is_dir());
        let keys = secrets(arguments, config, gateway.get(), &store);
        let mut environment = std::env::vars_os().collect();
        if arguments.background {
            environment = of_no_project(&environment);
        }
        keys.withhold(&mut environment, &[]);
        let agents = Agents::new(Surroundings {
            default_agent: arguments.agent.clone(),
            gateway: gateway.clone(),
            keys,
            state: state.clone(),
            store: store.clone(),
            config_file: arguments.provider.config.clone(),
            private_files: arguments
                .tls_key
                .iter()
                .chain(&arguments.provider.dump)
                .cloned()
                .collect(),
            own_ports: vec![ports.address.port(), address.port()],
            is_in_background: arguments.background,
        });
        let secrets = agents.clone();
        let trust_state = state.clone();
        let options = Options {
            store: store::open(&store).await?,
            name: arguments.node.clone().unwrap_or_else(|| node_name(address)),
            home: home::id(&state)?,
            most_agents: arguments.max_agents.get().into(),
            workspace: folder
                .with_context(|| format!("--workspace {} is not a folder", workspace.display()))?,
            agents: agents.under(config)?,
            managed_workspaces: state.join("workspaces"),
            environment,
            borrows_variables: arguments.background,
            idle_timeout: arguments.idle_timeout,
            limits,
            is_trusted: Box::new(move |folder| CodexHome::is_trusted(&trust_state, folder)),
            secrets: Arc::new(move |session| secrets.secrets(session)),
        };
        let raw_frames = raw_frames()?;
        let host = Host::open(options)
            .await
            .with_context(|| format!("cannot use {store}"))?;
        CodexHome::move_sessions_out(&state)?;
        presence::announce(&state, address, &store, arguments.background)?;
        Ok(Some(Self {
            facade: Facade {
                sessions: host.clone(),
                raw_frames,
                pin: None,
            },
            access: Keyring::new(own_token::get()?, Some(host.store().clone())),
            host,
            agents,
            stop: Arc::default(),
        }))
    }

    /// `page` is where users find the web page.
    pub fn routes(&self, address: Address, page: &str, reloader: &Arc<Reloader>) -> Router {
        let stop = self.stop.clone();
        let stop = post(async move || {
            stop.notify_one();
            StatusCode::ACCEPTED
        });
        let api = crossdex_host::routes(self.host.clone(), address.clone());
        let page = crossdex_web::routes(self.host.clone(), address, page.to_owned());
        let watching = api
            .watching
            .merge(page.watching)
            .merge(crossdex_facade::router(self.facade.clone()));
        let driving = api
            .driving
            .merge(page.driving)
            .merge(reload::routes(reloader.clone()))
            .route_layer(map_request_with_state(
                reloader.clone(),
                reload::before_request,
            ))
            .route(&format!("{}/host/stop", PREFIXES[0]), stop);
        let guard = |area| Guard {
            access: self.access.clone(),
            area,
            open: Open::ToNone,
        };
        let guarded = guard(Area::Watching)
            .around(watching)
            .merge(guard(Area::Driving).around(driving));
        guarded
            .route_layer(from_fn(crossdex_web::front_door))
            .merge(api.open)
            .merge(page.open)
    }

    /// Ends when a client asks the host to stop.
    pub async fn asked_to_stop(&self) {
        self.stop.notified().await;
    }
}

fn writable_state() -> Result<PathBuf> {
    let state = home::state()?;
    crossdex_host::release_reserve(&state);
    tempfile::tempfile_in(&state)
        .with_context(|| format!("cannot write in {}", state.display()))?;
    Ok(state)
}

fn node_name(address: SocketAddr) -> String {
    let machine = rustix::system::uname();
    format!(
        "{}:{}",
        machine.nodename().to_string_lossy(),
        address.port()
    )
}

/// What no agent may find in its environment: the providers' keys, and the way into the store.
fn secrets(
    arguments: &ServeArguments,
    config: &Config,
    gateway: Option<&Arc<Gateway>>,
    store: &StoreAddress,
) -> Keys {
    let mut keys = selection::keys(
        &arguments.provider,
        config,
        gateway.map(|gateway| &**gateway),
    );
    if let StoreAddress::Postgres(url) = store {
        keys.values.extend(
            url.password()
                .map(str::to_owned)
                .or_else(|| variable("PGPASSWORD"))
                .map(Into::into),
        );
        keys.of_the_host.push("PGPASSWORD");
        keys.values.extend(
            [
                arguments.store.clone(),
                config.store.clone(),
                variable("CROSSDEX_STORE"),
            ]
            .into_iter()
            .flatten()
            .map(Into::into),
        );
    }
    keys
}
