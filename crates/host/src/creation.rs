//! Making sessions: fresh, like another, as a fork, or from a manifest in a workspace of the host's own.

use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use crossdex_session::{
    Body, Error, Fork, NewSession, Permission, Result, Session, SessionId, Sessions, Settings, Status, Time,
};

use crate::agents::Known;
use crate::command::Command;
use crate::environment::Environment;
use crate::manifest::Manifest;
use crate::store::Stored;
use crate::supervisor::Supervisor;
use crate::{Host, Protocol, names};

impl Host {
    pub(crate) fn known(&self, name: Option<&str>) -> Result<&Known> {
        let is_meant = |known: &String| name.is_none_or(|name| known.eq_ignore_ascii_case(name.trim()));
        let by_name = self.agents.iter().find(|known| is_meant(&known.spec.name));
        let by_alias = || self.agents.iter().find(|known| known.spec.aliases.iter().any(is_meant));
        by_name.or_else(by_alias).map(|known| &**known).ok_or_else(|| {
            let names: Vec<_> = self.agents.iter().map(|known| known.spec.name.as_str()).collect();
            Error::Invalid(format!("there is no such agent; this host has {}", names.join(", ")))
        })
    }

    pub(crate) async fn create_session(&self, spec: NewSession) -> Result<Session> {
        let (template, environment, home) = match spec.fork.as_ref().map(|fork| fork.session_id).or(spec.like) {
            Some(id) => {
                let Stored { session, home, .. } = self.node.store.load(id).await?;
                let template = if spec.fork.is_some() {
                    Session { parent_session_id: Some(id), ..session }
                } else {
                    like(session)
                };
                (template, self.node.store.environment(id).await?, home)
            }
            None => (self.fresh(&spec).await?, Environment::default(), self.node.member.home.clone()),
        };
        let tentative = spec.tentative && template.last_run_at.is_none();
        let id = self.add(Session { tentative, ..template }, spec.name.as_deref(), environment, home).await?;
        if let Some(fork) = spec.fork
            && let Err(error) = self.perform::<()>(id, Command::FinishFork(fork)).await
        {
            let _ = self.destroy(id).await;
            return Err(error);
        }
        self.get(id).await
    }

    pub(crate) async fn create_from(&self, mut manifest: Manifest) -> Result<(Session, Vec<String>)> {
        let has_policies = self.known(manifest.agent.as_deref())?.spec.protocol == Protocol::Codex;
        manifest.name.as_deref().map(names::check).transpose()?;
        let mut settings = Settings { model: manifest.model.take(), ..Settings::default() };
        if has_policies {
            // Under a read-only sandbox, whatever changes anything needs an approval.
            let sandbox = if manifest.permission == Permission::Allow { "workspace-write" } else { "read-only" };
            (settings.sandbox, settings.approval_policy) =
                (Settings::sandbox_named(sandbox), Some("on-request".into()));
            settings.approvals_reviewer = Some("user".to_owned());
        } else if manifest.permission != Permission::Allow {
            manifest.warnings.push("permissions.default covers only what this agent asks permission for".to_owned());
        }
        let workspace = self.managed_workspaces.join(SessionId::new_v4().to_string());
        let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&workspace);
        made.map_err(|error| Error::Unavailable(format!("cannot make a workspace: {error}")))?;
        let added = async {
            for repo in &manifest.repos {
                self.clone_into(&workspace, repo, &manifest.environment).await?;
            }
            let spec = NewSession {
                agent: manifest.agent,
                workspace: Some(workspace.clone()),
                settings,
                ..NewSession::default()
            };
            let (idle_timeout_seconds, permission) = (manifest.idle_timeout_seconds, Some(manifest.permission));
            let session = Session { idle_timeout_seconds, permission, ..self.fresh(&spec).await? };
            let home = self.node.member.home.clone();
            self.get(self.add(session, manifest.name.as_deref(), manifest.environment, home).await?).await
        };
        let added = added.await;
        self.release_workspace(&workspace).await?;
        Ok((added?, manifest.warnings))
    }

    /// Deletes a folder if the host made it and no session is left in it.
    pub(crate) async fn release_workspace(&self, workspace: &Path) -> Result<()> {
        let Some((workspace, ours)) = workspace.canonicalize().ok().zip(self.managed_workspaces.canonicalize().ok())
        else {
            return Ok(());
        };
        if workspace.parent() == Some(&ours)
            && !self.node.store.has_session_in(workspace.to_string_lossy().into_owned()).await?
            && let Err(error) = tokio::fs::remove_dir_all(&workspace).await
        {
            tracing::warn!(target: "host", "cannot delete {}: {error}", workspace.display());
        }
        Ok(())
    }

    async fn fresh(&self, spec: &NewSession) -> Result<Session> {
        let known = self.known(spec.agent.as_deref())?;
        let (agent, is_codex) = (&known.spec, known.spec.protocol == Protocol::Codex);
        if let Some(model) = spec.settings.model.as_ref().filter(|_| !agent.takes_any_model) {
            let described = known.describe(&self.workspace).await;
            if described.problem.is_none() && !described.has_model(model) {
                let some: Vec<_> = described.models.iter().take(8).map(|model| model.id.as_str()).collect();
                return Err(Error::Invalid(format!(
                    "{} has no model {model:.100}; it has {}",
                    agent.name,
                    some.join(", ")
                )));
            }
        }
        if !is_codex && (spec.settings.sandbox.is_some() || spec.settings.approval_policy.is_some()) {
            return Err(Error::Invalid(format!(
                "{} takes no sandbox or approval policy; its own settings say when it asks",
                agent.name
            )));
        }
        let workspace = spec.workspace.as_ref().unwrap_or(&self.workspace);
        let folder = workspace.canonicalize().ok().filter(|folder| workspace.is_absolute() && folder.is_dir());
        let no_folder =
            || Error::Invalid(format!("{} is not the full path of a folder on the host", workspace.display()));
        Ok(Session {
            agent: agent.name.clone(),
            agent_kind: if is_codex { Session::CODEX_KIND } else { Session::CUSTOM_KIND }.to_owned(),
            workspace: folder.ok_or_else(no_folder)?,
            node: self.node.store.is_shared().then(|| self.node.member.name.clone()),
            settings: spec.settings.clone(),
            ..Session::default()
        })
    }

    async fn add(
        &self,
        template: Session,
        name: Option<&str>,
        environment: Environment,
        home: String,
    ) -> Result<SessionId> {
        let (session_id, now) = (SessionId::new_v4(), Time::now());
        let name = name.map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned);
        name.as_deref().map(names::check).transpose()?;
        let session = Session {
            session_id,
            name: name.clone().unwrap_or_else(|| names::made_up(session_id)),
            title: name,
            created_at: now,
            last_event_at: now.max(template.last_event_at),
            status: Status::Ready,
            pause_reason: None,
            archived: false,
            ..template
        };
        self.node.store.create(session, environment, home).await.map(|()| session_id)
    }
}

fn like(
    Session { agent, agent_kind, workspace, node, settings, idle_timeout_seconds, permission, .. }: Session,
) -> Session {
    let settings = Settings { model_provider: None, mode: None, ..settings };
    Session { agent, agent_kind, workspace, node, settings, idle_timeout_seconds, permission, ..Session::default() }
}

pub(crate) async fn finish_fork(supervisor: Arc<Supervisor>, fork: Fork) -> Result<()> {
    supervisor.log.append(None, Body::Forked { parent_session_id: fork.session_id }).await?;
    supervisor.clone().start(true).await?;
    match fork.before_run_id {
        Some(run) => supervisor.roll_back(run).await,
        None => Ok(()),
    }
}
