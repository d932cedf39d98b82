//! Notes for the log.

/// What was repaired or left out, for the log. Never holds conversation text.
#[derive(Debug, Default)]
pub struct Notices(Vec<String>);

impl Notices {
    const MOST: usize = 32;

    pub(crate) fn add(&mut self, notice: impl AsRef<str>) {
        let notice = notice.as_ref();
        if self.0.len() < Self::MOST && !self.0.iter().any(|known| known == notice) {
            self.0.push(notice.to_owned());
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}
