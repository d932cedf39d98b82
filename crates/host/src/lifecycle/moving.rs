//! Sessions that go on from an earlier conversation: a fork, a hand-over to another agent, and an
//! import. Each is marked as unfinished until it is whole, and is deleted if it never gets there.

use std::sync::Arc;

use crossdex_agent::KnownAgent;
use crossdex_session::{
    Access, Activity, Basis, Error, Import, Job, NewSession, Origin, Removal, Result, Session,
    SessionId, SessionRecord, Settings, ThreadFile, Unfinished, Version,
};
use crossdex_work::Work;
use serde::Deserialize;

use super::making::{Belongings, folder, of_agent, traits_of};
use super::{Lifecycle, NewRecord, invalid};
use crate::sessions::supervisor::{Point, Supervisor, can_forget_all_after};

impl Lifecycle {
    /// Makes a session that goes on from `supervisor`'s, which takes no input meanwhile.
    pub async fn fork(&self, supervisor: &Supervisor, mut spec: NewSession) -> Result<Session> {
        let _still = supervisor.hold_still().await;
        let logs = &self.node.store.logs;
        let parent_id = supervisor.log.id;
        let stored = logs.load(parent_id).await?;
        let parent = stored.session;
        check_fork(&parent, &spec)?;
        let known = &self
            .agents
            .find(Some(spec.agent.as_ref().unwrap_or(&parent.agent)))?;
        let fork = spec.fork.as_ref();
        let checkpoint_id = fork.and_then(|fork| fork.checkpoint_id.clone());
        let point = match &checkpoint_id {
            Some(id) => Some(supervisor.point_of(&parent, id).await?),
            None => None,
        };
        let before_run = match &point {
            Some(point) => point.taken.first().map(|turn| turn.id.clone()),
            None => fork.and_then(|fork| fork.before_run_id.clone()),
        };
        let step = point.as_ref().map(|point| point.step.clone());
        let copy = step
            .clone()
            .filter(|step| self.node.work_of(&parent).is_a_copy(step));
        if step.is_some() && copy.is_none() {
            spec.worktree.get_or_insert_default();
        }

        let access = self.access_of(&parent);
        let forked = Access::grant(known.traits(), Basis::Fork(access.clone()), spec.access());
        // A seal has a home of its own, and the agent's memory is in the home.
        let keeps_its_home = forked
            .is_ok_and(|forked| forked.access.confinement.seal().is_some() == parent.is_sealed());
        let can_copy = keeps_its_home && can_copy_its_memory(known, &parent, &spec);
        let inherited = match point {
            Some(Point { kept, brought, .. }) if !brought.is_empty() => {
                Some([kept, brought].concat())
            }
            _ if before_run.is_none() && can_copy => None,
            _ => {
                let kept = supervisor.log.turns_before(before_run.as_deref()).await?;
                Some(kept).filter(|kept| !can_copy || !can_forget_all_after(&parent, kept))
            }
        };
        let (record, basis) = match inherited {
            None => (copy_of(&parent), Basis::Fork(access)),
            Some(_) => (
                heir_of(&parent, known, &spec),
                Basis::HandOver(traits_of(&parent), access),
            ),
        };
        let mut new = self.with_choices(record, basis, &spec).await?;
        new.session.fork_id = checkpoint_id
            .as_ref()
            .map(|_| format!("fork_{:.8}", new.session.session_id.to_string()));
        new.session.fork_from_checkpoint_id = checkpoint_id;
        if copy.is_none() && (spec.worktree.is_some() || parent.worktree.is_some()) {
            self.choose_files(&mut new, &parent, step, before_run.clone())
                .await?;
        }
        let belongings = Belongings {
            environment: logs.environment(parent_id).await?,
            home: stored.home,
        };
        let mut made = match copy {
            Some(step) => {
                self.add_on_a_copy(new, &spec, belongings, &parent, step)
                    .await?
            }
            None => self.add(new, &spec, belongings).await?,
        };
        self.pass_on(parent_id, &mut made).await;
        let child = self.hold(&made).await?;
        let finished = match inherited {
            Some(turns) => child.inherit(parent_id, turns).await,
            None => child.finish_fork(parent_id, before_run).await,
        };
        self.keep_if(finished, child, made).await
    }

    /// Gives a fork its parent's variables and checkpoints.
    async fn pass_on(&self, parent: SessionId, made: &mut NewRecord) {
        self.node.shells.pass_on(parent, made.session.session_id);
        let inherit = move |work: &Work| work.inherit_checkpoints(parent);
        if let Err(error) = self.node.on_work(&made.session, inherit).await {
            made.warnings.push(format!(
                "the turns before the fork cannot be undone in it: {error}"
            ));
        }
    }

