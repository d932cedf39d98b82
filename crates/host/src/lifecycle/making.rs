//! Making a session that has no history: fresh, or like another.

use std::path::{Path, PathBuf};

use crossdex_agent::{KnownAgent, Purpose, abilities_of};
use crossdex_session::{
    Access, AgentTraits, Basis, Confinement, Environment, Error, NewSession, Origin, Result,
    Session, SessionId, SessionRecord, Status, Time, names,
};
use crossdex_work::{Work, head_of};

use super::{Lifecycle, NewRecord, invalid};

/// What is stored beside a session's record.
pub(super) struct Belongings {
    pub environment: Environment,
    /// The state folder in which its agent keeps its own files.
    pub home: String,
}

impl Lifecycle {
    /// Makes any session but a fork, which its parent's node must make.
    pub async fn create(&self, spec: &NewSession) -> Result<Session> {
        if let Some(other) = spec.like {
            return self.create_like(other, spec).await;
        }
        let new = self
            .with_choices(self.blank(spec)?, Basis::Nothing, spec)
            .await?;
        let session = self.add(new, spec, self.on_this_node()).await?;
        self.for_its_maker(session).await
    }

    /// Says why a session could not be made and started as asked, with the variables of another. It makes nothing.
    pub async fn try_choices(&self, spec: &NewSession, other: SessionId) -> Result<()> {
        let new = self
            .with_choices(self.blank(spec)?, Basis::Nothing, spec)
            .await?;
        self.check_installed(&new.session.agent, other)
    }

    /// Says why an agent could not be started with this session's variables.
    pub fn check_installed(&self, agent: &str, session: SessionId) -> Result<()> {
        let known = self.agents.find(Some(agent))?;
        let lent = self.node.shells.of(session);
        known
            .spec
            .launcher
            .check_installed(lent.as_deref())
            .map_err(Error::Invalid)
    }

    async fn create_like(&self, other_id: SessionId, spec: &NewSession) -> Result<Session> {
        let logs = &self.node.store.logs;
        let stored = logs.load(other_id).await?;
        let other = stored.session;
        if let Some(damage) = other.damage {
            return Err(Error::Conflict(damage));
        }
        let known = self
            .agents
            .find(Some(spec.agent.as_ref().unwrap_or(&other.agent)))?;
        let mut session = SessionRecord {
            origin: Origin::Like,
            workspace: match &spec.workspace {
                Some(asked) => folder(asked)?,
                None => other.workspace.clone(),
            },
            node: other.node.clone(),
            idle_timeout_seconds: other.idle_timeout_seconds,
            limits: other.limits,
            expires_at: other.expires_at,
            is_left_alone: other.is_left_alone,
            ..of_agent(&known)
        };
        session.worktree = other
            .worktree
            .clone()
            .filter(|worktree| session.workspace.starts_with(&worktree.root));
        // One agent's settings mean nothing to another.
        if session.agent == other.agent {
            session.settings.model.clone_from(&other.settings.model);
            session.settings.effort.clone_from(&other.settings.effort);
            session.destination.clone_from(&other.destination);
            session.instructions.clone_from(&other.instructions);
        }
        let basis = Basis::Like(traits_of(&other), self.access_of(&other));
        let new = self.with_choices(session, basis, spec).await?;
        let belongings = Belongings {
            environment: logs.environment(other_id).await?,
            home: stored.home,
        };
        let made = self.add(new, spec, belongings).await?;
        self.node.shells.pass_on(other_id, made.session.session_id);
        self.for_its_maker(made).await
    }

    /// The belongings of a session that takes nothing from another.
    pub(super) fn on_this_node(&self) -> Belongings {
        Belongings {
            environment: Environment::default(),
            home: self.node.member.home.clone(),
        }
    }

    /// An earlier session's access, with the seal that the config may have given its agent since.
    pub(super) fn access_of(&self, session: &SessionRecord) -> Access {
        let mut access = session.access();
        if let Ok(known) = self.agents.find(Some(&session.agent)) {
            access.confinement = known.spec.launcher.confinement(Purpose::of(session, None));
        }
        access
    }

    /// A record with only the agent and the folder that were asked for.
    pub(super) fn blank(&self, spec: &NewSession) -> Result<SessionRecord> {
        let mut session = of_agent(&*self.agents.find(spec.agent.as_deref())?);
        session.workspace = folder(spec.workspace.as_ref().unwrap_or(&self.workspace))?;
        session.node = self.node.shared_name();
        Ok(session)
    }

