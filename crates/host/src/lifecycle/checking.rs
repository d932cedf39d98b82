//! Checks: shell commands that judge one tree of a session's files.

use std::sync::Arc;

use crossdex_session::{Check, Error, Happening, Result, SessionRecord, Tip};
use crossdex_work::{Trial, Work, job_of_project};
use tokio::sync::mpsc;

use super::confined::is_run_by_the_agent;
use super::output::{CheckOutput, names_a_failure};
use super::set_up_again::SetUp;
use super::{Lifecycle, invalid};
use crate::sessions::node::blocking;
use crate::sessions::supervisor::Supervisor;

const LONGEST_CHECK: usize = 4096;
const WAITING_PIECES: usize = 16;

/// A check that has run.
pub(super) struct Ran {
    /// With all the output that the log has.
    pub check: Check,
    /// The part of that which says what failed.
    pub gist: String,
    /// How the files that it saw differ from those that the agent has.
    notes: Vec<String>,
    pub set_up: SetUp,
}

/// Refuses a command that is blank or too long.
pub(crate) fn check_is_a_check(command: &str) -> Result<()> {
    if command.trim().is_empty() || command.len() > LONGEST_CHECK {
        return invalid(format!(
            "a check is a shell command of 1 to {LONGEST_CHECK} bytes"
        ));
    }
    Ok(())
}

impl Ran {
    /// Why it counts against the work. `subject` says which check it was.
    pub fn reason(&self, subject: &str) -> String {
        let code = self.check.exit_code;
        match self.set_up {
            SetUp::Failed { .. } => format!("`setup` failed with code {code} before {subject}"),
            _ => format!("{subject} failed with code {code}"),
        }
    }

    /// The line that says most: the last that names a failure, or else the last of all.
    pub fn telling_line(&self) -> Option<String> {
        if self.set_up.needs_hosts() {
            return self.set_up.note();
        }
        let mut lines = self.check.output.trim_end().lines();
        let line = lines.clone().rfind(|line| names_a_failure(line));
        Some(format!("{:.200}", line.or(lines.next_back())?.trim()))
    }

    /// What the agent is told of it.
    pub fn message(&self, subject: &str) -> String {
        let Check { command, .. } = &self.check;
        format!(
            "Your work is not done: {}. Find the cause and mend it. Do not weaken or delete tests.\n\nThe check is: {command}\n\nIts output:\n{}{}",
            self.reason(subject),
            self.gist,
            String::from_iter(self.notes.iter().map(|note| format!("\nNote: {note}.")))
        )
    }
}

impl Lifecycle {
    /// Runs a check at the user's word: this command, or else the job's own or the project's. A job keeps the command.
    pub async fn check(
        &self,
        supervisor: &Arc<Supervisor>,
        command: Option<String>,
    ) -> Result<Check> {
        let _deed = supervisor.begin_deed("checking").await?;
        let session = supervisor.session().await?;
        let Some(command) = self.check_for(&session, command.as_deref())? else {
            return invalid(format!("{} has no check; give a command", session.name));
        };
        check_is_a_check(&command)?;
        if session.job.is_none() {
            return Ok(self
                .check_its_files(supervisor, &session, command)
                .await?
                .check);
        }
        let begin = |tip: &mut Tip| {
            tip.session.expect_check(Some(command));
            tip.session.step(Happening::Recheck);
        };
        supervisor.log.update(begin).await?;
        match self.check_job(supervisor).await {
            Ok((happening, check)) => {
                supervisor.step(happening).await?;
                check.ok_or_else(|| Error::Conflict("the check did not run".to_owned()))
            }
            Err(Error::CalledOff) => Err(Error::CalledOff),
            Err(error) => supervisor
                .step(Happening::Broke(error.to_string()))
                .await
                .and(Err(error)),
        }
    }

    /// The command that judges its files: the one asked for, the job's own, or the project's.
    pub(super) fn check_for(
        &self,
        session: &SessionRecord,
        asked: Option<&str>,
    ) -> Result<Option<String>> {
        let own = asked.or(session.standing_check());
        let own = own.or(session.check.as_ref().map(|check| check.command.as_str()));
        if own.is_some() {
            return Ok(own.map(str::to_owned));
        }
        let (project, defaults) = job_of_project(session.project())?;
        Ok(defaults.check.filter(|_| (self.is_trusted)(project)))
    }

