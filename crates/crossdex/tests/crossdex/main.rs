//! The binary as users run it. Only the model is scripted.
#![allow(clippy::unwrap_used, reason = "a panic here is a failed test")]

mod adapting;
mod assist;
mod catalog;
mod clouds;
mod codex_launch;
mod codex_work;
mod cost;
mod declaring;
mod doctor;
mod first_run;
mod imports;
mod limits;
mod llama;
mod load;
mod local_servers;
mod model_table;
mod open_responses;
mod plan;
mod providers;
mod routing;
mod run;
mod sdks;
mod serve;
mod streaming;
mod toolsets;
mod trust;
mod usage;
mod wires;

use std::path::Path;
use std::process::Command;

use crossdex_testkit::responses::{request, user};
use crossdex_testkit::{Answer, Fake, Process, Scratch, Value, assert_has, http, refusal};

const AS_CODEX: (&str, &str) = ("x-codex-window-id", "thread:0");
const KEY: &str = "sk-provider-secret";

fn crossdex(scratch: &Scratch, arguments: &[&str]) -> Command {
    let mut command = scratch.command(env!("CARGO_BIN_EXE_crossdex"));
    command.args(arguments);
    command
}

fn serve_command(scratch: &Scratch, fake: &Fake) -> Command {
    crossdex(
        scratch,
        &["serve", "--port", "0", "--base-url", &fake.url()],
    )
}

fn run_command(scratch: &Scratch, fake: &Fake, codex: &Path, arguments: &[&str]) -> Command {
    let mut command = crossdex(
        scratch,
        &[
            "run",
            "--base-url",
            &fake.url(),
            "--api-key-env",
            "LAB_KEY",
            "--",
        ],
    );
    command
        .args(arguments)
        .env("LAB_KEY", KEY)
        .env("CROSSDEX_CODEX", codex);
    command
}

/// `codex exec` with these arguments, allowed to work in the project without asking.
fn exec_command(scratch: &Scratch, fake: &Fake, codex: &Path, arguments: &[&str]) -> Command {
    let mut command = run_command(
        scratch,
        fake,
        codex,
        &[
            "exec",
            "--skip-git-repo-check",
            "-s",
            "workspace-write",
            "-c",
            "approval_policy=\"never\"",
        ],
    );
    command
        .args(["-c", "sandbox_workspace_write.exclude_slash_tmp=true"])
        .args(arguments);
    command
}

/// `run` on the providers of the config file.
fn configured(scratch: &Scratch, codex: &Path, arguments: &[&str]) -> Command {
    let mut command = crossdex(scratch, &["run", "--"]);
    command.args(arguments).env("CROSSDEX_CODEX", codex);
    command
}

const EXEC: [&str; 6] = [
    "exec",
    "--skip-git-repo-check",
    "-s",
    "workspace-write",
    "-c",
    "sandbox_workspace_write.exclude_slash_tmp=true",
];

/// So that the TUI does not ask.
fn trust_project(scratch: &Scratch) {
    scratch.write(
        "home/.codex/config.toml",
        format!(
            "[projects.{:?}]\ntrust_level = 'trusted'\n",
            scratch.path("project")
        ),
    );
}

fn task() -> Value {
    request([user("task")])
}

struct Server {
    process: Process,
    url: String,
}

impl Server {
    fn start(command: &mut Command) -> Self {
        let process = Process::spawn(command);
        let line: Value = serde_json::from_str(&process.line_with("listening on")).unwrap();
        Self {
            url: line["message"]
                .as_str()
                .unwrap()
                .replace("listening on ", "")
                .replace("0.0.0.0", "127.0.0.1"),
            process,
        }
    }

    fn get(&self, path: &str, headers: &[(&str, &str)]) -> http::Response {
        http::send(&format!("{}{path}", self.url), headers, None)
    }

    fn post(&self, headers: &[(&str, &str)], request: &Value) -> http::Response {
        http::send(
            &format!("{}/v1/responses", self.url),
            headers,
            Some(&request.to_string()),
        )
    }

    fn ask(&self, request: &Value) -> Answer {
        Answer::parse(&self.post(&[AS_CODEX], request).text())
    }
}
