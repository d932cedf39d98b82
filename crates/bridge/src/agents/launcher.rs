//! The host's [`Launcher`] for an agent on this machine.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use async_trait::async_trait;
use crossdex_agent::{Confiner, Launcher, ModelChoice, ModelWish, NoSeal, Purpose, Role};
use crossdex_seal::variables::{is_of_a_proxy, narrow};
use crossdex_seal::{Confined, Support};
use crossdex_session::{Confinement, Model, SessionRecord, ThreadFile, Variables};
use tokio::process::Command;

use super::destination;
use super::installed::InstalledAgent;
use super::sealing::homes;
use super::way::Way;

/// An installed agent, and the way of its protocol.
pub(super) struct AgentLauncher {
    pub agent: InstalledAgent,
    pub way: &'static dyn Way,
}

#[async_trait]
impl Launcher for AgentLauncher {
    async fn command(&self, purpose: Purpose<'_>) -> Result<Command, String> {
        let command = self.way.command(&self.agent, purpose).await;
        let mut command = command.map_err(|error| format!("{error:#}"))?;
        command.envs(&self.agent.preset.hosted_env);
        if purpose.session.is_some_and(SessionRecord::must_ask) {
            command.envs(&self.agent.preset.asking_env);
        }
        Ok(command)
    }

    async fn choose_model(
        &self,
        session: &SessionRecord,
        wish: ModelWish<'_>,
    ) -> Result<ModelChoice, String> {
        let agent = &self.agent;
        if let Some(choice) = self.way.on_gateway(agent, session, wish).await? {
            return Ok(choice);
        }
        let environment = agent.users_variables(Purpose::of(session, wish.lent));
        destination::on_own_login(
            session,
            &environment,
            &agent.preset.provider_vars,
            &agent.home_vars(),
            wish.model,
        )
    }

    fn settings_changed_at(&self) -> Option<SystemTime> {
        self.way.settings_changed_at()
    }

    fn takes_any_model(&self) -> bool {
        self.way.takes_any_model(&self.agent)
    }

    fn keep_thread(&self, files: &[ThreadFile], session: &SessionRecord) -> Result<(), String> {
        self.way
            .keep_thread(&self.agent, files, session)
            .map_err(|error| format!("{error:#}"))
    }

    async fn gateway_models(&self) -> Vec<Model> {
        let Some(routing) = self
            .agent
            .machine
            .gateway
            .get()
            .map(|gateway| gateway.routing())
        else {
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

    fn check_installed(&self, lent: Option<&Variables>) -> Result<(), String> {
        if self.agent.config.command.is_empty() {
            Ok(())
        } else {
            self.agent
                .program(lent)
                .map(drop)
                .map_err(|error| format!("{error:#}"))
        }
    }
}

#[async_trait]
impl Confiner for AgentLauncher {
    fn variables_of_a_command(
        &self,
        session: &SessionRecord,
        mut variables: Variables,
    ) -> Variables {
        if let Some(seal) = session.confinement.seal() {
            let openings = seal.openings();
            let is_allowed = |name: &str| {
                openings.has_variable(name) || (session.is_being_set_up() && is_of_a_proxy(name))
            };
            narrow(&mut variables, is_allowed);
            let agent = &self.agent;
            variables =
                agent
                    .preset
                    .without_a_login(variables, &agent.config, &agent.machine.keys());
        }
        self.agent.machine.keys().withhold(&mut variables, &[]);
        variables
    }

    fn confinement(&self, purpose: Purpose<'_>) -> Confinement {
        self.agent.confinement(purpose)
    }

    async fn try_seal(&self, session: &SessionRecord) -> Result<Support, NoSeal> {
        let agent = &self.agent;
        let words = |error| format!("{error:#}");
        match agent.try_seal(session).await {
            Err(error) if agent.config.sandbox => Err(NoSeal::Insisted(format!(
                "[agents.{}] has `sandbox = true`, and {error:#}",
                agent.name
            ))),
            Err(error) if !agent.sandbox.required => Err(NoSeal::Tolerated(words(error))),
            outcome => outcome.map_err(words).map_err(NoSeal::Refused),
        }
    }

    fn check_folder(&self, workspace: &Path) -> Result<(), String> {
        self.agent
            .check_folder(workspace)
            .map_err(|error| error.to_string())
    }

    async fn confine(
        &self,
        command: Command,
        purpose: Purpose<'_>,
        role: Role,
        others: &[PathBuf],
    ) -> Result<Confined, String> {
        let confined = self.agent.confine(command, purpose, role, others).await;
        confined.map_err(|error| format!("the seal cannot be made: {error:#}"))
    }

    fn keep_home(&self, session: &SessionRecord) -> Result<(), String> {
        let agent = &self.agent;
        let home = homes::of(
            &agent.machine.state,
            &agent.name,
            Some(session),
            &session.workspace,
        );
        home.map(drop).map_err(|error| format!("{error:#}"))
    }

    fn leave_home(&self, session: &SessionRecord) -> Result<(), String> {
        homes::leave(&self.agent.machine.state, session).map_err(|error| format!("{error:#}"))
    }
}
