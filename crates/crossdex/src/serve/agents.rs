//! The agents that a host offers, and the command that starts each.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use crossdex_gateway::Gateway;
use crossdex_host::{AgentSpec, Launcher, Protocol, Purpose, StoreAddress};
use crossdex_session::SessionId;
use indexmap::IndexMap;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::sandbox::{self, Sandbox};
use crate::cli::ServeArguments;
use crate::codex::environment::{Keys, Variables};
use crate::codex::{CodexHome, Launch, PrivateGateway, Program};
use crate::config::{AgentConfig, Config};
use crate::{home, listener};

const CODEX: &str = "codex";
const APP_SERVER: &str = "app-server";

/// What all agents of a host share.
struct Machine {
    state: PathBuf,
    /// What a sandbox must not show.
    secret: Vec<PathBuf>,
    keys: Keys,
    gateway: Option<Arc<Gateway>>,
    private: OnceCell<PrivateGateway>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Preset {
    aliases: Vec<String>,
    command: Vec<String>,
    install: Option<String>,
    login: Option<String>,
    env_vars: Vec<String>,
    /// Makes it ask before it acts.
    asking_env: IndexMap<String, String>,
}

struct Agent {
    name: String,
    protocol: Protocol,
    config: AgentConfig,
    preset: Preset,
    machine: Arc<Machine>,
}

/// The default one first.
pub fn all(
    arguments: &ServeArguments,
    config: &Config,
    gateway: Option<&Arc<Gateway>>,
    keys: Keys,
    state: &Path,
    store: &StoreAddress,
) -> Result<Vec<AgentSpec>> {
    let mut agents = IndexMap::from([(CODEX.to_owned(), AgentConfig::default())]);
    let presets: IndexMap<String, Preset> = toml::from_str(include_str!("../../agents.toml"))?;
    agents.extend(presets.keys().map(|name| (name.clone(), AgentConfig::default())));
    agents.extend(config.agents.iter().map(|(name, agent)| (name.trim().to_lowercase(), agent.clone())));
    if let Some(name) = &arguments.agent {
        let name = name.trim().to_lowercase();
        let aliased = || agents.get_index_of(presets.iter().find(|(_, preset)| preset.aliases.contains(&name))?.0);
        let place = agents.get_index_of(&name).or_else(aliased).with_context(|| {
            let known = agents.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            format!("there is no agent `{name}`; add [agents.{name}] to the config file, or use one of {known}")
        })?;
        agents.move_index(place, 0);
    }
    let mut secret = vec![state.to_owned()];
    secret.extend(
        [&arguments.provider.config, &home::config_file(), &arguments.tls_key, &arguments.provider.dump]
            .into_iter()
            .flatten()
            .cloned(),
    );
    if let StoreAddress::Sqlite(file) = store {
        let file = file.canonicalize()?;
        secret.extend(["", "-wal", "-shm"].map(|ending| PathBuf::from(format!("{}{ending}", file.display()))));
    }
    let machine = Arc::new(Machine {
        state: state.to_owned(),
        secret,
        keys,
        gateway: gateway.cloned(),
        private: OnceCell::new(),
    });
    let spec = |(name, mut config): (String, AgentConfig)| {
        let preset = presets.get(&name).cloned().unwrap_or_default();
        let protocol = config.protocol.unwrap_or(if name == CODEX { Protocol::Codex } else { Protocol::Acp });
        if config.command.is_empty() {
            config.command.clone_from(&preset.command);
        }
        ensure!(
            protocol == Protocol::Codex || !config.command.is_empty(),
            "[agents.{name}] needs a `command`, as in [\"opencode\", \"acp\"]"
        );
        if config.sandbox {
            sandbox::bubblewrap().with_context(|| format!("[agents.{name}]"))?;
        }
        Ok(AgentSpec {
            name: name.clone(),
            aliases: preset.aliases.clone(),
            protocol,
            takes_any_model: protocol == Protocol::Codex && gateway.is_none(),
            login: preset.login.clone(),
            launcher: Box::new(Agent { name, protocol, config, preset, machine: machine.clone() }),
        })
    };
    agents.into_iter().map(spec).collect()
}

#[async_trait]
impl Launcher for Agent {
    async fn command(&self, purpose: Purpose<'_>) -> Result<Command, String> {
        let command = match self.protocol {
            Protocol::Codex => self.codex(purpose).await,
            Protocol::Acp => self.program().map(|program| self.on_its_own_login(&program)),
        };
        let mut command = command.map_err(|error| format!("{error:#}"))?;
        command.envs(self.preset.asking_env.iter().filter(|_| purpose.must_ask)).envs(&self.config.env);
        Ok(command)
    }

