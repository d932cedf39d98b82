//! Notes for the log, and for the user.

/// What was repaired or left out, for the log. Never holds conversation text.
#[derive(Debug, Default)]
pub struct Notices {
    all: Vec<String>,
    /// Those that the user is to be told as well.
    pub losses: Vec<Loss>,
}

/// Something that the client asked for and the model does not get.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    pub words: String,
    /// It limits what the agent can do, as a missing tool does.
    pub is_grave: bool,
}

impl Notices {
    const MOST: usize = 32;

    pub(crate) fn add(&mut self, notice: impl AsRef<str>) {
        let notice = notice.as_ref();
        if self.all.len() < Self::MOST && !self.all.iter().any(|known| known == notice) {
            self.all.push(notice.to_owned());
        }
    }

    pub(crate) fn lose(&mut self, words: impl Into<String>, is_grave: bool) {
        let loss = Loss {
            words: words.into(),
            is_grave,
        };
        self.add(&loss.words);
        if !self.losses.contains(&loss) {
            self.losses.push(loss);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(String::as_str)
    }
}
