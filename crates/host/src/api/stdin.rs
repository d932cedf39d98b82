//! The stdin of streamed commands, which clients write by offset so that a second try is harmless.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crossdex_session::{Error, Result, SessionId};
use tokio::sync::mpsc;
use uuid::Uuid;

const WAITING_PIECES: usize = 4;

/// A session, and one of its commands.
type Key = (SessionId, Uuid);
type Shared = tokio::sync::Mutex<Stdin>;

/// The stdin of one command.
pub(super) struct Stdin {
    /// `None` after its end.
    pipe: Option<mpsc::Sender<Vec<u8>>>,
    /// How many bytes it has had.
    offset: u64,
}

/// Those of the commands that are running on this node.
#[derive(Default)]
pub(super) struct Stdins(Mutex<HashMap<Key, Weak<Shared>>>);

impl Stdins {
    fn all(&self) -> MutexGuard<'_, HashMap<Key, Weak<Shared>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Opens one, for as long as the first value lives. The second gets what is written.
    pub fn open(&self, key: Key) -> (Arc<Shared>, mpsc::Receiver<Vec<u8>>) {
        let (pipe, pieces) = mpsc::channel(WAITING_PIECES);
        let stdin = Arc::new(Shared::new(Stdin {
            pipe: Some(pipe),
            offset: 0,
        }));
        let mut all = self.all();
        all.retain(|_, stdin| stdin.strong_count() > 0);
        all.insert(key, Arc::downgrade(&stdin));
        (stdin, pieces)
    }

    /// Writes what it has not had of the bytes from this offset, and gives how many it has had then.
    pub async fn write(&self, key: Key, offset: u64, data: &[u8], is_the_end: bool) -> Result<u64> {
        let shared = self.all().get(&key).and_then(Weak::upgrade);
        let shared = shared.ok_or_else(|| {
            Error::NotFound("that command is not running on this node".to_owned())
        })?;
        let mut stdin = shared.lock().await;
        let Some(repeated) = stdin.offset.checked_sub(offset) else {
            return Err(Error::Conflict(format!(
                "stdin has had {} bytes, so that offset leaves a gap",
                stdin.offset
            )));
        };
        if let Some(new @ [_, ..]) = data.get(repeated as usize..) {
            let closed = || Error::Conflict("stdin is closed".to_owned());
            stdin
                .pipe
                .as_ref()
                .ok_or_else(closed)?
                .send(new.to_vec())
                .await
                .map_err(|_| closed())?;
            stdin.offset += new.len() as u64;
        }
        if is_the_end && offset + data.len() as u64 == stdin.offset {
            stdin.pipe = None;
        }
        Ok(stdin.offset)
    }
}
