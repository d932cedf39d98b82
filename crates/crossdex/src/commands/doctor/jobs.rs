//! `crossdex doctor --jobs`: a few small jobs through real Codex, under each toolset. The jobs are model-written.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossdex_gateway::{CatalogModel, Route, Toolset};
use crossdex_setup::providers::ProviderArguments;
use crossdex_setup::tell;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;

use crate::output::{print, table};

/// On two cores, a small model takes half of this to read Codex's own prompt.
const LONGEST_JOB: Duration = Duration::from_secs(300);

struct Job {
    name: &'static str,
    prompt: &'static str,
    files: &'static [(&'static str, &'static str)],
    /// What the answer must hold.
    answer: &'static str,
    /// Each file's words afterwards, if they are to change.
    after: &'static [(&'static str, &'static str)],
}

const JOBS: [Job; 4] = [
    Job {
        name: "answer from a file",
        prompt: "Which room is the meeting in, according to plan.txt?",
        files: &[("plan.txt", "The meeting is on Friday, in room 731.\n")],
        answer: "731",
        after: &[],
    },
    Job {
        name: "find a place",
        prompt: "Which file defines the function send_invoice?",
        files: &[
            ("src/heron.py", "def send_invoice(customer):\n    pass\n"),
            ("src/otter.py", "def send_reminder(customer):\n    pass\n"),
        ],
        answer: "heron.py",
        after: &[],
    },
    Job {
        name: "change a value",
        prompt: "In app.ini, set workers to 8.",
        files: &[("app.ini", "name = shop\nworkers = 2\ndebug = no\n")],
        answer: "",
        after: &[("app.ini", "name = shop workers = 8 debug = no")],
    },
    Job {
        name: "rename across files",
        prompt: "Rename the function tot to total in all files.",
        files: &[
            ("cart.py", "def tot(prices):\n    return sum(prices)\n"),
            ("main.py", "from cart import tot\n\nprint(tot([1]))\n"),
        ],
        answer: "",
        after: &[
            ("cart.py", "def total(prices): return sum(prices)"),
            ("main.py", "from cart import total print(total([1]))"),
        ],
    },
];

impl Job {
    fn is_done(&self, folder: &Path, answer: &str) -> bool {
        let is_right = |(name, before): &(&str, &str)| {
            let changed = self.after.iter().find(|(other, _)| other == name);
            let wanted = changed.map_or(before, |(_, after)| after);
            fs::read_to_string(folder.join(name))
                .is_ok_and(|text| text.split_whitespace().eq(wanted.split_whitespace()))
        };
        answer.contains(self.answer) && self.files.iter().all(is_right)
    }
}

struct Score {
    toolset: Toolset,
    passes: usize,
    time: Duration,
}

/// Fails if no job was done under any toolset.
pub(super) async fn run(
    flags: &ProviderArguments,
    model: &CatalogModel,
    route: &Route,
) -> Result<ExitCode> {
    let present = model.facts.toolset.unwrap_or_default();
    let mut toolsets = Toolset::ALL;
    toolsets.sort_by_key(|toolset| *toolset != present);
    let scratch = tempfile::tempdir().context("cannot make a scratch folder")?;
    let mut scores = Vec::new();
    for toolset in toolsets {
        let began = Instant::now();
        let mut passes = 0;
        for (number, job) in JOBS.iter().enumerate() {
            let job_began = Instant::now();
            let command = command(flags, &model.id, toolset)?;
            let verdict = attempt(job, command, &scratch.path().join("project")).await?;
            passes += usize::from(verdict.is_ok());
            tell(&format!(
                "{}, job {} of {} ({}): {} after {} s",
                toolset.name(),
                number + 1,
                JOBS.len(),
                job.name,
                verdict.map_or_else(
                    |reason| format!("failed ({reason})"),
                    |()| "passed".to_owned()
                ),
                job_began.elapsed().as_secs()
            ));
        }
        scores.push(Score {
            toolset,
            passes,
            time: began.elapsed(),
        });
    }
    report(&scores, present, route)
}

