//! The actions that run something: a command, or the project's tests.

use super::codex::{Codex, Pending, Status, quoted_path};
use super::looking::{self, RIPGREP};
use super::outcome::{Effect, Outcome, Progress, shortened};

/// A file at the top of a project, and the command that tests such a project.
const TEST_COMMANDS: [(&str, &str); 7] = [
    ("Cargo.toml", "cargo test"),
    ("go.mod", "go test ./..."),
    ("package.json", "npm test"),
    ("pom.xml", "mvn test"),
    ("gradlew", "./gradlew test"),
    ("mix.exs", "mix test"),
    ("Rakefile", "rake test"),
];
/// What the system says when a sandbox has stopped a write or a connection.
const SIGNS_OF_THE_SANDBOX: [&str; 7] = [
    "read-only file system",
    "permission denied",
    "operation not permitted",
    "network is unreachable",
    "resolve host",
    "name resolution",
    "eai_again",
];
const MOST_TEST_FILES: usize = 100;

pub(super) fn run(codex: &mut Codex<'_>, command: &str, reason: Option<&str>) -> Progress {
    let output = codex.run(command, reason)?;
    let text = match shortened(&output.text) {
        text if text.is_empty() => "(no output)".to_owned(),
        text => text,
    };
    let lower = text.to_lowercase();
    let is_blocked = SIGNS_OF_THE_SANDBOX.iter().any(|sign| lower.contains(sign));
    Ok(match output.status {
        Status::NotRun => Outcome::declined(&output),
        Status::Running(_) => Outcome::with(
            Effect::Ran,
            format!("The command is still running. So far:\n{text}"),
        ),
        Status::Exited(0) => Outcome::with(Effect::Ran, format!("The command succeeded:\n{text}")),
        Status::Exited(code) => Outcome::with(
            if is_blocked {
                Effect::Blocked
            } else {
                Effect::Failed
            },
            format!("The command failed with code {code}:\n{text}"),
        ),
    })
}

pub(super) fn test(codex: &mut Codex<'_>) -> Progress {
    let Some(command) = test_command(codex)? else {
        let files = looking::list_project(codex)?.words;
        return Ok(Outcome::saying(format!(
            "No test was run: it is not clear how. Use run, with the right command.\n{files}"
        )));
    };
    shown(codex, &command)
}

/// Runs a check that the model did not just write, so the command is shown with its output.
pub(super) fn shown(codex: &mut Codex<'_>, command: &str) -> Progress {
    let mut outcome = run(codex, command, None)?;
    outcome.words = format!("$ {command:.200}\n{}", outcome.words);
    if outcome.effect == Effect::Ran {
        outcome.effect = Effect::None;
    }
    Ok(outcome)
}

pub(super) fn test_command(codex: &mut Codex<'_>) -> Result<Option<String>, Pending> {
    let top = codex.look("ls")?.text;
    let has = |file: &str| top.lines().any(|name| name == file);
    if has("Makefile")
        && codex
            .look("rg --no-config -q ^test: Makefile")?
            .is_success()
    {
        return Ok(Some("make test".to_owned()));
    }
    if let Some((_, command)) = TEST_COMMANDS.iter().find(|(file, _)| has(file)) {
        return Ok(Some((*command).to_owned()));
    }
    let found = codex.look(&format!(
        "{RIPGREP} --files -g 'test*.py' -g '*_test.py' -g '*.test.*js' | head -n {}",
        MOST_TEST_FILES + 1
    ))?;
    let python: Vec<_> = found
        .whole_lines()
        .lines()
        .filter(|file| file.ends_with(".py"))
        .map(quoted_path)
        .collect();
    if python.is_empty() {
        let has_scripts = found.text.lines().any(|file| file.ends_with("js"));
        return Ok(has_scripts.then(|| "node --test".to_owned()));
    }
    let files = python.join(" ");
    let is_for_a_runner = codex.look(&format!("{RIPGREP} -q 'def test' {files}"))?;
    if is_for_a_runner.status == Status::Exited(1) {
        let scripts: Vec<_> = python
            .iter()
            .map(|file| format!("PYTHONPATH=. python3 {file}"))
            .collect();
        return Ok(Some(scripts.join(" && ")));
    }
    let has_pytest = codex.run("python3 -c 'import pytest'", None)?.is_success();
    Ok(Some(if has_pytest {
        "python3 -m pytest -q --tb=short".to_owned()
    } else if python.len() > MOST_TEST_FILES || found.is_cut() {
        "python3 -m unittest".to_owned()
    } else {
        format!("python3 -m unittest {files}")
    }))
}
