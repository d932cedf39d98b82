//! The first run of a project's `setup` in a worktree.
//!
//! It runs the project's own scripts with the network open, so no agent must have touched the files.

use crossdex_session::{Result, SessionRecord, Status};
use crossdex_work::{PROJECT_FILE, Work};

use super::{Lifecycle, invalid};
use crate::workspace::exec::Exec;

/// The last line is often not the cause.
const LINES_OF_A_FAILURE: usize = 6;
const LONGEST_LINE: usize = 200;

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
}

/// The end of what it has printed, on one line.
pub(super) fn last_words(output: &str) -> String {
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
