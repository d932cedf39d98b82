//! Copying a thread's files from the home that has them to that of the sessions.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use crossdex_gateway::{Pin, ThreadNotes};
use crossdex_session::ThreadFile;
use uuid::Uuid;

use super::CodexHome;
use super::notes::ThreadFiles;
use super::threads::{self, Thread};
use crate::home;

const MOST_BYTES: u64 = 64 << 20;
const SHORTEST_NAME: usize = 2;

/// A thread of `run` or of plain Codex.
pub struct FoundThread {
    pub id: Uuid,
    pub folder: PathBuf,
    /// Codex's name for its provider.
    pub provider: String,
    pub model: Option<String>,
    /// Where `run` last sent it.
    pub pin: Option<Pin>,
    pub files: Vec<ThreadFile>,
}

/// Finds a thread of `run`'s or of plain Codex's.
pub fn find(state: &Path, thread: &Thread) -> Result<FoundThread> {
    if let Thread::Named(name) = thread {
        ensure!(
            name.chars().count() >= SHORTEST_NAME,
            "give the thread's id or name"
        );
    }
    let homes = [CodexHome::for_run(state)?.path, CodexHome::users()?];
    let found = homes
        .iter()
        .filter_map(|home| Some((home, threads::file_of(home, thread)?)));
    let (home, file) = found
        .max_by_key(|(_, file)| file.metadata().and_then(|file| file.modified()).ok())
        .with_context(|| match thread {
            Thread::Named(name) => {
                format!("neither `crossdex run` nor Codex has a thread `{name}`")
            }
            Thread::Latest { .. } => {
                "neither `crossdex run` nor Codex has a thread of this folder; give a thread's id"
                    .to_owned()
            }
        })?;
    let header = threads::header(&file);
    let text = |member: &str| header[member].as_str().unwrap_or_default().to_owned();
    let id: Uuid = text("id")
        .parse()
        .with_context(|| format!("{} is not a thread of Codex's", file.display()))?;
    Ok(FoundThread {
        id,
        folder: text("cwd").into(),
        provider: text("model_provider"),
        model: threads::last_model(home, &Thread::Named(id.to_string())),
        pin: ThreadFiles::in_state(state, None)?.pin_of(&id.to_string()),
        files: with_ancestors(home, file)?,
    })
}

/// The file of a fork, or of a thread that went back, only points into an earlier one.
fn with_ancestors(home: &Path, file: PathBuf) -> Result<Vec<ThreadFile>> {
    let mut files = Vec::new();
    let mut bytes = 0;
    let mut next = Some(file);
    while let Some(file) = next.take() {
        bytes += file.metadata()?.len();
        ensure!(
            bytes <= MOST_BYTES,
            "the thread's files are over the limit of {} MiB",
            MOST_BYTES >> 20
        );
        if let Some(source) = threads::header(&file)["history_base"]["thread_id"].as_str() {
            let ending = format!("{source}.jsonl");
            let earlier = threads::all_files(home)
                .into_iter()
                .find(|other| other.to_string_lossy().ends_with(&ending));
            next = Some(earlier.with_context(|| {
                format!("the thread was forked from {source:.40}, whose file is gone")
            })?);
        }
        let mut content = fs::read(&file)?;
        // Its Codex may be in the middle of a line.
        content.truncate(
            content
                .iter()
                .rposition(|byte| *byte == b'\n')
                .map_or(0, |end| end + 1),
        );
        let name = file
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        files.push(ThreadFile {
            name,
            text: String::from_utf8(content)?,
        });
    }
    Ok(files)
}

/// A copy from an earlier import may only grow, since sessions point into it.
pub fn keep(home: &Path, ThreadFile { name, text }: &ThreadFile) -> Result<()> {
    let is_plain = name
        .chars()
        .all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
    let day = name
        .strip_prefix("rollout-")
        .and_then(|rest| rest.get(..10));
    let day = day.filter(|day| {
        is_plain && name.ends_with(".jsonl") && day.starts_with('2') && !day.contains('.')
    });
    let folder = home.join("sessions").join(
        day.with_context(|| format!("{name:.100} is not the name of a thread's file"))?
            .replace('-', "/"),
    );
    home::create_private_folder(&folder)?;
    let kept = fs::read(folder.join(name)).unwrap_or_default();
    if kept.starts_with(text.as_bytes()) {
        return Ok(());
    }
    ensure!(
        text.as_bytes().starts_with(&kept),
        "the host has another file named {name}"
    );
    home::write_private(&folder.join(name), text.as_bytes())
}
