//! The files in which Codex keeps its threads.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde_json::Value;
use uuid::Uuid;
use walkdir::WalkDir;

use crate::home::create_private_folder;

/// In the sessions' home, once their threads are there.
const MOVED: &str = ".threads-moved";

/// The thread that a command line resumes or forks.
pub enum Thread {
    Latest {
        within: Option<PathBuf>,
        interactive_only: bool,
    },
    /// By id or by name.
    Named(String),
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    WalkDir::new(folder)
        .into_iter()
        .flatten()
        .filter(|file| file.file_type().is_file())
        .map(walkdir::DirEntry::into_path)
        .collect()
}

pub(super) fn all_files(codex_home: &Path) -> Vec<PathBuf> {
    ["sessions", "archived_sessions"]
        .iter()
        .flat_map(|folder| files_in(&codex_home.join(folder)))
        .collect()
}

/// Each file is renamed, so a move that is cut short goes on at the next try.
pub(super) fn move_hosted(from: &Path, to: &Path) -> Result<()> {
    if to.join(MOVED).exists() {
        return Ok(());
    }
    create_private_folder(to)?;
    for file in all_files(from) {
        if header(&file)["originator"] == "crossdex" {
            let target = to.join(file.strip_prefix(from)?);
            target.parent().map(create_private_folder).transpose()?;
            fs::rename(&file, target)?;
        }
    }
    // Goals are the one part of a thread that is only in a database.
    for entry in fs::read_dir(from)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("goals_"))
    {
        fs::copy(entry.path(), to.join(entry.file_name()))?;
    }
    Ok(fs::write(to.join(MOVED), "")?)
}

pub(super) fn header(file: &Path) -> Value {
    records(file, "session_meta")
        .next()
        .map(|mut record| record["payload"].take())
        .unwrap_or_default()
}

/// The id of the latest thread that a TUI has written to since then.
pub fn written_since(codex_home: &Path, since: SystemTime) -> Option<String> {
    let file = file_of(
        codex_home,
        &Thread::Latest {
            within: None,
            interactive_only: true,
        },
    )?;
    header(&file)["id"]
        .as_str()
        .filter(|_| {
            file.metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|written| written > since)
        })
        .map(str::to_owned)
}

/// Codex would resume a thread on the configured model, and not on this one.
pub fn last_model(codex_home: &Path, thread: &Thread) -> Option<String> {
    let last_turn = records(&file_of(codex_home, thread)?, "turn_context")
        .filter(|record| record["type"] == "turn_context")
        .last()?;
    last_turn["payload"]["model"].as_str().map(str::to_owned)
}

pub(super) fn file_of(codex_home: &Path, thread: &Thread) -> Option<PathBuf> {
    let mut files = match thread {
        Thread::Named(_) => all_files(codex_home),
        Thread::Latest { .. } => files_in(&codex_home.join("sessions")),
    };
    files.sort_by_cached_key(|file| {
        std::cmp::Reverse(file.metadata().and_then(|file| file.modified()).ok())
    });
    let file = match thread {
        Thread::Named(name) => {
            let named = records(&codex_home.join("session_index.jsonl"), "thread_name")
                .filter(|entry| entry["thread_name"] == **name)
                .last();
            let id = named.as_ref().and_then(|entry| entry["id"].as_str());
            let id = id.unwrap_or(name).trim().parse::<Uuid>().ok()?.to_string();
            let has_the_id = |name: &OsStr| name.to_string_lossy().contains(&id);
            files
                .iter()
                .find(|file| file.file_name().is_some_and(has_the_id))
        }
        Thread::Latest {
            within,
            interactive_only,
        } => files.iter().find(|file| {
            let header = header(file);
            let source = header["source"].as_str();
            let folder = header["cwd"].as_str().map(Path::new);
            // A sub-agent's source is an object.
            source.is_some_and(|source| !interactive_only || source != "exec")
                && within
                    .as_deref()
                    .is_none_or(|within| folder == Some(within))
        }),
    };
    file.cloned()
}

/// The JSON lines of a file that hold `word`. Most of a thread is tool output, which need not be
/// parsed.
fn records(file: &Path, word: &'static str) -> impl Iterator<Item = Value> + use<> {
    let lines = File::open(file)
        .into_iter()
        .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    lines
        .filter(move |line| line.contains(word))
        .filter_map(|line| serde_json::from_str(&line).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_is_found_by_its_whole_id_or_its_name_and_by_no_part_of_a_file_name() {
        let id = "01a2ce14-e58c-77d2-99c8-092531edbb18";
        let home = tempfile::tempdir().unwrap();
        let file = home
            .path()
            .join(format!("sessions/rollout-2026-12-30T10-00-00-{id}.jsonl"));
        create_private_folder(&home.path().join("sessions")).unwrap();
        fs::write(&file, "").unwrap();
        let index = format!(r#"{{"id":"{id}","thread_name":"parser"}}"#);
        fs::write(home.path().join("session_index.jsonl"), index).unwrap();
        let find = |name: &str| file_of(home.path(), &Thread::Named(name.to_owned()));
        for name in [id, &id.to_uppercase(), "parser"] {
            assert_eq!(find(name).as_ref(), Some(&file), "{name}");
        }
        for name in ["db", "12", "rollout", "2026", "01a2ce14"] {
            assert_eq!(find(name), None, "{name}");
        }
    }
}