fn report(scores: &[Score], present: Toolset, route: &Route) -> Result<ExitCode> {
    let rows = scores.iter().map(|score| {
        vec![
            score.toolset.name().to_owned(),
            format!("{} of {}", score.passes, JOBS.len()),
            format!("{} s", score.time.as_secs()),
        ]
    });
    print(&format!(
        "\n{}",
        table(&["TOOLSET", "PASSED", "TIME"], rows)
    ))?;
    // So few jobs are no reason to leave a toolset that does as well.
    let best = scores
        .iter()
        .filter(|score| score.passes > 0)
        .min_by_key(|score| {
            (
                JOBS.len() - score.passes,
                score.toolset != present,
                score.time,
            )
        });
    let Some(best) = best else {
        print("\nNo job was done under any toolset; choose a stronger model.")?;
        return Ok(ExitCode::FAILURE);
    };
    print(&format!(
        "\nTo keep the best, add this to the config file:\n\n{}\ntoolset = \"{}\"",
        route.backend.provider().config_key(&route.id),
        best.toolset.name()
    ))?;
    Ok(ExitCode::SUCCESS)
}

/// `crossdex run`, so that the usage is recorded and the limits hold. The user's MCP servers are not started.
fn command(flags: &ProviderArguments, model: &str, toolset: Toolset) -> Result<Command> {
    let path = |path: &Option<std::path::PathBuf>| {
        let absolute = path.as_ref().map(std::path::absolute).transpose();
        absolute.map(|path| path.map(OsString::from))
    };
    let given = [
        ("--provider", flags.provider.as_ref().map(Into::into)),
        (
            "--base-url",
            flags.base_url.as_ref().map(|url| url.in_full().into()),
        ),
        ("--wire", flags.wire.map(|wire| wire.name().into())),
        ("--api-key-env", flags.api_key_env.as_ref().map(Into::into)),
        ("--models", path(&flags.models)?),
        ("--config", path(&flags.config)?),
        ("--dump", path(&flags.dump)?),
    ];
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["run", "--model", model, "--toolset", toolset.name()]);
    for (flag, value) in given {
        if let Some(value) = value {
            command.arg(flag).arg(value);
        }
    }
    command.args(["--", "exec", "--ignore-user-config", "--ephemeral"]);
    command.args(["--skip-git-repo-check", "--sandbox", "workspace-write"]);
    for setting in [
        "approval_policy=\"never\"",
        "analytics.enabled=false",
        "features.plugins=false",
        "features.apps=false",
        "features.shell_snapshot=false",
    ] {
        command.args(["-c", setting]);
    }
    Ok(command)
}

/// The inner error says why the job failed.
async fn attempt(job: &Job, mut command: Command, folder: &Path) -> Result<Result<(), String>> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    for (name, text) in job.files {
        let file = folder.join(name);
        fs::create_dir_all(file.parent().unwrap_or(folder))?;
        fs::write(file, text)?;
    }
    let trust = toml::Value::from(folder.to_string_lossy().as_ref());
    let child = command
        .args([
            "-c",
            &format!("projects={{{trust}={{trust_level=\"trusted\"}}}}"),
        ])
        .arg("--cd")
        .arg(folder)
        .arg(job.prompt)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let process = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let mut ending = std::pin::pin!(child.wait_with_output());
    let Ok(output) = tokio::time::timeout(LONGEST_JOB, &mut ending).await else {
        if let Some(process) = process {
            kill_process(process, Signal::TERM)?;
        }
        ending.await?;
        return Ok(Err("out of time".to_owned()));
    };
    let output = output?;
    if job.is_done(folder, &String::from_utf8_lossy(&output.stdout)) {
        return Ok(Ok(()));
    }
    if output.status.success() {
        return Ok(Err("the result is wrong".to_owned()));
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let error = said.lines().rfind(|line| line.starts_with("ERROR"));
    let words = error.or(said.lines().last()).unwrap_or("Codex failed");
    Ok(Err(format!("{words:.200}").replace(char::is_control, " ")))
}
