//! The command that starts an agent, and the environment that it gets.

use crate::codex::importing;
use crate::codex::login;
use crate::providers::GatewaySlot;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use crossdex_agent::sandbox::{self, Sandbox};
use crossdex_agent::{Aim, Launcher, Protocol, Purpose};
use crossdex_gateway::{CatalogModel, Gateway};
use crossdex_server::port;
use crossdex_session::Model;
use crossdex_session::{Destination, Session, ThreadFile};
use indexmap::IndexMap;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::{Recipe, destination};
use crate::codex::environment::{Keys, Variables, of_no_project};
use crate::codex::{CodexHome, Launch, PrivateGateway, Program};
use crate::config::{AgentConfig, Config};
use crate::home;

const APP_SERVER: &str = "app-server";
const ON_GATEWAY: &str = "on-gateway";
const NO_PROVIDER: &str = "the host has no provider";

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
    provider_vars: Vec<String>,
    /// Beside `HOME`, those that say where it keeps its login and its conversations.
    home_vars: Vec<String>,
    /// These make it ask before it acts.
    asking_env: IndexMap<String, String>,
    pub asking_meta: Option<serde_json::Value>,
    pub gateway: Recipe,
}

impl AgentPreset {
    /// With the agent's own variables added, and no key or server of any provider's.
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
pub struct AgentLauncher {
    pub name: String,
    pub protocol: Protocol,
    pub config: AgentConfig,
    pub preset: AgentPreset,
    pub machine: Arc<Machine>,
}

#[async_trait]
impl Launcher for AgentLauncher {
    async fn command(&self, purpose: Purpose<'_>) -> Result<Command, String> {
        let on_gateway = purpose
            .session
            .filter(|session| !session.is_codex() && session.is_on_gateway());
        let command = match (self.protocol, on_gateway) {
            (Protocol::Codex, _) => self.codex(purpose).await,
            (Protocol::Acp, Some(session)) => self.on_gateway(session, purpose).await,
            (Protocol::Acp, None) => self
                .program()
                .map(|program| self.on_its_own_login(&program, purpose)),
        };
        let mut command = command.map_err(|error| format!("{error:#}"))?;
        let must_ask = purpose.session.is_some_and(Session::must_ask);
        command.envs(self.preset.asking_env.iter().filter(|_| must_ask));
        command.envs(self.config.env.iter().filter(|_| on_gateway.is_none()));
        Ok(command)
    }

    async fn gateway_models(&self) -> Vec<Model> {
        let Some(routing) = self.machine.gateway.get().map(|gateway| gateway.routing()) else {
            return Vec::new();
        };
        routing.freshen().await;
        let usable = routing.models().into_iter().filter(|model| {
            model.is_offered && !routing.route(&model.id).backend.provider().is_plan()
        });
        usable
            .map(|model| Model {
                name: model.id.clone(),
                id: model.id,
                ..Model::default()
            })
            .collect()
    }

