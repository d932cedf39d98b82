//! The merge queue. One merge at a time for each target makes the merged tree, has the check judge that,
//! and moves the target only if it passes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossdex_session::{
    Error, Happening, Input, Merge, MergeOutcome, Merged, Result, SessionId, SessionRecord, Tip,
    hint,
};
use crossdex_work::{Gate, Merging, Occupant};
use sha2::{Digest, Sha256};

use super::Lifecycle;
use super::checking::{Ran, check_is_a_check};
use crate::sessions::supervisor::Supervisor;

/// Somebody else may move the target during each check.
const MOST_CHECKS: usize = 10;
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(2 * 3600);
const ON_THE_MERGE: &str = "the check of the merged files";

/// What came of a turn in the queue.
enum Landed {
    Ended(Merged),
    /// The merged tree has failed the check, and the target has not moved.
    Red(Ran),
    Occupied(Occupant),
}

impl Lifecycle {
    /// Merges the session's worktree at its user's word, and has its agent mend a conflict if that was asked for.
    pub(crate) async fn merge(
        self: &Arc<Self>,
        supervisor: Arc<Supervisor>,
        asked: Merge,
    ) -> Result<Merged> {
        asked.check.as_deref().map(check_is_a_check).transpose()?;
        let deed = supervisor.begin_deed("merging").await?;
        let session = self.look_again(&supervisor).await?;
        if let Some(objection) = session.objection().filter(|_| !asked.force) {
            let name = &session.name;
            let hint = hint(format!(
                "`crossdex sessions show {name}` has more, and --force merges it all the same"
            ));
            return Err(Error::Conflict(format!(
                "nothing was merged: {objection}{hint}"
            )));
        }
        let (message, merged) = match self.land(&supervisor, &session, &asked).await? {
            Landed::Ended(merged) => match &merged.outcome {
                MergeOutcome::Resolving { into, files } => (to_resolve(into, files), merged),
                MergeOutcome::Merged { .. }
                    if asked.into.is_none() || asked.into == target_of(&session) =>
                {
                    return supervisor
                        .log
                        .update(|tip| tip.session.note_merged())
                        .await
                        .map(|()| merged);
                }
                MergeOutcome::Merged { .. } | MergeOutcome::NothingToMerge { .. } => {
                    return Ok(merged);
                }
            },
            Landed::Occupied(occupant) => return Err(occupant.refusal()),
            Landed::Red(ran) if asked.resolve && asked.into.is_none() => {
                let outcome = MergeOutcome::Resolving {
                    into: target_of(&session).unwrap_or_default(),
                    files: Vec::new(),
                };
                (
                    to_mend(&ran),
                    Merged {
                        outcome,
                        warnings: Vec::new(),
                    },
                )
            }
            Landed::Red(ran) => {
                let reason = ran.reason(ON_THE_MERGE);
                supervisor.step(Happening::Broke(reason.clone())).await?;
                let last = ran.telling_line();
                let last = last.map(|line| format!(" ({line})")).unwrap_or_default();
                let name = &session.name;
                let mut advice = format!("`crossdex sessions logs {name}` has its output");
                if !ran.set_up.needs_hosts() {
                    advice += &format!(
                        ", and `crossdex sessions merge {name} --resolve` has the agent mend that"
                    );
                }
                let hint = hint(advice);
                return Err(Error::Conflict(format!(
                    "nothing was merged: {reason}{last}{hint}"
                )));
            }
        };
        drop(deed);
        let input = Input {
            text: message,
            by: asked.by,
            ..Input::default()
        };
        supervisor.take_input(input).await?;
        Ok(merged)
    }

    /// Does the stage `merging`.
    pub(crate) async fn merge_job(&self, supervisor: &Arc<Supervisor>) -> Result<Happening> {
        let session = supervisor.session().await?;
        let job = session.job.clone().unwrap_or_default();
        let (_, now) = self.work_so_far(&session).await?;
        if job
            .changes
            .as_ref()
            .is_some_and(|judged| judged.tree != now.tree)
            && job.plan.review.is_some()
        {
            return Ok(Happening::Broke(
                "its files have changed since the review".to_owned(),
            ));
        }
        let asked = Merge {
            resolve: job.can_retry(),
            ..Merge::default()
        };
        let (reason, message) = match self.land_when_free(supervisor, &session, &asked).await? {
            Landed::Occupied(occupant) => return Err(occupant.refusal()),
            Landed::Red(ran) => (ran.reason(ON_THE_MERGE), to_mend(&ran)),
            Landed::Ended(Merged { outcome, warnings }) => {
                let note = |tip: &mut Tip| {
                    warnings
                        .iter()
                        .for_each(|warning| tip.note_output(format!("crossdex: {warning}.")))
                };
                supervisor.log.update(note).await?;
                match outcome {
                    MergeOutcome::Resolving { into, files } => (
                        format!("{into} conflicts with it in {:.500}", files.join(", ")),
                        to_resolve(&into, &files),
                    ),
                    // A kill may have come between the merge and its record.
                    MergeOutcome::NothingToMerge { .. } if job.has_changed_nothing() => {
                        return Ok(Happening::NothingToMerge);
                    }
                    MergeOutcome::NothingToMerge { .. } | MergeOutcome::Merged { .. } => {
                        return Ok(Happening::Merged);
                    }
                }
            }
        };
        let tree = self
            .work_so_far(&session)
            .await
            .ok()
            .map(|(_, changes)| changes.tree);
        Ok(Happening::Setback {
            reason,
            message,
            tree,
        })
    }

