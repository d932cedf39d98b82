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

/// Whether nobody has chosen this name.
pub fn is_made_up(name: &str, id: SessionId, race: Option<uuid::Uuid>) -> bool {
    made_up(id).iter().any(|own| own == name)
        || race.is_some_and(|race| name.starts_with(&of_race(race)))
}

/// How the names of a race's entrants start, if nobody has chosen one.
pub fn of_race(race: uuid::Uuid) -> String {
    format!("race-{:.4}", race.to_string())
}

/// The short one, and one for when that is taken.
pub fn made_up(id: SessionId) -> [String; 2] {
    [4, 12].map(|digits| format!("session-{:.digits$}", id.simple().to_string()))
}