    async fn aim(
        &self,
        session: &Session,
        lent: Option<&Variables>,
        picked: Option<&str>,
    ) -> Result<Option<Aim>, String> {
        if self.protocol == Protocol::Acp && session.is_on_gateway() {
            return destination::on_gateway(
                self.gateway_for_others()
                    .map_err(|error| error.to_string())?,
                session,
                picked,
            )
            .await
            .map(Some);
        }
        if self.protocol == Protocol::Codex {
            match self.machine.gateway.get() {
                Some(gateway) if !session.is_on_own_login() => {
                    return destination::on_gateway(gateway, session, picked)
                        .await
                        .map(Some);
                }
                _ => self.check_own_login_is_meant(session, picked)?,
            }
        }
        let mut environment = self.environment(Purpose {
            session: Some(session),
            workspace: &session.workspace,
            lent,
        });
        environment.extend(
            self.config
                .env
                .iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
        destination::on_own_login(
            session,
            &environment,
            &self.preset.provider_vars,
            &self.home_vars(),
            picked,
        )
        .map(Some)
    }

    fn check_installed(&self) -> Result<(), String> {
        if self.config.command.is_empty() {
            Ok(())
        } else {
            self.program()
                .map(drop)
                .map_err(|error| format!("{error:#}"))
        }
    }

    fn withhold_keys(&self, variables: &mut Variables) {
        self.machine.keys().withhold(variables, &[]);
    }

    fn takes_any_model(&self) -> bool {
        self.protocol == Protocol::Codex && self.machine.gateway.get().is_none()
    }

    fn keep_thread(&self, files: &[ThreadFile], session: &Session) -> Result<(), String> {
        let keep = || {
            // Such an agent can write its home, so we write nothing there.
            ensure!(
                self.protocol == Protocol::Codex && !self.config.sandbox,
                "only a Codex outside our sandbox can import a thread; import it, then use `crossdex sessions fork --on {}`",
                self.name
            );
            let home = match self
                .machine
                .gateway
                .get()
                .filter(|_| !session.is_on_own_login())
            {
                Some(_) => CodexHome::for_sessions(&self.machine.state)?.path,
                None => CodexHome::users()?,
            };
            files
                .iter()
                .try_for_each(|file| importing::keep(&home, file))
        };
        keep().map_err(|error| format!("{error:#}"))
    }

    fn has_sandbox(&self) -> bool {
        self.config.sandbox
    }

    fn confine(
        &self,
        command: Command,
        session: Option<&Session>,
        workspace: &Path,
        others: &[PathBuf],
    ) -> Result<Command, String> {
        if !self.config.sandbox {
            return Ok(command);
        }
        self.sandbox(session, workspace)
            .and_then(|sandbox| sandbox.around(&command, workspace, others))
            .map_err(|error| format!("{error:#}"))
    }
}

impl AgentLauncher {
    fn program(&self) -> Result<Program> {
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
    fn own_folder(&self, workspace: &Path) -> Result<PathBuf> {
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

    fn sandbox(&self, session: Option<&Session>, workspace: &Path) -> Result<Sandbox> {
        let (own, config) = (self.own_folder(workspace)?, &self.config);
        let listed = |paths: &[String]| {
            paths
                .iter()
                .map(|path| home::full_path(path))
                .collect::<Result<Vec<_>>>()
        };
        let (mut readable, mut writable) = (
            listed(&config.sandbox_read)?,
            listed(&config.sandbox_write)?,
        );
        readable.extend(
            self.program()
                .iter()
                .flat_map(|program| sandbox::installation_of(&program.path)),
        );
        if let Some(private) = self.machine.private.get() {
            readable.extend(private.files_of(session.map(|session| session.session_id)));
        }
        if let Some(worktree) = session.and_then(|session| session.worktree.as_ref()) {
            readable.extend([worktree.root.clone(), worktree.common_dir.clone()]);
        }
        writable.extend([own.join("codex"), own.join(ON_GATEWAY)]);
        Ok(Sandbox {
            home: own.join("home"),
            writable,
            readable,
            secret: self.machine.secret.clone(),
        })
    }

    /// Codex must be able to write it too, or it could not renew it.
    fn shows_the_login(&self) -> bool {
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

    fn home_vars(&self) -> Vec<String> {
        [&self.preset.home_vars[..], &["HOME".to_owned()]].concat()
    }

    /// Before any key is withheld.
    fn environment(&self, purpose: Purpose<'_>) -> Variables {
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

    /// It keeps whatever keys the user has for it, but not the gateway's.
    fn on_its_own_login(&self, program: &Program, purpose: Purpose<'_>) -> Command {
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

    /// A conversation that is meant for one of the config's providers must not go to the user's
    /// OpenAI account.
    fn check_own_login_is_meant(
        &self,
        session: &Session,
        picked: Option<&str>,
    ) -> Result<(), String> {
        let config = Config::load(self.machine.config_file.as_deref()).unwrap_or_default();
        let is_of_a_provider = |model: &&str| {
            let is_on_openai = session.settings.model_provider.as_deref() == Some("openai");
            model
                .split_once('/')
                .is_some_and(|(prefix, _)| config.provider(prefix).is_some() || is_on_openai)
        };
        if has_been_on_gateway(session) {
            let model = session.settings.model.as_deref().unwrap_or_default();
            return Err(destination::gone(model, NO_PROVIDER));
        }
        if !session.is_on_own_login() && (!config.providers.is_empty() || config.model.is_some()) {
            return Err(
                "the host has not taken the providers of the config file; `crossdex reload` says why"
                    .to_owned(),
            );
        }
        match picked.filter(is_of_a_provider) {
            Some(model) => Err(format!(
                "this session runs on your own Codex login; start a new one for {model:.100}"
            )),
            None => Ok(()),
        }
    }

    fn gateway_for_others(&self) -> Result<&Arc<Gateway>> {
        let name = &self.name;
        ensure!(
            !self.config.gateway.is_empty(),
            "nothing says how to put {name} on the gateway; write that under [agents.{name}.gateway] in the config file"
        );
        self.machine
            .gateway
            .get()
            .with_context(|| format!("{NO_PROVIDER}; add one with `crossdex providers add NAME`"))
    }

    async fn on_gateway(&self, session: &Session, purpose: Purpose<'_>) -> Result<Command> {
        let (gateway, mut command) = (self.gateway_for_others()?, self.program()?.command());
        let mut environment = self.preset.without_a_login(
            self.environment(purpose),
            &self.config,
            &self.machine.keys(),
        );
        let (private, model) = (
            self.machine.private_gateway(gateway).await?,
            model_to_start_on(gateway, Some(session)).await?,
        );
        let home = match self.config.sandbox {
            true => self.own_folder(purpose.workspace)?.join(ON_GATEWAY),
            false => super::home_on_gateway(&self.machine.state, &self.name),
        };
        command
            .args(self.config.gateway.apply(
                private,
                session.session_id,
                &model,
                &home,
                &mut environment,
            )?)
            .env_clear()
            .envs(environment);
        Ok(command)
    }

    async fn codex(&self, purpose: Purpose<'_>) -> Result<Command> {
        let mut program = self.program()?;
        // Our settings must come before it.
        program.arguments.retain(|argument| argument != APP_SERVER);
        let mut command = match (self.machine.gateway.get(), purpose.session) {
            (None, Some(session)) if has_been_on_gateway(session) => {
                bail!(destination::gone(
                    session.settings.model.as_deref().unwrap_or_default(),
                    NO_PROVIDER
                ))
            }
            (Some(gateway), session) if !session.is_some_and(Session::is_on_own_login) => {
                self.codex_on(gateway, &program, purpose).await?
            }
            _ => self.on_its_own_login(&program, purpose),
        };
        command.arg(APP_SERVER);
        Ok(command)
    }

    async fn codex_on(
        &self,
        gateway: &Arc<Gateway>,
        codex: &Program,
        purpose: Purpose<'_>,
    ) -> Result<Command> {
        let machine = &self.machine;
        let home = match self.config.sandbox {
            true => CodexHome::for_sandbox(&self.own_folder(purpose.workspace)?),
            false => CodexHome::for_sessions(&machine.state),
        }?;
        let launch = Launch {
            home: &home,
            model: &model_to_start_on(gateway, purpose.session).await?,
            private: machine.private_gateway(gateway).await?,
            keys: &machine.keys(),
            environment: self.environment(purpose),
            is_strict: false,
            may_sign_in: !self.config.sandbox || self.shows_the_login(),
            session: purpose.session.map(|session| session.session_id),
        };
        launch.command(codex)
    }
}

fn has_been_on_gateway(session: &Session) -> bool {
    !session.is_on_own_login()
        && (session.destination.is_some() || session.settings.model_provider.is_some())
}

/// The session's own. If that is gone, any will do to show /model: the gateway sends the session's
/// requests to no other.
async fn model_to_start_on(gateway: &Gateway, session: Option<&Session>) -> Result<CatalogModel> {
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
    async fn private_gateway(&self, gateway: &Arc<Gateway>) -> Result<&PrivateGateway> {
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
    fn keys(&self) -> Keys {
        let mut keys = self.keys.clone();
        if let Some(gateway) = self.gateway.get() {
            keys.values.extend(gateway.routing().keys());
        }
        keys
    }
}