    fn confine(&self, command: Command, workspace: &Path, others: &[PathBuf]) -> Result<Command, String> {
        if !self.config.sandbox {
            return Ok(command);
        }
        self.sandbox(workspace)
            .and_then(|sandbox| sandbox.around(&command, workspace, others))
            .map_err(|error| format!("{error:#}"))
    }
}

impl Agent {
    fn program(&self) -> Result<Program> {
        let Some((program, arguments)) = self.config.command.split_first() else { return Program::codex() };
        let search = self.config.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
        let path =
            which::which_in(program, search, std::env::current_dir().unwrap_or_default()).ok().with_context(|| {
                let install =
                    self.preset.install.as_ref().map_or("install it".to_owned(), |command| format!("run `{command}`"));
                format!("{program} is not on the host's PATH; {install}, or set `command` under [agents.{}]", self.name)
            })?;
        Ok(Program { path, arguments: arguments.to_vec() })
    }

    /// One for each agent and workspace, so that a fork finds its parent's thread and no other session does.
    fn own_folder(&self, workspace: &Path) -> Result<PathBuf> {
        let digest =
            Sha256::new().chain_update(&self.name).chain_update(workspace.as_os_str().as_encoded_bytes()).finalize();
        let folder = self.machine.state.join("sandboxes").join(format!("{digest:.24x}"));
        ["home", "codex"].iter().try_for_each(|name| home::create_private_folder(&folder.join(name)))?;
        Ok(folder)
    }

    fn sandbox(&self, workspace: &Path) -> Result<Sandbox> {
        let (own, config) = (self.own_folder(workspace)?, &self.config);
        let listed = |paths: &[String]| paths.iter().map(|path| home::full_path(path)).collect::<Result<Vec<_>>>();
        let (mut readable, mut writable) = (listed(&config.sandbox_read)?, listed(&config.sandbox_write)?);
        readable.extend(self.program().iter().flat_map(|program| sandbox::installation_of(&program.path)));
        readable.extend(self.machine.private.get().map(|private| private.folder().to_owned()));
        writable.push(own.join("codex"));
        Ok(Sandbox { home: own.join("home"), writable, readable, secret: self.machine.secret.clone() })
    }

    /// It keeps whatever keys the user has for it, but not the gateway's.
    fn on_its_own_login(&self, program: &Program) -> Command {
        let needed: Vec<_> = self.preset.env_vars.iter().chain(&self.config.env_vars).map(String::as_str).collect();
        let mut environment: Variables = std::env::vars_os().collect();
        Keys { variables: Vec::new(), ..self.machine.keys.clone() }.withhold(&mut environment, &needed);
        let mut command = program.command();
        command.env_clear().envs(environment);
        command
    }

    async fn codex(&self, purpose: Purpose<'_>) -> Result<Command> {
        let mut program = self.program()?;
        // Our settings must come before it.
        program.arguments.retain(|argument| argument != APP_SERVER);
        let mut command = match &self.machine.gateway {
            Some(gateway) => {
                let home = match self.config.sandbox {
                    true => CodexHome::for_sandbox(&self.own_folder(purpose.workspace)?),
                    false => CodexHome::for_agent(&self.machine.state),
                };
                self.machine.codex_on(gateway, &program, &home?, purpose.session).await?
            }
            None => self.on_its_own_login(&program),
        };
        command.arg(APP_SERVER);
        Ok(command)
    }
}

impl Machine {
    async fn codex_on(
        &self,
        gateway: &Arc<Gateway>,
        codex: &Program,
        home: &CodexHome,
        session: Option<SessionId>,
    ) -> Result<Command> {
        let start = async || PrivateGateway::start(gateway.clone(), listener::bind("127.0.0.1", 0).await?, &self.state);
        let private = self.private.get_or_try_init(start).await?;
        let routing = gateway.routing();
        routing.freshen().await;
        let model = routing.models().into_iter().find(|model| model.is_offered).with_context(|| {
            let url = &routing.backends[0].provider().base_url;
            format!("{url} lists no chat models; check that it is up, or name one with --model")
        })?;
        let route = routing.route(&model.id);
        route.backend.discover_window(&route.id).await;
        let model = routing.model(&model.id);
        // A reload may have brought other keys.
        let mut keys = self.keys.clone();
        keys.values.extend(routing.providers().filter_map(|provider| provider.key.clone()));

        Launch { home, model: &model, private, keys: &keys, is_strict: false, session }.command(codex)
    }
}
