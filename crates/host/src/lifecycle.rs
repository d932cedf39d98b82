//! Making and deleting sessions. One is made fresh, like another, as a fork, or from a manifest in
//! a workspace of the host's own.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crossdex_agent::{KnownAgent, Protocol, Roster};
use crossdex_session::{
    Destination, Environment, Error, NewSession, Permission, Result, Session, SessionId, Settings,
    Status, Time, Unfinished,
};
use crossdex_store::Stored;

use crate::sessions::names;
use crate::sessions::node::Node;
use crate::sessions::supervisor::Supervisor;
use crate::sessions::supervisors::Supervisors;
use crate::workspace::exec::Executor;
use crate::workspace::managed::Managed;
use crate::workspace::manifest::Manifest;

const UNUSED_SESSIONS_LAST_MS: u64 = 7 * 24 * 3600 * 1000;
const TIME_TO_CLAIM_MS: u64 = 60_000;
/// They are part of the session's record.
const LONGEST_INSTRUCTIONS: usize = 256 << 10;

fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(message.into()))
}

/// Makes and deletes sessions, with the workspaces that the host makes for them.
pub(crate) struct Lifecycle {
    pub node: Arc<Node>,
    pub agents: Roster,
    pub supervisors: Arc<Supervisors>,
    pub executor: Arc<Executor>,
    pub managed: Managed,
    /// For sessions that name no folder.
    pub workspace: PathBuf,
}

impl Lifecycle {
    /// Any but a fork, which its parent's node must make.
    pub async fn create(&self, spec: &NewSession) -> Result<SessionId> {
        if let Some(other) = spec.like {
            return self.create_like(other, spec).await;
        }
        let session = self.with_choices(self.blank(spec)?, spec).await?;
        self.add(
            session,
            spec,
            Environment::default(),
            self.node.member.home.clone(),
        )
        .await
    }

    pub async fn destroy(&self, supervisor: Arc<Supervisor>) -> Result<()> {
        let id = supervisor.log.id;
        let unsettled = self
            .managed
            .unsettle(&self.node.store.logs.load(id).await?.session.workspace)?;
        supervisor.destroy().await?;
        self.node.shells.forget(id);
        // So that no earlier copy of its rows is left in the write-ahead log.
        let _ = self.node.store.settle().await;
        if let Some(unsettled) = unsettled {
            self.managed.settle(unsettled).await?;
        }
        Ok(())
    }

    /// Sessions that a TUI opened and never used, and forks that were cut short.
    pub(crate) async fn delete_abandoned(&self) -> Result<()> {
        let ago = |ms| Time(Time::now().0.saturating_sub(ms));
        // Another node may be between copying a log and claiming the copy.
        let forked_before = if self.node.store.is_shared() {
            ago(TIME_TO_CLAIM_MS)
        } else {
            Time(u64::MAX)
        };
        for workspace in self
            .node
            .store
            .logs
            .delete_abandoned(ago(UNUSED_SESSIONS_LAST_MS), forked_before)
            .await?
        {
            if let Some(unsettled) = self.managed.unsettle(&workspace)? {
                self.managed.settle(unsettled).await?;
            }
        }
        Ok(())
    }

    /// The record of a session that was just made, with any warning for its maker.
    pub async fn newly_made(&self, id: SessionId) -> Result<Session> {
        let mut session = self.node.store.logs.load(id).await?.session;
        if let Ok(known) = self.agents.find(Some(&session.agent)) {
            session
                .warnings
                .extend(known.spec.launcher.check_installed().err());
        }
        Ok(session)
    }

    async fn create_like(&self, other: SessionId, spec: &NewSession) -> Result<SessionId> {
        let Stored {
            session: other,
            home,
            ..
        } = self.node.store.logs.load(other).await?;
        if let Some(damage) = other.damage {
            return Err(Error::Conflict(damage));
        }
        let known = self
            .agents
            .find(Some(spec.agent.as_ref().unwrap_or(&other.agent)))?;
        let mut session = Session {
            workspace: spec
                .workspace
                .as_deref()
                .map_or(Ok(other.workspace), folder)?,
            node: other.node,
            idle_timeout_seconds: other.idle_timeout_seconds,
            permission: other.permission,
            ..of_agent(known)
        };
        // One agent's settings mean nothing to another, and an ACP session's sandbox must never
        // reach Codex.
        if session.agent == other.agent {
            session.settings = Settings {
                mode: None,
                ..other.settings
            };
            (session.destination, session.instructions) = (other.destination, other.instructions);
        } else if let Some(permission) = other.permission.filter(|_| session.is_codex()) {
            session.settings = policies_for(permission);
        }
        let mut session = self.with_choices(session, spec).await?;
        session.settings.model_provider = None;
        let id = self
            .add(
                session,
                spec,
                self.node.store.logs.environment(other.session_id).await?,
                home,
            )
            .await?;
        self.node.shells.pass_on(other.session_id, id);
        Ok(id)
    }

