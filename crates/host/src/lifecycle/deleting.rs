//! Deleting sessions, and the workspaces that the host made for them.

use crossdex_session::{
    Activity, Error, Job, Removal, Removed, Result, SessionId, SessionRecord, Time, hint,
};
use crossdex_work::Work;

use super::Lifecycle;
use crate::sessions::supervisor::Supervisor;

const UNUSED_SESSIONS_LAST_MS: u64 = 7 * 24 * 3600 * 1000;
const TIME_TO_CLAIM_MS: u64 = 60_000;

impl Lifecycle {
    /// Deletes a session. Without `force` it refuses if that would lose work.
    pub async fn remove(&self, supervisor: &Supervisor, removal: Removal) -> Result<Removed> {
        let removed = self.look_and_remove(supervisor, removal).await;
        self.managed.keep_reserve();
        removed
    }

    /// Deletes a session of the host's own making, if it is there.
    pub async fn discard(&self, id: SessionId) -> Result<()> {
        let removal = Removal {
            force: true,
            dry_run: false,
        };
        match self.supervisors.hold(id).await? {
            Some(supervisor) => self.look_and_remove(&supervisor, removal).await.map(drop),
            None => Ok(()),
        }
    }

    async fn look_and_remove(&self, supervisor: &Supervisor, removal: Removal) -> Result<Removed> {
        let id = supervisor.log.id;
        let logs = &self.node.store.logs;
        let mut session = logs.load(id).await?.session;
        // A damaged record no longer says.
        session.worktree = session
            .worktree
            .or_else(|| self.managed.worktree_around(&session.workspace));
        // A refusal must not cost a working session its turn, or its check.
        let is_working = session.activity != Activity::Idle
            || !session.running_commands.is_empty()
            || supervisor.is_busy_between_turns(&session);
        if !removal.force && (removal.dry_run || is_working) {
            self.check_merged(&session).await?;
        }
        if removal.dry_run {
            return Ok(Removed::default());
        }
        let _next = supervisor.call_off_deeds().await;
        if session
            .job
            .as_ref()
            .is_some_and(|job| job.plan.review.is_some())
        {
            Box::pin(self.discard(Job::reviewer_of(id))).await?;
        }
        let _stopped = supervisor.hold_stopped().await;
        if !removal.force {
            self.check_merged(&session).await?;
        }

        // The files go first: on a full disk the store needs their room.
        let mut removed = Removed::default();
        let unsettled = self.managed.unsettle(&session.workspace)?;
        if let (Some(unsettled), Some(_)) = (&unsettled, &session.worktree)
            && logs
                .sessions_in(unsettled.workspace.to_string_lossy().into_owned())
                .await?
                < 2
        {
            let force = removal.force;
            removed = self
                .node
                .on_work(&session, move |work| work.remove_worktree(force))
                .await?;
            self.managed.forget_worktree(unsettled);
        }
        if let Err(error) = self.node.on_work(&session, Work::forget_checkpoints).await {
            removed.warnings.push(format!(
                "its checkpoints are still in the repository: {error}"
            ));
        }
        if let Err(error) = self.leave_home(&session).await {
            removed.warnings.push(error.to_string());
        }
        supervisor.log.delete().await?;
        self.node.shells.forget(id);
        self.node.jobs_changed.notify_one();
        self.node.triggers_changed.notify_one();
        // So that no earlier copy of its rows is left in the write-ahead log.
        let _ = self.node.store.give_space_back().await;
        if let Some(unsettled) = unsettled {
            self.managed.settle(unsettled).await?;
        }
        Ok(removed)
    }

    /// Refuses if deleting the session would lose work.
    async fn check_merged(&self, session: &SessionRecord) -> Result<()> {
        let doubt = match self.node.on_work(session, Work::unmerged_work).await {
            Ok(None) => return Ok(()),
            Ok(Some(work)) => format!("has {work}"),
            Err(error) => format!("may have work that is not merged ({error})"),
        };
        let name = &session.name;
        let hint = hint(format!(
            "`crossdex sessions merge {name}` lands what can be merged, and --force deletes it all"
        ));
        Err(Error::Conflict(format!("{name} {doubt}{hint}")))
    }

    /// Deletes the sessions that a TUI opened and never used, and those whose making was cut short.
    pub async fn delete_abandoned(&self) -> Result<()> {
        let ago = |ms| Time(Time::now().0.saturating_sub(ms));
        // Another node may be between copying a log and claiming the copy.
        let begun_before = if self.node.store.is_shared() {
            ago(TIME_TO_CLAIM_MS)
        } else {
            Time(u64::MAX)
        };
        let logs = &self.node.store.logs;
        for workspace in logs
            .delete_abandoned(ago(UNUSED_SESSIONS_LAST_MS), begun_before)
            .await?
        {
            if let Some(unsettled) = self.managed.unsettle(&workspace)?
                && let Err(error) = self.managed.settle(unsettled).await
            {
                tracing::warn!(target: "host", "{error}");
            }
        }
        Ok(())
    }
}
