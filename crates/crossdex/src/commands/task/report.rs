//! How each of a task's agents did, as JSON or as a row of a table.

use crossdex_session::{Diff, NewSession, Session, SessionId, dollars};
use serde::Serialize;

use crate::commands::sessions::following::Ending;

pub(super) const COLUMNS: [&str; 8] = [
    "NAME", "AGENT", "MODEL", "STATE", "CHECK", "COST", "TIME", "LINES",
];

/// How one agent did.
#[derive(Default, Serialize)]
pub(super) struct Report {
    pub session_id: Option<SessionId>,
    pub name: Option<String>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub status: Ending,
    pub answer: Option<String>,
    pub cost_usd: Option<f64>,
    pub seconds: f64,
    pub files_changed: Option<usize>,
    pub lines_added: Option<u64>,
    pub lines_removed: Option<u64>,
    pub check_passed: Option<bool>,
    pub error: Option<String>,
}

impl Report {
    /// That of an entrant that has no session yet. It has failed until more is known.
    pub fn of(spec: &NewSession) -> Self {
        Self {
            agent: spec.agent.clone(),
            model: spec.settings.model.clone(),
            ..Self::default()
        }
    }

    /// The exit code of a task that had only this agent.
    pub fn exit_code(&self) -> u8 {
        if self.check_passed == Some(false) {
            1
        } else {
            self.status.exit_code()
        }
    }

    /// Takes in what the session says of itself.
    pub fn describe(&mut self, session: &Session) {
        self.session_id = Some(session.session_id);
        self.name = Some(session.name.clone());
        self.agent = Some(session.agent.clone());
        self.model.clone_from(&session.settings.model);
        self.cost_usd = session.cost_usd;
        self.error.clone_from(&session.last_turn_error);
    }

    /// Counts the changes of its turn.
    pub fn count(&mut self, diff: &Diff) {
        self.files_changed = Some(diff.files.len());
        self.lines_added = Some(diff.files.iter().map(|file| file.added).sum());
        self.lines_removed = Some(diff.files.iter().map(|file| file.removed).sum());
    }

    /// Its cells under [`COLUMNS`].
    pub fn row(&self) -> Vec<String> {
        let or_dash = |cell: Option<&str>| cell.unwrap_or("-").to_owned();
        let verdict = self
            .check_passed
            .map(|has_passed| if has_passed { "passed" } else { "failed" });
        let lines = self.lines_added.zip(self.lines_removed);
        vec![
            or_dash(self.name.as_deref()),
            or_dash(self.agent.as_deref()),
            or_dash(self.model.as_deref()),
            self.status.word().to_owned(),
            or_dash(verdict),
            self.cost_usd.map_or("unknown".to_owned(), dollars),
            format!("{:.0} s", self.seconds),
            or_dash(
                lines
                    .map(|(added, removed)| format!("+{added} -{removed}"))
                    .as_deref(),
            ),
        ]
    }
}
