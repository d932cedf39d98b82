//! The commands on a session's files: `diff`, `undo`, `push` and `path`.

use anyhow::Result;
use crossdex_session::{
    Command, DiffScope, FileDiff, Push, Pushed, Session, Sessions, Undo, Undone,
};
use crossdex_setup::tell;
use serde_json::json;

use super::Invocation;
use crate::cli::{DiffArguments, PushArguments, UndoArguments};
use crate::output::{self, print, print_json, table};

pub(super) fn tell_all(warnings: &[String]) {
    for warning in warnings {
        tell(warning);
    }
}

impl Invocation<'_> {
    pub(super) async fn diff(&self, session: Session, asked: DiffArguments) -> Result<()> {
        let scope = DiffScope {
            turn: asked.turn,
            into: asked.into,
            ..DiffScope::default()
        };
        let what = if scope.turn.is_some() {
            "changed no file in that turn"
        } else {
            "has no changes that are not merged"
        };
        let diff = self.host.diff(session.session_id, scope).await?;
        tell_all(&diff.warnings);
        if self.as_json {
            return print_json(&diff);
        }
        if diff.files.is_empty() {
            tell(&format!("{} {what}", session.name));
            return Ok(());
        }
        let row = |file: &FileDiff| {
            vec![
                format!("+{}", file.added),
                format!("-{}", file.removed),
                file.paths(),
            ]
        };
        if asked.stat {
            return print(&table(
                &["ADDED", "REMOVED", "FILE"],
                diff.files.iter().map(row),
            ));
        }
        for file in &diff.files {
            if file.patch.is_empty() {
                tell(&format!("not shown: {}", row(file).join(" ")));
            }
            output::write_exactly(&file.patch)?;
        }
        Ok(())
    }

    pub(super) async fn undo(&self, session: Session, asked: UndoArguments) -> Result<()> {
        let UndoArguments { turns, redo, .. } = asked;
        self.lend_variables(session.session_id).await?;
        let command = Command::Undo(Undo { turns, redo });
        let undone: Undone = self
            .host
            .command(session.session_id, command)
            .await?
            .try_into()?;
        tell_all(&undone.warnings);
        let verb = if redo { "Brought back" } else { "Took back" };
        let mut lines = Vec::from_iter(undone.turns.iter().map(|turn| format!("{verb}: {turn}")));
        if lines.is_empty() && !undone.files.is_empty() {
            lines.push(format!("{verb} the changes to:"));
        }
        lines.extend(undone.files.iter().map(|file| format!("  {file}")));
        if !redo {
            lines.push(format!(
                "`crossdex sessions undo {} --redo` brings it back.",
                session.name
            ));
        }
        self.report(&json!(undone), &lines.join("\n"))
    }

    pub(super) async fn push(&self, session: Session, asked: PushArguments) -> Result<()> {
        // They may say how to reach the remote.
        self.lend_variables(session.session_id).await?;
        let command = Command::Push(Push {
            branch: asked.branch,
            pr: asked.pr,
            squash: asked.folding.squash,
            as_it_is: asked.folding.as_it_is,
        });
        let pushed: Pushed = self
            .host
            .command(session.session_id, command)
            .await?
            .try_into()?;
        tell_all(&pushed.warnings);
        let name = &session.name;
        let looked_at = self.host.looked_at(session.clone()).await;
        if let Some(trouble) = looked_at
            .reason()
            .filter(|_| !looked_at.state().is_a_success())
        {
            tell(&format!("{name} is pushed, although {trouble}"));
        }
        let Pushed {
            remote,
            branch,
            commit,
            ..
        } = &pushed;
        let mut lines = vec![format!(
            "Pushed {name} to {branch} at {remote}, which is now at {commit:.10}."
        )];
        lines.extend(pushed.pull_request.clone());
        self.report(&json!(pushed), &lines.join("\n"))
    }

    pub(super) fn path(&self, session: &Session) -> Result<()> {
        self.report(
            &json!({ "path": session.workspace }),
            &session.workspace.to_string_lossy(),
        )
    }
}
