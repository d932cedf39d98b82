//! The keys that `crossdex providers add` was given, in one file that only its user can read.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use crossdex_gateway::{BaseUrl, is_loopback};
use serde::{Deserialize, Serialize};

use crate::home;

#[derive(Serialize, Deserialize)]
struct StoredKey {
    /// The key is sent to no other machine.
    host: String,
    key: String,
}

/// Where they are kept.
pub fn file() -> Option<PathBuf> {
    Some(home::state_path()?.join("keys.json"))
}

fn all() -> Result<BTreeMap<String, StoredKey>> {
    let Some(file) = file() else {
        return Ok(BTreeMap::new());
    };
    match std::fs::read(&file) {
        Err(error) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) => {
            Ok(BTreeMap::new())
        }
        bytes => {
            let bytes = bytes.with_context(|| format!("cannot read {}", file.display()))?;
            // The parser's own message might quote a key.
            serde_json::from_slice(&bytes).map_err(|_| {
                anyhow!(
                    "{} is damaged; delete it, and add the providers again",
                    file.display()
                )
            })
        }
    }
}

/// The stored key for this provider at this URL.
pub fn find(provider: &str, url: &BaseUrl) -> Result<Option<String>> {
    let is_its_host = |stored: &StoredKey| {
        stored.host == url.host() || (is_loopback(&stored.host) && is_loopback(url.host()))
    };
    Ok(all()?
        .remove(provider)
        .filter(is_its_host)
        .map(|stored| stored.key))
}

/// Every stored key.
pub(crate) fn values() -> Vec<String> {
    let all = all().unwrap_or_default().into_values();
    all.map(|stored| stored.key).collect()
}

/// Whether a key is stored for this provider.
pub fn has(provider: &str) -> Result<bool> {
    Ok(all()?.contains_key(provider))
}

pub(super) fn store(provider: &str, url: &BaseUrl, key: String) -> Result<()> {
    let mut keys = all()?;
    keys.insert(
        provider.to_owned(),
        StoredKey {
            host: url.host().to_owned(),
            key,
        },
    );
    save(&keys)
}

/// False if there was none.
pub(super) fn remove(provider: &str) -> Result<bool> {
    let mut keys = all()?;
    if keys.remove(provider).is_none() {
        return Ok(false);
    }
    save(&keys).map(|()| true)
}

fn save(keys: &BTreeMap<String, StoredKey>) -> Result<()> {
    home::write_private(
        &file().context("there is no home folder; set CROSSDEX_HOME")?,
        &serde_json::to_vec_pretty(keys)?,
    )
}