    /// A session that has just been made, with all that its maker should know.
    pub(super) async fn for_its_maker(&self, made: NewRecord) -> Result<Session> {
        let record = self
            .node
            .store
            .logs
            .load(made.session.session_id)
            .await?
            .session;
        let mut warnings = made.warnings;
        warnings.extend(self.node.busy_checkout_warning(&record).await?);
        if let Ok(known) = self.agents.find(Some(&record.agent)) {
            let lent = self.node.shells.of(record.session_id);
            warnings.extend(known.spec.launcher.check_installed(lent.as_deref()).err());
            if record.may_edit && record.confinement == Confinement::Veiled {
                warnings.push(format!(
                    "{} has no sandbox here, so only its own settings keep it in its folder",
                    record.agent
                ));
            }
        }
        let mut session = self.node.view(record).await?;
        session.warnings = warnings;
        Ok(session)
    }

    /// Stores the session, in a worktree of its own if it is to have one.
    pub(super) async fn add(
        &self,
        made: NewRecord,
        spec: &NewSession,
        belongings: Belongings,
    ) -> Result<NewRecord> {
        let session = made.session.clone();
        self.keep_home(&session)?;
        let added = self.add_with_its_files(made, spec, belongings).await;
        if added.is_err() {
            let _ = self.leave_home(&session).await;
        }
        added
    }

    async fn add_with_its_files(
        &self,
        mut made: NewRecord,
        spec: &NewSession,
        belongings: Belongings,
    ) -> Result<NewRecord> {
        let session = &mut made.session;
        let name = spec
            .name
            .as_deref()
            .map(str::trim)
            .filter(|name| !name.is_empty());
        name.map(names::check).transpose()?;
        session.title = name.map(str::to_owned);
        let needs_a_worktree =
            spec.worktree.is_some() || (spec.fork.is_some() && session.worktree.is_some());
        session.tentative = spec.tentative && session.last_run_at.is_none() && !needs_a_worktree;
        if !needs_a_worktree {
            if session.start_commit.is_none() {
                let head = |work: &Work| Ok(head_of(&work.variables, &work.session.workspace));
                session.start_commit = self.node.on_work(session, head).await?;
            }
            return self.store(session, &belongings).await.map(|()| made);
        }
        if let Some(name) = name
            && self.node.store.logs.has_name(name.to_owned()).await?
        {
            return Err(Error::Conflict(format!(
                "there is a session named {name} already"
            )));
        }
        let [made_up, _] = names::made_up(session.session_id);
        let unsettled = self.managed.make(name.unwrap_or(&made_up))?;
        let mut added = self
            .give_a_worktree(&mut made, spec, &unsettled.workspace)
            .await;
        if added.is_ok() {
            added = self.store(&mut made.session, &belongings).await;
        }
        let settled = self.managed.settle(unsettled).await;
        added.and(settled).map(|()| made)
    }

    /// Its title is its name. Without one it gets the first made-up name that is free.
    async fn store(&self, session: &mut SessionRecord, belongings: &Belongings) -> Result<()> {
        session.created_at = Time::now();
        session.last_event_at = session.last_event_at.max(session.created_at);
        session.status = Status::Ready;
        session.pause_reason = None;
        session.archived = false;
        let names = match &session.title {
            Some(title) => vec![title.clone()],
            None => names::made_up(session.session_id).to_vec(),
        };
        let logs = &self.node.store.logs;
        let mut created = Ok(());
        for name in names {
            session.name = name;
            created = logs
                .create(
                    session.clone(),
                    belongings.environment.clone(),
                    belongings.home.clone(),
                )
                .await;
            if !matches!(created, Err(Error::Conflict(_))) {
                break;
            }
        }
        created
    }
}

/// What the rule for access must know of an earlier session's agent, which the host may no longer have.
pub(super) fn traits_of(session: &SessionRecord) -> AgentTraits<'_> {
    AgentTraits {
        name: &session.agent,
        has_policies: abilities_of(session).has_policies,
    }
}

/// A record with a new id, for this agent.
pub(super) fn of_agent(known: &KnownAgent) -> SessionRecord {
    SessionRecord {
        session_id: SessionId::new_v4(),
        agent: known.spec.name.clone(),
        agent_kind: known.spec.protocol.kind().to_owned(),
        ..SessionRecord::default()
    }
}

/// The real path of a folder that a client has named.
pub(super) fn folder(given: &Path) -> Result<PathBuf> {
    match given.canonicalize() {
        Ok(folder) if given.is_absolute() && folder.is_dir() => Ok(folder),
        _ => invalid(format!(
            "{} is not the full path of a folder that the host has",
            given.display()
        )),
    }
}
