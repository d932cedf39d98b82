//! `sessions exec`: a command on the user's terminal, in a session's folder and its seal.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::{Context, Error, Result, ensure};
use crossdex_agent::{Purpose, Role};
use crossdex_session::{Query, Session, SessionRecord, Sessions};
use crossdex_setup::codex::foreground;
use crossdex_setup::config::Config;
use crossdex_setup::providers::ProviderArguments;
use crossdex_setup::{home, presence, secrets, tell};
use tokio::process::Command;

use super::Invocation;
use crate::commands::own_agents;

impl Invocation<'_> {
    pub(super) async fn exec(&self, session: Session, words: &[OsString]) -> Result<ExitCode> {
        let folder = &session.workspace;
        ensure!(
            self.place.url().is_none() && folder.is_dir(),
            "exec runs on this machine, and {} works in {} on its host",
            session.name,
            folder.display()
        );
        session.check_lifetime()?;
        let (program, arguments) = words.split_first().context("give a command after --")?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(folder);
        if session.is_sealed() {
            return self.exec_in_its_seal(session.record, command).await;
        }
        let error = command.env("PWD", folder).as_std_mut().exec();
        Err(error).with_context(|| format!("cannot run {}", program.display()))
    }

    /// The seal is made here, since the command needs this terminal. It is made from the host's config.
    async fn exec_in_its_seal(
        &self,
        mut session: SessionRecord,
        mut command: Command,
    ) -> Result<ExitCode> {
        let setup = self
            .host
            .crossdex()
            .context("this host is no crossdex")?
            .setup()
            .await?;
        let flags = ProviderArguments {
            config: setup.config.filter(|file| file.exists()),
            ..ProviderArguments::default()
        };
        let mut config = Config::load(flags.config.as_deref())?;
        config.secrets = secrets::values(&config, None);
        let own_port = presence::running(&home::state()?)?.and_then(|host| host.url.port());
        let roster = own_agents::roster(&flags, &config, Vec::from_iter(own_port))?;
        let launcher = &roster.find(Some(&session.agent))?.spec.launcher;

        session.confinement = launcher.confinement(Purpose::of(&session, None));
        let variables = launcher.variables_of_a_command(&session, std::env::vars_os().collect());
        command.env_clear().envs(variables);
        let others = self.host.list(Query::default()).await?.sessions;
        let others: Vec<_> = others
            .into_iter()
            .map(|other| other.record.workspace)
            .collect();
        let confined = launcher.confine(
            command,
            Purpose::of(&session, None),
            Role::Terminal,
            &others,
        );
        let confined = confined.await.map_err(Error::msg)?;
        let code = foreground::run(confined.command).await;
        for refusal in confined
            .keeper
            .iter()
            .flat_map(|keeper| keeper.refusals.all())
        {
            tell(&refusal);
        }
        code
    }
}
