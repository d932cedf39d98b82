//! The jobs that have not ended, by two columns that each commit keeps in step with the record.
//! A session with queued input counts as one.

use crossdex_session::{Result, SessionId, SessionRecord, Stage};

use super::Logs;
use crate::sql::{Cell, Mode, Row, cells};

const QUEUED: u64 = 1;
const UNDER_WAY: u64 = 2;

/// The values of the columns `job` and `waits_for`.
pub(super) fn columns(session: &SessionRecord) -> Vec<Cell> {
    let job = session
        .job
        .as_ref()
        .filter(|job| !job.stage.has_ended() && session.damage.is_none());
    let queued = job.filter(|job| job.stage == Stage::Queued);
    let first = queued.and_then(|job| job.plan.after.first());
    let has_input = session.next_queued().is_some() && session.damage.is_none();
    let stage = match queued {
        Some(_) => Some(QUEUED),
        None => (job.is_some() || has_input).then_some(UNDER_WAY),
    };
    cells![stage, first.map(|first| first.session_id.to_string()),]
}

impl Logs {
    /// The jobs of this state folder that are under way, and that no other node holds.
    pub async fn jobs_under_way(&self, home: &str, node: &str) -> Result<Vec<SessionId>> {
        let select = "SELECT id FROM sessions WHERE job = 2 AND home = $1 AND coalesce(holder, $2) = $2 ORDER BY number";
        self.ids(select, cells![home, node]).await
    }

    /// Its first queued jobs that need not wait for another session.
    pub async fn next_jobs(&self, home: &str, node: &str, most: u64) -> Result<Vec<SessionId>> {
        let select = "SELECT id FROM sessions AS queued WHERE job = 1 AND home = $1 AND coalesce(holder, $2) = $2 \
            AND NOT EXISTS (SELECT 1 FROM sessions WHERE id = queued.waits_for AND (job IS NOT NULL OR open_from IS NOT NULL)) \
            ORDER BY number LIMIT $3";
        self.ids(select, cells![home, node, most]).await
    }

    async fn ids(&self, select: &'static str, values: Vec<Cell>) -> Result<Vec<SessionId>> {
        let ids = self.0.rows(Mode::Read, select, values, Row::text).await?;
        Ok(ids.iter().filter_map(|id| id.parse().ok()).collect())
    }
}
