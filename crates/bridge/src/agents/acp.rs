//! Launching an ACP agent. It is on its own login unless its session was put on the gateway.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use crossdex_agent::{ModelChoice, ModelWish, Purpose};
use crossdex_gateway::Gateway;
use crossdex_session::SessionRecord;
use tokio::process::Command;

use super::destination::{self, Asking};
use super::installed::{
    InstalledAgent, NO_PROVIDER, ON_GATEWAY, home_on_gateway, model_to_start_on,
};
use super::recipe;
use super::way::Way;

pub(super) struct AcpWay;

#[async_trait]
impl Way for AcpWay {
    async fn command(&self, agent: &InstalledAgent, purpose: Purpose<'_>) -> Result<Command> {
        if let Some(session) = purpose.session.filter(|session| session.is_on_gateway()) {
            return on_the_gateway(agent, session, purpose).await;
        }
        let mut command = agent.on_its_own_login(&agent.program(purpose.lent)?, purpose);
        command.envs(agent.configured_variables());
        Ok(command)
    }

    async fn on_gateway(
        &self,
        agent: &InstalledAgent,
        session: &SessionRecord,
        wish: ModelWish<'_>,
    ) -> Result<Option<ModelChoice>, String> {
        if !wish.is_of_the_gateway && !session.is_on_gateway() {
            return Ok(None);
        }
        let gateway = gateway_for_others(agent).map_err(|error| error.to_string())?;
        destination::on_gateway(gateway, session, wish.model, Asking::ByAnyName)
            .await
            .map(Some)
    }
}

fn gateway_for_others(agent: &InstalledAgent) -> Result<&Arc<Gateway>> {
    let name = &agent.name;
    ensure!(
        !agent.config.gateway.is_empty(),
        "nothing says how to put {name} on the gateway; write that under [agents.{name}.gateway] in the config file"
    );
    agent
        .machine
        .gateway
        .get()
        .with_context(|| format!("{NO_PROVIDER}; add one with `crossdex providers add NAME`"))
}

async fn on_the_gateway(
    agent: &InstalledAgent,
    session: &SessionRecord,
    purpose: Purpose<'_>,
) -> Result<Command> {
    let gateway = gateway_for_others(agent)?;
    let mut command = agent.program(purpose.lent)?.command();
    let mut environment = agent.preset.without_a_login(
        agent.environment(purpose),
        &agent.config,
        &agent.machine.keys(),
    );
    let private = agent.machine.private_gateway(gateway).await?;
    let model = model_to_start_on(gateway, Some(session)).await?;
    let home = match agent.is_sealed(purpose) {
        true => agent.own_folder(purpose)?.join(ON_GATEWAY),
        false => home_on_gateway(&agent.machine.state, &agent.name),
    };
    command
        .args(recipe::apply(
            &agent.config.gateway,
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
