//! Taking a changed config file or key while the host runs. Requests under way finish on the old ones.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use crossdex_bridge::agents::Agents;
use crossdex_gateway::Gateway;
use crossdex_host::Host;
use crossdex_server::Refusal;
use crossdex_session::{HostSetup, PREFIXES, ProviderState, Reload};
use crossdex_setup::codex::login;
use crossdex_setup::config::{Config, read_toml};
use crossdex_setup::providers::{
    GatewaySlot, ProviderArguments, Wanted, selection, stored_keys, table,
};
use crossdex_setup::{home, secrets};
use tokio::signal::unix::Signal;
use tokio::time::{sleep, timeout};

use crossdex_host::SharedLimits;

use crate::cli::ServeArguments;

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// An editor may empty a file before it writes it.
const SETTLES_IN: Duration = Duration::from_millis(50);
/// A key's command may take long, and requests then go on with the old config.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const READ_AT_START: [&str; 2] = ["store", "webhook"];
/// The agents are made anew only when one of these changes, since each must then be asked for its models again.
const OF_AGENTS: [&str; 2] = ["agents", "sandbox"];

/// Changes whenever one of the files does.
type Stamp = Vec<Option<[i64; 4]>>;

/// Reads the config again when it changes, or when asked to.
pub struct Reloader {
    slot: Arc<GatewaySlot>,
    host: Option<(Arc<Host>, Agents)>,
    limits: SharedLimits,
    flags: ProviderArguments,
    /// The value of `--store`.
    store: Option<String>,
    files: Watched,
    at_start: toml::Table,
    /// Held for the whole of a reload.
    turn: tokio::sync::Mutex<()>,
    last: Mutex<LastRead>,
}

#[derive(Default)]
struct LastRead {
    stamp: Stamp,
    lent: BTreeMap<String, String>,
    error: Option<String>,
    /// The settings that the host's agents were made from.
    settings: toml::Table,
}

/// The files that the providers come from, as they were before they were first read.
pub struct Watched {
    config: Option<PathBuf>,
    others: Vec<PathBuf>,
    /// Codex rewrites it at each renewal, so only whether it is there counts.
    login: Option<PathBuf>,
    first_stamp: Stamp,
}

impl Watched {
    /// The files that these flags make the config of.
    pub fn of(flags: &ProviderArguments) -> Self {
        let config = flags
            .config
            .clone()
            .or_else(home::config_file)
            .and_then(|file| std::path::absolute(file).ok());
        let others = [stored_keys::file(), table::file(), flags.models.clone()]
            .into_iter()
            .flatten()
            .collect();
        let files = Self {
            config,
            others,
            login: login::file().ok(),
            first_stamp: Vec::new(),
        };
        Self {
            first_stamp: files.stamp(),
            ..files
        }
    }

    fn stamp(&self) -> Stamp {
        let of_file = |file: &PathBuf| {
            let file = file.metadata().ok()?;
            Some([
                file.ctime(),
                file.ctime_nsec(),
                file.size().cast_signed(),
                file.ino().cast_signed(),
            ])
        };
        let login = self
            .login
            .as_ref()
            .filter(|login| login.exists())
            .map(|_| [0; 4]);
        self.config
            .iter()
            .chain(&self.others)
            .map(of_file)
            .chain([login])
            .collect()
    }

    fn settings(&self) -> toml::Table {
        self.config
            .as_ref()
            .and_then(|file| read_toml(file).ok()?)
            .unwrap_or_default()
    }
}

/// The providers' URLs, for the log.
pub fn upstreams(gateway: &Gateway) -> String {
    let routing = gateway.routing();
    let urls: Vec<_> = routing
        .providers()
        .map(|provider| provider.base_url.to_string())
        .collect();
    urls.join(" ")
}

/// Gives the gateway the providers of this config.
pub fn load(slot: &GatewaySlot, flags: &ProviderArguments, config: &Config) -> Result<()> {
    let is_wanted = selection::is_wanted(flags, config);
    slot.fill(
        is_wanted
            .then(|| selection::settings(flags, config, Wanted::ForServe))
            .transpose()?,
    )
}

impl Reloader {
    /// A reloader of the config that has just been loaded.
    pub fn new(
        slot: Arc<GatewaySlot>,
        host: Option<(Arc<Host>, Agents)>,
        limits: SharedLimits,
        arguments: &ServeArguments,
        files: Watched,
    ) -> Arc<Self> {
        let last = Mutex::new(LastRead {
            stamp: files.first_stamp.clone(),
            settings: files.settings(),
            ..LastRead::default()
        });
        Arc::new(Self {
            slot,
            host,
            limits,
            flags: arguments.provider.clone(),
            store: arguments.store.clone(),
            at_start: files.settings(),
            files,
            turn: Default::default(),
            last,
        })
    }

    fn last(&self) -> MutexGuard<'_, LastRead> {
        self.last.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reloads at each change or hang-up signal, for ever.
    pub async fn watch(self: Arc<Self>, mut hangups: Signal) {
        loop {
            tokio::select! {
                _ = hangups.recv() => self.clone().reload(true).await,
                () = sleep(LOOK_EVERY) => self.catch_up().await,
            }
        }
    }