    /// The copy is marked as unfinished until it has a thread of its own. If it never gets one, it
    /// is deleted.
    pub(crate) async fn fork(&self, parent: &Supervisor, spec: NewSession) -> Result<SessionId> {
        let parent_id = parent.log.id;
        let _still = parent.hold_still().await;
        let Stored { session, home, .. } = self.node.store.logs.load(parent_id).await?;
        if spec.agent.is_some()
            && self.agents.find(spec.agent.as_deref())?.spec.name != session.agent
        {
            return invalid(format!(
                "a fork keeps its parent's agent, which is {}",
                session.agent
            ));
        }
        if spec
            .workspace
            .as_deref()
            .map(folder)
            .transpose()?
            .is_some_and(|asked| asked != session.workspace)
        {
            return invalid(format!(
                "a fork keeps its parent's folder, which is {}",
                session.workspace.display()
            ));
        }
        if !spec.instructions.is_empty() && spec.instructions != session.instructions {
            return invalid("a fork keeps its parent's instructions");
        }
        let unfinished = Some(Unfinished::Fork);
        let copy = Session {
            session_id: SessionId::new_v4(),
            parent_session_id: Some(parent_id),
            unfinished,
            ..session
        };
        let copy = self.with_choices(copy, &spec).await?;
        let id = self
            .add(
                copy,
                &spec,
                self.node.store.logs.environment(parent_id).await?,
                home,
            )
            .await?;
        self.node.shells.pass_on(parent_id, id);
        let child = self
            .supervisors
            .hold(id)
            .await?
            .ok_or_else(|| Error::Conflict("the fork was taken over; try again".to_owned()))?;
        let finished = child
            .finish_fork(parent_id, spec.fork.and_then(|fork| fork.before_run_id))
            .await;
        if finished.is_err() {
            let _ = child.destroy().await;
            self.node.shells.forget(id);
        }
        finished.map(|()| id)
    }

    pub(crate) async fn create_from(&self, mut manifest: Manifest) -> Result<Session> {
        let is_codex =
            self.agents.find(manifest.agent.as_deref())?.spec.protocol == Protocol::Codex;
        manifest.name.as_deref().map(names::check).transpose()?;
        let policies = if is_codex {
            policies_for(manifest.permission)
        } else {
            Settings::default()
        };
        if !is_codex && manifest.permission != Permission::Allow {
            manifest.warnings.push(
                "permissions.default covers only what this agent asks permission for".to_owned(),
            );
        }
        let unsettled = self.managed.make()?;
        let spec = NewSession {
            name: manifest.name,
            agent: manifest.agent,
            workspace: Some(unsettled.workspace.clone()),
            settings: Settings {
                model: manifest.model,
                ..policies
            },
            ..NewSession::default()
        };
        let added = async {
            let (idle_timeout_seconds, permission) =
                (manifest.idle_timeout_seconds, Some(manifest.permission));
            let session = self
                .with_choices(
                    Session {
                        idle_timeout_seconds,
                        permission,
                        ..self.blank(&spec)?
                    },
                    &spec,
                )
                .await?;
            for repo in &manifest.repos {
                self.executor
                    .clone_repo(&session.workspace, repo, &manifest.environment)
                    .await?;
            }
            self.add(
                session,
                &spec,
                manifest.environment,
                self.node.member.home.clone(),
            )
            .await
        };
        let added = added.await;
        self.managed.settle(unsettled).await?;
        let mut session = self.newly_made(added?).await?;
        session.warnings.splice(..0, manifest.warnings);
        Ok(session)
    }

    fn blank(&self, spec: &NewSession) -> Result<Session> {
        let session = of_agent(self.agents.find(spec.agent.as_deref())?);
        Ok(Session {
            workspace: folder(spec.workspace.as_ref().unwrap_or(&self.workspace))?,
            node: self
                .node
                .store
                .is_shared()
                .then(|| self.node.member.name.clone()),
            ..session
        })
    }

    /// Gives the session the settings and instructions that were asked for, or refuses them.
    async fn with_choices(&self, mut session: Session, spec: &NewSession) -> Result<Session> {
        let asked = spec.settings.clone().beyond(&session.settings);
        check_choices(&session, &asked, spec)?;
        self.choose_model(&mut session, asked.model.as_deref())
            .await?;
        session.settings = session.settings.overlaid(Settings {
            model: None,
            model_provider: None,
            ..asked
        });
        if !spec.instructions.is_empty() {
            session.instructions = spec.instructions.clone();
        }
        Ok(session)
    }

