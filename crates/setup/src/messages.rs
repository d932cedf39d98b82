//! What crossdex itself says on the terminal.

use std::io::Write;

/// One line for the user, on stderr.
pub fn tell(message: &str) {
    let _ = writeln!(std::io::stderr(), "crossdex: {}", one_line(message));
}

/// Text from providers and models must not move the cursor or start a line of its own.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
