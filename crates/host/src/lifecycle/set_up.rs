//! Running a project's `setup` in a worktree.
//!
//! It runs the project's own scripts, so it has the network only on files that no agent has touched. Whenever it runs
//! again, it is held as the job is.

use std::sync::Arc;

use crossdex_session::{Result, SessionRecord, Status};
use crossdex_work::{EarlierPackages, PROJECT_FILE, Work};
use tokio::sync::mpsc;

use super::confined::Ended;
use super::{Lifecycle, invalid};
use crate::sessions::node::blocking;
use crate::sessions::supervisor::Supervisor;
use crate::workspace::exec::{Exec, TIMED_OUT};

/// The last line is often not the cause.
const LINES_OF_A_FAILURE: usize = 6;
const LONGEST_LINE: usize = 200;
const BYTES_OF_A_FAILURE: usize = 16 << 10;
/// What programs say when a seal holds them back, and its proxy hears nothing of that.
const SIGNS_OF_A_SEAL: [&str; 8] = [
    "Read-only file system",
    "Network is unreachable",
    "Connection refused",
    "Could not resolve",
    "name resolution",
    "UnknownHostException",
    "EAI_AGAIN",
    "ENOTFOUND",
];
/// `git submodule update` writes to the git folder even when it has nothing to do, and that is read-only by now.
const SKIP_CURRENT_SUBMODULES: &str = r#"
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
    /// The seal has kept it from finishing. Of all that it makes, the worktree has only the earlier packages.
    HeldBack {
        output: String,
    },
    Failed {
        exit_code: i64,
        /// Why the earlier packages could not stand in for those that it was kept from fetching.
        unfit: Option<String>,
    },
}

/// One run of the set-up that has not worked.
struct Failure {
    exit_code: i64,
    /// The end of it.
    output: String,
    is_the_seals: bool,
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
                "`setup` needs a registry that the job may not reach, and the packages of its first run will not do, since {}. Add the registry to `hosts` under [sandbox]",
                unfit.as_ref()?
            )),
            Self::Absent | Self::Worked => None,
        }
    }

    /// Whether it has failed for lack of the network.
    pub fn needs_hosts(&self) -> bool {
        matches!(self, Self::Failed { unfit: Some(_), .. })
    }
}

impl Lifecycle {
    /// Runs it in a new worktree, or gives a warning that says why not. The session's workspace is the worktree's top.
    pub(super) async fn set_up(
        &self,
        session: &SessionRecord,
        command: &str,
    ) -> Result<Option<String>> {
        if !(self.is_trusted)(session.project()) {
            let reason = crossdex_work::not_trusted(session.project());
            return Ok(Some(format!(
                "`setup` in {PROJECT_FILE} was not run, since {reason}"
            )));
        }
        let being_set_up = SessionRecord {
            status: Status::SettingUp,
            ..session.clone()
        };
        let ran = self
            .executor
            .exec(Exec::of_shell(command), &being_set_up, &session.workspace)
            .await?;
        if ran.exit_code == 0 {
            return self
                .node
                .on_work(session, Work::note_set_up)
                .await
                .map(|()| None);
        }
        let output = ran.stdout + &ran.stderr;
        let signs = ["No such file", "not found", "denied", "Read-only"];
        let advice = match session.is_sealed() && signs.iter().any(|sign| output.contains(sign)) {
            true => ". It is sealed, so add any folder that it needs to `read` under [sandbox]",
            false => "",
        };
        invalid(format!(
            "`setup` in {PROJECT_FILE} ended with code {}: {}{advice}",
            ran.exit_code,
            last_words(&output)
        ))
    }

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
            return blocking(move || trial.keep_the_set_up().map(|()| Vec::new())).await;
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
        let mut has_had_packages = false;
        let set_up = loop {
            let Some(failure) = self.run_set_up(supervisor, session, &command).await? else {
                break SetUp::Worked;
            };
            let unfit = if failure.is_the_seals {
                let fall_back = Work::fall_back_on_packages;
                match self.node.on_work(session, fall_back).await? {
                    EarlierPackages::Unfit(reason) => Some(reason),
                    EarlierPackages::Copied if !has_had_packages => {
                        has_had_packages = true;
                        continue;
                    }
                    EarlierPackages::Copied | EarlierPackages::Absent => {
                        let output = failure.output;
                        break SetUp::HeldBack { output };
                    }
                }
            } else {
                None
            };
            say(failure.output.trim_end()).await;
            let exit_code = failure.exit_code;
            return Ok(SetUp::Failed { exit_code, unfit });
        };
        say(match set_up {
            SetUp::Worked if has_had_packages => "crossdex: `setup` is done, with the packages of its first run",
            SetUp::Worked => "crossdex: `setup` is done",
            _ => "crossdex: `setup` needs more than the job may do, so the check has only the packages of its first run",
        })
        .await;
        Ok(set_up)
    }

    /// Runs it once, at the worktree's top.
    async fn run_set_up(
        &self,
        supervisor: Option<&Arc<Supervisor>>,
        session: &SessionRecord,
        command: &str,
    ) -> Result<Option<Failure>> {
        let top = session.worktree.as_ref().map(|worktree| &worktree.root);
        let inner = top.and_then(|top| session.workspace.strip_prefix(top).ok());
        let up = "/..".repeat(inner.map_or(0, |inner| inner.iter().count()));
        let script = format!("cd .{up} || exit{SKIP_CURRENT_SUBMODULES}{command}");
        let (sender, pieces) = mpsc::channel(1);
        let (ended, output) = tokio::join!(
            self.run_confined(supervisor, session, &script, sender),
            end_of(pieces)
        );
        let Ended {
            exit_code,
            was_refused,
        } = ended?;
        self.node.on_work(session, Work::after_set_up).await?;
        let has_a_sign =
            session.is_sealed() && SIGNS_OF_A_SEAL.iter().any(|sign| output.contains(sign));
        let environment = self.node.environment_of(session.session_id).await?;
        Ok((exit_code != 0).then(|| Failure {
            exit_code,
            output: environment.without_secrets(output),
            is_the_seals: (was_refused || has_a_sign) && exit_code != i64::from(TIMED_OUT),
        }))
    }
}

async fn end_of(mut pieces: mpsc::Receiver<Vec<u8>>) -> String {
    let mut end = Vec::new();
    while let Some(piece) = pieces.recv().await {
        end.extend(piece);
        end.drain(..end.len().saturating_sub(BYTES_OF_A_FAILURE));
    }
    String::from_utf8_lossy(&end).into_owned()
}

fn last_words(output: &str) -> String {
    let lines = output.lines().map(str::trim);
    let lines = Vec::from_iter(lines.filter(|line| !line.is_empty()));
    let last = lines[lines.len().saturating_sub(LINES_OF_A_FAILURE)..].iter();
    let cut = last.map(|line| match line.chars().nth(LONGEST_LINE) {
        Some(_) => format!("{line:.LONGEST_LINE$}…"),
        None => (*line).to_owned(),
    });
    match Vec::from_iter(cut).join(" | ").trim_end_matches('.') {
        "" => "it printed nothing".to_owned(),
        words => words.to_owned(),
    }
}
