//! crossdex itself, as the program that takes a last step before another one starts.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// As a shell has it.
const CANNOT_START: i32 = 127;

/// Its file. After an upgrade that is the new one.
pub(crate) fn path() -> Result<PathBuf> {
    let own = std::env::current_exe().context("crossdex cannot find its own program")?;
    let replaced = own.to_str().and_then(|own| own.strip_suffix(" (deleted)"));
    Ok(replaced.map_or_else(|| own.clone(), PathBuf::from))
}

/// Replaces this process with the command, if the step before it has worked.
pub(crate) fn become_program(step: Result<()>, mut command: impl Iterator<Item = OsString>) -> ! {
    let trouble = match (step, command.next()) {
        (Ok(()), None) => std::process::exit(0),
        (Err(error), _) => format!("{error:#}"),
        (Ok(()), Some(program)) => {
            let error = std::process::Command::new(&program).args(command).exec();
            format!("cannot start {}: {error}", program.display())
        }
    };
    let _ = writeln!(std::io::stderr(), "crossdex: {trouble}");
    std::process::exit(CANNOT_START)
}
