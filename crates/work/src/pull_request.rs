//! Opening a pull request through the forge's own program.

use crossdex_session::{Error, Result, SessionRecord};
use serde::Deserialize;

use crate::git::{Git, run_to_its_end};

/// Forges refuse a much longer text.
const LONGEST_TASK: usize = 20_000;

/// The program that opens pull requests.
#[derive(Clone, Copy)]
pub(crate) enum Forge {
    GitHub,
    GitLab,
}

/// What a pull request is to say.
pub(crate) struct PullRequest<'p> {
    pub session: &'p SessionRecord,
    pub title: &'p str,
    pub task: &'p str,
    pub branch: &'p str,
    /// Without one, the forge takes its default branch.
    pub target: Option<&'p str>,
}

impl Forge {
    fn program(self) -> &'static str {
        match self {
            Self::GitHub => "gh",
            Self::GitLab => "glab",
        }
    }

    /// The one that the remote's address names, or else the one whose program is installed.
    pub fn of(git: &Git, url: &str) -> Result<Self> {
        let address = url
            .split_once("://")
            .map_or(url, |(_, rest)| rest)
            .to_lowercase();
        let host = address.split('/').next().unwrap_or_default();
        let host = host
            .rsplit('@')
            .next()
            .and_then(|host| host.split(':').next());
        let choices = match host.unwrap_or_default() {
            host if host.contains("github") => &[Self::GitHub][..],
            host if host.contains("gitlab") => &[Self::GitLab],
            _ => &[Self::GitHub, Self::GitLab],
        };
        let installed = choices
            .iter()
            .find(|forge| git.has_program(forge.program()));
        installed.copied().ok_or_else(|| {
            let programs = Vec::from_iter(choices.iter().map(|forge| forge.program())).join(" or ");
            Error::Conflict(format!(
                "a pull request needs {programs} on the host; install it and sign in"
            ))
        })
    }

    /// Opens it, and gives its address.
    pub fn open(self, git: &Git, request: &PullRequest<'_>) -> Result<String> {
        let text = text_of(request);
        let mut command = git.program(self.program())?;
        let title = request.title.replace('\0', "");
        let (input, target) = match self {
            Self::GitHub => {
                command.args([
                    "pr",
                    "create",
                    "--head",
                    request.branch,
                    "--title",
                    &title,
                    "--body-file",
                    "-",
                ]);
                (text.as_bytes(), "--base")
            }
            Self::GitLab => {
                command.args([
                    "mr",
                    "create",
                    "--source-branch",
                    request.branch,
                    "--title",
                    &title,
                ]);
                command.args(["--description", &text.replace('\0', ""), "--yes"]);
                (&b""[..], "--target-branch")
            }
        };
        command.args(request.target.iter().flat_map(|branch| [target, branch]));
        let output = run_to_its_end(&mut command, input)?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let is_an_address =
            |word: &&str| word.starts_with("https://") || word.starts_with("http://");
        if let (Some(address), true) = (
            printed.split_whitespace().rfind(is_an_address),
            output.status.success(),
        ) {
            return Ok(address.to_owned());
        }
        self.open_one_for(git, request.branch).ok_or_else(|| {
            let said = String::from_utf8_lossy(&output.stderr) + printed;
            Error::Conflict(format!("{} said: {:.1000}", self.program(), said.trim()))
        })
    }

    /// The address of the one that is open for this branch already, if there is one.
    fn open_one_for(self, git: &Git, branch: &str) -> Option<String> {
        #[derive(Deserialize)]
        struct Shown {
            #[serde(alias = "web_url")]
            url: String,
            state: String,
        }
        let arguments = match self {
            Self::GitHub => ["pr", "view", branch, "--json", "url,state"],
            Self::GitLab => ["mr", "view", branch, "--output", "json"],
        };
        let output = run_to_its_end(git.program(self.program()).ok()?.args(arguments), b"").ok()?;
        let shown: Shown = serde_json::from_slice(&output.stdout).ok()?;
        ["OPEN", "opened"]
            .contains(&shown.state.as_str())
            .then_some(shown.url)
    }
}

/// The task and the check, in Markdown. The task is quoted, so that no line of it is a command to the forge.
fn text_of(request: &PullRequest<'_>) -> String {
    let session = request.session;
    let task = format!("{:.LONGEST_TASK$}", request.task.trim());
    let task: String = task.lines().map(|line| format!("> {line}\n")).collect();
    let check = match (session.standing_check(), session.verdict()) {
        (Some(_), None) => "It has not judged these files.".to_owned(),
        (_, Some(check)) => {
            let command: String = check
                .command
                .lines()
                .map(|line| format!("    {line}\n"))
                .collect();
            match check.exit_code {
                0 => format!("This passed after the last turn:\n\n{command}"),
                code => {
                    format!("This **failed** with code {code} after the last turn:\n\n{command}")
                }
            }
        }
        (None, None) => "None was run.".to_owned(),
    };
    let model = session
        .settings
        .model
        .as_deref()
        .unwrap_or("an unknown model");
    format!(
        "## Task\n\n{task}\n## Check\n\n{}\n\nMade by {} on {model}, with crossdex.\n",
        check.trim_end(),
        session.agent
    )
}
