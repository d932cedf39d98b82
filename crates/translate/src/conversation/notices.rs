//! What became of a request on its way: notes for the log, and the members that did not arrive.

use indexmap::IndexSet;

/// What was repaired, changed or left out. Never holds conversation text.
#[derive(Clone, Debug, Default)]
pub struct Notices {
    all: Vec<String>,
    /// The paths of the client's members that the provider does not get as they were.
    changed: IndexSet<String>,
    /// The demands among them, until `fates` has decided what follows.
    pub(crate) unmet: Vec<Unmet>,
    /// What the user is to be told.
    pub losses: Vec<Loss>,
}

/// A demand that the provider cannot meet.
#[derive(Clone, Debug)]
pub(crate) struct Unmet {
    pub path: String,
    /// Why not, to follow a colon.
    pub reason: String,
    /// What is done about it for an agent. `None` if it is never given up.
    pub loss: Option<Loss>,
}

/// Something that the client asked for and the model does not get.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    pub words: String,
    pub kind: LossKind,
}

/// How much a loss matters to an agent's user.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LossKind {
    /// It limits what the agent can do, as a missing tool does.
    Grave,
    /// An image or a file. The model has a note in its place.
    Attachment,
    Lesser,
}

impl Notices {
    const MOST: usize = 32;

    pub(crate) fn add(&mut self, notice: impl AsRef<str>) {
        let notice = notice.as_ref();
        if self.all.len() < Self::MOST && !self.all.iter().any(|known| known == notice) {
            self.all.push(notice.to_owned());
        }
    }

    /// Notes that a member of the client's is left out or changed. The path is made fit for a header.
    pub(crate) fn declare(&mut self, path: &str) {
        let fit = |letter: char| match letter {
            '_' | '-' | '.' | '$' | ':' => letter,
            _ if letter.is_ascii_alphanumeric() => letter,
            _ => '?',
        };
        if !path.is_empty() {
            self.changed
                .insert(path.chars().take(100).map(fit).collect());
        }
    }

    /// Notes a demand that an agent can do without, once its user has been told these `words`.
    pub(crate) fn give_up(&mut self, path: &str, reason: &str, words: String) {
        let loss = Loss {
            words,
            kind: LossKind::Grave,
        };
        self.note_unmet(path, reason, Some(loss));
    }

    /// Notes a demand that no request goes without.
    pub(crate) fn refuse(&mut self, path: &str, reason: &str) {
        self.note_unmet(path, reason, None);
    }

    pub(crate) fn note_unmet(&mut self, path: &str, reason: &str, loss: Option<Loss>) {
        self.declare(path);
        let is_known = |unmet: &Unmet| unmet.path == path && unmet.loss == loss;
        let has_room = self.unmet.len() < Self::MOST || loss.is_none();
        if has_room && !self.unmet.iter().any(is_known) {
            self.unmet.push(Unmet {
                path: format!("{path:.100}"),
                reason: reason.to_owned(),
                loss,
            });
        }
    }

    pub(crate) fn lose(&mut self, loss: Loss) {
        self.add(&loss.words);
        if !self.losses.contains(&loss) {
            self.losses.push(loss);
        }
    }

    /// Takes in all that another has.
    pub(crate) fn adopt(&mut self, other: &Self) {
        for notice in other.iter() {
            self.add(notice);
        }
        self.changed.extend(other.changed.iter().cloned());
        for unmet in &other.unmet {
            self.note_unmet(&unmet.path, &unmet.reason, unmet.loss.clone());
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(String::as_str)
    }

    /// The paths of the client's members that the provider does not get as they were.
    pub fn changed(&self) -> impl Iterator<Item = &str> {
        self.changed.iter().map(String::as_str)
    }
}
