//! Sessions that go on from an earlier conversation: a fork, a hand-over to another agent, and an
//! import. Each is marked as unfinished until it is whole, and is deleted if it never gets there.

use std::sync::Arc;

use crossdex_agent::KnownAgent;
use crossdex_session::{
    Environment, Error, Import, NewSession, Permission, Result, Session, SessionId, Settings,
    ThreadFile, Unfinished, Version,
};
use crossdex_store::Stored;

use super::choices::policies_for;
use super::{Lifecycle, Made, folder, invalid, of_agent};
use crate::sessions::supervisor::Supervisor;

impl Lifecycle {
    pub(crate) async fn fork(&self, parent: &Supervisor, spec: NewSession) -> Result<Made> {
        let parent_id = parent.log.id;
        let _still = parent.hold_still().await;
        let Stored { session, home, .. } = self.node.store.logs.load(parent_id).await?;
        check_fork(&session, &spec)?;
        let known = self
            .agents
            .find(Some(spec.agent.as_ref().unwrap_or(&session.agent)))?;
        let before_run = spec
            .fork
            .as_ref()
            .and_then(|fork| fork.before_run_id.clone());
        let (template, inherited) = if can_copy_its_memory(known, &session, &spec) {
            (
                Session {
                    session_id: SessionId::new_v4(),
                    check: None,
                    ..session
                },
                None,
            )
        } else {
            let (_, mut turns) = self.node.store.logs.history(parent_id).await?;
            if let Some(run) = &before_run {
                let place = turns.iter().position(|turn| turn.id == *run);
                turns.truncate(place.ok_or_else(|| {
                    Error::NotFound(format!("there is no run {run:.80} in the history"))
                })?);
            }
            (self.heir(known, session, &spec)?, Some(turns))
        };
        let template = Session {
            parent_session_id: Some(parent_id),
            limit_reached: None,
            unfinished: Some(Unfinished::Fork),
            ..template
        };
        let template = self.with_choices(template, &spec).await?;
        let made = self
            .add(
                template,
                &spec,
                self.node.store.logs.environment(parent_id).await?,
                home,
            )
            .await?;
        self.node.shells.pass_on(parent_id, made.id());
        let child = self.hold(&made).await?;
        let finished = match inherited {
            Some(turns) => child.inherit(parent_id, turns).await,
            None => child.finish_fork(parent_id, before_run).await,
        };
        self.keep_if(finished, child).await.map(|()| made)
    }

    /// A session of this agent that takes over from `parent`, and may do no more unasked than that could.
    fn heir(&self, known: &KnownAgent, parent: Session, spec: &NewSession) -> Result<Session> {
        let was_confined = self
            .agents
            .find(Some(&parent.agent))
            .is_ok_and(|known| known.spec.launcher.has_sandbox());
        if was_confined && !known.spec.launcher.has_sandbox() {
            let name = &known.spec.name;
            return invalid(format!(
                "{} runs in a sandbox and {name} does not; set `sandbox = true` under [agents.{name}]",
                parent.agent
            ));
        }
        let was_free =
            !parent.is_codex() || parent.settings.sandbox_mode() == Some("danger-full-access");
        let could_edit =
            parent.may_edit || parent.settings.sandbox_mode() == Some("workspace-write");
        let leaves_its_login = spec.on_gateway && !parent.is_on_gateway();
        let mut heir = Session {
            workspace: parent.workspace,
            worktree: parent.worktree,
            start_commit: parent.start_commit,
            node: parent.node,
            idle_timeout_seconds: parent.idle_timeout_seconds,
            permission: parent.permission,
            limits: parent.limits,
            inherited_until: Some(0),
            ..of_agent(known)
        };
        heir.may_edit = could_edit && !heir.is_codex();
        if heir.agent == parent.agent {
            (heir.settings, heir.instructions) = (
                Settings {
                    model_provider: None,
                    ..parent.settings
                },
                parent.instructions,
            );
            heir.destination = parent.destination;
            if leaves_its_login {
                (heir.destination, heir.settings.model, heir.settings.effort) = (None, None, None);
            }
        } else if heir.is_codex() && parent.agent_kind == Session::CODEX_KIND {
            heir.settings = Settings {
                model: None,
                model_provider: None,
                effort: None,
                ..parent.settings
            };
        } else if heir.is_codex() {
            heir.settings = heir.permission.map(policies_for).unwrap_or_default();
        } else if !was_free {
            // Codex's sandbox does not come along, so questions take its place.
            heir.permission = heir
                .permission
                .filter(|rule| *rule == Permission::Deny)
                .or(Some(Permission::Ask));
            heir.warnings.push(format!(
                "{} is outside Codex's sandbox, so it is told to ask before it acts",
                heir.agent
            ));
        }
        Ok(heir)
    }

