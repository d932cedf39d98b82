//! `sessions wait`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use crossdex_session::{Check, Query, Session, SessionId};
use crossdex_setup::tell;
use futures_util::{StreamExt, TryStreamExt};
use serde::Serialize;
use serde_json::json;

use super::Invocation;
use super::audience::Audience;
use super::ending::Ending;
use super::following::{FOLLOWED_AT_ONCE, Follower};
use crate::client::lookup;

/// One session in the JSON of `wait`.
#[derive(Serialize)]
struct Waited {
    session_id: SessionId,
    name: String,
    status: Ending,
    state: &'static str,
    cost_usd: Option<f64>,
    check_passed: Option<bool>,
    error: Option<String>,
}

impl Invocation<'_> {
    /// Waits for what follows a job's turn, and says so if the job needs its user then.
    pub(super) async fn wait_for_its_verdict(&self, id: SessionId) -> Result<()> {
        let audience = Audience::new(self.place, None);
        let (ending, session) = Follower::start(self.host, id, &audience)
            .await?
            .finish()
            .await?;
        if ending != Ending::Done && session.last_turn_error.is_none() {
            tell(&format!(
                "{}: {}",
                session.name,
                audience.explain(ending, &session)
            ));
        }
        Ok(())
    }

    /// With no names, it waits for all jobs and all that is at work.
    pub(super) async fn wait(
        &self,
        names: &[String],
        timeout: Option<Duration>,
    ) -> Result<ExitCode> {
        let mut sessions = lookup::find_each(self.host, names).await?;
        if names.is_empty() {
            sessions = lookup::all(self.host, Query::default()).await?;
            sessions.retain(|session| {
                session.is_under_way() || (session.job.is_some() && !session.archived)
            });
            sessions.sort_by_key(|session| session.created_at);
        }
        let audience = Audience::new(self.place, timeout);
        let wait_for = async |(place, session): (usize, &Session)| {
            let mut follower = Follower::start(self.host, session.session_id, &audience).await?;
            anyhow::Ok((place, follower.finish().await?))
        };
        let waits = futures_util::stream::iter(sessions.iter().enumerate()).map(wait_for);
        let mut ended: Vec<_> = waits
            .buffer_unordered(FOLLOWED_AT_ONCE)
            .try_collect()
            .await?;
        ended.sort_by_key(|(place, _)| *place);

        let mut records = Vec::new();
        let mut lines = Vec::new();
        for (_, (ending, session)) in ended {
            for warning in &session.checkpoint_warnings {
                tell(&format!("{}: {warning}", session.name));
            }
            lines.push(format!(
                "{}: {}",
                session.name,
                audience.explain(ending, &session)
            ));
            records.push(Waited {
                session_id: session.session_id,
                name: session.name.clone(),
                status: ending,
                state: session.state().name(),
                cost_usd: session.cost_usd,
                check_passed: session.verdict().map(Check::has_passed),
                error: ending.error_of(&session),
            });
        }
        if lines.is_empty() {
            lines.push("There is no job, and no session is at work.".to_owned());
        }
        self.report(&json!(records), &lines.join("\n"))?;
        let codes = records.iter().map(|record| record.status.exit_code());
        Ok(codes.max().unwrap_or(0).into())
    }
}
