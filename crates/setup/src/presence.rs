//! How the local commands find this user's host. It runs for as long as it holds a lock, so a stale
//! note misleads nobody.

use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;
use crossdex_server::port;
use crossdex_store::StoreAddress;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::home;

const NOTE: &str = "host.json";
const LOCK: &str = "host.lock";

/// What a running host leaves for the local commands to find it by.
#[derive(Serialize, Deserialize)]
pub struct Note {
    pub url: Url,
    pub pid: u32,
    pub version: String,
    /// Without its password.
    #[serde(default)]
    pub store: Option<String>,
    /// When its program file was written, in seconds since 1970.
    #[serde(default)]
    built: u64,
    /// A command started it, and nobody typed `serve`.
    #[serde(default)]
    pub is_in_background: bool,
}

fn own_build() -> u64 {
    let written = std::env::current_exe().and_then(|program| program.metadata()?.modified());
    written
        .ok()
        .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok())
        .unwrap_or_default()
        .as_secs()
}

impl Note {
    /// Whether the host is an older build than this command.
    pub fn is_older(&self) -> bool {
        let numbers = |version: &str| {
            version
                .split('.')
                .map(|number| number.parse().unwrap_or(0))
                .collect::<Vec<u64>>()
        };
        (numbers(&self.version), self.built) < (numbers(env!("CARGO_PKG_VERSION")), own_build())
    }
}

/// Does nothing if another host of this user, with a store of its own, was there first.
pub fn announce(
    state: &Path,
    address: SocketAddr,
    store: &StoreAddress,
    is_in_background: bool,
) -> Result<()> {
    let (_turn, mut lock) = take_turn(state)?;
    if lock.try_lock().is_err() {
        return Ok(());
    }
    let url = format!("http://{}", port::reachable(address)).parse()?;
    let pid = std::process::id();
    let version = env!("CARGO_PKG_VERSION").to_owned();
    let note = serde_json::to_vec(&Note {
        url,
        pid,
        version,
        store: Some(store.without_password()),
        built: own_build(),
        is_in_background,
    })?;
    home::write_private(&state.join(NOTE), &note)?;
    // A second copy, for when the first is cleaned away.
    lock.set_len(0).and_then(|()| lock.write_all(&note))?;
    // Held until the process has gone, since `stop` takes its release to mean that the store is
    // free.
    std::mem::forget(lock);
    Ok(())
}

/// The note of this user's host, if that is running.
pub fn running(state: &Path) -> Result<Option<Note>> {
    let (turn, lock) = take_turn(state)?;
    let note = lock.try_lock().is_err().then(|| last_note(state)).flatten();
    drop((lock, turn));
    Ok(note)
}

/// The port that the last host had.
pub fn last_port() -> Option<u16> {
    last_note(&home::state().ok()?)?.url.port()
}

fn last_note(state: &Path) -> Option<Note> {
    [NOTE, LOCK]
        .iter()
        .find_map(|file| serde_json::from_slice(&fs::read(state.join(file)).ok()?).ok())
}

/// One process at a time may try the lock, or one that only looks would pass for a host.
fn take_turn(state: &Path) -> Result<(File, File)> {
    let turn = File::open(state)?;
    turn.lock()?;
    Ok((turn, home::open_lock(&state.join(LOCK))?))
}
