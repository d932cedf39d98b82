//! Giving a new session a worktree.

use std::path::Path;
use std::sync::Arc;

use crossdex_session::{NewSession, Result, SessionRecord, Tip, names};
use crossdex_work::WorktreeOrder;

use super::{Lifecycle, NewRecord};
use crate::sessions::node::blocking;
use crate::sessions::supervisor::Supervisor;
use crate::workspace::managed;

impl Lifecycle {
    /// Moves a new session into a worktree at `root`, which is an empty workspace of the host's.
    pub(super) async fn give_a_worktree(
        &self,
        new: &mut NewRecord,
        spec: &NewSession,
        root: &Path,
    ) -> Result<()> {
        let session = &mut new.session;
        let [short, long] = names::made_up(session.session_id);
        let order = WorktreeOrder {
            variables: self.node.variables.clone(),
            records: self.node.records.clone(),
            store_files: self.node.store_files.paths().to_vec(),
            root: root.to_owned(),
            folder: session.workspace.clone(),
            parent: session.worktree.take(),
            base: spec
                .worktree
                .as_ref()
                .and_then(|worktree| worktree.base.clone()),
            start: new.files.take(),
            names: [session.title.clone().unwrap_or(short), long],
            is_sealed: session.is_sealed(),
        };
        let root = root.to_owned();
        let made = blocking(move || order.make(|worktree| managed::note(&root, worktree))).await?;
        new.warnings.extend(made.warnings);
        session.start_commit = Some(made.worktree.base.clone());
        session.workspace.clone_from(&made.worktree.root);
        session.worktree = Some(made.worktree);
        if let Some(command) = made.setup {
            new.warnings.extend(self.set_up(session, &command).await?);
        }
        if let Some(start) = made.later_start {
            self.node
                .on_work(session, move |work| work.go_on_to(&start))
                .await?;
            new.warnings.extend(self.renew_set_up(None, session).await?);
        }
        session.workspace = made.workspace;
        Ok(())
    }

    /// Sets a worktree up anew that has taken over other jobs' work, and notes that none of that is its own.
    pub(crate) async fn start_from_here(
        &self,
        supervisor: &Arc<Supervisor>,
        session: &SessionRecord,
    ) -> Result<()> {
        let warnings = supervisor
            .unless_called_off(self.renew_set_up(Some(supervisor), session))
            .await??;
        let (_, changes) = self.work_so_far(session).await?;
        let note = |tip: &mut Tip| {
            for warning in &warnings {
                tip.note_output(format!("crossdex: {warning}."));
            }
            if let Some(job) = &mut tip.session.job {
                job.start_tree = Some(changes.tree);
            }
        };
        supervisor.log.update(note).await
    }
}