    /// So that a request which follows a change never meets the old config.
    async fn catch_up(self: &Arc<Self>) {
        let stamp = self.files.stamp();
        if stamp != self.last().stamp {
            let _ = timeout(LONGEST_WAIT, tokio::spawn(self.clone().reload(false))).await;
        }
    }

    async fn reload(self: Arc<Self>, is_asked_for: bool) {
        let _turn = self.turn.lock().await;
        let mut stamp = self.files.stamp();
        if !is_asked_for && stamp == self.last().stamp {
            return;
        }
        loop {
            sleep(SETTLES_IN).await;
            if std::mem::replace(&mut stamp, self.files.stamp()) == stamp {
                break;
            }
        }
        let reloader = self.clone();
        let loading = tokio::task::spawn_blocking(move || reloader.take_config());
        let error = loading
            .await
            .unwrap_or_else(|error| Err(error.into()))
            .err()
            .map(|error| format!("{error:#}"));
        if let Some(error) = &error {
            tracing::error!(target: "server", "keeping the old config: {error}");
        } else {
            if let Some((host, _)) = &self.host {
                host.forget_models().await;
            }
            let upstream = self.slot.get().map(|gateway| upstreams(gateway));
            tracing::info!(target: "server", upstream, "reloaded the config");
        }
        let mut last = self.last();
        last.stamp = stamp;
        last.error = error;
    }

    /// Takes all of the config, or nothing. Blocks.
    fn take_config(&self) -> Result<()> {
        let settings = self.files.settings();
        let mut config = self.config()?;
        config.secrets = secrets::values(&config, self.store.as_deref());
        let limits = config.limits.checked()?;
        let agents = self
            .host
            .as_ref()
            .map(|(_, agents)| agents.under(&config))
            .transpose()?;
        load(&self.slot, &self.flags, &config)?;
        self.limits.set(limits);
        let earlier = std::mem::replace(&mut self.last().settings, settings.clone());
        if let Some(((host, _), agents)) = self.host.as_ref().zip(agents)
            && OF_AGENTS
                .iter()
                .any(|table| earlier.get(*table) != settings.get(*table))
        {
            host.set_agents(agents);
        }
        Ok(())
    }

    fn config(&self) -> Result<Config> {
        Ok(Config {
            lent: self.last().lent.clone(),
            ..Config::load(self.flags.config.as_deref())?
        })
    }

    fn setup(&self) -> HostSetup {
        let config = self.config().unwrap_or_default();
        let now = self.files.settings();
        let error = self.last().error.clone();
        let has_changed =
            |setting: &&str| error.is_none() && now.get(*setting) != self.at_start.get(*setting);
        let needs_restart = READ_AT_START
            .into_iter()
            .filter(has_changed)
            .map(str::to_owned)
            .collect();
        let with_presence = |name: String| (name.clone(), config.key_in(&name).is_some());
        HostSetup {
            config: self.files.config.clone(),
            providers: self
                .slot
                .get()
                .map(|gateway| providers_of(gateway))
                .unwrap_or_default(),
            needs_restart,
            error,
            key_variables: selection::key_variables(&self.flags, &config)
                .into_iter()
                .map(with_presence)
                .collect(),
        }
    }
}

fn providers_of(gateway: &Gateway) -> Vec<ProviderState> {
    let routing = gateway.routing();
    let offered = routing.backends.iter().map(|backend| ProviderState {
        name: backend.provider().name.clone(),
        url: Some(backend.provider().base_url.to_string()),
        problem: backend
            .key_refusal()
            .map(|words| format!("it refuses the key: {words:.200}")),
    });
    let left_out = routing.left_out.iter();
    let left_out = left_out.map(|(name, reason)| ProviderState {
        name: Some(name.clone()),
        url: None,
        problem: Some(reason.clone()),
    });
    offered.chain(left_out).collect()
}

/// Takes in a changed config before a request is handled.
pub async fn before_request(State(reloader): State<Arc<Reloader>>, request: Request) -> Request {
    reloader.catch_up().await;
    request
}

/// The routes that show and reload the config.
pub fn routes(reloader: Arc<Reloader>) -> Router {
    let show = async |State(reloader): State<Arc<Reloader>>| Json(reloader.setup());
    let routes = Router::new()
        .route("/host/config", get(show))
        .route("/host/reload", post(reload_by_hand));
    PREFIXES
        .iter()
        .fold(Router::new(), |all, prefix| {
            all.nest(prefix, routes.clone())
        })
        .with_state(reloader)
}

async fn reload_by_hand(
    State(reloader): State<Arc<Reloader>>,
    body: Bytes,
) -> Result<Json<HostSetup>, Refusal> {
    let asked: Reload = match body.trim_ascii() {
        b"" => Reload::default(),
        json => serde_json::from_slice(json).map_err(|_| {
            Refusal(
                StatusCode::BAD_REQUEST,
                "send {\"keys\": {\"VARIABLE\": \"…\"}}, or nothing".to_owned(),
            )
        })?,
    };
    let wanted = reloader.setup().key_variables;
    reloader.last().lent.extend(
        asked
            .keys
            .into_iter()
            .filter(|(name, _)| wanted.contains_key(name)),
    );
    let _ = tokio::spawn(reloader.clone().reload(true)).await;
    Ok(Json(reloader.setup()))
}
