//! Running a project's `setup` again, on files that an agent has touched. It then has only the job's rights.

use std::sync::Arc;

use crossdex_session::{Result, SessionRecord};
use crossdex_work::{EarlierPackages, Work};
use tokio::sync::mpsc;

use super::Lifecycle;
use super::confined::is_run_by_the_agent;
use super::set_up::last_words;
use crate::sessions::node::blocking;
use crate::sessions::supervisor::Supervisor;
use crate::workspace::exec::TIMED_OUT;

const BYTES_OF_A_FAILURE: usize = 16 << 10;
/// What a later run begins with. Pip would try a refused host for seconds. `git submodule update` writes to the git
/// folder even when it has nothing to do, and that is read-only by now.
const PRELUDE: &str = r#"
export PIP_RETRIES="${PIP_RETRIES:-1}"
if [ -f .gitmodules ] && ! git submodule status 2>&1 | grep -qv '^ '; then
    export GIT_CONFIG_PARAMETERS="$(git config -f .gitmodules --name-only --get-regexp '[.]path$' |
        sed "/'/d; s/.*/'&'/; s/path'$/update=none'/" | tr '\n' ' ')$GIT_CONFIG_PARAMETERS"
fi
"#;

/// What has come of running the set-up again.
pub(super) enum SetUp {
    /// There is none to run.
    Absent,
    Worked,
    /// With the job's rights it fails on its user's own files too. Of all that it makes, the worktree has only the earlier packages.
    HeldBack {
        output: String,
    },
    Failed {
        exit_code: i64,
        /// Why the earlier packages could not stand in for those that it was kept from fetching.
        unfit: Option<String>,
    },
}

/// What a later run finds of the first.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    Nothing,
    Packages,
}

impl Start {
    fn success(self) -> &'static str {
        match self {
            Self::Nothing => "crossdex: `setup` is done",
            Self::Packages => "crossdex: `setup` is done, with the packages of its first run",
        }
    }
}

/// One run of the set-up that has not worked.
struct Failure {
    exit_code: i64,
    /// The end of it.
    output: String,
}

impl SetUp {
    /// What the reader of a failed check must know of it.
    pub fn note(&self) -> Option<String> {
        match self {
            Self::HeldBack { output } => Some(format!(
                "`setup` could not finish with the job's rights, so of all that it makes the check had only the packages. It said: {}",
                last_words(output)
            )),
            Self::Failed { unfit, .. } => Some(format!(
                "`setup` cannot run anew with the job's rights, and the packages of its first run will not do, since {}. If it needs a registry, add that to `hosts` under [sandbox]",
                unfit.as_ref()?
            )),
            Self::Absent | Self::Worked => None,
        }
    }

    /// Whether it has failed for lack of rights, which its agent cannot mend.
    pub fn needs_hosts(&self) -> bool {
        matches!(self, Self::Failed { unfit: Some(_), .. })
    }
}

impl Lifecycle {
    /// The command that sets the session's worktree up, if there is one that may run.
    fn set_up_of(&self, session: &SessionRecord) -> Result<Option<String>> {
        let command = session.worktree.as_ref().map(Work::setup_of).transpose()?;
        Ok(command
            .flatten()
            .filter(|_| (self.is_trusted)(session.project())))
    }

    /// Runs it anew in a worktree that has taken in an agent's work, and gives what the user must be told.
    pub(super) async fn renew_set_up(
        &self,
        supervisor: Option<&Arc<Supervisor>>,
        session: &SessionRecord,
    ) -> Result<Vec<String>> {
        if self.set_up_of(session)?.is_none() {
            return Ok(Vec::new());
        }
        let trial = self.node.on_work(session, Work::begin_trial).await?;
        let (sender, pieces) = mpsc::channel(1);
        let running = async move { self.set_up_on_trial(supervisor, session, &sender).await };
        let (set_up, output) = tokio::join!(running, end_of(pieces));
        let set_up = set_up?;
        if matches!(set_up, SetUp::Worked) {
            return blocking(move || trial.keep_the_set_up()).await;
        }
        let mut warnings = blocking(move || trial.end()).await?;
        if let SetUp::Failed { exit_code, .. } = set_up {
            let cause = set_up.note().unwrap_or_else(|| last_words(&output));
            warnings.push(format!(
                "`setup` failed with code {exit_code} on the work that it starts from, so it has what `setup` made without that: {cause}"
            ));
        }
        Ok(warnings)
    }