    pub(crate) async fn import(
        &self,
        Import {
            session: spec,
            thread_id,
            files,
        }: Import,
    ) -> Result<Made> {
        if spec.fork.is_some() || spec.like.is_some() || spec.session_id.is_some() {
            return invalid("an import takes no `fork`, `like` or `session_id`");
        }
        let spec = NewSession {
            agent: spec.agent.or(Some("codex".to_owned())),
            tentative: false,
            ..spec
        };
        let known = self.agents.find(spec.agent.as_deref())?.clone();
        let mut session = self.with_choices(self.blank(&spec)?, &spec).await?;
        check_versions(&files, known.describe(&self.workspace).await.version)?;
        session.unfinished = Some(Unfinished::Fork);
        // Codex would otherwise stay on the thread's old provider.
        session.settings.model_provider = session
            .is_on_gateway()
            .then(|| Settings::GATEWAY.to_owned());
        if !session.is_on_gateway() && !known.spec.launcher.takes_any_model() {
            return invalid(
                "the host has no model for this thread just now; name one with --model",
            );
        }
        let thread = thread_id.to_string();
        let ids = files
            .iter()
            .rev()
            .filter_map(|file| Some(header_of(file)?["id"].as_str()?.to_owned()));
        let sources = ids.filter(|id| *id != thread).collect();
        let for_launcher = session.clone();
        let kept = tokio::task::spawn_blocking(move || {
            known.spec.launcher.keep_thread(&files, &for_launcher)
        });
        kept.await
            .map_err(|error| Error::Unavailable(error.to_string()))?
            .map_err(Error::Invalid)?;
        let made = self
            .add(
                session,
                &spec,
                Environment::default(),
                self.node.member.home.clone(),
            )
            .await?;
        let child = self.hold(&made).await?;
        let finished = child.finish_import(&thread, sources).await;
        self.keep_if(finished, child).await.map(|()| made)
    }

    async fn hold(&self, made: &Made) -> Result<Arc<Supervisor>> {
        self.supervisors
            .hold(made.id())
            .await?
            .ok_or_else(|| Error::Conflict("the new session was taken over; try again".to_owned()))
    }

    async fn keep_if(&self, finished: Result<()>, child: Arc<Supervisor>) -> Result<()> {
        if finished.is_err() {
            let _ = self.discard(child).await;
        }
        finished
    }
}

fn check_fork(parent: &Session, spec: &NewSession) -> Result<()> {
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

/// Otherwise the fork's agent is only told of the conversation.
fn can_copy_its_memory(known: &KnownAgent, parent: &Session, spec: &NewSession) -> bool {
    let moves = spec.worktree.is_some() || parent.worktree.is_some();
    // Other agents keep their memory by folder, and so does a sandbox.
    let can_move = parent.is_codex() && !known.spec.launcher.has_sandbox();
    let leaves_its_login = spec.on_gateway && !parent.is_on_gateway();
    known.spec.name == parent.agent && (can_move || !moves) && !leaves_its_login
}

/// An older Codex would silently lose part of a newer one's thread.
fn check_versions(files: &[ThreadFile], ours: Option<Version>) -> Result<()> {
    let version_of = |file| Version::parse(header_of(file)?["cli_version"].as_str()?);
    match files.iter().filter_map(version_of).max().zip(ours) {
        Some((theirs, ours)) if theirs.0[..2] > ours.0[..2] => invalid(format!(
            "the thread is from Codex {theirs}, and the host has {ours}; upgrade that first"
        )),
        _ => Ok(()),
    }
}

fn header_of(file: &ThreadFile) -> Option<serde_json::Value> {
    let mut first: serde_json::Value = serde_json::from_str(file.text.lines().next()?).ok()?;
    first.get_mut("payload").map(serde_json::Value::take)
}
