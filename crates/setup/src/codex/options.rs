//! The shape of Codex's own command line.

/// Codex's options that take a value, which must not be mistaken for a subcommand or a thread.
pub const VALUED: [&str; 27] = [
    "-c",
    "--config",
    "-m",
    "--model",
    "-C",
    "--cd",
    "-s",
    "--sandbox",
    "-a",
    "--ask-for-approval",
    "-p",
    "--profile",
    "-i",
    "--image",
    "-o",
    "--output-last-message",
    "--output-schema",
    "--enable",
    "--disable",
    "--add-dir",
    "--color",
    "--remote",
    "--remote-auth-token-env",
    "--local-provider",
    "--thread-source",
    "--env",
    "--cyber-access-program",
];

/// `--name=value`, `-nvalue` and `-n=value`.
pub fn split_option(text: &str) -> (&str, Option<&str>) {
    if text.starts_with("--") {
        return text
            .split_once('=')
            .map_or((text, None), |(option, value)| (option, Some(value)));
    }
    match text.split_at_checked(2) {
        Some((option, value)) if !value.is_empty() && VALUED.contains(&option) => {
            (option, Some(value.strip_prefix('=').unwrap_or(value)))
        }
        _ => (text, None),
    }
}