    /// Has a fork's worktree start from a step's files, from those before a run, or else from its parent's as they are.
    async fn choose_files(
        &self,
        new: &mut NewRecord,
        parent: &SessionRecord,
        step: Option<String>,
        before_run: Option<String>,
    ) -> Result<()> {
        let is_in_a_turn = parent.activity != Activity::Idle;
        let start = move |work: &Work| match step {
            Some(step) => Ok((work.start_of_fork_at(&step)?, Vec::new())),
            None => work.start_of_fork(before_run.as_deref(), is_in_a_turn),
        };
        let (files, warnings) = self.node.on_work(parent, start).await?;
        new.files = Some(files);
        new.warnings.extend(warnings);
        Ok(())
    }

    /// Stores a fork in a new workspace of the host's, which gets the files of a step's copy.
    async fn add_on_a_copy(
        &self,
        mut new: NewRecord,
        spec: &NewSession,
        belongings: Belongings,
        parent: &SessionRecord,
        step: String,
    ) -> Result<NewRecord> {
        let unsettled = self.managed.make(&parent.name)?;
        let folder = unsettled.workspace.clone();
        new.session.workspace.clone_from(&folder);
        let fill = move |work: &Work| work.fill_from_copy(&step, &folder);
        let added = async {
            self.node.on_work(parent, fill).await?;
            self.add(new, spec, belongings).await
        };
        let added = added.await;
        self.managed.settle(unsettled).await.and(added)
    }

    /// Makes a session of a thread that began outside any.
    pub async fn import(&self, import: Import) -> Result<Session> {
        let mut spec = import.session;
        if spec.fork.is_some() || spec.like.is_some() || spec.session_id.is_some() {
            return invalid("an import takes no `fork`, `like` or `session_id`");
        }
        spec.agent.get_or_insert_with(|| "codex".to_owned());
        spec.tentative = false;
        let known = self.agents.find(spec.agent.as_deref())?;
        let mut new = self
            .with_choices(self.blank(&spec)?, Basis::Nothing, &spec)
            .await?;
        let headers: Vec<_> = import.files.iter().filter_map(ThreadHeader::of).collect();
        check_versions(&headers, known.describe(&self.workspace).await.version)?;
        let session = &mut new.session;
        session.origin = Origin::Import;
        session.unfinished = Some(Unfinished::Making);
        if session.is_on_gateway() {
            // The agent would otherwise stay on the thread's old provider.
            session.settings.model_provider = Some(Settings::GATEWAY.to_owned());
        } else if !known.spec.launcher.takes_any_model() {
            return invalid(
                "the host has no model for this thread just now; name one with --model",
            );
        }

        let record = session.clone();
        let keep = move || known.spec.launcher.keep_thread(&import.files, &record);
        let kept = tokio::task::spawn_blocking(keep).await;
        kept.map_err(|error| Error::Unavailable(error.to_string()))?
            .map_err(Error::Invalid)?;
        let made = self.add(new, &spec, self.on_this_node()).await?;
        let child = self.hold(&made).await?;
        let thread = import.thread_id.to_string();
        let ids = headers.into_iter().rev().filter_map(|header| header.id);
        let finished = child
            .finish_import(&thread, ids.filter(|id| *id != thread).collect())
            .await;
        self.keep_if(finished, child, made).await
    }

    async fn hold(&self, made: &NewRecord) -> Result<Arc<Supervisor>> {
        let held = self.supervisors.hold(made.session.session_id).await?;
        held.ok_or_else(|| Error::Conflict("the new session was taken over; try again".to_owned()))
    }

    async fn keep_if(
        &self,
        finished: Result<()>,
        child: Arc<Supervisor>,
        made: NewRecord,
    ) -> Result<Session> {
        if let Err(error) = finished {
            let removal = Removal {
                force: true,
                dry_run: false,
            };
            let _ = self.remove(&child, removal).await;
            return Err(error);
        }
        self.for_its_maker(made).await
    }
}

/// The record of a fork, before its own choices.
fn copy_of(parent: &SessionRecord) -> SessionRecord {
    SessionRecord {
        session_id: SessionId::new_v4(),
        origin: Origin::Fork(parent.session_id),
        unfinished: Some(Unfinished::Making),
        check: None,
        job: parent.job.as_ref().and_then(Job::for_a_fork),
        is_merged: false,
        limit_reached: None,
        checkpoint_warnings: Vec::new(),
        forgotten_runs: Vec::new(),
        trigger: None,
        goal: None,
        queued: Vec::new(),
        is_queue_held: false,
        ..parent.clone()
    }
}

