//! `sessions diff`, `merge` and `wait`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use crossdex_session::{Check, Error, FileDiff, Merge, Merged, Session, SessionId, Sessions};
use crossdex_setup::tell;
use futures_util::future::{join_all, try_join_all};
use serde::Serialize;
use serde_json::json;

use super::Invocation;
use super::following::{Audience, Ending, Follower, check_trouble};
use crate::client::lookup;
use crate::output::{self, print, print_json, table};

/// One session in the JSON of `wait`.
#[derive(Serialize)]
struct Waited {
    session_id: SessionId,
    name: String,
    status: Ending,
    cost_usd: Option<f64>,
    check_passed: Option<bool>,
    error: Option<String>,
}

impl Invocation<'_> {
    pub(super) async fn diff(&self, session: Session, only_lists: bool) -> Result<()> {
        let diff = self.host.diff(session.session_id).await?;
        for warning in &diff.warnings {
            tell(warning);
        }
        if self.as_json {
            return print_json(&diff);
        }
        if diff.files.is_empty() {
            tell(&format!(
                "{} has no changes that are not merged",
                session.name
            ));
            return Ok(());
        }
        let row = |file: &FileDiff| {
            vec![
                format!("+{}", file.added),
                format!("-{}", file.removed),
                file.path.clone(),
            ]
        };
        if only_lists {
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

    /// For a dry run, which cannot ask the host whether it would delete.
    pub(super) async fn check_has_no_diff(&self, session: &Session) -> Result<(), Error> {
        if session.worktree.is_none() {
            return Ok(());
        }
        let diff = self.host.diff(session.session_id).await?;
        if diff.files.is_empty() && diff.warnings.is_empty() {
            Ok(())
        } else {
            Err(Error::Conflict(format!(
                "{} has work that is not merged",
                session.name
            )))
        }
    }

    pub(super) async fn merge(&self, session: Session, merge: Merge) -> Result<()> {
        if merge.resolve {
            self.lend_variables(session.session_id).await?;
        }
        let merged = self.host.merge(session.session_id, merge).await?;
        let name = &session.name;
        if let (Merged::Merged { .. }, Some(trouble)) = (&merged, check_trouble(&session)) {
            tell(&format!("{name} is merged, although {trouble}"));
        }
        let words = match &merged {
            Merged::Merged { into, commit } => format!(
                "Merged {name} into {into}, which is now at {commit:.10}. `crossdex sessions rm {name}` removes its worktree."
            ),
            Merged::NothingToMerge { into } => format!("{into} has all of {name}'s work already."),
            Merged::Resolving { files, .. } => format!(
                "Nothing is merged yet. The agent is resolving {}. Next:\n  crossdex sessions wait {name} && crossdex sessions merge {name}",
                files.join(", ")
            ),
        };
        self.report(&json!(merged), &words)
    }

    pub(super) async fn wait(
        &self,
        names: &[String],
        timeout: Option<Duration>,
    ) -> Result<ExitCode> {
        let sessions = try_join_all(names.iter().map(|name| lookup::find(self.host, name))).await?;
        let audience = Audience::new(self.place, timeout);
        let wait_for = async |session: &Session| {
            Follower::start(self.host, session.session_id, &audience)
                .await?
                .finish_with_check()
                .await
        };
        let endings = join_all(sessions.iter().map(wait_for))
            .await
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let mut records = Vec::new();
        let mut lines = Vec::new();
        for (session, ending) in sessions.iter().zip(&endings) {
            let session = self.host.get(session.session_id).await?;
            lines.push(format!(
                "{}: {}",
                session.name,
                audience.explain(*ending, &session)
            ));
            records.push(Waited {
                session_id: session.session_id,
                name: session.name.clone(),
                status: *ending,
                cost_usd: session.cost_usd,
                check_passed: session.check.as_ref().map(Check::has_passed),
                error: session
                    .last_turn_error
                    .clone()
                    .or_else(|| check_trouble(&session)),
            });
        }
        self.report(&json!(records), &lines.join("\n"))?;
        Ok(endings
            .into_iter()
            .map(Ending::exit_code)
            .max()
            .unwrap_or(0)
            .into())
    }
}