    /// Runs it anew within a trial, from nothing or else on a copy of its earlier packages. `said` gets what a failure printed.
    pub(super) async fn set_up_on_trial(
        &self,
        supervisor: Option<&Arc<Supervisor>>,
        session: &SessionRecord,
        said: &mpsc::Sender<Vec<u8>>,
    ) -> Result<SetUp> {
        let Some(command) = self.set_up_of(session)? else {
            return Ok(SetUp::Absent);
        };
        if !self.node.on_work(session, Work::clear_for_set_up).await? {
            return Ok(SetUp::Absent);
        }
        let say = async |text: &str| drop(said.send(format!("{text}\n").into_bytes()).await);
        say(&format!("crossdex: `setup` runs first: {command}")).await;
        let mut failure = None;
        for start in [Start::Nothing, Start::Packages] {
            match self.make_ready(session, start).await? {
                EarlierPackages::Absent if start == Start::Packages => break,
                EarlierPackages::Unfit(reason) => {
                    return Ok(failed(failure, Some(reason), said).await);
                }
                EarlierPackages::Absent | EarlierPackages::Copied => {}
            }
            failure = self.run_set_up(supervisor, session, &command).await?;
            self.node.on_work(session, Work::after_set_up).await?;
            let Some(Failure { exit_code, .. }) = failure else {
                say(start.success()).await;
                return Ok(SetUp::Worked);
            };
            if exit_code == i64::from(TIMED_OUT)
                || self
                    .works_without_the_job(supervisor, session, &command, start)
                    .await?
            {
                return Ok(failed(failure, None, said).await);
            }
        }
        self.make_ready(session, Start::Packages).await?;
        say("crossdex: `setup` needs more rights than the job has, so the check gets only the packages of its first run").await;
        let output = failure.map(|failure| failure.output).unwrap_or_default();
        Ok(SetUp::HeldBack { output })
    }

    async fn make_ready(&self, session: &SessionRecord, start: Start) -> Result<EarlierPackages> {
        let prepare = move |work: &Work| {
            work.drop_half_made()?;
            match start {
                Start::Nothing => Ok(EarlierPackages::Absent),
                Start::Packages => work.lend_packages(),
            }
        };
        self.node.on_work(session, prepare).await
    }

    /// Runs it in the same way on the files of its first run. That tells a fault of the work from a lack of rights.
    async fn works_without_the_job(
        &self,
        supervisor: Option<&Arc<Supervisor>>,
        session: &SessionRecord,
        command: &str,
        start: Start,
    ) -> Result<bool> {
        self.make_ready(session, start).await?;
        self.node.on_work(session, Work::show_first_files).await?;
        let failure = self.run_set_up(supervisor, session, command).await?;
        self.node.on_work(session, Work::drop_half_made).await?;
        self.node.on_work(session, Work::show_tried_files).await?;
        Ok(failure.is_none())
    }

    /// Runs it once, at the worktree's top. In a seal it can write all of the worktree, as it could the first time.
    async fn run_set_up(
        &self,
        supervisor: Option<&Arc<Supervisor>>,
        session: &SessionRecord,
        command: &str,
    ) -> Result<Option<Failure>> {
        let mut at_the_top = session.clone();
        if let Some(worktree) = &session.worktree {
            at_the_top.workspace.clone_from(&worktree.root);
        }
        let depth = match is_run_by_the_agent(session) {
            true => session
                .workspace
                .strip_prefix(&at_the_top.workspace)
                .map_or(0, |inner| inner.iter().count()),
            false => 0,
        };
        let script = format!("cd .{} || exit{PRELUDE}{command}", "/..".repeat(depth));
        let (sender, pieces) = mpsc::channel(1);
        let (exit_code, output) = tokio::join!(
            self.run_confined(supervisor, &at_the_top, &script, sender),
            end_of(pieces)
        );
        let exit_code = exit_code?;
        let environment = self.node.environment_of(session.session_id).await?;
        Ok((exit_code != 0).then(|| Failure {
            exit_code,
            output: environment.without_secrets(output),
        }))
    }
}

/// Gives the failure's output to its reader.
async fn failed(
    failure: Option<Failure>,
    unfit: Option<String>,
    said: &mpsc::Sender<Vec<u8>>,
) -> SetUp {
    let (exit_code, output) = failure.map_or((1, String::new()), |failure| {
        (failure.exit_code, failure.output)
    });
    let _ = said.send(output.into_bytes()).await;
    SetUp::Failed { exit_code, unfit }
}

async fn end_of(mut pieces: mpsc::Receiver<Vec<u8>>) -> String {
    let mut end = Vec::new();
    while let Some(piece) = pieces.recv().await {
        end.extend(piece);
        end.drain(..end.len().saturating_sub(BYTES_OF_A_FAILURE));
    }
    String::from_utf8_lossy(&end).into_owned()
}
