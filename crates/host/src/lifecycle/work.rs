//! A session's work on its files, from a fresh worktree to the check and the merge.

use std::path::Path;
use std::sync::Arc;

use crossdex_session::names;
use crossdex_session::{
    Activity, Check, Diff, Error, Input, Merge, Merged, NewSession, Result, Session, Tip,
};
use serde_json::json;

use super::{Lifecycle, invalid};

use crate::sessions::supervisor::Supervisor;
use crate::workspace::changes;
use crate::workspace::exec::{Exec, MOST_SECONDS};
use crate::workspace::git::{Git, blocking};
use crate::workspace::merge::{Merger, has_unmerged_work};
use crate::workspace::worktree::{self, PROJECT_FILE, WorktreeOrder};

const LONGEST_CHECK: usize = 4096;
const LONGEST_SUBJECT: usize = 72;

impl Lifecycle {
    /// `None` outside a checkout.
    pub(super) async fn head_of(&self, folder: &Path) -> Option<String> {
        if !folder
            .ancestors()
            .any(|folder| folder.join(".git").exists())
        {
            return None;
        }
        let (environment, folder) = (self.executor.environment.clone(), folder.to_owned());
        blocking(move || Git::at(&environment, &folder, None)?.commit_of("HEAD"))
            .await
            .ok()?
    }

    /// `managed` is an empty workspace of the host's.
    pub(super) async fn in_a_worktree(
        &self,
        mut session: Session,
        spec: &NewSession,
        managed: &Path,
    ) -> Result<Session> {
        let [short, long] = names::made_up(session.session_id);
        let order = WorktreeOrder {
            environment: self.executor.environment.clone(),
            folder: session.workspace.clone(),
            parent: session.worktree.take(),
            base: spec
                .worktree
                .as_ref()
                .and_then(|worktree| worktree.base.clone()),
            branches: [session.title.as_ref().unwrap_or(&short), &long]
                .map(|name| format!("crossdex-{name}")),
            takes_changes: spec.fork.is_some(),
        };
        let managed = managed.to_owned();
        let made = blocking(move || order.make(&managed)).await?;
        session.warnings.extend(made.warnings);
        session.start_commit = Some(made.worktree.base.clone());
        session.worktree = Some(made.worktree.clone());
        session.workspace.clone_from(&made.worktree.root);
        if let Some(command) = made.setup {
            self.set_up(&mut session, &command).await?;
        }
        if let Some(tree) = made.changes {
            let environment = self.executor.environment.clone();
            blocking(move || {
                worktree::bring_to(&worktree::open(&environment, &made.worktree)?, &tree)
            })
            .await?;
        }
        Ok(Session {
            workspace: made.workspace,
            ..session
        })
    }

    async fn set_up(&self, session: &mut Session, command: &str) -> Result<()> {
        if !(self.is_trusted)(session.project()) {
            let project = session.project().display();
            session.warnings.push(format!(
                "`setup` in {PROJECT_FILE} was not run, since you have not told Codex to trust {project}; `crossdex run` there asks"
            ));
            return Ok(());
        }
        let ran = self
            .executor
            .exec(Exec::of_shell(command), session, &session.workspace)
            .await?;
        if ran.exit_code == 0 {
            return Ok(());
        }
        let output = ran.stdout + &ran.stderr;
        let last_words = output.trim().lines().last().unwrap_or_default();
        invalid(format!(
            "`setup` in {PROJECT_FILE} ended with code {}: {last_words:.500}",
            ran.exit_code
        ))
    }

    /// Refuses if deleting the session would lose work. False if it has no worktree.
    pub(super) async fn check_merged(&self, session: &Session) -> Result<bool> {
        // A damaged record no longer says.
        let Some(worktree) = session
            .worktree
            .clone()
            .or_else(|| self.managed.worktree_around(&session.workspace))
        else {
            return Ok(false);
        };
        let (environment, name) = (self.executor.environment.clone(), &session.name);
        let doubt = match blocking(move || has_unmerged_work(&environment, &worktree)).await {
            Ok(false) => return Ok(true),
            Ok(true) => "has work that is not merged".to_owned(),
            Err(error) => format!("may have work that is not merged ({error})"),
        };
        Err(Error::Conflict(format!(
            "{name} {doubt}; use `crossdex sessions merge {name}`, or --force to delete that too"
        )))
    }

