//! The models of the ChatGPT plan. Codex asks OpenAI for them, so the gateway never needs the login.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use crossdex_translate::{Class, Effort, Failure};
use serde_json::Value;

use super::entry::{Listed, count};
use crate::catalog::facts::Facts;
use crate::providers::provider::Lister;

/// Codex may first have to be fetched by npx.
const TIMEOUT: Duration = Duration::from_secs(120);

pub(super) async fn list(lister: &Lister) -> Result<Arc<[Listed]>, Failure> {
    let failure = |words: String| Failure::new(Class::Overload, words);
    let running = lister().stdin(Stdio::null()).kill_on_drop(true).output();
    let output = match tokio::time::timeout(TIMEOUT, running).await {
        Ok(output) => output.map_err(|error| failure(error.to_string()))?,
        Err(_) => return Err(failure("it did not answer".to_owned())),
    };
    let catalog: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let Some(entries) = catalog["models"].as_array() else {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(failure(format!(
            "{:.300}",
            said.trim()
                .lines()
                .last()
                .unwrap_or("it printed no catalog")
        )));
    };
    let mut entries: Vec<_> = entries.iter().collect();
    entries.sort_by_key(|entry| entry["priority"].as_i64());
    Ok(entries.into_iter().filter_map(read).collect())
}

fn read(entry: &Value) -> Option<Listed> {
    let levels = entry["supported_reasoning_levels"]
        .as_array()
        .into_iter()
        .flatten();
    let facts = Facts {
        context_window: count(&entry["context_window"]),
        images: entry["input_modalities"]
            .as_array()
            .map(|kinds| kinds.iter().any(|kind| kind == "image")),
        efforts: Some(
            levels
                .filter_map(|level| Effort::from_name(level["effort"].as_str()?))
                .collect(),
        ),
        codex_entry: Some(Arc::new(entry.clone())),
        ..Facts::default()
    };
    Some(Listed {
        abilities: Default::default(),
        id: entry["slug"].as_str()?.to_owned(),
        aliases: Vec::new(),
        owner: String::new(),
        is_usable: entry["visibility"] == "list",
        facts,
        guessed: Facts::default(),
    })
}
