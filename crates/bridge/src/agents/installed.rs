//! One agent as this machine has it: its program, its folders and the environment that it gets.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use crossdex_agent::Purpose;
use crossdex_agent::sandbox::{self, Sandbox};
use crossdex_gateway::{CatalogModel, Gateway};
use crossdex_server::port;
use crossdex_session::{Destination, SessionRecord};
use crossdex_setup::codex::environment::{Keys, Variables, of_no_project};
use crossdex_setup::codex::{Program, login};
use crossdex_setup::config::AgentConfig;
use crossdex_setup::home;
use crossdex_setup::providers::GatewaySlot;
use crossdex_setup::recipe::Recipe;
use indexmap::IndexMap;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::destination;
use crate::private_gateway::PrivateGateway;

pub const ON_GATEWAY: &str = "on-gateway";
pub const NO_PROVIDER: &str = "the host has no provider";

/// What all agents of a host share.
pub struct Machine {
    pub state: PathBuf,
    /// What a sandbox must not show.
    pub secret: Vec<PathBuf>,
    pub keys: Keys,
    pub gateway: Arc<GatewaySlot>,
    pub private: OnceCell<PrivateGateway>,
    /// If it is not the usual one.
    pub config_file: Option<PathBuf>,
    /// Its own variables are then those of whichever project happened to start it.
    pub is_in_background: bool,
}

/// What is built in about a known agent, in `agents.toml`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentPreset {
    pub aliases: Vec<String>,
    pub command: Vec<String>,
    install: Option<String>,
    pub login: Option<String>,
    env_vars: Vec<String>,
    /// The variables that choose its provider's server.
    pub provider_vars: Vec<String>,
    /// Beside `HOME`, those that say where it keeps its login and its conversations.
    home_vars: Vec<String>,
    /// These make it ask before it acts.
    pub asking_env: IndexMap<String, String>,
    pub asking_meta: Option<serde_json::Value>,
    pub gateway: Recipe,
}

impl AgentPreset {
    /// The environment with the agent's own variables added, and with no key or server of any
    /// provider's.
    pub fn without_a_login(
        &self,
        mut environment: Variables,
        config: &AgentConfig,
        keys: &Keys,
    ) -> Variables {
        environment.extend(
            config
                .env
                .iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
        keys.withhold(&mut environment, &[]);
        let own = [&self.env_vars, &self.provider_vars, &config.env_vars];
        environment.retain(|name, _| !own.into_iter().flatten().any(|own| name == own.as_str()));
        environment
    }
}

/// One agent as this machine starts it.
pub struct InstalledAgent {
    pub name: String,
    pub config: AgentConfig,
    pub preset: AgentPreset,
    pub machine: Arc<Machine>,
}

impl InstalledAgent {
    /// Why it cannot take an imported thread.
    pub fn cannot_import(&self) -> String {
        format!(
            "only a Codex outside our sandbox can import a thread; import it, then use `crossdex sessions fork --on {}`",
            self.name
        )
    }

    /// The variables that the config file gives it.
    pub fn configured_variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        self.config
            .env
            .iter()
            .map(|(name, value)| (name.into(), value.into()))
    }

    /// Finds its program, or says how to install it.
    pub fn program(&self) -> Result<Program> {
        let Some((program, arguments)) = self.config.command.split_first() else {
            return Program::codex();
        };
        let search = self
            .config
            .env
            .get("PATH")
            .map(Into::into)
            .or_else(|| std::env::var_os("PATH"));
        let here = std::env::current_dir().unwrap_or_default();
        let Ok(path) = which::which_in(program, search, here) else {
            let install = match &self.preset.install {
                Some(command) => format!("run `{command}`"),
                None => "install it".to_owned(),
            };
            bail!(
                "{program} is not on the host's PATH; {install}, or set `command` under [agents.{}]",
                self.name
            );
        };
        Ok(Program {
            path,
            arguments: arguments.to_vec(),
        })
    }

    /// One for each agent and workspace, so that a fork finds its parent's thread and no other
    /// session does.
    pub fn own_folder(&self, workspace: &Path) -> Result<PathBuf> {
        let digest = Sha256::new()
            .chain_update(&self.name)
            .chain_update(workspace.as_os_str().as_encoded_bytes())
            .finalize();
        let folder = self
            .machine
            .state
            .join("sandboxes")
            .join(format!("{digest:.24x}"));
        ["home", "codex"]
            .iter()
            .try_for_each(|name| home::create_private_folder(&folder.join(name)))?;
        Ok(folder)
    }

