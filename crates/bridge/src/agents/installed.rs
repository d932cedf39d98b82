//! One agent as this machine has it: its program, its folders and the environment that it gets.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use crossdex_agent::{Protocol, Purpose};
use crossdex_gateway::{CatalogModel, Gateway, can_be_masked};
use crossdex_seal::variables::narrow;
use crossdex_server::port;
use crossdex_session::{Destination, Openings, SessionId, SessionRecord};
use crossdex_setup::codex::environment::{Keys, Variables, of_no_project};
use crossdex_setup::codex::{Program, login};
use crossdex_setup::config::{AgentConfig, SandboxConfig};
use crossdex_setup::providers::GatewaySlot;
use crossdex_setup::recipe::Recipe;
use indexmap::IndexMap;
use secrecy::SecretString;
use serde::Deserialize;
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::destination;
use super::sealing::{AgentFiles, Located, homes};
use crate::private_gateway::PrivateGateway;

pub const ON_GATEWAY: &str = "on-gateway";
pub const NO_PROVIDER: &str = "the host has no provider";

/// What all agents of a host share.
pub struct Machine {
    pub state: PathBuf,
    /// What a seal must not show.
    pub private_files: Vec<PathBuf>,
    /// The ports of the host's API.
    pub own_ports: Vec<u16>,
    pub keys: Keys,
    /// Those that the last config led to.
    pub own_secrets: Mutex<Vec<SecretString>>,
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
    /// The folder of a workspace in which it looks for skills.
    pub skills_folder: Option<String>,
    /// These hold in every session of it.
    pub hosted_env: IndexMap<String, String>,
    /// These make it ask before it acts.
    pub asking_env: IndexMap<String, String>,
    pub asking_meta: Option<serde_json::Value>,
    pub gateway: Recipe,
    pub seal: AgentFiles,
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
    pub protocol: Protocol,
    pub config: AgentConfig,
    pub sandbox: SandboxConfig,
    /// What the config file has its seals let through.
    pub openings: Openings,
    pub preset: AgentPreset,
    pub machine: Arc<Machine>,
}

