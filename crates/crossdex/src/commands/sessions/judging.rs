//! The commands that judge a job's work and land it: `check`, `compare` and `merge`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use crossdex_session::{Excerpt, Merge, MergeOutcome, Query, Session, Sessions, Turn};
use serde_json::{Value, json};

use super::Invocation;
use super::audience::Audience;
use super::ending::Ending;
use super::following::Follower;
use super::report::{self, Report};
use super::work::tell_all;
use crate::cli::MergeArguments;
use crate::client::lookup;

impl Invocation<'_> {
    /// Waits for something that may run a check, whose output shows meanwhile.
    async fn showing_its_check<T>(
        &self,
        session: &Session,
        deed: impl Future<Output = T>,
    ) -> Result<T> {
        let audience = Audience::new(self.place, None);
        let mut follower = Follower::start(self.host, session.session_id, &audience).await?;
        follower.label = Some(String::new());
        Ok(follower.show_during(deed).await)
    }

    pub(super) async fn check(
        &self,
        session: Session,
        command: Option<String>,
    ) -> Result<ExitCode> {
        let id = session.session_id;
        self.lend_variables(id).await?;
        let check = self
            .showing_its_check(&session, self.host.check(id, command))
            .await??;
        // A review may follow.
        let audience = Audience::new(self.place, None);
        let (ending, after) = Follower::start(self.host, id, &audience)
            .await?
            .finish()
            .await?;
        let words = match after.job {
            Some(_) => after.state_in_words(),
            None if check.has_passed() => "the check passed".to_owned(),
            None => format!("the check failed with code {}", check.exit_code),
        };
        self.report(&json!(check), &format!("{}: {words}", after.name))?;
        let has_failed = !check.has_passed() || (after.job.is_some() && ending != Ending::Done);
        Ok(u8::from(has_failed).into())
    }

    pub(super) async fn compare(&self, session: Session) -> Result<()> {
        let race = session.race_id.with_context(|| {
            format!(
                "{} was in no race; `crossdex task` starts one with --repeat or several --on",
                session.name
            )
        })?;
        let query = Query {
            race_id: Some(race),
            ..Query::default()
        };
        let mut entrants = lookup::looked_at(self.host, lookup::all(self.host, query).await?).await;
        entrants.sort_by(|one, other| one.name.cmp(&other.name));
        let report_of = |session: &Session| {
            let mut report = Report::default();
            report.describe(session, Ending::of(session));
            report
        };
        let reports: Vec<_> = entrants.iter().map(report_of).collect();
        let audience = Audience::new(self.place, None);
        self.report(
            &json!(reports),
            &report::comparison(&reports, true, &audience),
        )
    }

    pub(super) async fn merge_each(&self, asked: MergeArguments) -> Result<ExitCode> {
        let sessions = lookup::find_each(self.host, &asked.sessions).await?;
        let merge = async |session: &Session| self.merge(session, &asked).await;
        self.for_each(&sessions, asked.sessions.len() == 1, merge)
            .await
    }

    /// Gives its JSON and its words.
    async fn merge(&self, session: &Session, asked: &MergeArguments) -> Result<(Value, String)> {
        let id = session.session_id;
        // They may say who the author is.
        self.lend_variables(id).await?;
        let merge = Merge {
            into: asked.into.clone(),
            message: asked.message.clone(),
            body: match asked.describe {
                true => self.last_words_of(session).await?,
                false => None,
            },
            resolve: asked.resolve,
            squash: asked.folding.squash,
            as_it_is: asked.folding.as_it_is,
            tree: None,
            by: None,
            check: asked.check.clone(),
            force: asked.force,
        };
        let merged = self
            .showing_its_check(session, self.host.merge(id, merge))
            .await??;
        tell_all(&merged.warnings);
        let name = &session.name;
        let has_changed_nothing = session
            .job
            .as_ref()
            .is_some_and(|job| job.has_changed_nothing());
        let mut words = match &merged.outcome {
            MergeOutcome::Merged { into, commit } => {
                format!("Merged {name} into {into}, which is now at {commit:.10}.")
            }
            MergeOutcome::NothingToMerge { .. } if has_changed_nothing => {
                format!("{name} has changed nothing, so there is nothing to merge.")
            }
            MergeOutcome::NothingToMerge { into } => {
                format!("{into} has all of {name}'s work already.")
            }
            MergeOutcome::Resolving { files, .. } => format!(
                "{} Next:\n  crossdex sessions wait {name} && crossdex sessions merge {name}",
                MergeOutcome::resolving_in_words(files)
            ),
        };
        match merged.outcome {
            MergeOutcome::Resolving { .. } => {}
            _ if asked.rm => {
                let removed = self.remove(session, false).await;
                words += &format!(
                    " {}",
                    removed
                        .with_context(|| format!("{words} It is not removed"))?
                        .1
                );
            }
            MergeOutcome::Merged { .. } => {
                words += &format!(" `crossdex sessions rm {name}` removes its worktree.")
            }
            MergeOutcome::NothingToMerge { .. } => {}
        }
        Ok((json!(merged), words))
    }

    /// The agent's last message.
    async fn last_words_of(&self, session: &Session) -> Result<Option<String>> {
        let last_turn = Excerpt {
            turns: Some(1),
            ..Excerpt::default()
        };
        let turns = self
            .host
            .excerpt(session.session_id, last_turn)
            .await?
            .turns;
        Ok(turns.last().and_then(Turn::answer).map(str::to_owned))
    }
}
