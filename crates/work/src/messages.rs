//! The messages of the commits that crossdex makes. Their trailers are a stored format.

use crossdex_session::SessionRecord;

use crate::git::Commit;

const LONGEST_SUBJECT: usize = 72;
const LONGEST_BODY: usize = 4000;

/// Marks a commit as a checkpoint, which a merge folds away. Its value is a [`Kind`].
const CHECKPOINT: &str = "Crossdex-Checkpoint";
/// The run or the undo that a checkpoint is of.
pub(crate) const STEP: &str = "Crossdex-Step";
/// A step that this one takes back.
pub(crate) const UNDOES: &str = "Crossdex-Undoes";
/// On a folded commit: the commit of a job's branch whose work it holds.
pub(crate) const HOLDS: &str = "Crossdex-Work";
pub(crate) const SESSION: &str = "Crossdex-Session";

/// Why a checkpoint was made.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Turn,
    /// Changes that no turn made, or that are from before there were checkpoints.
    Saved,
    Undo,
    /// A merge of the target, with its conflicts for the agent to resolve.
    Conflict,
}

impl Kind {
    fn word(self) -> &'static str {
        match self {
            Self::Turn => "turn",
            Self::Saved => "saved",
            Self::Undo => "undo",
            Self::Conflict => "conflict",
        }
    }

    /// `None` for a commit that is no checkpoint.
    pub fn of(commit: &Commit) -> Option<Self> {
        let word = commit.trailers(CHECKPOINT).next()?;
        let all = [Self::Turn, Self::Saved, Self::Undo, Self::Conflict];
        all.into_iter().find(|kind| kind.word() == word)
    }
}

/// A commit's message, with its trailers last.
#[derive(Clone)]
pub(crate) struct Message(String);

impl Message {
    /// A message of exactly this text.
    pub fn plain(text: &str) -> Self {
        Self(format!("{}\n", text.trim()))
    }

    /// A checkpoint's: what was asked, and by whom it was done.
    pub fn checkpoint(kind: Kind, asked: &str, session: &SessionRecord) -> Self {
        let asked = asked.trim();
        let subject = subject_of(asked);
        let text = match asked {
            "" => "A turn without a message".to_owned(),
            _ if subject == asked => subject,
            _ => format!("{subject}\n\n{asked:.LONGEST_BODY$}"),
        };
        Self::plain(&text).by(session).with(CHECKPOINT, kind.word())
    }

    /// The checkpoint of changes that no turn made.
    pub fn saved(session: &SessionRecord) -> Self {
        Self::plain("Save what was changed outside a turn")
            .with(SESSION, &session.session_id.to_string())
            .with(CHECKPOINT, Kind::Saved.word())
    }

    /// Adds the trailers for the agent, the model and the session.
    #[must_use]
    pub fn by(self, session: &SessionRecord) -> Self {
        self.with("Crossdex-Agent", &session.agent)
            .with(
                "Crossdex-Model",
                session.settings.model.as_deref().unwrap_or("unknown"),
            )
            .with(SESSION, &session.session_id.to_string())
    }

    /// Adds a trailer.
    #[must_use]
    pub fn with(self, key: &str, value: &str) -> Self {
        let value = value.replace(char::is_control, " ");
        Self(format!("{}\n{key}: {value}", self.0))
    }

    pub fn text(&self) -> &str {
        &self.0
    }
}

/// The start of a text's first line, in the length that git's tools show.
pub(crate) fn subject_of(text: &str) -> String {
    let line = text.trim().lines().next().unwrap_or_default().trim();
    // A Markdown heading's marks would make a comment of it in git's editor.
    let line = line
        .trim_start_matches('#')
        .strip_prefix(' ')
        .map_or(line, str::trim_start);
    format!("{line:.LONGEST_SUBJECT$}")
}
