//! Sessions' names.

use crate::{Error, Result, SessionId};

/// Refuses a text that cannot be a session's name.
pub fn check(name: &str) -> Result<()> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric();
    let is_valid = name.len() <= 64
        && name.starts_with(is_plain)
        && name.ends_with(is_plain)
        && name
            .chars()
            .all(|letter| is_plain(letter) || "._-".contains(letter))
        && name.parse::<SessionId>().is_err();
    let rule = "a name is 1 to 64 letters, digits, dots, dashes and underscores, with a letter or digit at each end, and is not a UUID";
    if is_valid {
        Ok(())
    } else {
        Err(Error::Invalid(rule.to_owned()))
    }
}

/// The short one, and one for when that is taken.
pub fn made_up(id: SessionId) -> [String; 2] {
    [4, 12].map(|digits| format!("session-{:.digits$}", id.simple().to_string()))
}
