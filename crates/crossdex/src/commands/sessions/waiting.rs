//! `sessions wait`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use crossdex_session::{Check, Session, SessionId, Sessions};
use crossdex_setup::tell;
use futures_util::future::{join_all, try_join_all};
use serde::Serialize;
use serde_json::json;

use super::Invocation;
use super::following::{Audience, Ending, Follower, check_trouble};
use crate::client::lookup;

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
            for warning in &session.checkpoint_warnings {
                tell(&format!("{}: {warning}", session.name));
            }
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
