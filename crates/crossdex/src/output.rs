//! What the commands print.

use std::io::IsTerminal;
use std::io::Write;

use anyhow::Result;
use crossdex_setup::one_line;

/// Text from models and commands must not drive the terminal.
fn printable(text: &str) -> String {
    text.replace("\r\n", "\n").replace(
        |letter: char| letter.is_control() && !"\n\t".contains(letter),
        "\u{fffd}",
    )
}

/// Writes text to stdout.
pub fn write(text: &str) -> Result<()> {
    let plain = printable(text);
    let mut out = std::io::stdout().lock();
    Ok(out.write_all(plain.as_bytes()).and_then(|()| out.flush())?)
}

/// Writes a line to stdout.
pub fn print(line: &str) -> Result<()> {
    write(&format!("{line}\n"))
}

/// JSON escapes the control characters that matter, and must stay exact.
pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    Ok(writeln!(
        std::io::stdout(),
        "{}",
        serde_json::to_string(value)?
    )?)
}

/// Lays rows out in columns under their headings.
pub fn table(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let heading = headings
        .iter()
        .map(|heading| (*heading).to_owned())
        .collect();
    let rows: Vec<Vec<String>> = std::iter::once(heading).chain(rows).collect();
    let widths: Vec<_> = (0..headings.len())
        .map(|column| {
            rows.iter()
                .map(|row| row[column].chars().count())
                .max()
                .unwrap_or(0)
        })
        .collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{:width$}", one_line(cell)))
            .collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A cell of a table that may have no value.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

/// Progress goes to stderr, and nothing depends on its being read.
pub fn progress(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(text.trim_end()));
}

/// Exact for a program, which may apply it as a patch.
pub fn write_exactly(text: &str) -> Result<()> {
    if std::io::stdout().is_terminal() {
        write(&crossdex_session::visible::in_file(text))
    } else {
        Ok(std::io::stdout().write_all(text.as_bytes())?)
    }
}
