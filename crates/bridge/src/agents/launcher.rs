//! The host's [`Launcher`] for an agent on this machine.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use crossdex_agent::{Launcher, ModelChoice, ModelWish, Purpose};
use crossdex_session::{Model, SessionRecord, ThreadFile, Variables};
use tokio::process::Command;

use super::destination;
use super::installed::InstalledAgent;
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
        let mut environment = agent.environment(Purpose {
            session: Some(session),
            workspace: &session.workspace,
            lent: wish.lent,
        });
        environment.extend(agent.configured_variables());
        destination::on_own_login(
            session,
            &environment,
            &agent.preset.provider_vars,
            &agent.home_vars(),
            wish.model,
        )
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

    fn check_installed(&self) -> Result<(), String> {
        if self.agent.config.command.is_empty() {
            Ok(())
        } else {
            self.agent
                .program()
                .map(drop)
                .map_err(|error| format!("{error:#}"))
        }
    }

    fn withhold_keys(&self, variables: &mut Variables) {
        self.agent.machine.keys().withhold(variables, &[]);
    }

    fn has_sandbox(&self) -> bool {
        self.agent.config.sandbox
    }

    fn confine(
        &self,
        command: Command,
        session: Option<&SessionRecord>,
        workspace: &Path,
        others: &[PathBuf],
    ) -> Result<Command, String> {
        if !self.agent.config.sandbox {
            return Ok(command);
        }
        self.agent
            .sandbox(session, workspace)
            .and_then(|sandbox| sandbox.around(&command, workspace, others))
            .map_err(|error| format!("{error:#}"))
    }
}