/// The record of a session of this agent that takes over from `parent`, before its access and its own choices.
fn heir_of(parent: &SessionRecord, known: &KnownAgent, spec: &NewSession) -> SessionRecord {
    let mut heir = SessionRecord {
        origin: Origin::HandOver(parent.session_id),
        unfinished: Some(Unfinished::Making),
        workspace: parent.workspace.clone(),
        worktree: parent.worktree.clone(),
        start_commit: parent.start_commit.clone(),
        node: parent.node.clone(),
        idle_timeout_seconds: parent.idle_timeout_seconds,
        limits: parent.limits,
        expires_at: parent.expires_at,
        config_id: parent.config_id,
        is_left_alone: parent.is_left_alone,
        job: parent.job.as_ref().and_then(Job::for_a_fork),
        ..of_agent(known)
    };
    if heir.agent != parent.agent {
        return heir;
    }
    heir.instructions.clone_from(&parent.instructions);
    heir.settings.mode.clone_from(&parent.settings.mode);
    if !leaves_its_login(parent, spec) {
        heir.destination.clone_from(&parent.destination);
        heir.settings.model.clone_from(&parent.settings.model);
        heir.settings.effort.clone_from(&parent.settings.effort);
    }
    heir
}

fn leaves_its_login(parent: &SessionRecord, spec: &NewSession) -> bool {
    spec.on_gateway && !parent.is_on_gateway()
}

fn check_fork(parent: &SessionRecord, spec: &NewSession) -> Result<()> {
    parent.check_lifetime()?;
    if spec
        .fork
        .as_ref()
        .is_some_and(|fork| fork.checkpoint_id.is_some() && fork.before_run_id.is_some())
    {
        return invalid("give `checkpoint_id` or `before_run_id`, not both");
    }
    if spec.like.is_some() {
        return invalid("give `fork` or `like`, not both");
    }
    if spec
        .workspace
        .as_deref()
        .map(folder)
        .transpose()?
        .is_some_and(|asked| asked != parent.workspace)
    {
        return invalid(format!(
            "a fork keeps its parent's folder, which is {}",
            parent.workspace.display()
        ));
    }
    if !spec.instructions.is_empty() && spec.instructions != parent.instructions {
        return invalid("a fork keeps its parent's instructions");
    }
    if spec
        .worktree
        .as_ref()
        .is_some_and(|worktree| worktree.base.is_some())
    {
        return invalid("a fork starts from its parent's files, so it takes no base");
    }
    Ok(())
}

/// Whether the fork's agent gets its parent's memory. Otherwise it is only told of the conversation.
fn can_copy_its_memory(known: &KnownAgent, parent: &SessionRecord, spec: &NewSession) -> bool {
    let is_from_a_checkpoint = spec
        .fork
        .as_ref()
        .is_some_and(|fork| fork.checkpoint_id.is_some());
    let moves = spec.worktree.is_some() || parent.worktree.is_some() || is_from_a_checkpoint;
    let has_a_home_by_folder = parent
        .confinement
        .seal()
        .is_some_and(|seal| seal.home.is_none());
    let can_move = known.abilities().can_change_folder && !has_a_home_by_folder;
    known.spec.name == parent.agent && (can_move || !moves) && !leaves_its_login(parent, spec)
}

/// What the first line of a thread's file says.
#[derive(Deserialize)]
struct ThreadHeader {
    id: Option<String>,
    cli_version: Option<String>,
}

impl ThreadHeader {
    fn of(file: &ThreadFile) -> Option<Self> {
        #[derive(Deserialize)]
        struct Line {
            payload: ThreadHeader,
        }
        let first: Line = serde_json::from_str(file.text.lines().next()?).ok()?;
        Some(first.payload)
    }
}

/// An older Codex would silently lose part of a newer one's thread.
fn check_versions(headers: &[ThreadHeader], ours: Option<Version>) -> Result<()> {
    let versions = headers
        .iter()
        .filter_map(|header| Version::parse(header.cli_version.as_ref()?));
    match versions.max().zip(ours) {
        Some((theirs, ours)) if theirs.0[..2] > ours.0[..2] => invalid(format!(
            "the thread is from Codex {theirs}, and the host has {ours}; upgrade that first"
        )),
        _ => Ok(()),
    }
}
