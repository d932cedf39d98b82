//! Making a session from a manifest, in a workspace of the host's own.

use std::path::Path;
use std::sync::Arc;

use crossdex_agent::KnownAgent;
use crossdex_session::{Basis, HostRule, NewSession, Result, Session, Settings, Time, names};
use uuid::Uuid;

use super::making::Belongings;
use super::{Lifecycle, NewRecord, invalid};
use crate::workspace::manifest::Manifest;

impl Lifecycle {
    /// Gives a manifest's agent, or refuses what that could not be given.
    pub fn agent_for(&self, manifest: &Manifest) -> Result<Arc<KnownAgent>> {
        let known = self.agents.find(manifest.agent.as_deref())?;
        let agent = &known.spec.name;
        manifest.name.as_deref().map(names::check).transpose()?;
        if !manifest.skills.is_empty() && known.spec.skills_folder.is_none() {
            return invalid(format!(
                "this host does not know where {agent} looks for `skills`; leave them out"
            ));
        }
        for server in &manifest.environment.mcp_servers {
            let name = &server.name;
            if server.tools.is_some() && !known.abilities().speaks_to_the_tui {
                return invalid(format!(
                    "{agent} takes all of a server's tools or none, so this host cannot enforce the `tools` of the MCP server {name}"
                ));
            }
            if let (
                Some(allowed),
                Some(
                    needed @ HostRule {
                        port: Some(port), ..
                    },
                ),
            ) = (&manifest.egress, HostRule::of_url(&server.url))
                && !allowed.iter().any(|rule| rule.names(&needed.place, port))
            {
                return invalid(format!(
                    "`egress` keeps the session from its MCP server {name}; add {needed} there"
                ));
            }
        }
        Ok(known)
    }

    /// Makes the session. `spec` has what no manifest says, and `config_id` names the saved config that it is from.
    pub async fn create_from(
        &self,
        manifest: Manifest,
        spec: NewSession,
        config_id: Option<Uuid>,
    ) -> Result<Session> {
        manifest.policy.check()?;
        let known = self.agent_for(&manifest)?;
        let unsettled = self
            .managed
            .make(manifest.name.as_deref().unwrap_or("session"))?;
        let made = self
            .fill_from(manifest, &known, spec, config_id, &unsettled.workspace)
            .await;
        self.managed.settle(unsettled).await?;
        self.for_its_maker(made?).await
    }

    async fn fill_from(
        &self,
        manifest: Manifest,
        known: &KnownAgent,
        spec: NewSession,
        config_id: Option<Uuid>,
        workspace: &Path,
    ) -> Result<NewRecord> {
        let spec = NewSession {
            name: manifest.name,
            agent: manifest.agent,
            workspace: Some(workspace.to_owned()),
            limits: manifest.limits,
            allow_hosts: manifest.egress,
            settings: Settings {
                model: manifest.model,
                ..Settings::default()
            },
            ..spec
        };
        let mut session = self.blank(&spec)?;
        session.idle_timeout_seconds = manifest.idle_timeout_seconds;
        session.config_id = config_id;
        session.expires_at = manifest
            .lifetime_seconds
            .map(|seconds| Time(Time::now().0 + seconds * 1000));
        let mut new = self
            .with_choices(session, Basis::Manifest(manifest.policy.default), &spec)
            .await?;
        new.warnings.splice(..0, manifest.warnings);
        // Before any repository is there, whose links could lead elsewhere.
        if let Some(folder) = &known.spec.skills_folder {
            manifest
                .skills
                .iter()
                .try_for_each(|skill| skill.write_in(&workspace.join(folder)))?;
        }
        for repo in &manifest.repos {
            self.executor
                .clone_repo(&new.session.workspace, repo, &manifest.environment)
                .await?;
        }
        let belongings = Belongings {
            environment: manifest.environment,
            ..self.on_this_node()
        };
        self.add(new, &spec, belongings).await
    }
}
