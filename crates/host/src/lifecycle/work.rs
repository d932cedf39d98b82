//! A session's work on its files: showing it, merging it and pushing it.

use std::sync::Arc;

use crossdex_session::{
    Activity, Diff, DiffScope, Excerpt, Input, Merge, MergeOutcome, Merged, Push, Pushed, Result,
    SessionRecord, Turn,
};

use super::Lifecycle;
use crate::sessions::supervisor::Supervisor;

impl Lifecycle {
    /// Shows what the session has changed, or what one of its turns has.
    pub(crate) async fn diff(&self, supervisor: &Supervisor, scope: DiffScope) -> Result<Diff> {
        let session = supervisor.session().await?;
        let DiffScope { turn, into } = scope;
        let Some(turn) = turn else {
            let is_in_a_turn = session.activity != Activity::Idle;
            return self
                .node
                .on_work(&session, move |work| {
                    work.diff_into(into.as_deref(), is_in_a_turn)
                })
                .await;
        };
        let turns = self.turns_of(&session).await?;
        let run = Turn::named(&turns, &turn)?.id.clone();
        self.node
            .on_work(&session, move |work| work.diff_of_turn(&run))
            .await
    }

    /// All of a session's turns, without their items.
    async fn turns_of(&self, session: &SessionRecord) -> Result<Vec<Turn>> {
        let logs = &self.node.store.logs;
        Ok(logs
            .excerpt(session.session_id, Excerpt::turns_alone())
            .await?
            .turns)
    }

    /// Merges the session's worktree, and has its agent resolve a conflict if that was asked for.
    pub(crate) async fn merge(
        self: &Arc<Self>,
        supervisor: Arc<Supervisor>,
        asked: Merge,
    ) -> Result<Merged> {
        let still = supervisor.hold_still().await;
        let session = supervisor.at_rest("merging").await?;
        let occupants = self.node.occupants(&session).await?;
        let merged = self
            .node
            .on_work(&session, move |work| work.merge(&asked, &occupants))
            .await?;
        drop(still);
        if let MergeOutcome::Resolving { into, files } = &merged.outcome {
            let text = format!(
                "The branch {into} has been merged into your work, with conflicts in: {}. Edit those files so that both sides' \
                 intent is kept and no conflict marker is left. A binary or deleted file has no marker: put its right version in place. Do not commit.",
                files.join(", ")
            );
            let input = Input {
                text,
                ..Input::default()
            };
            self.input_with_check(supervisor, input).await?;
        }
        Ok(merged)
    }

    /// Pushes the session's worktree, and opens a pull request if that was asked for.
    pub(crate) async fn push(&self, supervisor: &Supervisor, asked: Push) -> Result<Pushed> {
        let _still = supervisor.hold_still().await;
        let session = supervisor.at_rest("pushing").await?;
        let task = match self.turns_of(&session).await?.first() {
            Some(first) => {
                supervisor
                    .log
                    .checkpoints
                    .prompt_of(&session, first)
                    .await?
            }
            None => String::new(),
        };
        let is_trusted = (self.is_trusted)(session.project());
        self.node
            .on_work(&session, move |work| work.push(&asked, &task, is_trusted))
            .await
    }
}