    /// Does the stage `checking`: it sums up the job's changes, and runs its check if it has one.
    pub(crate) async fn check_job(
        &self,
        supervisor: &Arc<Supervisor>,
    ) -> Result<(Happening, Option<Check>)> {
        let session = supervisor.session().await?;
        let job = session.job.clone().unwrap_or_default();
        // A reviewer has changed nothing, and a job's files may be in no state for a diff.
        let changes = match session.ephemeral {
            true => None,
            false => self
                .work_so_far(&session)
                .await
                .ok()
                .map(|(_, changes)| changes),
        };
        let tree = changes.as_ref().map(|changes| changes.tree.clone());
        let note = |tip: &mut Tip| {
            tip.session
                .job
                .iter_mut()
                .for_each(|job| job.changes.clone_from(&changes))
        };
        supervisor.log.update(note).await?;
        let is_unchanged = !job.attempt.is_rechecked
            && job
                .rejected
                .as_ref()
                .is_some_and(|rejected| Some(&rejected.tree) == tree.as_ref());
        if let Some(rejected) = job.rejected.filter(|_| is_unchanged) {
            let reason = format!("{}, and the agent then changed nothing", rejected.reason);
            return Ok((Happening::Broke(reason), None));
        }
        let Some(command) = job.plan.check else {
            return Ok((Happening::Checked, None));
        };
        let ran = self.check_its_files(supervisor, &session, command).await?;
        let happening = match ran.check.has_passed() {
            true => Happening::Checked,
            false => Happening::Setback {
                reason: ran.reason("the check"),
                message: ran.message("the check"),
                tree,
            },
        };
        Ok((happening, Some(ran.check)))
    }

    /// Runs a check on the files as they are, and records its verdict.
    async fn check_its_files(
        &self,
        supervisor: &Arc<Supervisor>,
        session: &SessionRecord,
        command: String,
    ) -> Result<Ran> {
        let trial = self.node.on_work(session, Work::begin_trial).await?;
        let ran = self
            .try_files(supervisor, session, command, trial, false)
            .await?;
        let kept = ran.check.with_last_lines();
        supervisor
            .log
            .update(|tip| tip.session.check = Some(kept))
            .await?;
        Ok(ran)
    }

    /// Runs a check on the files of a trial, and ends that. After a failure, a target that was merged in
    /// for the trial stays if the agent `is_to_mend` it.
    pub(super) async fn try_files(
        &self,
        supervisor: &Arc<Supervisor>,
        session: &SessionRecord,
        command: String,
        trial: Trial,
        is_to_mend: bool,
    ) -> Result<Ran> {
        let environment = self.node.environment_of(session.session_id).await?;
        let mut output = CheckOutput::new(supervisor.log.clone(), environment);
        output.begin(&command).await?;
        let (sender, pieces) = mpsc::channel(WAITING_PIECES);
        let mut set_up = SetUp::Absent;
        let both = async {
            set_up = self
                .set_up_on_trial(Some(supervisor), session, &sender)
                .await?;
            if let SetUp::Failed { exit_code, .. } = set_up {
                drop(sender);
                return Ok(exit_code);
            }
            self.run_confined(Some(supervisor), session, &command, sender)
                .await
        };
        let running = async { tokio::join!(both, output.take(pieces)).0 };
        let exit_code = supervisor
            .unless_called_off(running)
            .await
            .and_then(|code| code);
        if exit_code.is_err() && is_run_by_the_agent(session) {
            // An agent ends a command that it runs for the host only as it stops.
            drop(supervisor.hold_stopped().await);
        }
        let tree = trial.tree.clone();
        let has_failed = exit_code.as_ref().is_ok_and(|code| *code != 0);
        let keeps_the_target = is_to_mend && has_failed;
        let notes = set_up.note().into_iter().chain(trial.unseen.clone());
        let notes = Vec::from_iter(notes.filter(|_| has_failed));
        let warnings = blocking(move || {
            if keeps_the_target {
                trial.end_with_the_target()
            } else {
                trial.end()
            }
        })
        .await;
        let exit_code = exit_code?;
        let (output, gist) = output
            .end(exit_code, [notes.clone(), warnings?].concat())
            .await?;
        let check = Check {
            command,
            exit_code,
            output,
            tree,
            lacked_set_up: matches!(set_up, SetUp::HeldBack { .. }),
        };
        Ok(Ran {
            check,
            gist,
            notes,
            set_up,
        })
    }
}
