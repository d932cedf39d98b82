//! Commands that the host itself runs in a workspace: the API's exec, the TUI's /diff, and cloning.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crossdex_agent::{Purpose, Role, Roster};
use crossdex_seal::{Confined, Entrance};
use crossdex_session::rpc::{self, Reply};
use crossdex_session::{Environment, Error, Result, SessionId, SessionRecord, Time, Variables};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::sync::mpsc;

use crate::sessions::node::Node;
use crate::workspace::manifest::Repo;

const LONGEST_OUTPUT: u64 = 8 << 20;
const DEFAULT_SECONDS: u64 = 60;
pub(crate) const MOST_SECONDS: u64 = 3600;
/// As `timeout` has it.
pub(crate) const TIMED_OUT: i32 = 124;
/// A process that the command left running may hold its pipes.
const LAST_OUTPUT: Duration = Duration::from_millis(200);

type Stream = mpsc::Sender<Vec<u8>>;

/// A command that a client asks the host to run.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Exec {
    #[serde(alias = "command")]
    pub argv: Vec<String>,
    pub workdir: Option<String>,
    pub timeout_seconds: Option<u64>,
    /// A null unsets one.
    pub env: Option<HashMap<String, Option<String>>>,
    pub keep_stdin_open: bool,
    #[serde(skip)]
    pub stdin: Option<mpsc::Receiver<Vec<u8>>>,
    /// Each gets that output as it comes, and the result then has none of it.
    #[serde(skip)]
    pub stdout: Option<Stream>,
    #[serde(skip)]
    pub stderr: Option<Stream>,
}

impl Exec {
    /// A shell script, with the longest time allowed.
    pub fn of_shell(script: &str) -> Self {
        Self {
            argv: ["/bin/sh", "-c", script].map(str::to_owned).into(),
            timeout_seconds: Some(MOST_SECONDS),
            ..Self::default()
        }
    }

    /// Refuses one that could not be run.
    pub fn check(&self) -> Result<()> {
        if self.argv.is_empty() {
            return Err(Error::Invalid("argv is empty".to_owned()));
        }
        if self.seconds() > MOST_SECONDS {
            return Err(Error::Invalid(format!(
                "timeout_seconds is over the limit of {MOST_SECONDS}"
            )));
        }
        Ok(())
    }

    fn seconds(&self) -> u64 {
        self.timeout_seconds
            .filter(|seconds| *seconds > 0)
            .unwrap_or(DEFAULT_SECONDS)
    }

    fn command(
        &self,
        folder: &Path,
        variables: &Variables,
        environment: &Environment,
    ) -> Result<Command> {
        self.check()?;
        let mut command = Command::new(&self.argv[0]);
        command
            .args(&self.argv[1..])
            .current_dir(folder)
            .env_clear()
            .envs(variables)
            .envs(environment.variables());
        for (name, value) in self.env.iter().flatten() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Ok(command)
    }

    async fn run(mut self, confined: Confined, environment: &Environment) -> Result<Executed> {
        let Confined {
            mut command,
            keeper,
        } = confined;
        let seconds = self.seconds();
        let mut child = match command
            .stdin(if self.stdin.is_some() {
                Stdio::piped()
            } else {
                Stdio::null()
            })
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
        {
            Ok(child) => child,
            Err(error) => {
                return Ok(Executed {
                    exit_code: 127,
                    stdout: String::new(),
                    stderr: format!(
                        "cannot start {}: {error}",
                        command.as_std().get_program().display()
                    ),
                });
            }
        };
        let Some(Ok(warden)) = child.id().map(Warden::of) else {
            let _ = child.start_kill();
            return Err(Error::Unavailable(
                "the host cannot start another process".to_owned(),
            ));
        };
        if let Some((mut pieces, mut pipe)) = self.stdin.take().zip(child.stdin.take()) {
            tokio::spawn(async move {
                while let Some(piece) = pieces.recv().await
                    && pipe.write_all(&piece).await.is_ok()
                {}
            });
        }
        let (status, stdout, mut stderr) = wait_for(&mut child, &self).await;
        let exit_code = match status {
            Some(status) => {
                warden.dismiss().await;
                let status = status.map_err(|error| Error::Unavailable(error.to_string()))?;
                status
                    .code()
                    .or(std::os::unix::process::ExitStatusExt::signal(&status)
                        .map(|signal| 128 + signal))
                    .unwrap_or(1)
            }
            None => {
                stderr.extend(format!("\n[stopped after {seconds} s]").bytes());
                TIMED_OUT
            }
        };
        for refusal in keeper.iter().flat_map(|keeper| keeper.refusals.all()) {
            stderr.extend(format!("\ncrossdex: {refusal}").bytes());
        }
        let [stdout, stderr] = [stdout, stderr]
            .map(|bytes| environment.without_secrets(String::from_utf8_lossy(&bytes).into_owned()));
        Ok(Executed {
            exit_code,
            stdout,
            stderr,
        })
    }
}