    /// What it may see and write when crossdex confines it.
    pub fn sandbox(&self, session: Option<&SessionRecord>, workspace: &Path) -> Result<Sandbox> {
        let own = self.own_folder(workspace)?;
        let config = &self.config;
        let listed = |paths: &[String]| {
            paths
                .iter()
                .map(|path| home::full_path(path))
                .collect::<Result<Vec<_>>>()
        };
        let mut readable = listed(&config.sandbox_read)?;
        let mut writable = listed(&config.sandbox_write)?;
        readable.extend(
            self.program()
                .iter()
                .flat_map(|program| sandbox::installation_of(&program.path)),
        );
        if let Some(private) = self.machine.private.get() {
            readable.extend(private.files_of(session.map(|session| session.session_id)));
        }
        let worktree = session.and_then(|session| session.worktree.as_ref());
        readable.extend(crossdex_work::git_folders(workspace, worktree));
        // A worktree's set-up comes before any agent, from a project that the user trusts. It may clone submodules.
        if session.is_some_and(SessionRecord::is_being_set_up) {
            writable.extend(worktree.map(|worktree| worktree.common_dir.clone()));
        }
        let git_config = own.join("gitconfig");
        let settings = crossdex_work::git_config(&std::env::vars_os().collect(), workspace);
        home::write_private(&git_config, settings.as_bytes())?;
        writable.extend([own.join("codex"), own.join(ON_GATEWAY)]);
        Ok(Sandbox {
            home: own.join("home"),
            git_config,
            writable,
            readable,
            secret: self.machine.secret.clone(),
        })
    }

    /// Codex must be able to write it too, or it could not renew it.
    pub fn shows_the_login(&self) -> bool {
        let mut writable = self
            .config
            .sandbox_write
            .iter()
            .filter_map(|path| home::full_path(path).ok());
        login::file().is_ok_and(|login| writable.any(|path| login.starts_with(path)))
    }

    fn own_keys(&self) -> impl Iterator<Item = &str> {
        self.preset
            .env_vars
            .iter()
            .chain(&self.config.env_vars)
            .map(String::as_str)
    }

    /// The variables that say where it keeps its login and its conversations.
    pub fn home_vars(&self) -> Vec<String> {
        [&self.preset.home_vars[..], &["HOME".to_owned()]].concat()
    }

    /// The agent's environment, before any key is withheld.
    pub fn environment(&self, purpose: Purpose<'_>) -> Variables {
        let hosts: Variables = std::env::vars_os().collect();
        if !self.machine.is_in_background || purpose.session.is_none() {
            return hosts;
        }
        if let Some(lent) = purpose.lent {
            return lent.clone();
        }
        // With no shell to ask, the agent has the login that the host was started with. A key
        // belongs to its server.
        let mut environment = of_no_project(&hosts);
        let login = self.own_keys().chain(
            self.preset
                .provider_vars
                .iter()
                .chain(&self.preset.home_vars)
                .map(String::as_str),
        );
        let login: Vec<_> = login.map(OsString::from).collect();
        environment.extend(hosts.into_iter().filter(|(name, _)| login.contains(name)));
        environment
    }

    /// The command that starts the agent on its own login. It keeps whatever keys the user has for
    /// it, but not the gateway's.
    pub fn on_its_own_login(&self, program: &Program, purpose: Purpose<'_>) -> Command {
        let mut environment = self.environment(purpose);
        Keys {
            variables: Vec::new(),
            ..self.machine.keys()
        }
        .withhold(&mut environment, &Vec::from_iter(self.own_keys()));
        // The conversation is in these folders, whichever this shell names.
        if let Some(Destination::OwnLogin { homes, .. }) = purpose
            .session
            .and_then(|session| session.destination.as_ref())
        {
            for (name, folder) in homes {
                match folder {
                    Some(folder) => environment.insert(name.into(), folder.into()),
                    None => environment.remove(&OsString::from(name)),
                };
            }
        }
        let mut command = program.command();
        command.env_clear().envs(environment);
        command
    }
}

/// The session's own. If that is gone, any will do to show /model: the gateway sends the session's
/// requests to no other.
pub async fn model_to_start_on(
    gateway: &Gateway,
    session: Option<&SessionRecord>,
) -> Result<CatalogModel> {
    let routing = gateway.routing();
    routing.freshen().await;
    if let Some(session) = session
        && let Ok((id, route)) = destination::route_of(&routing, session).await
    {
        route.backend.discover_window(&route.id).await;
        return Ok(CatalogModel {
            id,
            is_offered: true,
            ..route.backend.model(&route.id)
        });
    }
    routing
        .models()
        .into_iter()
        .find(|model| model.is_offered)
        .with_context(|| {
            let url = &routing.backends[0].provider().base_url;
            format!("{url} lists no chat models; check that it is up, or name one with --model")
        })
}

impl Machine {
    /// The gateway's private port, which is opened at the first call.
    pub async fn private_gateway(&self, gateway: &Arc<Gateway>) -> Result<&PrivateGateway> {
        let start = async || {
            PrivateGateway::start(
                gateway.clone(),
                port::bind("127.0.0.1", 0).await?,
                &self.state,
            )
        };
        self.private.get_or_try_init(start).await
    }

    /// A reload may have brought other keys.
    pub fn keys(&self) -> Keys {
        let mut keys = self.keys.clone();
        if let Some(gateway) = self.gateway.get() {
            keys.values.extend(gateway.routing().keys());
        }
        keys
    }
}

/// The home that an agent outside a sandbox has while it is on the gateway.
pub fn home_on_gateway(state: &Path, agent: &str) -> PathBuf {
    state.join("agents").join(agent.replace(['/', '.'], "_"))
}
