//! `sessions rm` and `prune`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use crossdex_session::{Error, Query, Removal, Removed, Session, SessionId, Sessions, Time};
use crossdex_setup::tell;
use serde::Serialize;
use serde_json::{Value, json};

use super::Invocation;
use crate::asking;
use crate::client::lookup;

/// The JSON of `rm`.
#[derive(Serialize)]
struct RemovedOne {
    removed: SessionId,
    #[serde(skip_serializing_if = "Option::is_none")]
    commit: Option<String>,
}

/// The JSON of `prune`.
#[derive(Serialize)]
struct Pruned {
    removed: Vec<SessionId>,
    dry_run: bool,
}

fn is_working(session: &Session) -> bool {
    session.is_under_way() || !session.running_commands.is_empty()
}

/// Says how to get a removed session's work back, if it is kept.
fn way_back(session: &Session, removed: &Removed) -> Option<String> {
    let commit = removed.commit.as_ref()?;
    Some(format!(
        "For 30 days, this in {} gets its work back:\n  git branch {} {commit}",
        session.project().display(),
        session
            .worktree
            .as_ref()
            .map_or("recovered", |worktree| &worktree.branch)
    ))
}

impl Invocation<'_> {
    /// With no names, it removes those that are merged.
    pub(super) async fn remove_each(&self, names: &[String], force: bool) -> Result<ExitCode> {
        let mut sessions = lookup::find_each(self.host, names).await?;
        if names.is_empty() {
            sessions = lookup::all(self.host, Query::default()).await?;
            sessions.retain(|session| session.is_merged && !is_working(session));
            if sessions.is_empty() {
                tell("no session is merged");
            }
        }
        let remove = async |session: &Session| self.remove(session, force).await;
        self.for_each(&sessions, names.len() == 1, remove).await
    }

    /// Gives its JSON and its words. A script is never asked.
    pub(super) async fn remove(&self, session: &Session, force: bool) -> Result<(Value, String)> {
        let name = &session.name;
        if is_working(session) && !force && !self.as_json && asking::has_terminal() {
            let question = format!("{name} is working. Delete it and its history?");
            ensure!(asking::yes_or_no(&question)?, "nothing was deleted");
        }
        let removal = Removal {
            force,
            dry_run: false,
        };
        let removed = self.host.remove(session.session_id, removal).await?;
        for warning in &removed.warnings {
            tell(warning);
        }
        let mut words = vec![format!("Removed {name}.")];
        words.extend(way_back(session, &removed));
        let report = RemovedOne {
            removed: session.session_id,
            commit: removed.commit,
        };
        Ok((json!(report), words.join(" ")))
    }

    pub(super) async fn prune(
        &self,
        older_than: Duration,
        dry_run: bool,
        force: bool,
    ) -> Result<()> {
        let age = older_than.as_millis().try_into().unwrap_or(u64::MAX);
        let before = Time(Time::now().0.saturating_sub(age));
        let is_old = |session: &Session| {
            !is_working(session) && session.damage.is_none() && session.recency() < before
        };
        let mut ids = Vec::new();
        let mut names = String::new();
        for session in lookup::all(self.host, Query::default()).await? {
            // It may have been taken up again since the list was made.
            if !is_old(&session) || !is_old(&self.host.get(session.session_id).await?) {
                continue;
            }
            let removed = match self
                .host
                .remove(session.session_id, Removal { force, dry_run })
                .await
            {
                Err(Error::Conflict(reason)) if session.worktree.is_some() => {
                    tell(&format!("kept: {reason}"));
                    continue;
                }
                removed => removed?,
            };
            for note in removed.warnings.iter().chain(&way_back(&session, &removed)) {
                tell(&format!("{}: {note}", session.name));
            }
            ids.push(session.session_id);
            names += &format!("{}\n", session.name);
        }
        let verb = if dry_run { "Would remove" } else { "Removed" };
        let words = format!("{names}{verb} {} of the sessions.", ids.len());
        self.report(
            &json!(Pruned {
                removed: ids,
                dry_run
            }),
            &words,
        )
    }
}
