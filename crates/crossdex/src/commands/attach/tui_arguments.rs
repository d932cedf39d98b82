//! The words after `attach --`. The TUI gets them behind `resume ID`, where it takes any stray word
//! for a prompt.

use std::ffi::OsString;

use anyhow::{Result, bail, ensure};
use crossdex_setup::codex::options::{VALUED, split_option};

/// The TUI's options that a session does not take from it.
const SETTINGS: [&str; 14] = [
    "-m",
    "--model",
    "-s",
    "--sandbox",
    "-a",
    "--ask-for-approval",
    "--yolo",
    "--dangerously-bypass-approvals-and-sandbox",
    "--full-auto",
    "-C",
    "--cd",
    "--add-dir",
    "--oss",
    "--local-provider",
];
const SETTING_KEYS: [&str; 4] = ["model", "model_provider", "sandbox_mode", "approval_policy"];

/// Refuses arguments for the TUI that would have no effect on a session.
pub fn check(arguments: &[OsString]) -> Result<()> {
    let mut words = arguments.iter().map(|word| word.to_string_lossy());
    // After a second `--` the user has said that the rest is a prompt.
    while let Some(word) = words.next().filter(|word| word != "--") {
        let (option, attached) = split_option(&word);
        let separate = (attached.is_none() && VALUED.contains(&option))
            .then(|| words.next())
            .flatten();
        let key = attached
            .or(separate.as_deref())
            .and_then(|setting| setting.split('=').next())
            .unwrap_or_default()
            .trim();
        match option {
            "--last" | "resume" => bail!(
                "`{option}` after `--` would become a prompt; use `crossdex attach --last`, or `crossdex attach NAME`"
            ),
            "-c" | "--config" if SETTING_KEYS.contains(&key) => {
                bail!(
                    "{option} {key} after `--` would have no effect; see `crossdex attach --help`"
                )
            }
            _ if SETTINGS.contains(&option) => {
                bail!(
                    "{option} after `--` would have no effect; for a new session, put it before `--`"
                )
            }
            _ => ensure!(
                option.starts_with('-') || option.trim().contains(char::is_whitespace),
                "`{option}` after `--` would become a prompt; a session's name goes before `--`, and a prompt of one word after `-- --`"
            ),
        }
    }
    Ok(())
}
