//! Making and deleting sessions. One is made fresh, like another, from a manifest in a workspace of
//! the host's own, or out of an earlier conversation.

mod choices;
mod moving;
mod work;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crossdex_agent::{KnownAgent, Protocol, Roster};
use crossdex_session::names;
use crossdex_session::{
    Environment, Error, NewSession, Permission, Result, Session, SessionId, Settings, Status, Time,
};
use crossdex_store::Stored;
use serde::{Deserialize, Serialize};

use self::choices::policies_for;

use crate::sessions::node::Node;
use crate::sessions::supervisor::Supervisor;
use crate::sessions::supervisors::Supervisors;
use crate::workspace::exec::Executor;
use crate::workspace::managed::Managed;
use crate::workspace::manifest::Manifest;

const UNUSED_SESSIONS_LAST_MS: u64 = 7 * 24 * 3600 * 1000;
const TIME_TO_CLAIM_MS: u64 = 60_000;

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
    pub is_trusted: TrustCheck,
    /// Each merge must start from where the last one left its branch.
    pub merging: tokio::sync::Mutex<()>,
    /// A request that is repeated must find the session that the first one is making.
    pub making: tokio::sync::Mutex<()>,
}

/// Whether the user trusts a folder's own set-up command.
pub type TrustCheck = Box<dyn Fn(&Path) -> bool + Send + Sync>;

/// A session that has just been made. A node of an earlier release gives and takes only the id.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Made {
    Quietly(SessionId),
    WithWarnings(SessionId, Vec<String>),
}

impl Made {
    fn new(id: SessionId, warnings: Vec<String>) -> Self {
        if warnings.is_empty() {
            Self::Quietly(id)
        } else {
            Self::WithWarnings(id, warnings)
        }
    }

    fn id(&self) -> SessionId {
        let (Self::Quietly(id) | Self::WithWarnings(id, _)) = self;
        *id
    }
}

impl Lifecycle {
    /// Any but a fork, which its parent's node must make.
    pub async fn create(&self, spec: &NewSession) -> Result<Made> {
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

    /// Unless that would lose work.
    pub async fn destroy(&self, supervisor: Arc<Supervisor>) -> Result<()> {
        let session = self.node.store.logs.load(supervisor.log.id).await?.session;
        if self.check_merged(&session).await? && session.damage.is_none() {
            // The agent may have written meanwhile.
            supervisor.stop().await?;
            self.check_merged(&session).await?;
        }
        self.discard(supervisor).await
    }

    pub async fn discard(&self, supervisor: Arc<Supervisor>) -> Result<()> {
        let id = supervisor.log.id;
        let unsettled = self
            .managed
            .unsettle(&self.node.store.logs.load(id).await?.session.workspace)?;
        supervisor.destroy().await?;
        self.node.shells.forget(id);
        // So that no earlier copy of its rows is left in the write-ahead log.
        let _ = self.node.store.give_space_back().await;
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
    pub async fn newly_made(&self, made: Made) -> Result<Session> {
        let mut session = self.node.store.logs.load(made.id()).await?.session;
        if let Made::WithWarnings(_, warnings) = made {
            session.warnings = warnings;
        }
        let busy = self.node.busy_checkout_warning(&session).await?;
        session.warnings.extend(busy);
        if let Ok(known) = self.agents.find(Some(&session.agent)) {
            session
                .warnings
                .extend(known.spec.launcher.check_installed().err());
            if session.may_edit && !known.spec.launcher.has_sandbox() {
                session.warnings.push(format!("{0} has no sandbox here, so only its own settings keep it in its folder; `sandbox` under [agents.{0}] gives it one", session.agent));
            }
        }
        Ok(session)
    }

    async fn create_like(&self, other: SessionId, spec: &NewSession) -> Result<Made> {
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
            limits: other.limits,
            ..of_agent(known)
        };
        session.worktree = other
            .worktree
            .filter(|worktree| session.workspace.starts_with(&worktree.root));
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
        let made = self
            .add(
                session,
                spec,
                self.node.store.logs.environment(other.session_id).await?,
                home,
            )
            .await?;
        self.node.shells.pass_on(other.session_id, made.id());
        Ok(made)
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
            limits: manifest.limits,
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

    /// Stores the session, in a worktree of its own if it is to have one. Any warnings in `session` go to its maker.
    async fn add(
        &self,
        mut session: Session,
        spec: &NewSession,
        environment: Environment,
        home: String,
    ) -> Result<Made> {
        let title = spec
            .name
            .as_deref()
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map(str::to_owned);
        title.as_deref().map(names::check).transpose()?;
        if spec.worktree.is_none() && (spec.fork.is_none() || session.worktree.is_none()) {
            if session.start_commit.is_none() {
                session.start_commit = self.head_of(&session.workspace).await;
            }
            let is_tentative = spec.tentative && session.last_run_at.is_none();
            return self
                .store(
                    Session {
                        title,
                        tentative: is_tentative,
                        ..session
                    },
                    environment,
                    home,
                )
                .await;
        }
        if let Some(name) = &title
            && self.node.store.logs.has_name(name.clone()).await?
        {
            return Err(Error::Conflict(format!(
                "there is a session named {name} already"
            )));
        }
        let unsettled = self.managed.make()?;
        let added = async {
            let session = self
                .in_a_worktree(
                    Session {
                        title,
                        tentative: false,
                        ..session
                    },
                    spec,
                    &unsettled.workspace,
                )
                .await?;
            self.store(session, environment, home).await
        };
        let added = added.await;
        self.managed.settle(unsettled).await.and(added)
    }

    async fn store(
        &self,
        mut template: Session,
        environment: Environment,
        home: String,
    ) -> Result<Made> {
        let (id, now, title) = (template.session_id, Time::now(), template.title.clone());
        let warnings = std::mem::take(&mut template.warnings);
        let mut session = Session {
            created_at: now,
            last_event_at: now.max(template.last_event_at),
            status: Status::Ready,
            pause_reason: None,
            archived: false,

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
        created.map(|()| Made::new(id, warnings))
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
