//! Hints: the parts of a message that name a command or a flag. The page leaves them out, since it has controls for that.

use std::fmt::Display;

const OPENING: &str = " (hint: ";

/// The text to put after a fact. Brackets in it must pair up.
pub fn hint(advice: impl Display) -> String {
    format!("{OPENING}{advice})")
}

/// A message with all that [`hint`] has made taken out.
pub fn without_hints(message: &str) -> String {
    let mut kept = String::new();
    let mut rest = message;
    while let Some((fact, advice)) = rest.split_once(OPENING) {
        kept += fact;
        let mut depth = 1;
        let is_its_end = |sign| {
            depth += i32::from(sign == '(') - i32::from(sign == ')');
            depth == 0
        };
        // One with no end was cut off with its message.
        rest = advice.split_once(is_its_end).map_or("", |(_, rest)| rest);
    }
    kept + rest
}

#[cfg(test)]
mod tests {
    use super::{hint, without_hints};

    #[test]
    fn hints_go_and_all_else_stays() {
        let of_a_provider = "too long (9000 tokens). Start the server with --model x; or --force";
        let message = format!(
            "it is gone{}. Also, {of_a_provider}{:.12}",
            hint("use --base a(b)"),
            hint("add --force")
        );
        assert_eq!(
            without_hints(&message),
            format!("it is gone. Also, {of_a_provider}")
        );
    }
}
