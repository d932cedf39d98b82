//! What `run` says once the agent has left the screen.

use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crossdex_gateway::{Origin, StepEnd, Witness};
use crossdex_setup::tell;
use indexmap::IndexSet;

const MOST_LINES: usize = 50;

/// Keeps what the agent's user must hear, since the agent owns the screen while it runs.
#[derive(Default)]
pub(super) struct Afterword(Mutex<Heard>);

#[derive(Default)]
struct Heard {
    losses: IndexSet<String>,
    /// Why the latest step's reply is no whole answer.
    unfinished: Option<String>,
}

impl Witness for Afterword {
    fn watches(&self, _origin: &Origin) -> bool {
        true
    }

    fn tell_of_loss(&self, _origin: &Origin, words: &str) {
        let mut heard = self.heard();
        if heard.losses.len() < MOST_LINES {
            heard.losses.insert(words.to_owned());
        }
    }

    fn note_step(&self, _origin: &Origin, end: StepEnd) {
        self.heard().unfinished = match end {
            StepEnd::Unfinished(reason) => Some(reason),
            StepEnd::Plain | StepEnd::Outage { .. } => None,
        };
    }
}

impl Afterword {
    fn heard(&self) -> MutexGuard<'_, Heard> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Prints it all, and returns the code to exit with. Some agents exit with 0 after a reply
    /// that was cut or stopped.
    pub fn say(&self, agents_code: ExitCode) -> ExitCode {
        let heard = std::mem::take(&mut *self.heard());
        for loss in &heard.losses {
            tell(loss);
        }
        match heard.unfinished {
            Some(reason) if agents_code == ExitCode::SUCCESS => {
                tell(&format!("the last reply is not whole: {reason}"));
                ExitCode::FAILURE
            }
            _ => agents_code,
        }
    }
}