    pub(crate) async fn diff(&self, session: Session) -> Result<Diff> {
        let environment = self.executor.environment.clone();
        blocking(move || match &session.worktree {
            Some(worktree) => {
                let git = worktree::open(&environment, worktree)?;
                let mut diff = changes::diff(&git, Some(&changes::starting_point(&git, worktree)?), &worktree.copied)?;
diff.warnings.extend(changes::ignored_warning(&git, &worktree.copied)?);
Ok(diff)
            }
            None => {
                let git = worktree::checkout_of(&environment, &session.workspace)?;
                let start = session.start_commit.map_or_else(|| git.commit_of("HEAD"), |commit| Ok(Some(commit)))?;
                let mut diff = changes::diff(&git, start.as_deref(), &[])?;
                diff.warnings.push("this session has no worktree, so the diff has everyone's changes in its checkout".to_owned());
                Ok(diff)
            }
        }).await
    }

    pub(crate) async fn merge(&self, supervisor: Arc<Supervisor>, asked: Merge) -> Result<Merged> {
        let still = supervisor.hold_still().await;
        let session = idle(&supervisor, "merging").await?;
        let Some(worktree) = session.worktree.clone() else {
            return invalid(format!(
                "{} has no worktree, so its work is in {} already",
                session.name,
                session.workspace.display()
            ));
        };
        let topic = session
            .title
            .as_ref()
            .filter(|title| **title != session.name)
            .unwrap_or(&session.preview);
        let subject = topic
            .lines()
            .find(|line| !line.trim().is_empty())
            .unwrap_or(&session.name);
        let merger = Merger {
            environment: self.executor.environment.clone(),
            worktree,
            topic: format!("{subject:.LONGEST_SUBJECT$}"),
            session: session.name,
            asked,
        };
        let merged = {
            let _turn = self.merging.lock().await;
            blocking(move || merger.merge()).await?
        };
        let (Merged::Merged { into, .. }
        | Merged::NothingToMerge { into }
        | Merged::Resolving { into, .. }) = &merged;
        supervisor
            .log
            .update(|tip| {
                tip.session
                    .worktree
                    .iter_mut()
                    .for_each(|worktree| worktree.target = Some(into.clone()))
            })
            .await?;
        drop(still);
        if let Merged::Resolving { into, files } = &merged {
            let text = format!(
                "The branch {into} has been merged into your work, with conflicts in: {}. Edit those files so that both sides' \
                 intent is kept and no conflict marker is left. A binary or deleted file has no marker: put its right version in place. Do not commit.",
                files.join(", ")
            );
            supervisor
                .input(Input {
                    text,
                    ..Input::default()
                })
                .await?;
        }
        Ok(merged)
    }

    pub(crate) async fn check(
        &self,
        supervisor: Arc<Supervisor>,
        command: String,
    ) -> Result<Check> {
        if command.trim().is_empty() || command.len() > LONGEST_CHECK {
            return invalid(format!(
                "a check is a shell command of 1 to {LONGEST_CHECK} bytes"
            ));
        }
        let _checking = supervisor.checks.read().await;
        let (session, exec) = (
            idle(&supervisor, "checking").await?,
            Exec::of_shell(&command),
        );
        let (exit_code, output) = if session.is_codex() {
            run_by_codex(&supervisor, exec).await?
        } else {
            let ran = self
                .executor
                .exec(exec, &session, &session.workspace)
                .await?;
            (ran.exit_code.into(), ran.stdout + &ran.stderr)
        };
        let check = Check {
            command,
            exit_code,
            output: String::new(),
        };
        let record = |tip: &mut Tip| {
            if tip.session.last_run_at == session.last_run_at {
                tip.session.check = Some(check.clone());
            }
        };
        supervisor.log.update(record).await?;
        Ok(Check { output, ..check })
    }
}

async fn idle(supervisor: &Supervisor, deed: &str) -> Result<Session> {
    let session = supervisor.session().await?;
    if session.activity != Activity::Idle {
        return Err(Error::Conflict(format!(
            "{} is working; wait for it or cancel it before {deed}",
            session.name
        )));
    }
    Ok(session)
}

/// Only Codex can put a command in Codex's sandbox.
async fn run_by_codex(supervisor: &Arc<Supervisor>, exec: Exec) -> Result<(i64, String)> {
    // It says what the sandbox is as it starts.
    supervisor.clone().start().await?;
    let session = supervisor.session().await?;
    let params = json!({ "command": exec.argv, "cwd": session.workspace, "sandboxPolicy": session.settings.sandbox, "timeoutMs": MOST_SECONDS * 1000 });
    let reply = supervisor
        .clone()
        .relay("command/exec".to_owned(), params)
        .await?;
    Ok(match reply {
        Ok(ran) => (
            ran["exitCode"].as_i64().unwrap_or(1),
            ["stdout", "stderr"]
                .map(|stream| ran[stream].as_str().unwrap_or_default())
                .concat(),
        ),
        // It may have been the sandbox that stopped the command.
        Err(error) => (1, error.message),
    })
}
