//! What comes of an action.

use super::codex::{Output, Pending};
use super::matching::Edit;

/// An action is either over, or waits for Codex to run a call.
pub(super) type Progress = Result<Outcome, Pending>;

#[derive(Clone, Debug)]
pub(super) struct Outcome {
    /// For the model.
    pub words: String,
    pub effect: Effect,
    /// The one file that was written, with the edit if that can be undone.
    pub edit: Option<(String, Option<Edit>)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Effect {
    None,
    /// Only the names of files were shown.
    Listed,
    /// A file has more lines than were shown.
    ShowedAPart,
    Changed,
    /// A file was changed, and no longer parses.
    Broke,
    /// A file was changed, and the command that is being debugged still fails.
    StillFails,
    /// An edit was not made, and the model was told why.
    TurnedBack,
    /// The same, for a replacement that is likely to be in the wrong place.
    Doubted,
    /// A command ended with an error.
    Failed,
    /// A command of the model's succeeded, and may have changed anything.
    Ran,
    /// It failed as commands do when the sandbox stops them.
    Blocked,
    /// Codex or the user would not have it.
    Declined,
}

impl Effect {
    pub fn is_a_change(self) -> bool {
        matches!(self, Self::Changed | Self::Broke | Self::StillFails)
    }
}

impl Outcome {
    pub fn saying(words: impl Into<String>) -> Self {
        Self::with(Effect::None, words)
    }

    pub fn with(effect: Effect, words: impl Into<String>) -> Self {
        Self {
            words: words.into(),
            effect,
            edit: None,
        }
    }

    pub fn declined(output: &Output) -> Self {
        let words = if output.text.ends_with("aborted by user") {
            "The user interrupted that. It may have run in part.".to_owned()
        } else {
            format!("That was not done: {}", shortened(&output.text))
        };
        Self::with(Effect::Declined, words)
    }

    /// The same, after the reason why a file was left as it is.
    pub fn turned_back(self, reason: &str) -> Self {
        let effect = match self.effect {
            Effect::Declined | Effect::ShowedAPart => self.effect,
            _ => Effect::TurnedBack,
        };
        let words = format!("Nothing was changed: {reason}\n{}", self.words);
        Self::with(effect, words.trim_end())
    }
}

/// The start and the end of a long text. A slow model takes minutes over what a command can print.
pub(super) fn shortened(text: &str) -> String {
    const START: usize = 1500;
    const END: usize = 3500;
    let text = text.trim_end();
    if text.len() <= START + END {
        return text.to_owned();
    }
    let boundary = |from: usize| (from..).find(|at| text.is_char_boundary(*at));
    let start = &text[..boundary(START).unwrap_or_default()];
    let end = &text[boundary(text.len() - END).unwrap_or_default()..];
    format!("{start}\n(The middle is left out.)\n{end}")
}