#[derive(Serialize)]
pub(crate) struct Executed {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Ends a command and its children unless it is dismissed first. It is a process of its own that
/// waits on a pipe, so it acts when this value is dropped and when the host is killed alike.
struct Warden(tokio::process::Child);

impl Warden {
    fn of(group: u32) -> std::io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell
            .args([
                "-c",
                r#"read -r word || kill -s KILL -- "-$0""#,
                &group.to_string(),
            ])
            .env_clear()
            .current_dir("/");
        shell
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map(Self)
    }

    async fn dismiss(mut self) {
        if let Some(pipe) = &mut self.0.stdin {
            let _ = pipe.write_all(b"\n").await;
        }
    }
}

/// Runs the commands that the host itself runs for a session.
pub(crate) struct Executor {
    pub node: Arc<Node>,
    pub agents: Roster,
    /// The ways into the seals of those that are running.
    pub entrances: Mutex<Vec<(SessionId, Entrance)>>,
}

impl Executor {
    fn entrances(&self) -> MutexGuard<'_, Vec<(SessionId, Entrance)>> {
        let mut all = self
            .entrances
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        all.retain(|(_, entrance)| entrance.is_open());
        all
    }

    /// The ways into the seals of a session's commands, the newest first.
    pub(crate) fn entrances_of(&self, id: SessionId) -> Vec<Entrance> {
        let all = self.entrances();
        let own = all.iter().rev().filter(|(session, _)| *session == id);
        own.map(|(_, entrance)| entrance.clone()).collect()
    }

    /// Runs a command in the session's seal, if it has one.
    pub(crate) async fn exec(
        &self,
        mut exec: Exec,
        session: &SessionRecord,
        folder: &Path,
    ) -> Result<Executed> {
        session.check_lifetime()?;
        if let Some(end) = session.expires_at {
            let left = end.0.saturating_sub(Time::now().0).div_ceil(1000);
            exec.timeout_seconds = Some(exec.seconds().min(left.max(1)));
        }
        let known = self.agents.find(Some(&session.agent))?;
        let launcher = &known.spec.launcher;
        let lent = self.node.shells.of(session.session_id);
        let session = SessionRecord {
            confinement: launcher.confinement(Purpose::of(session, lent.as_deref())),
            ..session.clone()
        };
        let variables = lent.as_deref().unwrap_or(&self.node.variables).clone();
        let variables = launcher.variables_of_a_command(&session, variables);
        let environment = self.node.environment_of(session.session_id).await?;
        let others = self.node.users_workspaces().await?;
        let command = exec.command(folder, &variables, &environment)?;
        let purpose = Purpose::of(&session, lent.as_deref());
        let confined = launcher
            .confine(command, purpose, Role::Command, &others)
            .await;
        let confined = confined.map_err(Error::Unavailable)?;
        let entrance = confined
            .keeper
            .as_ref()
            .map(|keeper| keeper.entrance.clone());
        self.entrances()
            .extend(entrance.map(|entrance| (session.session_id, entrance)));
        exec.run(confined, &environment).await
    }

    /// Codex's `command/exec`, for agents that have none.
    pub(crate) async fn exec_for_tui(&self, session: &SessionRecord, params: Value) -> Reply {
        let executed = async {
            let mut exec =
                Exec::deserialize(&params).map_err(|error| Error::Invalid(error.to_string()))?;
            exec.timeout_seconds = params["timeoutMs"].as_u64().map(|ms| ms.div_ceil(1000));
            let folder = params["cwd"]
                .as_str()
                .map(PathBuf::from)
                .filter(|folder| folder.starts_with(&session.workspace));
            self.exec(exec, session, folder.as_ref().unwrap_or(&session.workspace))
                .await
        };
        let Executed {
            exit_code,
            stdout,
            stderr,
        } = executed
            .await
            .map_err(|error| rpc::Error::new(rpc::INVALID_REQUEST, error.to_string()))?;
        Ok(json!({ "exitCode": exit_code, "stdout": stdout, "stderr": stderr }))
    }

    pub(crate) async fn clone_repo(
        &self,
        workspace: &Path,
        repo: &Repo,
        environment: &Environment,
    ) -> Result<()> {
        let branch = repo
            .branch
            .iter()
            .map(|branch| format!("--branch={branch}"));
        let start =
            ["git", "-c", "protocol.ext.allow=never", "clone", "--quiet"].map(str::to_owned);
        let exec = Exec {
            argv: start
                .into_iter()
                .chain(branch)
                .chain(["--".to_owned(), repo.url.clone()])
                .collect(),
            timeout_seconds: Some(600),
            env: Some([("GIT_TERMINAL_PROMPT".to_owned(), Some("0".to_owned()))].into()),
            ..Exec::default()
        };
        let command = exec.command(workspace, &self.node.variables, environment)?;
        let cloned = exec.run(command.into(), environment).await?;
        let credentials = repo
            .url
            .split_once("://")
            .and_then(|(_, rest)| Some(rest.split_once('@')?.0));
        let said = credentials.map_or(cloned.stderr.clone(), |credentials| {
            cloned.stderr.replace(credentials, "[secret]")
        });
        if cloned.exit_code == 0 {
            Ok(())
        } else {
            Err(Error::Invalid(format!(
                "cannot clone a repo: {:.500}",
                said.trim()
            )))
        }
    }
}

