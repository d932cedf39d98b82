//! The causes of failed tests, which a long run leaves far above its end.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// A panic's place, and the start of its message.
const LINES_OF_A_CAUSE: usize = 8;
const LONGEST_LINE: usize = 300;

/// Runs the tests and passes their output on. Its error has the cause of each failure.
pub fn run_tests(command: &mut Command) -> Result<()> {
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let output = BufReader::new(child.stdout.take().context("cargo has no output")?);
    let causes = pass_on(output, std::io::stdout())?;
    ensure!(child.wait()?.success(), "the tests did not pass\n{causes}");
    Ok(())
}

/// Copies the output, and gives the start of each panic in it.
fn pass_on(output: impl BufRead, mut copy: impl Write) -> Result<String> {
    let mut causes = String::new();
    let mut wanted = 0;
    for line in output.split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        writeln!(copy, "{line}")?;
        if line.contains(" panicked at ") {
            wanted = LINES_OF_A_CAUSE;
        } else if line == "stack backtrace:" || line == "failures:" {
            wanted = 0;
        }
        if wanted > 0 {
            wanted -= 1;
            causes += &format!("{line:.LONGEST_LINE$}\n");
        }
    }
    Ok(causes)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cause_is_a_panic_without_its_backtrace() {
        let cause = "thread 'a' panicked at a.rs:1:1:\n1 is not 2\n";
        let output = format!("test a ... FAILED\n{cause}stack backtrace:\n   0: main\n");
        let mut copy = Vec::new();
        assert_eq!(super::pass_on(output.as_bytes(), &mut copy).unwrap(), cause);
        assert_eq!(copy, output.as_bytes());
    }
}