    async fn land(
        &self,
        supervisor: &Arc<Supervisor>,
        session: &SessionRecord,
        asked: &Merge,
    ) -> Result<Landed> {
        let command = match asked.force {
            true => None,
            false => self.check_for(session, asked.check.as_deref())?,
        };
        let _turn = supervisor
            .unless_called_off(self.merging.lock(queue_of(session, asked)))
            .await?;
        let own = session
            .check
            .as_ref()
            .filter(|check| check.has_passed() && Some(&check.command) == command.as_ref());
        let mut passed = own.and_then(|check| check.tree.clone());
        for _ in 0..MOST_CHECKS {
            let gate = match command {
                Some(_) => Gate::Passed(passed.take()),
                None => Gate::Open,
            };
            let still = supervisor.hold_still().await;
            let occupants = self
                .node
                .occupants(&supervisor.idle("merging").await?)
                .await?;
            let merge = asked.clone();
            let merging = self
                .node
                .on_work(session, move |work| {
                    work.merge_through(&gate, &merge, &occupants)
                })
                .await?;
            drop(still);
            let trial = match merging {
                Merging::Ended(merged) => return Ok(Landed::Ended(merged)),
                Merging::Occupied(occupant) => return Ok(Landed::Occupied(occupant)),
                Merging::OnTrial(trial) => *trial,
            };
            let is_to_mend = asked.resolve && asked.into.is_none();
            let ran = self
                .try_files(
                    supervisor,
                    session,
                    command.clone().unwrap_or_default(),
                    trial,
                    is_to_mend,
                )
                .await?;
            if !ran.check.has_passed() {
                return Ok(Landed::Red(ran));
            }
            passed = ran.check.tree;
        }
        Err(Error::Conflict(format!(
            "nothing was merged: the target moved during each of {MOST_CHECKS} checks"
        )))
    }

    /// The same, but it waits for a session that is at work in the target's checkout.
    async fn land_when_free(
        &self,
        supervisor: &Arc<Supervisor>,
        session: &SessionRecord,
        asked: &Merge,
    ) -> Result<Landed> {
        let began = Instant::now();
        loop {
            let occupant = match self.land(supervisor, session, asked).await? {
                Landed::Occupied(occupant) if began.elapsed() < LONGEST_WAIT => occupant,
                landed => return Ok(landed),
            };
            supervisor
                .log
                .update(|tip| tip.note_output(format!("crossdex: the merge waits: {occupant}.")))
                .await?;
            while self.node.occupants(session).await?.contains(&occupant)
                && began.elapsed() < LONGEST_WAIT
            {
                supervisor
                    .unless_called_off(tokio::time::sleep(LOOK_AGAIN_AFTER))
                    .await?;
            }
        }
    }
}

fn target_of(session: &SessionRecord) -> Option<String> {
    session.worktree.as_ref()?.target.clone()
}

/// The key of the queue for the merge's repository and branch.
fn queue_of(session: &SessionRecord, asked: &Merge) -> SessionId {
    let repository = session
        .worktree
        .as_ref()
        .map(|worktree| &worktree.common_dir);
    let digest = Sha256::digest(format!(
        "{repository:?} {:?}",
        asked.into.clone().or(target_of(session))
    ));
    SessionId::from_slice(&digest[..16]).unwrap_or_default()
}

fn to_resolve(into: &str, files: &[String]) -> String {
    format!(
        "The branch {into} has been merged into your work, with conflicts in: {:.4000}. Edit those files so that both sides' \
         intent is kept and no conflict marker is left. Between the markers your lines come first, and those of {into} second. A binary or deleted file has no marker: put its right version in place. Do not commit.",
        files.join(", ")
    )
}

fn to_mend(ran: &Ran) -> String {
    format!(
        "Others' work has been merged into yours. {}",
        ran.message(ON_THE_MERGE)
    )
}