    async fn choose_model(&self, session: &mut Session, picked: Option<&str>) -> Result<()> {
        let known = self.agents.find(Some(&session.agent))?;
        let aimed = if session.is_codex() {
            known.spec.launcher.aim(session, None, picked).await
        } else {
            Ok(None)
        };
        match (aimed, picked) {
            (Err(reason), Some(_)) => return invalid(reason),
            (Ok(Some(aim)), _) => {
                session.settings.model = aim
                    .model
                    .or(picked.map(str::to_owned))
                    .or(session.settings.model.take());
                // Whose login it is depends on the variables that the session is yet to be lent.
                if matches!(aim.destination, Destination::Gateway { .. })
                    || (session.is_on_own_login() && session.destination.is_none())
                {
                    session.destination = Some(aim.destination);
                }
            }
            (Ok(None), Some(model)) => {
                let described = known.describe(&self.workspace).await;
                if described.problem.is_none() && !described.has_model(model) {
                    let some: Vec<_> = described
                        .models
                        .iter()
                        .take(8)
                        .map(|model| model.id.as_str())
                        .collect();
                    return invalid(format!(
                        "{} has no model {model:.100}{}; it has {}",
                        session.agent,
                        crossdex_session::did_you_mean(
                            model,
                            described.models.iter().map(|model| model.id.as_str())
                        ),
                        some.join(", ")
                    ));
                }
                session.settings.model = Some(model.to_owned());
            }
            // Its first input will say what is wrong.
            (Err(_) | Ok(None), None) => {}
        }
        Ok(())
    }

    async fn add(
        &self,
        template: Session,
        spec: &NewSession,
        environment: Environment,
        home: String,
    ) -> Result<SessionId> {
        let (id, now) = (template.session_id, Time::now());
        let title = spec
            .name
            .as_deref()
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map(str::to_owned);
        title.as_deref().map(names::check).transpose()?;
        let mut session = Session {
            title: title.clone(),
            created_at: now,
            last_event_at: now.max(template.last_event_at),
            status: Status::Ready,
            pause_reason: None,
            archived: false,
            tentative: spec.tentative && template.last_run_at.is_none(),
            ..template
        };
        let mut created = Ok(());
        for name in title.map_or_else(|| names::made_up(id).to_vec(), |title| vec![title]) {
            session.name = name;
            created = self
                .node
                .store
                .logs
                .create(session.clone(), environment.clone(), home.clone())
                .await;
            if !matches!(created, Err(Error::Conflict(_))) {
                break;
            }
        }
        created.map(|()| id)
    }
}

fn of_agent(known: &KnownAgent) -> Session {
    let kind = if known.spec.protocol == Protocol::Codex {
        Session::CODEX_KIND
    } else {
        Session::CUSTOM_KIND
    };
    Session {
        session_id: SessionId::new_v4(),
        agent: known.spec.name.clone(),
        agent_kind: kind.to_owned(),
        ..Session::default()
    }
}

fn folder(given: &Path) -> Result<PathBuf> {
    match given.canonicalize() {
        Ok(folder) if given.is_absolute() && folder.is_dir() => Ok(folder),
        _ => invalid(format!(
            "{} is not the full path of a folder on the host",
            given.display()
        )),
    }
}

/// For Codex. Under a read-only sandbox, whatever changes anything needs an approval.
fn policies_for(permission: Permission) -> Settings {
    let sandbox = if permission == Permission::Allow {
        "workspace-write"
    } else {
        "read-only"
    };
    Settings {
        sandbox: Settings::sandbox_named(sandbox),
        approval_policy: Some("on-request".into()),
        approvals_reviewer: Some("user".to_owned()),
        ..Settings::default()
    }
}

fn check_choices(session: &Session, asked: &Settings, spec: &NewSession) -> Result<()> {
    let agent = &session.agent;
    if !session.is_codex() && asked.has_policies() {
        return invalid(format!(
            "{agent} takes no sandbox or approval policy; its own settings say when it asks"
        ));
    }
    if !session.is_codex() && !spec.instructions.is_empty() {
        return invalid(format!(
            "{agent} takes no instructions from a client; put them in the first message"
        ));
    }
    if asked
        .sandbox
        .as_ref()
        .is_some_and(|policy| asked.sandbox_mode().is_none() && policy["type"] != "externalSandbox")
    {
        return invalid(
            r#"a sandbox is {"type": KIND}, with a kind of readOnly, workspaceWrite or dangerFullAccess"#,
        );
    }
    if asked
        .model_provider
        .as_ref()
        .is_some_and(|provider| provider != Settings::GATEWAY && provider != agent)
    {
        return invalid(
            "the host chooses the provider by the model; give the model as provider/model",
        );
    }
    if [&spec.instructions.base, &spec.instructions.developer]
        .into_iter()
        .flatten()
        .any(|text| text.len() > LONGEST_INSTRUCTIONS)
    {
        return invalid(format!(
            "instructions may be at most {} KiB long",
            LONGEST_INSTRUCTIONS >> 10
        ));
    }
    Ok(())
}
