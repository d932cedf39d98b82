//! Questions on the terminal. A script is never asked.

use std::io::{IsTerminal, Write, stderr, stdin};

use anyhow::{Context, Result};
use crossdex_setup::one_line;
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

/// Whether a person can be asked.
pub fn has_terminal() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

/// Asks a question, and reads one line.
pub fn line(question: &str) -> Result<String> {
    write!(stderr(), "{} ", one_line(question))?;
    let answer = stdin().lines().next().transpose()?;
    Ok(answer.context("no answer was given")?.trim().to_owned())
}

/// Asks a question whose answer is no unless the user says yes.
pub fn yes_or_no(question: &str) -> Result<bool> {
    let answer = line(&format!("crossdex: {question} [y/N]"))?;
    Ok(["y", "yes"].contains(&answer.to_lowercase().as_str()))
}

/// What is typed does not show.
pub fn secret(question: &str) -> Result<String> {
    let usual = tcgetattr(stdin())?;
    let mut silent = usual.clone();
    // Ctrl-C ends the line, and not the process, so that the terminal is never left without its echo.
    silent
        .local_modes
        .remove(LocalModes::ECHO | LocalModes::ISIG);
    silent.special_codes[rustix::termios::SpecialCodeIndex::VEOL] = CTRL_C;
    tcsetattr(stdin(), OptionalActions::Now, &silent)?;
    let mut typed = [0; 16_384];
    let read = write!(stderr(), "{} ", one_line(question))
        .and_then(|()| Ok(rustix::io::read(stdin(), &mut typed)?));
    tcsetattr(stdin(), OptionalActions::Now, &usual)?;
    writeln!(stderr())?;
    let typed = &typed[..read?];
    anyhow::ensure!(
        typed.last().is_some_and(|last| *last != CTRL_C),
        "no answer was given"
    );
    Ok(String::from_utf8_lossy(typed).trim().to_owned())
}

const CTRL_C: u8 = 3;

/// Returns the place of the choice. Each is a name and a remark, and Enter takes the first.
pub fn choice(question: &str, choices: &[(&str, &str)]) -> Result<usize> {
    for ((name, remark), number) in choices.iter().zip(1..) {
        writeln!(stderr(), "  {number}. {name} ({})", one_line(remark))?;
    }
    loop {
        let answer = line(&format!("{question} [1]"))?;
        let is_meant = |place: &usize| {
            answer.is_empty()
                || answer == (place + 1).to_string()
                || choices[*place].0.eq_ignore_ascii_case(&answer)
        };
        if let Some(place) = (0..choices.len()).find(is_meant) {
            return Ok(place);
        }
    }
}

/// A lone dash stands for all of stdin.
pub fn unless_piped(text: String) -> Result<String> {
    if text == "-" {
        std::io::read_to_string(stdin()).context("cannot read stdin")
    } else {
        Ok(text)
    }
}
