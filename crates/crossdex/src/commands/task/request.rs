//! Reads what `task` was given: its words, its pipe and its files.

use std::io::stdin;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use crossdex_session::{Lender, NewJob, NewSession, Permission, Reviewer, Task};
use crossdex_setup::tell;
use rustix::fs::FileType;

use crate::cli::{Approving, TaskArguments};
use crate::client::shell_variables;

const LONGEST_TEXT: u64 = 4 << 20;
const LARGEST_IMAGE: u64 = 20 << 20;
const SAY_WHAT_IS_AWAITED_AFTER: Duration = Duration::from_secs(2);

/// The request, but for the jobs that it comes after.
pub fn job_of(arguments: &TaskArguments) -> Result<NewJob> {
    let prompt = prompt_of(arguments)?;
    ensure!(
        !prompt.trim().is_empty() || !arguments.from.is_empty(),
        "the task is blank"
    );
    let is_blank = |check: &String| check.trim().is_empty();
    ensure!(
        !arguments.check.as_ref().is_some_and(is_blank),
        "--check is blank"
    );
    let review = arguments.review.clone().map(|on| Reviewer {
        agent: on.agent,
        model: on.model,
    });
    Ok(NewJob {
        prompt,
        images: arguments
            .image
            .iter()
            .map(|file| image_in(file))
            .collect::<Result<_>>()?,
        tasks: arguments
            .from
            .iter()
            .map(|file| task_in(file))
            .collect::<Result<_>>()?,
        entrants: entrants_of(arguments)?,
        name: arguments.name.clone(),
        check: arguments.check.clone(),
        retries: arguments.retries,
        review,
        merge: arguments.merge,
        variables: shell_variables(&arguments.host, Lender::Command),
        is_followed: !arguments.detach,
        ..NewJob::default()
    })
}

fn entrants_of(arguments: &TaskArguments) -> Result<Vec<NewSession>> {
    let pairs = match &arguments.new.on[..] {
        [] => vec![None],
        several => several.iter().map(Some).collect(),
    };
    let entrant = |on| {
        let mut spec = arguments.new.spec_on(on, &arguments.host)?;
        if !arguments.from.is_empty() {
            spec.worktree.get_or_insert_default();
        }
        Ok(NewSession {
            may_edit: !arguments.is_read_only(),
            permission: match arguments.approve {
                Approving::Ask => None,
                Approving::All => Some(Permission::Allow),
                Approving::None => Some(Permission::Deny),
            },
            ..spec
        })
    };
    let repeated = pairs
        .into_iter()
        .flat_map(|on| std::iter::repeat_n(on, arguments.repeat.into()));
    repeated.map(entrant).collect()
}

fn prompt_of(arguments: &TaskArguments) -> Result<String> {
    let words = &arguments.prompt;
    let parts = match words.split_last() {
        Some((last, before)) if last == "-" => [before.join(" "), read_the_pipe()?],
        _ if arguments.from.is_empty() && has_a_pipe() => [words.join(" "), read_the_pipe()?],
        _ => [words.join(" "), String::new()],
    };
    let parts: Vec<_> = parts
        .into_iter()
        .filter(|part| !part.trim().is_empty())
        .collect();
    Ok(parts.join("\n\n"))
}

/// Whether stdin is a pipe or a file. Programs leave a socket open unasked, so one counts only if it has text.
fn has_a_pipe() -> bool {
    match rustix::fs::fstat(stdin()).map(|found| FileType::from_raw_mode(found.st_mode)) {
        Ok(FileType::Fifo | FileType::RegularFile) => true,
        Ok(FileType::Socket) => {
            rustix::io::ioctl_fionread(stdin()).is_ok_and(|waiting| waiting > 0)
        }
        _ => false,
    }
}

fn read_the_pipe() -> Result<String> {
    let (_reading, is_read) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || {
        if is_read.recv_timeout(SAY_WHAT_IS_AWAITED_AFTER)
            == Err(std::sync::mpsc::RecvTimeoutError::Timeout)
        {
            tell("reading the task from stdin, until that ends; `< /dev/null` gives none");
        }
    });
    let bytes = bytes_of(stdin(), LONGEST_TEXT).context("cannot read stdin")?;
    // A log may hold anything.
    Ok(tidy(&String::from_utf8_lossy(&bytes)))
}

fn bytes_of(source: impl std::io::Read, most: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(&mut source.take(most + 1), &mut bytes)?;
    ensure!(bytes.len() as u64 <= most, "it is over {} MiB", most >> 20);
    Ok(bytes)
}

fn tidy(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

fn task_in(file: &Path) -> Result<Task> {
    let read = || {
        let bytes = bytes_of(std::fs::File::open(file)?, LONGEST_TEXT)?;
        String::from_utf8(bytes)
            .ok()
            .context("it is not UTF-8 text")
    };
    let name = file.display();
    let is_prose = !file.exists() && name.to_string().contains(' ');
    let advice = if is_prose {
        " (a prompt must stand before --from)"
    } else {
        ""
    };
    let prompt = tidy(&read().with_context(|| format!("cannot read the task {name}{advice}"))?);
    ensure!(!prompt.trim().is_empty(), "the task {name} is blank");
    Ok(Task {
        label: file.file_stem().unwrap_or_default().display().to_string(),
        prompt,
    })
}

/// As a data URL.
fn image_in(file: &Path) -> Result<String> {
    let read = || {
        let kind = mime_guess::from_path(file).first_or_octet_stream();
        let is_taken =
            ["image/png", "image/jpeg", "image/gif", "image/webp"].contains(&kind.essence_str());
        ensure!(is_taken, "its name must end in .png, .jpg, .gif or .webp");
        let bytes = bytes_of(std::fs::File::open(file)?, LARGEST_IMAGE)?;
        ensure!(!bytes.is_empty(), "it is empty");
        Ok(format!(
            "data:{kind};base64,{}",
            BASE64_STANDARD.encode(bytes)
        ))
    };
    read().with_context(|| format!("cannot read the image {}", file.display()))
}