impl InstalledAgent {
    /// Why it cannot take an imported thread.
    pub fn cannot_import(&self) -> String {
        format!(
            "only a Codex that is not sealed can import a thread; import it, then use `crossdex sessions fork --on {}`",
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

    /// Finds its program among those of the command that drives its session, or else the host's. Otherwise it says how to install it.
    pub fn program(&self, lent: Option<&Variables>) -> Result<Program> {
        let hosts: Variables = std::env::vars_os().collect();
        let sets = [lent, Some(&hosts)].into_iter().flatten();
        let paths = sets.clone().filter_map(|set| set.get(OsStr::new("PATH")));
        let search = std::env::join_paths(
            paths
                .flat_map(std::env::split_paths)
                .filter(|folder| folder.is_absolute()),
        )
        .ok();
        let Some((program, arguments)) = self.config.command.split_first() else {
            let mut named = sets.filter_map(|set| set.get(OsStr::new("CROSSDEX_CODEX"))?.to_str());
            return Program::codex_in(
                named.find(|name| !name.trim().is_empty()),
                search.as_deref(),
            );
        };
        let search = self.config.env.get("PATH").map(Into::into).or(search);
        let here = std::env::current_dir().unwrap_or_default();
        let Ok(path) = which::which_in(program, search, here) else {
            let install = match &self.preset.install {
                Some(command) => format!("run `{command}`"),
                None => "install it".to_owned(),
            };
            bail!(
                "{program} is not on your PATH or the host's; {install}, or set `command` under [agents.{}]",
                self.name
            );
        };
        Ok(Program {
            path,
            arguments: arguments.to_vec(),
        })
    }

    /// The folder in which the session's seal keeps its own files.
    pub fn own_folder(&self, purpose: Purpose<'_>) -> Result<PathBuf> {
        homes::of(
            &self.machine.state,
            &self.name,
            purpose.session,
            purpose.workspace,
        )
    }

    /// Whether it is to run in a seal.
    pub fn is_sealed(&self, purpose: Purpose<'_>) -> bool {
        purpose
            .session
            .map_or(self.config.sandbox, SessionRecord::is_sealed)
    }

    /// Its settings and its login, where these variables have them.
    pub fn files<'a>(&'a self, variables: &'a Variables) -> Located<'a> {
        Located {
            files: &self.preset.seal,
            variables,
        }
    }

    /// Whether it needs the user's login: off the gateway, and on the ChatGPT plan.
    pub fn has_its_login(&self, session: Option<&SessionRecord>) -> bool {
        let gateway = self.machine.gateway.get();
        match session.and_then(|session| session.destination.as_ref()) {
            Some(Destination::OwnLogin { .. }) => true,
            Some(Destination::Gateway { provider, .. }) => gateway.is_some_and(|gateway| {
                let routing = gateway.routing();
                routing
                    .providers()
                    .any(|known| known.is_plan() && known.name == *provider)
            }),
            None => self.protocol != Protocol::Codex || gateway.is_none(),
        }
    }

    /// Whether the user has let its seal write Codex's login, which it can then use and renew.
    pub fn shows_the_login(&self) -> bool {
        login::file().is_ok_and(|login| {
            self.openings
                .write
                .iter()
                .any(|path| login.starts_with(path))
        })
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

    /// The agent's environment, before any key is withheld. In a seal it has only what is listed.
    pub fn environment(&self, purpose: Purpose<'_>) -> Variables {
        let mut environment = self.shells_variables(purpose);
        if !self.is_sealed(purpose) {
            return environment;
        }
        let seal = purpose
            .session
            .and_then(|session| session.confinement.seal());
        let mut allowed = seal.map_or_else(|| self.openings.clone(), |seal| seal.openings());
        allowed.env.extend(self.home_vars());
        allowed.env.extend(self.config.env_vars.clone());
        if self.has_its_login(purpose.session) {
            allowed.env.extend(self.login_variables(purpose));
        }
        narrow(&mut environment, |name| allowed.has_variable(name));
        environment
    }

    /// The names of the variables with its own login, and with the server that this is for. On the gateway it has none.
    pub fn login_variables(&self, purpose: Purpose<'_>) -> Vec<String> {
        if purpose.session.is_some_and(SessionRecord::is_on_gateway) {
            return Vec::new();
        }
        let named = self
            .files(&self.users_variables(purpose))
            .login_variables(purpose.model());
        [
            &self.preset.env_vars[..],
            &self.preset.provider_vars,
            &named,
        ]
        .concat()
    }

    /// All of the user's variables for it, with those of the config file.
    pub fn users_variables(&self, purpose: Purpose<'_>) -> Variables {
        let mut variables = self.shells_variables(purpose);
        keep_homes(&mut variables, purpose);
        variables.extend(self.configured_variables());
        variables
    }

    fn shells_variables(&self, purpose: Purpose<'_>) -> Variables {
        let hosts: Variables = std::env::vars_os().collect();
        if let Some(lent) = purpose.lent {
            return lent.clone();
        }
        if !self.machine.is_in_background || purpose.session.is_none() {
            return hosts;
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
        keep_homes(&mut environment, purpose);
        let mut command = program.command();
        command.env_clear().envs(environment);
        command
    }
}

/// A conversation on the agent's own login is in the folders where it began, whichever this shell names.
fn keep_homes(environment: &mut Variables, purpose: Purpose<'_>) {
    let destination = purpose
        .session
        .and_then(|session| session.destination.as_ref());
    if let Some(Destination::OwnLogin { homes, .. }) = destination {
        for (name, folder) in homes {
            match folder {
                Some(folder) => environment.insert(name.into(), folder.into()),
                None => environment.remove(&OsString::from(name)),
            };
        }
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
        .with_context(|| super::destination::no_models(&routing))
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

    /// All that must reach no log, with this session's token for the gateway.
    pub fn secrets(&self, session: Option<SessionId>) -> Vec<SecretString> {
        let mut secrets = match self.gateway.get() {
            Some(gateway) => gateway.routing().secrets(),
            None => self
                .own_secrets
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .clone(),
        };
        secrets.retain(can_be_masked);
        secrets.extend(
            self.private
                .get()
                .map(|private| private.token_of(session).0),
        );
        secrets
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

/// The home that an agent outside a seal has while it is on the gateway.
pub fn home_on_gateway(state: &Path, agent: &str) -> PathBuf {
    state.join("agents").join(agent.replace(['/', '.'], "_"))
}
