//! Finds the model that a stored thread last ran on. Codex would resume it on the configured one.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde_json::Value;
use walkdir::WalkDir;

pub enum Thread {
    Latest {
        within: Option<PathBuf>,
        interactive_only: bool,
    },
    /// By id or by name.
    Named(String),
}

pub fn last_model(codex_home: &Path, thread: &Thread) -> Option<String> {
    let files =
        WalkDir::new(codex_home.join("sessions")).into_iter().flatten().filter(|file| file.file_type().is_file());
    let mut files: Vec<_> = files.map(walkdir::DirEntry::into_path).collect();
    files.sort_by_cached_key(|file| std::cmp::Reverse(file.metadata().and_then(|file| file.modified()).ok()));
    let file = match thread {
        Thread::Named(name) => {
            let named = records(&codex_home.join("session_index.jsonl"), "thread_name")
                .filter(|entry| entry["thread_name"] == **name)
                .last();
            let id = named.as_ref().and_then(|entry| entry["id"].as_str()).unwrap_or(name);
            files.iter().find(|file| file.file_name().is_some_and(|file| file.to_string_lossy().contains(id)))
        }
        Thread::Latest { within, interactive_only } => files.iter().find(|file| {
            records(file, "session_meta").next().is_some_and(|meta| {
                let (source, folder) =
                    (meta["payload"]["source"].as_str(), meta["payload"]["cwd"].as_str().map(Path::new));
                // A sub-agent's source is an object.
                source.is_some_and(|source| !interactive_only || source != "exec")
                    && within.as_deref().is_none_or(|within| folder == Some(within))
            })
        }),
    }?;
    let last_turn = records(file, "turn_context").filter(|record| record["type"] == "turn_context").last()?;
    last_turn["payload"]["model"].as_str().map(str::to_owned)
}

/// The JSON lines of a file that hold `word`. Most of a thread is tool output, which need not be parsed.
fn records(file: &Path, word: &'static str) -> impl Iterator<Item = Value> + use<> {
    let lines = File::open(file).into_iter().flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    lines.filter(move |line| line.contains(word)).filter_map(|line| serde_json::from_str(&line).ok())
}
