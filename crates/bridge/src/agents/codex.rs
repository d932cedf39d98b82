//! Launching Codex. It is on the gateway whenever the host has one.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use crossdex_agent::{ModelChoice, ModelWish, Purpose};
use crossdex_gateway::Gateway;
use crossdex_seal::toolchains;
use crossdex_session::{SessionRecord, ThreadFile};
use crossdex_setup::codex::{CodexHome, Program, importing};
use crossdex_setup::config::Config;
use tokio::process::Command;

use super::destination::{self, Asking};
use super::installed::{InstalledAgent, NO_PROVIDER, model_to_start_on};
use super::way::Way;
use crate::launch::Launch;

const APP_SERVER: &str = "app-server";

pub(super) struct CodexWay;

#[async_trait]
impl Way for CodexWay {
    async fn command(&self, agent: &InstalledAgent, purpose: Purpose<'_>) -> Result<Command> {
        let mut command = app_server(agent, purpose).await?;
        command.envs(agent.configured_variables());
        Ok(command)
    }

    async fn on_gateway(
        &self,
        agent: &InstalledAgent,
        session: &SessionRecord,
        wish: ModelWish<'_>,
    ) -> Result<Option<ModelChoice>, String> {
        match agent.machine.gateway.get() {
            Some(gateway) if !session.is_on_own_login() => {
                destination::on_gateway(gateway, session, wish.model, Asking::AsCodex)
                    .await
                    .map(Some)
            }
            _ => check_own_login_is_meant(agent, session, wish.model).map(|()| None),
        }
    }

    fn settings_changed_at(&self) -> Option<SystemTime> {
        let file = CodexHome::users().ok()?.join("config.toml");
        file.metadata().ok()?.modified().ok()
    }

    fn takes_any_model(&self, agent: &InstalledAgent) -> bool {
        agent.machine.gateway.get().is_none()
    }

    fn keep_thread(
        &self,
        agent: &InstalledAgent,
        files: &[ThreadFile],
        session: &SessionRecord,
    ) -> Result<()> {
        // Such an agent can write its home, so we write nothing there.
        ensure!(!session.is_sealed(), agent.cannot_import());
        let home = if agent.machine.gateway.get().is_some() && !session.is_on_own_login() {
            CodexHome::for_sessions(&agent.machine.state)?.path
        } else {
            CodexHome::users()?
        };
        files
            .iter()
            .try_for_each(|file| importing::keep(&home, file))
    }
}

/// A conversation that is meant for one of the config's providers must not go to the user's
/// OpenAI account.
fn check_own_login_is_meant(
    agent: &InstalledAgent,
    session: &SessionRecord,
    picked: Option<&str>,
) -> Result<(), String> {
    let config = Config::load(agent.machine.config_file.as_deref()).unwrap_or_default();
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

async fn app_server(agent: &InstalledAgent, purpose: Purpose<'_>) -> Result<Command> {
    let mut program = agent.program(purpose.lent)?;
    // Our settings must come before it.
    program.arguments.retain(|argument| argument != APP_SERVER);
    let mut command = match (agent.machine.gateway.get(), purpose.session) {
        (None, Some(session)) if has_been_on_gateway(session) => {
            bail!(destination::gone(
                session.settings.model.as_deref().unwrap_or_default(),
                NO_PROVIDER
            ))
        }
        (Some(gateway), session) if !session.is_some_and(SessionRecord::is_on_own_login) => {
            on_the_gateway(agent, gateway, &program, purpose).await?
        }
        _ => agent.on_its_own_login(&program, purpose),
    };
    if agent.is_sealed(purpose) {
        program.fetch().await;
        for (key, value) in settings_in_a_seal(agent, purpose) {
            command
                .arg("-c")
                .arg(format!("sandbox_workspace_write.{key}={value}"));
        }
    }
    command.arg(APP_SERVER);
    Ok(command)
}

/// Has Codex's own sandbox let its commands do all that the seal around it allows.
fn settings_in_a_seal(agent: &InstalledAgent, purpose: Purpose<'_>) -> toml::Table {
    let variables = agent.users_variables(purpose);
    let seal = purpose
        .session
        .and_then(|session| session.confinement.seal());
    let mut folders = toolchains::written_folders(&variables);
    let home = toolchains::expand("~", &variables).unwrap_or("/var/tmp".into());
    folders.push(home.clone());
    // Codex refuses a folder behind a link that its commands could change.
    let real_home = home.canonicalize().unwrap_or(home.clone());
    for folder in &mut folders {
        if let Ok(inside) = folder.strip_prefix(&home) {
            *folder = real_home.components().chain(inside.components()).collect();
        }
    }
    let mut readable = seal.into_iter().flat_map(|seal| seal.openings().read);
    if readable.any(|path| {
        path.canonicalize()
            .is_ok_and(|real| real_home.starts_with(real))
    }) {
        // The real home is there, and the seal's own is elsewhere.
        folders.retain(|folder| {
            !folder.starts_with(&real_home) || (*folder != real_home && folder.is_dir())
        });
        folders.extend(agent.own_folder(purpose).map(|own| own.join("home")));
    }
    folders.push("/var/tmp".into());
    folders.extend(
        seal.into_iter()
            .flat_map(|seal| seal.openings().write)
            .filter(|path| path.is_dir()),
    );
    let folders: Vec<_> = folders
        .iter()
        .map(|folder| folder.display().to_string())
        .collect();
    toml::toml! {
        network_access = true
        exclude_slash_tmp = false
        writable_roots = folders
    }
}

async fn on_the_gateway(
    agent: &InstalledAgent,
    gateway: &Arc<Gateway>,
    codex: &Program,
    purpose: Purpose<'_>,
) -> Result<Command> {
    let machine = &agent.machine;
    let home = match agent.is_sealed(purpose) {
        true => CodexHome::for_sandbox(&agent.own_folder(purpose)?),
        false => CodexHome::for_sessions(&machine.state),
    }?;
    let launch = Launch {
        home: &home,
        model: &model_to_start_on(gateway, purpose.session).await?,
        private: machine.private_gateway(gateway).await?,
        keys: &machine.keys(),
        environment: agent.environment(purpose),
        is_sealed: agent.is_sealed(purpose),
        may_sign_in: !agent.is_sealed(purpose)
            || agent.has_its_login(purpose.session)
            || agent.shows_the_login(),
        session: purpose.session.map(|session| session.session_id),
    };
    launch.command(codex)
}

fn has_been_on_gateway(session: &SessionRecord) -> bool {
    !session.is_on_own_login() && (session.destination.is_some() || session.has_started)
}