/// Its end, unless the time ran out, and its two outputs.
async fn wait_for(
    child: &mut Child,
    exec: &Exec,
) -> (Option<std::io::Result<ExitStatus>>, Vec<u8>, Vec<u8>) {
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    let pipes = (child.stdout.take(), child.stderr.take());
    let status = {
        let reading = futures_util::future::maybe_done(async {
            tokio::join!(
                read(pipes.0, &mut stdout, exec.stdout.as_ref()),
                read(pipes.1, &mut stderr, exec.stderr.as_ref())
            )
        });
        tokio::pin!(reading);
        let waiting = async {
            tokio::select! { status = child.wait() => return status, () = reading.as_mut() => {} }
            child.wait().await
        };
        let status = tokio::time::timeout(Duration::from_secs(exec.seconds()), waiting).await;
        let _ = tokio::time::timeout(LAST_OUTPUT, reading).await;
        status
    };
    (status.ok(), stdout, stderr)
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>, stream: Option<&Stream>) {
    let Some(mut pipe) = pipe else { return };
    while let Some(stream) = stream {
        let mut piece = Vec::with_capacity(64 << 10);
        if !pipe.read_buf(&mut piece).await.is_ok_and(|read| read > 0)
            || stream.send(piece).await.is_err()
        {
            return;
        }
    }
    let _ = (&mut pipe).take(LONGEST_OUTPUT).read_to_end(kept).await;
    if tokio::io::copy(&mut pipe, &mut tokio::io::sink())
        .await
        .is_ok_and(|dropped| dropped > 0)
    {
        kept.extend(b"\n[cut at 8 MiB]");
    }
}
